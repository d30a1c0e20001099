"""Operators that call a Python function."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from types import CoroutineType, GeneratorType
from typing import Any

from slipstream.sdk.assets import Metadata
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.callables import determine_kwargs
from slipstream.sdk.context import get_current_context
from slipstream.sdk.exceptions import AirflowException
from slipstream.sdk.operators.branch import BranchMixIn, SkipMixin

__all__ = ["BranchPythonOperator", "PythonOperator", "ShortCircuitOperator", "get_current_context"]

_LONGEST_SHOWN = 10_000


class PythonOperator(BaseOperator):
    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")
    template_fields_renderers = {"templates_dict": "json", "op_args": "py", "op_kwargs": "py"}
    ui_color = "#ffefeb"

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        templates_exts: Sequence[str] | None = None,
        show_return_value_in_logs: bool = True,
        provide_context: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(python_callable):
            raise AirflowException(
                f"The python_callable of task {self.task_id!r} is {python_callable!r}, which cannot be called. "
                "Pass the function itself, without parentheses."
            )
        self.python_callable = python_callable
        self.op_args, self.op_kwargs = op_args or (), op_kwargs or {}
        self.templates_dict, self.provide_context = templates_dict, provide_context
        self.show_return_value_in_logs = show_return_value_in_logs
        if templates_exts:
            self.template_ext = templates_exts

    def execute(self, context: Any) -> Any:
        context.update(self.op_kwargs, templates_dict=self.templates_dict)
        self.op_kwargs = self.determine_kwargs(context)
        value = self.execute_callable()
        if isinstance(value, GeneratorType):
            value = _take_metadata(value, context)
        if value is not None and self.show_return_value_in_logs:
            self.log.info("Returned: %s", _abridged(value))
        return value

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        return determine_kwargs(self.python_callable, self.op_args, context)

    def execute_callable(self) -> Any:
        value = self.python_callable(*self.op_args, **self.op_kwargs)
        if isinstance(value, CoroutineType):
            import asyncio

            return asyncio.run(value)
        return value


class BranchPythonOperator(PythonOperator, BranchMixIn):
    def execute(self, context: Any) -> Any:
        return self.do_branch(context, super().execute(context))


class ShortCircuitOperator(PythonOperator, SkipMixin):
    def __init__(self, *, ignore_downstream_trigger_rules: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def execute(self, context: Any) -> Any:
        if condition := super().execute(context):
            return condition
        self.log.info("The condition is %r, so what follows is skipped.", condition)
        self.skip_what_follows(self, every_level=self.ignore_downstream_trigger_rules)
        return None


def _take_metadata(generator: Generator[Any, None, Any], context: Any) -> Any:
    """A function may yield Metadata for its outlets, and still return a result."""
    while True:
        try:
            yielded = next(generator)
        except StopIteration as end:
            return end.value
        if not isinstance(yielded, Metadata):
            raise AirflowException(
                f"A task's function may yield only Metadata, not {type(yielded).__name__}. Return a list."
            )
        context["outlet_events"].take(yielded)


def _abridged(value: object) -> str:
    """All or nothing, since a secret that is cut in two could not be recognised and hidden."""
    text = str(value)
    return text if len(text) <= _LONGEST_SHOWN else f"a {type(value).__name__} that prints as {len(text):,} characters"
