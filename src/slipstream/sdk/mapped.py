"""Mapped tasks: `Operator.partial(...).expand(...)`."""

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from slipstream.model.errors import did_you_mean
from slipstream.sdk import scope
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.default_args import merged_default_args
from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.sdk.expansion import Expansion, MappedArgument
from slipstream.sdk.xcom_arg import outputs_in

Arguments = dict[str, Any]
Combine = Callable[[Arguments, Arguments], Arguments]

_UNMAPPABLE = frozenset({"task_id", "dag", "task_group", "default_args"})
# The scheduler needs these before any instance exists. As in Airflow, a mapped value reaches only the operator.
_READ_BY_SCHEDULER = frozenset((
    "trigger_rule", "pool", "pool_slots", "queue", "priority_weight", "weight_rule", "depends_on_past", "retries",
    "retry_delay", "retry_exponential_backoff", "max_retry_delay", "wait_for_downstream", "max_active_tis_per_dag",
    "max_active_tis_per_dagrun", "start_date", "end_date",
))  # fmt: skip
# An instance takes its place in the DAG from the mapped task.
_INHERITED = (
    *("_dag", "task_group", "upstream_task_ids", "downstream_task_ids", "is_setup", "is_teardown", "mapped_length"),
    *("on_failure_fail_dagrun", "mapped_group", "trigger_rule"),
)


class MappedOperator(BaseOperator):
    """It stands in the DAG for all the instances. Each builds the real operator when it runs."""

    def __init__(
        self,
        operator_class: type[BaseOperator],
        partial_kwargs: Arguments,
        expansion: Expansion,
        combine: Combine,
    ) -> None:
        own = {name: value for name, value in partial_kwargs.items() if name in parameters_of(BaseOperator)}
        super().__init__(**own)
        if self.mapped_group or any(isinstance(each, MappedArgument) for each in partial_kwargs.values()):
            raise UnsupportedFeature(
                f"Task {self.task_id!r} is mapped within a mapped group, which Airflow refuses too."
            )
        self.operator_class, self.expansion, self._combine = operator_class, expansion, combine
        self.partial_kwargs = {**partial_kwargs, "default_args": merged_default_args(partial_kwargs)}
        self.mapped_length = expansion.length
        self.custom_operator_name = getattr(operator_class, "custom_operator_name", None)
        self._as_made = {name: getattr(self, name) for name in parameters_of(BaseOperator) & vars(self).keys()}

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    def set_xcomargs_dependencies(self) -> None:
        for output in outputs_in([self.partial_kwargs, self.expansion.given], set()):
            self.set_upstream(output)

    def warnings(self, mapped: Iterable[str] | None = None) -> list[str]:
        """About these mapped arguments, by default those that the file itself names."""
        if self._combine not in (_merge, operator.or_):  # they are the arguments of a decorated function
            return []
        names = _READ_BY_SCHEDULER.intersection(self.expansion.names if mapped is None else mapped)
        return [
            f"Task {self.task_id!r} is mapped over {name}, which the scheduler ignores, as Airflow's does. "
            "Give it to partial."
            for name in sorted(names)
            if name not in self.operator_class.template_fields  # then it is the operator's own, as start_date can be
        ]

    def unmap(self, context: Mapping[str, Any]) -> BaseOperator:
        mapped, pulled = self.expansion.arguments(context)
        for warning in self.warnings(mapped):
            self.log.warning(warning)
        with scope.unmapping(self.task_id):
            task = self.operator_class(**self._combine(self.partial_kwargs, mapped))
        changed = [name for name, value in self._as_made.items() if getattr(self, name) is not value]
        for name in (*_INHERITED, *changed):
            setattr(task, name, getattr(self, name))
        task.verbatim = pulled
        return task


class OperatorPartial:
    def __init__(self, operator_class: type[BaseOperator], kwargs: Arguments) -> None:
        self.operator_class, self.kwargs = operator_class, kwargs
        _check_names(operator_class, kwargs, "partial")

    def expand(self, **mapped: Any) -> MappedOperator:
        _check_names(self.operator_class, mapped, "expand")
        _merge(self.kwargs, mapped)
        return MappedOperator(self.operator_class, self.kwargs, Expansion(mapped, as_dicts=False), _merge)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        expansion = Expansion(kwargs, as_dicts=True)
        return MappedOperator(self.operator_class, self.kwargs, expansion, _merge if strict else operator.or_)


@cache
def parameters_of(operator_class: type) -> frozenset[str]:
    inits = (vars(each)["__init__"] for each in operator_class.__mro__[:-1] if "__init__" in vars(each))
    parameters = (parameter for init in inits for parameter in list(inspect.signature(init).parameters.values())[1:])
    return frozenset(each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL))


def refuse_overlap(fixed: Mapping[str, Any], mapped: Mapping[str, Any]) -> None:
    if both := fixed.keys() & mapped.keys():
        raise TypeError(f"{', '.join(sorted(both))} cannot be given both to partial and to expand.")


def _merge(fixed: Arguments, mapped: Arguments) -> Arguments:
    if unmappable := mapped.keys() & _UNMAPPABLE:
        raise TypeError(f"{', '.join(sorted(unmappable))} cannot be mapped over. Give it to partial.")
    refuse_overlap(fixed, mapped)
    return fixed | mapped


def _check_names(operator_class: type, arguments: Arguments, method: str) -> None:
    known = parameters_of(operator_class)
    for name in sorted(arguments.keys() - known):
        raise TypeError(f"{operator_class.__name__}.{method} takes no argument {name}.{did_you_mean(name, known)}")
