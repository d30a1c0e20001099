"""The pool, queue and priority of each try, where a weight strategy or task_instance_mutation_hook decides them.

Airflow's scheduler calls these with each task instance. Ours runs no user code, so they are called at the parse, with
a stand-in that has all that is known by then and refuses the rest.
"""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from msgspec.structs import asdict, replace

from slipstream.model.dag import Placement, TaskSpec
from slipstream.model.errors import UserError
from slipstream.model.records import UNMAPPED
from slipstream.model.sizes import MAX_COUNT, check_name
from slipstream.model.states import WeightRule
from slipstream.sdk import policies
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.sdk.helpers import import_string

_TRIES_BEYOND_RETRIES = 10  # which a task has when it is cleared
_MOST_TRIES = 100
_SETTABLE = frozenset({"pool", "pool_slots", "priority_weight", "queue", "executor", "executor_config"})


class _Unknown:
    """What exists only in a run. Each use is noted, since the caller may swallow the exception."""

    def __init__(self, name: str, used: list[str]) -> None:
        vars(self).update(_name=name, _used=used)

    def _refuse(self, use: str) -> NoReturn:
        self._used.append(use)
        raise UnsupportedFeature(use)

    def __getattr__(self, name: str) -> Any:
        self._refuse(f"reads {self._name}.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        self._refuse(f"sets {self._name}.{name}")


class _Instance(_Unknown):
    """A task instance that has had `tries` tries, and is about to be queued for the next."""

    def __init__(self, task: BaseOperator, spec: TaskSpec, tries: int) -> None:
        super().__init__("task_instance", [])
        vars(self).update(
            {name: getattr(task, name) for name in ("dag_id", "task_id", "executor", "run_as_user", "log")},
            task=task,
            operator=task.task_type,
            operator_name=task.operator_name,
            executor_config=dict(task.executor_config),
            max_tries=spec.retries,
            pool=spec.pool,
            pool_slots=spec.pool_slots,
            priority_weight=spec.priority,
            queue=spec.queue,
            _tries=tries,
            depends_on_try=False,
        )
        if not spec.length:
            vars(self)["map_index"] = UNMAPPED

    @property
    def try_number(self) -> int:
        vars(self)["depends_on_try"] = True
        return int(self._tries)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _SETTABLE:
            super().__setattr__(name, value)
        vars(self)[name] = value

    def offer_to(self, function: Callable[..., Any], what: str) -> Any:
        wants_run = "dag_run" in inspect.signature(function).parameters
        try:
            return function(self, **({"dag_run": _Unknown("dag_run", self._used)} if wants_run else {}))
        finally:
            if self._used:
                raise UnsupportedFeature(
                    f"{what} (in {function.__module__}) {self._used[0]}, which is not supported. It is called when "
                    "the file is parsed: it can read the task and try_number, and set the queue, pool and priority."
                ) from None

    def placement(self) -> Placement:
        check_name("pool name", str(self.pool))
        check_name("name of a queue", str(self.queue))
        if not (isinstance(self.pool_slots, int) and 1 <= self.pool_slots <= MAX_COUNT):
            raise UserError(f"{policies.INSTANCE_HOOK} gave task {self.task_id!r} {self.pool_slots!r} pool_slots.")
        if not isinstance(self.priority_weight, int):
            raise UserError(f"Task {self.task_id!r} got the priority {self.priority_weight!r}, not a whole number.")
        priority = max(-MAX_COUNT, min(self.priority_weight, MAX_COUNT))
        return Placement(str(self.pool), self.pool_slots, priority, str(self.queue))


def placed(task: BaseOperator, spec: TaskSpec) -> TaskSpec:
    strategy, placements = _strategy_of(task), []
    for tries in range(min(spec.retries + _TRIES_BEYOND_RETRIES, _MOST_TRIES)):
        instance = _Instance(task, spec, tries)
        if strategy:
            instance.priority_weight = instance.offer_to(strategy.get_weight, f"{type(strategy).__name__}.get_weight")
        for hook in policies.instance_hooks():
            instance.offer_to(hook, f"The cluster policy {policies.INSTANCE_HOOK}")
        placements.append(instance.placement())
        if not instance.depends_on_try:
            break
    while len(placements) > 1 and placements[-1] == placements[-2]:
        placements.pop()
    return replace(spec, **asdict(placements[0]), later_tries=tuple(placements[1:]))


def _strategy_of(task: BaseOperator) -> Any:
    """None for one of the built-in rules."""
    rule: Any = task.weight_rule
    if WeightRule.is_valid(rule):
        return None
    if isinstance(rule, str) and "." in rule:
        rule = import_string(rule)
    if not hasattr(rule, "get_weight"):
        raise UserError(
            f"The weight_rule of task {task.task_id!r} must be a PriorityWeightStrategy, the path of one, "
            f"or one of: {', '.join(WeightRule)}."
        )
    return rule() if isinstance(rule, type) else rule
