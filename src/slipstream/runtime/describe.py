"""From a DAG object to the plain data that the scheduler works from. Whatever could trouble it is refused here."""

import getpass
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec

from slipstream.model.clock import utcnow
from slipstream.model.dag import DagSpec, Length, Named, ParsedDag, TaskSpec, Window
from slipstream.model.errors import UserError, did_you_mean
from slipstream.model.links import is_showable
from slipstream.model.sizes import MAX_COUNT, check_name
from slipstream.model.states import WeightRule
from slipstream.runtime.describe_schedule import LONGEST_SECONDS, Span, deadlines_of, schedule_of, watchers_of
from slipstream.runtime.links import links_of
from slipstream.runtime.loading import LoadedFile
from slipstream.sdk import listeners, policies, port, scope, timezone
from slipstream.sdk.assets import singles
from slipstream.sdk.baseoperator import BaseOperator, as_list, as_timedelta, as_trigger_rule
from slipstream.sdk.dag import DAG
from slipstream.sdk.era import Proof, prove_era
from slipstream.sdk.exceptions import AirflowException, UnsupportedFeature
from slipstream.sdk.mapped import MappedOperator
from slipstream.sdk.operators.empty import EmptyOperator
from slipstream.sdk.params import ParamsDict
from slipstream.sdk.schedules import split_schedule
from slipstream.sdk.setup_teardown import setups_in_scope

T = TypeVar("T")


def with_subdags(dags: dict[str, DAG]) -> dict[str, DAG]:
    subdags = {each.dag_id: (each, dag) for dag in dags.values() for each in dag.subdags}
    for subdag, parent in subdags.values():
        subdag.fileloc = parent.fileloc
    return dags | {dag_id: subdag for dag_id, (subdag, _) in subdags.items()}


def describe_file(loaded: LoadedFile, *, reads_clock: bool = False, span: Span | None = None) -> list[ParsedDag]:
    """A DAG that is refused moves from `loaded.dags` to `loaded.errors`; the file's other DAGs go on."""
    proofs: dict[str, Proof] = {}
    described = []
    loaded.dags = with_subdags(loaded.dags)
    for dag in list(loaded.dags.values()):
        if dag.place.file not in proofs:
            proofs[dag.place.file] = prove_era(dict.fromkeys((loaded.fileloc, dag.place.file)))
        try:
            described.append(describe(dag, proofs[dag.place.file], reads_clock=reads_clock, span=span))
        except Exception as error:
            loaded.dags = {dag_id: each for dag_id, each in loaded.dags.items() if each is not dag}
            loaded.errors.append(error if hasattr(error, "place") else scope.blame(error, dag.place))
    return described


def describe(
    dag: DAG, imports: Proof | None = None, *, reads_clock: bool = False, span: Span | None = None
) -> ParsedDag:
    proof = dag.prove_era(imports)
    for task in dag.tasks:  # a field may have been given another task's output since the task was made
        task.set_xcomargs_dependencies()
    priorities = _priorities(dag.topological_sort())
    setups = setups_in_scope(dag.tasks)
    tasks = tuple(_checked(_task_spec(task, priorities, setups), f"Task {task.task_id!r}") for task in dag.tasks)
    if policies.instance_hooks() or not all(WeightRule.is_valid(task.weight_rule) for task in dag.tasks):
        from slipstream.runtime.placement import placed

        tasks = tuple(map(placed, dag.tasks, tasks))
    schedule, window, condition = schedule_of(dag, span), dag.window, split_schedule(dag.schedule)[1]
    params = ParamsDict(dag.params)
    if condition or schedule not in (Named("never"), Named("omitted")):
        params.validate()  # a scheduled run has no conf to fill the gaps
    paused = False if dag.parent_dag else dag.is_paused_upon_creation  # a SubDAG runs only when its parent does
    spec = DagSpec(
        dag.dag_id,
        schedule,
        timezone.zone_of(dag.timezone),
        window,
        _task_windows(dag, window),
        start_moves=reads_clock and _follows_clock(window.start),
        catchup=None if dag.declared_catchup is None else bool(dag.declared_catchup),
        max_active_runs=1
        if schedule == Named("continuous")
        else getattr(dag.schedule, "active_runs_limit", None) or dag.max_active_runs,
        max_active_tasks=dag.max_active_tasks,
        max_consecutive_failures=dag.max_consecutive_failed_dag_runs,
        run_timeout=_seconds(dag.dagrun_timeout) or None,
        fail_fast=bool(dag.fail_fast),
        paused_at_creation=port.settings().boolean("core", "dags_are_paused_at_creation")
        if paused is None
        else bool(paused),
        has_success_callback=bool(dag.on_success_callback) or listeners.listens_to("on_dag_run_success"),
        has_failure_callback=bool(dag.on_failure_callback) or listeners.listens_to("on_dag_run_failed"),
        announces_start=listeners.listens_to("on_dag_run_running"),
        assets=condition.condition if condition else None,
        watchers=watchers_of(dag),
        deadlines=deadlines_of(dag),
        parent_dag=dag.parent_dag.dag_id if dag.parent_dag else None,
        params=params.specs(),
        looks_like=proof.era,
        proof=proof.reason,
        line=dag.place.line if dag.place.file == dag.fileloc else 0,
        display_name=None if dag.dag_display_name == dag.dag_id else str(dag.dag_display_name),
        description=dag.description and str(dag.description),
        doc_md=dag.doc_md and str(dag.doc_md),
        tags=tuple(sorted({str(tag) for tag in as_list(dag.tags)})),
        owners=tuple(sorted({task.owner for task in tasks})),
        owner_links={str(owner): url for owner, url in dag.owner_links.items() if is_showable(url)},
        task_docs={task.task_id: str(doc) for task in dag.tasks if (doc := task.doc_md or task.doc)},
        access_control=_access_control(dag),
        warnings=_warnings(dag, proof),
    )
    if window.start is None and schedule not in (Named("never"), Named("omitted")) and spec.catchup:
        raise AirflowException(f"DAG {dag.dag_id!r} has catchup on, and no start_date to catch up from.")
    version = hashlib.blake2b(msgspec.json.encode(tasks), digest_size=12).hexdigest()
    return ParsedDag(_checked(spec, f"DAG {dag.dag_id!r}"), version, tasks)


def _checked(spec: T, what: str) -> T:
    """As it will read back from the database. Operators' attributes may have been set to anything."""
    try:
        plain = msgspec.to_builtins(spec, enc_hook=repr, str_keys=True)
        checked = msgspec.json.decode(msgspec.json.encode(plain), type=type(spec), strict=False)
        msgspec.msgpack.encode(checked)
    except (msgspec.MsgspecError, ValueError, TypeError, OverflowError) as error:
        raise UserError(f"{what} has a setting that is not valid: {str(error).replace('$.', '')}.") from None
    return checked


def _task_spec(task: BaseOperator, priorities: dict[str, int], setups: dict[str, list[str]]) -> TaskSpec:
    if task.run_as_user and task.run_as_user != getpass.getuser():
        raise UnsupportedFeature(f"Task {task.task_id!r} sets run_as_user, which is not supported.")
    if task.execution_timeout is not None and not isinstance(task.execution_timeout, timedelta):
        raise UserError(f"The execution_timeout of task {task.task_id!r} must be a timedelta.")
    check_name("pool name", str(task.pool))
    check_name("name of a queue", str(task.queue or "default"))
    backoff = task.retry_exponential_backoff
    return TaskSpec(
        task.task_id,
        task.operator_name,
        tuple(sorted(task.downstream_task_ids)),
        as_trigger_rule(task.trigger_rule),
        retries=min(max(int(task.retries or 0), 0), MAX_COUNT // 2),
        retry_delay=_seconds(task.retry_delay) or 0.0,
        backoff=2.0 if backoff is True else max(float(backoff or 0), 0.0),
        max_retry_delay=_seconds(task.max_retry_delay) or None,
        pool=str(task.pool),
        pool_slots=_pool_slots(task),
        priority=priorities[task.task_id],
        queue=str(task.queue),
        max_active_per_dag=task.max_active_tis_per_dag,
        max_active_per_run=task.max_active_tis_per_dagrun,
        depends_on_past=bool(task.depends_on_past or task.wait_for_downstream),
        wait_for_downstream=bool(task.wait_for_downstream),
        ignore_first_depends_on_past=task.ignore_first_depends_on_past,
        past_before_skipping=bool(task.wait_for_past_depends_before_skipping),
        does_nothing=_does_nothing(task),
        has_failure_callbacks=bool(task.on_failure_callback or task.on_retry_callback or task.email)
        or listeners.listens_to("on_task_instance_failed"),
        owner=str(task.owner),
        groups=_group_path(task),
        edge_labels={child: info["label"] for child, info in task.dag.edge_info.get(task.task_id, {}).items()},
        display_name=task._task_display_name,
        length=task.mapped_length,
        mapped_group=task.mapped_group.group_id if task.mapped_group else None,
        outer_groups=_outer_groups(task),
        is_setup=task.is_setup,
        is_teardown=task.is_teardown,
        fails_run=task.on_failure_fail_dagrun,
        setups=tuple(setups.get(task.task_id, ())),
        outlets=tuple(each.ref_ for each in singles(task.outlets)),
        links=tuple(links_of(task)),
    )


def _group_path(task: BaseOperator) -> tuple[str, ...]:
    path, group = [], task.task_group
    while group and group.group_id:
        path.append(group.group_id)
        group = group.parent_group
    return tuple(reversed(path))


def _outer_groups(task: BaseOperator) -> dict[str, Length]:
    groups = list(task.mapped_group.iter_mapped_task_groups()) if task.mapped_group else []
    return {str(group.group_id): group.expansion.length for group in reversed(groups[1:])}


def _access_control(dag: DAG) -> dict[str, tuple[str, ...]] | None:
    """Since Airflow 2.10 a role's rights may be listed by resource; those on runs become can_create_run and so on."""
    if dag.access_control is None:
        return None
    flat = {}
    for role, rights in dag.access_control.items():
        by_resource = rights if isinstance(rights, dict) else {"DAGs": rights}
        flat[str(role)] = tuple(
            sorted(
                str(right).replace("can_dag_", "can_") + ("" if resource == "DAGs" else "_run")
                for resource, each in by_resource.items()
                for right in as_list(each)
            )
        )
    return flat


def _pool_slots(task: BaseOperator) -> int:
    if not isinstance(task.pool_slots, int) or not 1 <= task.pool_slots <= MAX_COUNT:
        raise UserError(f"The pool_slots of task {task.task_id!r} must be a whole number from 1 up.")
    return task.pool_slots


def _does_nothing(task: BaseOperator) -> bool:
    kind = getattr(task, "operator_class", type(task))
    hooks = (task.on_execute_callback, task.on_success_callback, task._pre_execute_hook, task._post_execute_hook)
    methods = ("execute", "pre_execute", "post_execute")
    inert = all(getattr(kind, name) is getattr(EmptyOperator, name) for name in methods)
    return inert and not (any(hooks) or task.outlets)


def _seconds(span: timedelta | float | None) -> float | None:
    return None if span is None else max(0.0, min(as_timedelta(span).total_seconds(), LONGEST_SECONDS))


def _priorities(ordered: Sequence[BaseOperator]) -> dict[str, int]:
    """Each task's weight, plus by its weight rule those of its descendants or ancestors."""
    for task in ordered:
        if not isinstance(task.priority_weight, int):
            raise UserError(f"The priority_weight of task {task.task_id!r} must be a whole number.")
    totals = {task.task_id: task.priority_weight for task in ordered}
    # Sets of tasks are bits of an integer, since walking from each task would take quadratic time on a long chain.
    index = {task.task_id: number for number, task in enumerate(ordered)}
    by_weight: dict[int, int] = defaultdict(int)
    for task in ordered:
        by_weight[task.priority_weight] |= 1 << index[task.task_id]
    for rule, upstream in ((WeightRule.DOWNSTREAM, False), (WeightRule.UPSTREAM, True)):
        if not any(task.weight_rule == rule for task in ordered):
            continue
        inherited: dict[str, int] = defaultdict(int)
        for task in ordered if upstream else reversed(ordered):
            reach = inherited.pop(task.task_id, 0)
            if reach and task.weight_rule == rule:
                totals[task.task_id] += sum(weight * (reach & bits).bit_count() for weight, bits in by_weight.items())
            for other in task.get_direct_relative_ids(not upstream):
                inherited[other] |= reach | 1 << index[task.task_id]
    return {task_id: max(-MAX_COUNT, min(total, MAX_COUNT)) for task_id, total in totals.items()}


def _task_windows(dag: DAG, window: Window) -> dict[str, Window]:
    plain: dict[int, Any] = {id(None): None}  # most tasks share the same two objects
    for task in dag.tasks:
        for date in (task.start_date, task.end_date):
            if date and id(date) not in plain:
                plain[id(date)] = timezone.plain_utc(date)
    own = {task.task_id: Window(plain[id(task.start_date)], plain[id(task.end_date)]) for task in dag.tasks}
    return {task_id: each for task_id, each in own.items() if each != window}


def _follows_clock(start: datetime | None) -> bool:
    return start is not None and (start.microsecond != 0 or abs(utcnow() - start) < timedelta(minutes=1))


def _warnings(dag: DAG, proof: Proof) -> tuple[str, ...]:
    found = []
    for task in dag.tasks:
        if isinstance(task, MappedOperator):
            found += task.warnings()
        if task._unknown_arguments:
            names, place = task._unknown_arguments
            problem = f"{task.task_type} takes no argument {', '.join(names)} (task {task.task_id!r})."
            # An old path may lead to a provider's class of today, where such an argument could name the account.
            if not proof.from_1_10 or any(
                each.__module__.startswith("airflow.providers.") for each in type(task).__mro__
            ):
                hint = did_you_mean(names[0], (name.lstrip("_") for name in vars(task)))
                raise scope.blame(TypeError(problem + hint), place)
            found.append(f"{problem} It is ignored, as in Airflow 1.10.")
    return tuple(found[:20])
