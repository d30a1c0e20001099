"""@dag, @task and @task_group."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from slipstream.sdk import scope
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.callables import determine_kwargs
from slipstream.sdk.context import KNOWN_CONTEXT_KEYS
from slipstream.sdk.dag import DAG
from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.sdk.operators.bash import BashOperator
from slipstream.sdk.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from slipstream.sdk.task_group import TaskGroup, unused_id
from slipstream.sdk.xcom_arg import XComArg

__all__ = ["dag", "task", "task_group"]

Function = Callable[..., Any]


class _Decorated:
    """A function, with the options for what each call of it makes."""

    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        self.function, self.kwargs = function, dict(options)
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def override(self, **options: Any) -> Self:
        changed = type(self).__new__(type(self))
        vars(changed).update(vars(self), kwargs=self.kwargs | options)
        return changed

    def partial(self, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedFeature("Dynamic task mapping (partial and expand) is not supported.")

    expand = expand_kwargs = partial


class _DecoratedTask(_Decorated):
    def __init__(self, function: Function, options: Mapping[str, Any], operator: type[BaseOperator], name: str) -> None:
        super().__init__(function, {"task_id": function.__name__, "doc_md": function.__doc__, **options})
        self.operator_class, self._name = operator, name
        signature = inspect.signature(function)
        # Parameters that the context fills in need not be given.
        self._required = {
            name
            for name, each in signature.parameters.items()
            if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        } - KNOWN_CONTEXT_KEYS
        self._signature = signature
        if self.kwargs.get("multiple_outputs") is None:
            self.kwargs["multiple_outputs"] = _returns_mapping(function)

    def __call__(self, *args: Any, **kwargs: Any) -> XComArg:
        if missing := self._required.difference(self._signature.bind_partial(*args, **kwargs).arguments):
            raise TypeError(f"{self.function.__name__}() is missing {', '.join(map(repr, sorted(missing)))}.")
        options = dict(self.kwargs)
        if group := options.get("task_group") or scope.current_group(options.get("dag") or scope.current_dag()):
            options["task_id"] = unused_id(options["task_id"], group, group.dag.used_ids)
        operator = self.operator_class(python_callable=self.function, op_args=args, op_kwargs=kwargs, **options)
        operator.custom_operator_name = self._name  # type: ignore[attr-defined]
        return operator.output


class _DecoratedGroup(_Decorated):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        defaults = {"group_id": self.function.__name__, "tooltip": self.function.__doc__ or ""}
        with TaskGroup(**{**defaults, "add_suffix_on_collision": True, **self.kwargs}) as group:
            result = self.function(*args, **kwargs)
        return group if result is None else result


class _BashFromFunction(BashOperator):
    template_fields: Sequence[str] = ("op_args", "op_kwargs", "env", "cwd")

    def __init__(self, *, python_callable: Function, op_args: Any, op_kwargs: Any, **kwargs: Any) -> None:
        super().__init__(bash_command="", **kwargs)
        self.python_callable, self.op_args, self.op_kwargs = python_callable, op_args, op_kwargs

    def execute(self, context: Any) -> Any:
        context.update(self.op_kwargs)
        command = self.python_callable(*self.op_args, **determine_kwargs(self.python_callable, self.op_args, context))
        if not isinstance(command, str) or not command.strip():
            raise TypeError(f"A @task.bash function must return the command as text, not {command!r}.")
        self.bash_command = self.render_template(command, context)
        return super().execute(context)


def _task_decorator(operator: type[BaseOperator], name: str) -> Function:
    def decorator(python_callable: Function | None = None, **options: Any) -> Any:
        if python_callable is None:
            return lambda function: _DecoratedTask(function, options, operator, name)
        if not callable(python_callable):
            raise TypeError(f"{name} takes its options by keyword, as in {name}(task_id={python_callable!r}).")
        return _DecoratedTask(python_callable, options, operator, name)

    return decorator


class _TaskDecorators:
    python = __call__ = staticmethod(_task_decorator(PythonOperator, "@task"))
    branch = staticmethod(_task_decorator(BranchPythonOperator, "@task.branch"))
    short_circuit = staticmethod(_task_decorator(ShortCircuitOperator, "@task.short_circuit"))
    bash = staticmethod(_task_decorator(_BashFromFunction, "@task.bash"))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"@task.{name} is not supported.")


task = _TaskDecorators()


def task_group(python_callable: Function | str | None = None, **options: Any) -> Any:
    if callable(python_callable):
        return _DecoratedGroup(python_callable, options)
    named = {"group_id": python_callable} if python_callable else {}
    return lambda function: _DecoratedGroup(function, named | options)


def dag(dag_id: Function | str = "", *positional: Any, **options: Any) -> Any:
    """The function's arguments become the DAG's params."""
    if callable(dag_id):
        return dag()(dag_id)

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> DAG:
            arguments = inspect.signature(function).bind(*args, **kwargs)
            arguments.apply_defaults()
            with DAG(dag_id or function.__name__, *positional, **options) as made:
                made.doc_md = made.doc_md or function.__doc__
                made.place = scope.Place(function.__code__.co_filename, function.__code__.co_firstlineno)
                function(**{name: made.param(name, value) for name, value in arguments.arguments.items()})
            return made

        return make

    return decorate


def _returns_mapping(function: Function) -> bool:
    annotation = getattr(function, "__annotations__", {}).get("return")
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, inspect.unwrap(function).__globals__)  # as typing.get_type_hints does
        except Exception:  # a name that is imported only for type checkers
            return False
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, Mapping)
