"""The DAG."""

import graphlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jinja2
from msgspec.structs import replace
from pendulum import DateTime

from slipstream.model.clock import utcnow
from slipstream.model.dag import DagSpec, Window
from slipstream.model.errors import did_you_mean
from slipstream.model.records import RunRecord
from slipstream.model.rules import Rules, choose_rules
from slipstream.model.sizes import MAX_EDGES_PER_DAG, MAX_TASKS_PER_DAG
from slipstream.model.states import RunType
from slipstream.sdk import port, scope
from slipstream.sdk import timezone as timezones
from slipstream.sdk.baseoperator import BaseOperator, Callbacks, as_datetime, as_list
from slipstream.sdk.dag_queries import DagQueries
from slipstream.sdk.era import Proof, prove_era
from slipstream.sdk.exceptions import (
    AirflowDagCycleException,
    AirflowException,
    DuplicateTaskIdFound,
    TaskNotFound,
)
from slipstream.sdk.helpers import validate_key
from slipstream.sdk.notset import NOTSET
from slipstream.sdk.params import DagParam, ParamsDict
from slipstream.sdk.schedules import (
    BuiltIn,
    DagRunInfo,
    DataInterval,
    UsersTimetable,
    as_interval,
    as_schedule,
    split_schedule,
)
from slipstream.sdk.task_group import TaskGroup
from slipstream.sdk.template_pieces import Pieces
from slipstream.sdk.templates import make_environment
from slipstream.timetables.ticks import PRESETS
from slipstream.timetables.timetable import Timetable, timetable_for

if TYPE_CHECKING:
    from slipstream.sdk.dagrun import DagRun


class DAG(DagQueries):
    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Any = NOTSET,
        schedule_interval: Any = NOTSET,
        timetable: Any = None,
        start_date: datetime | str | None = None,
        end_date: datetime | str | None = None,
        full_filepath: str | None = None,
        template_searchpath: str | Iterable[str] | None = None,
        template_undefined: type[jinja2.Undefined] = jinja2.StrictUndefined,
        user_defined_macros: Mapping[str, Any] | None = None,
        user_defined_filters: Mapping[str, Any] | None = None,
        default_args: Mapping[str, Any] | None = None,
        concurrency: int | None = None,
        max_active_tasks: int | None = None,
        max_active_runs: int | None = None,
        max_consecutive_failed_dag_runs: int | None = None,
        dagrun_timeout: timedelta | None = None,
        sla_miss_callback: Any = None,
        default_view: str = "grid",
        orientation: str = "LR",
        catchup: bool | None = None,
        on_success_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        doc_md: str | None = None,
        params: Mapping[str, Any] | None = None,
        access_control: Mapping[str, Any] | None = None,
        is_paused_upon_creation: bool | None = None,
        jinja_environment_kwargs: Mapping[str, Any] | None = None,
        render_template_as_native_obj: bool = False,
        tags: Iterable[str] | None = None,
        owner_links: Mapping[str, str] | None = None,
        auto_register: bool = True,
        fail_stop: bool = False,
        fail_fast: bool = False,
        dag_display_name: str | None = None,
        disable_bundle_versioning: bool = False,
        deadline: Any = None,
    ) -> None:
        validate_key(dag_id)
        settings = port.settings()
        self.dag_id, self.description, self.doc_md = dag_id, description, doc_md
        self.dag_display_name = dag_display_name or dag_id
        self.tags, self.owner_links = as_list(tags), dict(owner_links or {})
        self.default_view, self.orientation, self.access_control = default_view, orientation, access_control
        self.place = scope.users_place()
        self.fileloc = self.place.file  # the loader sets it to the DAG file, if a helper module made the DAG

        self.default_args = dict(default_args or {})
        self.params: Any = ParamsDict(params)
        self.params.update(self.default_args.pop("params", None) or {})
        dated = start_date or self.default_args.get("start_date")
        zone = getattr(dated, "tzinfo", None) or timezones.default_timezone()
        self.timezone = timezones.parse_timezone(timezones.zone_of(zone))
        self.start_date = timezones.convert_to_utc(as_datetime(start_date, self)) if start_date else None
        self.end_date = timezones.convert_to_utc(as_datetime(end_date, self)) if end_date else None
        for key in ("start_date", "end_date"):
            if value := self.default_args.get(key):
                self.default_args[key] = timezones.convert_to_utc(as_datetime(value, self))

        given = [each for each in (schedule, schedule_interval, timetable or NOTSET) if each is not NOTSET]
        if len(given) > 1:
            raise ValueError(f"DAG {dag_id!r} may have only one of schedule, schedule_interval and timetable.")
        self.schedule = given[0] if given else NOTSET
        self.uses_schedule_interval = schedule_interval is not NOTSET
        self.declared_catchup = catchup
        self.is_paused_upon_creation, self.auto_register = is_paused_upon_creation, auto_register

        def setting(value: int | None, key: str) -> int:
            return settings.integer("core", key) if value is None else value

        self.max_active_tasks = setting(concurrency or max_active_tasks, "max_active_tasks_per_dag")
        self.max_active_runs = setting(max_active_runs, "max_active_runs_per_dag")
        self.max_consecutive_failed_dag_runs = setting(
            max_consecutive_failed_dag_runs, "max_consecutive_failed_dag_runs_per_dag"
        )
        self.dagrun_timeout = dagrun_timeout
        self.fail_fast = self.fail_stop = fail_fast or fail_stop
        self.on_success_callback, self.on_failure_callback = on_success_callback, on_failure_callback
        self.sla_miss_callback, self.deadline = sla_miss_callback, deadline

        self.template_searchpath, self.template_undefined = as_list(template_searchpath), template_undefined
        self.user_defined_macros, self.user_defined_filters = user_defined_macros, user_defined_filters
        self.jinja_environment_kwargs = jinja_environment_kwargs
        self.render_template_as_native_obj = render_template_as_native_obj

        self.task_dict: dict[str, BaseOperator] = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self.used_ids: set[str] = set()
        self.edge_info: dict[str, dict[str, dict[str, str]]] = {}
        self.task_group = TaskGroup.create_root(self)
        self._position: dict[str, int] = {}
        self._edge_count = 0
        self._backward_edges: dict[tuple[str, str], scope.Place] = {}

    def __enter__(self) -> Self:
        scope.dags.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        scope.dags.pop()
        if self.auto_register:
            scope.registered.append(self)

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    def __rshift__(self, tasks: Any) -> Any:
        """In Airflow 1.10, `dag >> task` and `dag << task` put the task in the DAG."""
        self.add_tasks(as_list(tasks))
        return tasks

    __lshift__ = __rshift__

    # Tasks

    def add_task(self, task: BaseOperator) -> None:
        task_id = task.task_id
        if task._dag is self:
            return
        if task._dag is not None:
            raise AirflowException(f"Task {task_id!r} is in DAG {task.dag_id!r}, and cannot be in {self.dag_id!r} too.")
        if task_id in self.used_ids:
            raise DuplicateTaskIdFound(f"The task id {task_id!r} is used twice in DAG {self.dag_id!r}.")
        if len(self.task_dict) >= MAX_TASKS_PER_DAG:
            raise AirflowException(f"DAG {self.dag_id!r} has more than the limit of {MAX_TASKS_PER_DAG:,} tasks.")
        validate_key(task_id)
        if self.start_date and not (task.start_date and task.start_date > self.start_date):
            task.start_date = self.start_date
        if self.end_date and not (task.end_date and task.end_date < self.end_date):
            task.end_date = self.end_date
        task._dag, task.task_group = self, task.task_group or self.task_group
        self._position[task_id] = len(self._position)
        self.used_ids.add(task_id)
        self.task_dict[task_id] = task.task_group.children[task_id] = task

    def add_tasks(self, tasks: Iterable[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def add_edge(self, parent: BaseOperator, child: BaseOperator, label: str | None = None) -> None:
        self.add_task(parent)
        self.add_task(child)
        first, second = parent.task_id, child.task_id
        if label:
            self.edge_info.setdefault(first, {})[second] = {"label": label}
        if second in parent.downstream_task_ids:
            return
        self._edge_count += 1
        if self._edge_count > MAX_EDGES_PER_DAG:
            raise AirflowException(
                f"DAG {self.dag_id!r} has more than the limit of {MAX_EDGES_PER_DAG:,} dependencies."
            )
        parent.downstream_task_ids.add(second)
        child.upstream_task_ids.add(first)
        if self._position[first] >= self._position[second]:  # every cycle has such an edge, and few others do
            self._backward_edges[first, second] = scope.users_place()

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        self.add_edge(self.get_task(upstream_task_id), self.get_task(downstream_task_id))

    def get_edge_info(self, upstream_task_id: str, downstream_task_id: str) -> dict[str, str]:
        return self.edge_info.get(upstream_task_id, {}).get(downstream_task_id, {})

    def set_edge_info(self, upstream_task_id: str, downstream_task_id: str, info: dict[str, str]) -> None:
        self.edge_info.setdefault(upstream_task_id, {})[downstream_task_id] = info

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, task_group_id: str) -> bool:
        return task_group_id in self.task_group_dict

    def get_task(self, task_id: str, include_subdags: bool = False) -> BaseOperator:
        if task_id not in self.task_dict:
            raise TaskNotFound(f"DAG {self.dag_id!r} has no task {task_id!r}.{did_you_mean(task_id, self.task_dict)}")
        return self.task_dict[task_id]

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def task_count(self) -> int:
        return len(self.task_dict)

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.upstream_task_ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.downstream_task_ids]

    @property
    def teardowns(self) -> list[BaseOperator]:
        return [task for task in self.tasks if task.is_teardown]

    def validate(self) -> None:
        self.topological_sort()

    check_cycle = validate

    def topological_sort(self, include_subdag_tasks: bool = False) -> tuple[BaseOperator, ...]:
        if not self._backward_edges:
            return tuple(self.tasks)
        order = graphlib.TopologicalSorter({task.task_id: sorted(task.upstream_task_ids) for task in self.tasks})
        try:
            return tuple(self.task_dict[task_id] for task_id in order.static_order())
        except graphlib.CycleError as error:
            ring = error.args[1]
        edges = set(pairwise(ring))
        place = [place for edge, place in self._backward_edges.items() if edge in edges][-1]
        cycle = AirflowDagCycleException(f"DAG {self.dag_id!r} has a cycle: {' >> '.join(ring)}")
        raise scope.blame(cycle, place)

    @property
    def task(self) -> Any:
        from slipstream.sdk.decorators import task

        return lambda *args, **kwargs: task(*args, dag=self, **kwargs)

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        return DagParam(self, name, default)

    # Facts

    @property
    def owner(self) -> str:
        return ", ".join(sorted({str(task.owner) for task in self.tasks}))

    @property
    def concurrency(self) -> int:
        return self.max_active_tasks

    @concurrency.setter
    def concurrency(self, value: int) -> None:
        self.max_active_tasks = value

    @property
    def full_filepath(self) -> str:
        return self.fileloc

    @property
    def folder(self) -> str:
        return str(Path(self.fileloc).parent)

    @property
    def relative_fileloc(self) -> Path:
        path, folder = Path(self.fileloc), port.settings().dags_folder
        return path.relative_to(folder) if path.is_relative_to(folder) else path

    @property
    def filepath(self) -> str:
        return str(self.relative_fileloc)

    @property
    def safe_dag_id(self) -> str:
        return self.dag_id.replace(".", "__dot__")

    parent_dag: "DAG | None" = None

    @property
    def is_subdag(self) -> bool:
        return self.parent_dag is not None

    @property
    def subdags(self) -> list["DAG"]:
        return [each for task in self.tasks if task.subdag for each in (task.subdag, *task.subdag.subdags)]

    template_pieces: Pieces | None = None

    def get_template_env(self, *, force_sandboxed: bool = False, native: bool | None = None) -> jinja2.Environment:
        return make_environment(
            [self.folder, *map(str, as_list(self.template_searchpath))],
            native=not force_sandboxed and (self.render_template_as_native_obj if native is None else native),
            macros=self.user_defined_macros,
            filters=self.user_defined_filters,
            **{"undefined": self.template_undefined, **(self.jinja_environment_kwargs or {})},
        )

    # The schedule

    def prove_era(self, imports: Proof | None = None) -> Proof:
        """`imports` is what the DAG's files prove, if that is already known."""
        imports = imports or prove_era(dict.fromkeys((self.fileloc, self.place.file)))
        return imports._replace(era=2, reason="it passes schedule_interval") if self.uses_schedule_interval else imports

    @cached_property
    def rules(self) -> Rules:
        """In a task this is set to the rules that the scheduler applies."""
        era, reason, _ = self.prove_era()
        return choose_rules(port.settings(), DagSpec(self.dag_id, looks_like=era, proof=reason), self.fileloc)

    @property
    def catchup(self) -> bool:
        return self.rules.catchup_by_default if self.declared_catchup is None else self.declared_catchup

    @catchup.setter
    def catchup(self, value: bool) -> None:
        self.declared_catchup = value

    @property
    def schedule_interval(self) -> Any:
        if self.schedule is NOTSET:
            return timedelta(days=1) if self.rules.daily_by_default else None
        return self.schedule

    @schedule_interval.setter
    def schedule_interval(self, value: Any) -> None:
        self.schedule = value

    @property
    def normalized_schedule_interval(self) -> Any:
        given = self.schedule_interval
        return None if given == "@once" else PRESETS.get(given, given) if isinstance(given, str) else given

    @property
    def window(self) -> Window:
        """From the earliest start to the latest end among the DAG and its tasks."""
        starts = {self.start_date, *(task.start_date for task in self.tasks)}
        ends = {task.end_date for task in self.tasks}
        if not ends or None in ends:
            ends = {self.end_date}
        first, last = ([timezones.plain_utc(date) for date in dates if date] for dates in (starts, ends))
        return Window(min(first, default=None), max(last, default=None))

    @property
    def timetable(self) -> Any:
        given = split_schedule(self.schedule)[0]
        schedule = as_schedule(given, timezones.zone_of(self.timezone))
        return given if schedule is None or isinstance(given, BuiltIn) else BuiltIn(schedule, self.rules)

    def make_timetable(self) -> Timetable:
        given = split_schedule(self.schedule)[0]
        schedule = as_schedule(given, timezones.zone_of(self.timezone))
        return UsersTimetable(given, self.rules) if schedule is None else timetable_for(schedule, self.rules)

    def with_own_interval(self, run: RunRecord) -> RunRecord:
        """Only here can a user's timetable say what interval a manual run covers."""
        if self.schedule is None or isinstance(self.schedule, str):  # most are, and each task comes this way
            return run
        if (
            run.run_type is RunType.MANUAL
            and run.logical_date
            and isinstance(timetable := self.make_timetable(), UsersTimetable)
        ):
            interval = timetable.manual_interval(run.run_after)
            return replace(run, interval_start=interval.start, interval_end=interval.end)
        return run

    @property
    def named_deadlines(self) -> dict[str, Any]:
        return {alert.name or f"number {number}": alert for number, alert in enumerate(as_list(self.deadline), 1)}

    def next_dagrun_info(
        self, last_automated_dagrun: Sequence[datetime] | None, *, restricted: bool = True
    ) -> DagRunInfo | None:
        last = as_interval(last_automated_dagrun) if last_automated_dagrun else None
        window, catchup = (self.window, self.catchup) if restricted else (Window(), True)
        following = self.make_timetable().following(last, window, catchup=catchup, now=utcnow())
        return DagRunInfo.of(following) if following else None

    def iter_dagrun_infos_between(self, earliest: datetime, latest: datetime, **_: Any) -> Iterator[DagRunInfo]:
        for interval in self.make_timetable().between(timezones.plain_utc(earliest), timezones.plain_utc(latest)):
            yield DagRunInfo.of(interval)

    def get_run_dates(self, start_date: datetime, end_date: datetime | None = None) -> list[DateTime]:
        return [each.logical_date for each in self.iter_dagrun_infos_between(start_date, end_date or utcnow())]

    def get_run_data_interval(self, run: "DagRun") -> DataInterval:
        start, end = run.data_interval_start or run.run_after, run.data_interval_end or run.run_after
        return DataInterval(start, end)

    def following_schedule(self, dttm: datetime) -> DateTime | None:
        return timezones.coerce_datetime(self.make_timetable().next_tick(timezones.plain_utc(dttm)))

    def previous_schedule(self, dttm: datetime) -> DateTime | None:
        return timezones.coerce_datetime(self.make_timetable().previous_tick(timezones.plain_utc(dttm)))

    # Running it here and now

    def test(
        self,
        execution_date: datetime | None = None,
        run_conf: Mapping[str, Any] | None = None,
        conn_file_path: str | None = None,
        variable_file_path: str | None = None,
        use_executor: bool = False,
        mark_success_pattern: Any = None,
        *,
        logical_date: datetime | None = None,
        run_after: datetime | None = None,
    ) -> "DagRun":
        """Run every task in this process, where a debugger and mocks reach it. No run is stored."""
        date = logical_date or execution_date or run_after
        return port.current().test_dag(
            self,
            date=date and timezones.plain_utc(date),
            conf=run_conf,
            connections_file=conn_file_path,
            variables_file=variable_file_path,
            mark_success=mark_success_pattern,
        )

    def cli(self) -> None:
        """`python my_dag.py dags test` and the like: the command line, with this DAG's id filled in."""
        words = sys.argv[1:]
        command = [*words[:2], self.dag_id, *words[2:]] if len(words) > 1 else ["dags", "--help"]
        os.execv(sys.executable, [sys.executable, "-m", "slipstream", *command])


def check_cycle(dag: DAG) -> None:
    dag.topological_sort()


test_cycle = check_cycle  # its name before Airflow 2.2
test_cycle.__test__ = False  # type: ignore[attr-defined]
