"""DAGs, their tasks, their source and import errors."""

import zlib
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Struct
from starlette.responses import PlainTextResponse, Response

from slipstream.actions import dags as actions
from slipstream.actions.access import Right
from slipstream.model.dag import Cron, Every, Named, ParamSpec, TaskSpec
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.records import DagRecord
from slipstream.model.states import DagStatus, RunState
from slipstream.store import assets, dags, history, overview
from slipstream.store.dags import FileRecord
from slipstream.store.filters import Pattern
from slipstream.store.history import RunFilter
from slipstream.store.overview import DagEntry
from slipstream.timetables.timetable import effective_schedule, schedule_text
from slipstream.web import facts
from slipstream.web.api.base import Date, Like, Masked, Paged, Selecting, Selection, bounds_of, endpoint, pattern_of
from slipstream.web.api.shaping import V1, V2, Called, Listing, Shape
from slipstream.web.call import Call, whole_number
from slipstream.web.routing import Open

_BUNDLE = "dags-folder"  # Airflow 3's name for the DAG folder


class Tag(Shape, kw_only=True):
    name: str
    dag_id: V2[str]
    dag_display_name: V2[str]


class Dag(Shape, kw_only=True):
    plural: ClassVar = "dags"
    dag_id: str
    dag_display_name: str
    description: str | None
    is_paused: bool
    is_active: V1[bool]
    is_stale: V2[bool]
    is_subdag: V1[bool]
    fileloc: str
    relative_fileloc: V2[str]
    file_token: str
    bundle_name: V2[str] = _BUNDLE
    bundle_version: V2[None] = None
    owners: list[str]
    tags: list[Tag]
    schedule_interval: V1[dict[str, Any] | None]
    timetable_summary: V2[str | None]
    timetable_description: str
    timetable_periodic: V2[bool]
    timetable_partitioned: V2[bool] = False
    is_backfillable: V2[bool]
    allowed_run_types: V2[None] = None
    max_active_tasks: int
    max_active_runs: int
    max_consecutive_failed_dag_runs: int
    has_task_concurrency_limits: bool
    has_import_errors: bool
    last_parsed_time: datetime | None
    last_parse_duration: V2[None] = None
    last_expired: None = None
    next_dagrun_logical_date: Annotated[datetime | None, Called(v1="next_dagrun")]
    next_dagrun_data_interval_start: datetime | None
    next_dagrun_data_interval_end: datetime | None
    next_dagrun_run_after: Annotated[datetime | None, Called(v1="next_dagrun_create_after")]


class DagDetails(Dag, kw_only=True):
    catchup: bool
    concurrency: int
    timezone: str
    start_date: datetime | None
    end_date: datetime | None
    timeout_v1: Annotated[dict[str, Any] | None, Called("dag_run_timeout", None)]
    dag_run_timeout: V2[timedelta | None]
    doc_md: str | None
    params: dict[str, Any]
    is_paused_upon_creation: bool
    owner_links: V2[dict[str, str]]
    render_template_as_native_obj: V2[bool] = False


class Task(Shape, kw_only=True):
    plural: ClassVar = "tasks"
    task_id: str
    task_display_name: str
    owner: str
    operator_name: str
    class_ref: dict[str, str]
    downstream_task_ids: list[str]
    trigger_rule: str
    depends_on_past: bool
    wait_for_downstream: bool
    retries: float
    retry_delay: dict[str, Any] | None
    backs_off: Annotated[bool, Called("retry_exponential_backoff", None)]
    retry_exponential_backoff: V2[float]
    queue: str
    pool: str
    pool_slots: float
    priority_weight: float
    doc_md: str | None
    is_mapped: bool
    link_objects: Annotated[list[dict[str, str]], Called("extra_links", None)]
    extra_links: V2[list[str]]


class Source(Shape, kw_only=True):
    content: str
    dag_id: V2[str]
    dag_display_name: V2[str]
    version_number: V2[None] = None


class FileError(Shape, kw_only=True):
    plural: ClassVar = "import_errors"
    import_error_id: int
    timestamp: datetime
    filename: str
    stack_trace: str
    bundle_name: V2[str] = _BUNDLE
    file_token: V2[str] = ""


class DagQuery(Paged, kw_only=True):
    fields: Selection = []
    update_mask: list[str] = []
    tags: list[str] = []
    tags_match_mode: V2[Literal["any", "all"]] = "any"
    owners: V2[list[str]] = []
    dag_id_pattern: str | None = None
    dag_id_prefix_pattern: Like = None
    dag_display_name_pattern: Like = None
    dag_display_name_prefix_pattern: Like = None
    exclude_stale: Annotated[bool, Called(v1="only_active")] = True
    paused: bool | None = None
    has_import_errors: V2[bool | None] = None
    last_dag_run_state: V2[RunState | None] = None
    has_asset_schedule: V2[bool | None] = None
    asset_dependency: Like = None
    dag_run_state: V2[list[RunState]] = []
    dag_run_start_date_gte: V2[Date | None] = None
    dag_run_start_date_gt: V2[Date | None] = None
    dag_run_start_date_lte: V2[Date | None] = None
    dag_run_start_date_lt: V2[Date | None] = None
    dag_run_end_date_gte: V2[Date | None] = None
    dag_run_end_date_gt: V2[Date | None] = None
    dag_run_end_date_lte: V2[Date | None] = None
    dag_run_end_date_lt: V2[Date | None] = None


class FileErrorQuery(Paged, kw_only=True):
    filename: Like = None
    filename_pattern: Like = None
    filename_prefix_pattern: Like = None


class Pause(Struct):
    is_paused: bool


class TaskQuery(Struct):
    order_by: Literal["task_id", "-task_id"] = "task_id"


@endpoint("GET", "/dags", Open.TO_USERS)
def list_dags(call: Call, query: DagQuery) -> Listing[Dag]:
    """List the DAGs that you may see."""
    dag_ids, total = _matching(call, query, Right.READ)
    return Listing(_described(call, dag_ids), total)


@endpoint("PATCH", "/dags", Open.TO_USERS)
def pause_dags(call: Call, query: DagQuery, body: Pause) -> Listing[Dag]:
    """Pause or unpause a page of the DAGs that match and that you may edit."""
    if not (query.dag_id_pattern or query.dag_id_prefix_pattern):
        raise UserError("Give a dag_id_pattern; ~ matches every DAG.")
    dag_ids, total = _matching(call, query, Right.EDIT)
    return Listing(_set_paused(call, dag_ids, Masked(update_mask=query.update_mask), body), total)


@endpoint("GET", "/dags/{dag_id}", Right.READ)
def get_dag(call: Call, query: Selecting) -> Dag:
    """Get a DAG."""
    return _described(call, [call.dag.dag_id])[0]


@endpoint("PATCH", "/dags/{dag_id}", Right.EDIT)
def pause_dag(call: Call, query: Masked, body: Pause) -> Dag:
    """Pause or unpause a DAG."""
    return _set_paused(call, [call.path["dag_id"]], query, body)[0]


@endpoint("DELETE", "/dags/{dag_id}", Right.DELETE)
def delete_dag(call: Call) -> None:
    """Delete a DAG's history and logs."""
    actions.delete_dag(call.site, call.path["dag_id"])


@endpoint("GET", "/dags/{dag_id}/details", Right.READ)
def get_dag_details(call: Call, query: Selecting) -> DagDetails:
    """Get a DAG with all its settings."""
    spec, basics = call.dag.spec, get_dag(call, query)
    return DagDetails(
        **{name: getattr(basics, name) for name in Dag.__struct_fields__},
        catchup=call.dag.rules.catchup(spec),
        concurrency=spec.max_active_tasks,
        timezone=str(spec.timezone),
        start_date=spec.window.start,
        end_date=spec.window.end,
        timeout_v1=_time_delta(spec.run_timeout),
        dag_run_timeout=timedelta(seconds=spec.run_timeout) if spec.run_timeout else None,
        doc_md=spec.doc_md,
        params=described_params(call, spec.params),
        is_paused_upon_creation=spec.paused_at_creation,
        owner_links=spec.owner_links,
    )


@endpoint("GET", "/dags/{dag_id}/tasks", Right.READ)
def list_tasks(call: Call, query: TaskQuery) -> Listing[Task]:
    """List a DAG's tasks."""
    specs = sorted(call.graph(call.dag).tasks.values(), key=attrgetter("task_id"), reverse=query.order_by[0] == "-")
    return Listing([_task(call.dag, spec) for spec in specs], len(specs))


@endpoint("GET", "/dags/{dag_id}/tasks/{task_id}", Right.READ)
def get_task(call: Call) -> Task:
    """Get a task."""
    return _task(call.dag, find_spec(call, call.path["task_id"]))


@endpoint("GET", "/dagSources/{dag_id}", Right.READ)
def get_source(call: Call) -> Source | Response:
    """Get a DAG's file. Its file_token is its id."""
    dag, content = call.dag, facts.source_of(call, call.dag)
    if wants_text(call):
        return PlainTextResponse(content)
    return Source(content=content, dag_id=dag.dag_id, dag_display_name=display_name(dag))


@endpoint("GET", "/importErrors", Right.READ_SITE)
def list_import_errors(call: Call, query: FileErrorQuery) -> Listing[FileError]:
    """List the files that fail to load."""
    keys: dict[str, Any] = {name: attrgetter(name) for name in ("import_error_id", "timestamp", "filename")}
    name, broken = pattern_of(query, "filename"), dags.broken_files(call.tx)
    matching = (file for file in broken if query.filename in (None, file.fileloc) and name.matches(file.fileloc))
    found, total = query.page_of(map(_file_error, matching), keys | {"id": keys["import_error_id"]})
    return Listing(list(found), total)


@endpoint("GET", "/importErrors/{import_error_id}", Right.READ_SITE)
def get_import_error(call: Call) -> FileError:
    """Get an import error."""
    wanted = whole_number(call.path["import_error_id"], "import_error_id")
    for error in map(_file_error, dags.broken_files(call.tx)):
        if error.import_error_id == wanted:
            return error
    raise NotFoundError("import error", str(wanted))


def display_name(dag: DagRecord) -> str:
    return dag.spec.display_name or dag.dag_id


def has_tags(entry: DagEntry, tags: Collection[str], mode: str) -> bool:
    return not tags or (all if mode == "all" else any)(tag in entry.labels.tags for tag in tags)


def described_params(call: Call, params: Mapping[str, ParamSpec]) -> dict[str, Any]:
    defaults = call.shared.sensitivity.hide({name: param.default for name, param in params.items()})
    return {
        name: {"value": defaults[name], "description": param.description, "schema": param.schema}
        for name, param in params.items()
    }


def find_spec(call: Call, task_id: str) -> TaskSpec:
    specs = call.graph(call.dag).tasks
    if task_id not in specs:
        raise NotFoundError(f"task in DAG {call.dag.dag_id} named", task_id, specs)
    return specs[task_id]


def tasks_in_group(call: Call, group_id: str) -> list[str]:
    specs = call.graph(call.dag).tasks.values()
    if found := [spec.task_id for spec in specs if group_id in spec.groups]:
        return found
    known = {group for spec in specs for group in spec.groups}
    raise NotFoundError(f"task group in DAG {call.dag.dag_id} named", group_id, known)


def wants_text(call: Call) -> bool:
    """Without a wish, version 1 answers in plain text and version 2 in JSON."""
    accepted = call.request.headers.get("accept", "")
    return "json" not in accepted and (call.version == 1 or "text/plain" in accepted)


def _matching(call: Call, query: DagQuery, right: Right) -> tuple[list[str], int]:
    dag_id, name = pattern_of(query, "dag_id"), pattern_of(query, "dag_display_name")
    entries = (
        entry
        for entry in _with_assets_and_runs(call, query, call.dag_entries(right))
        if not (query.exclude_stale and entry.status is DagStatus.RETIRED)
        and query.paused in (None, entry.paused)
        and query.has_import_errors in (None, entry.status is DagStatus.BROKEN)
        and query.last_dag_run_state in (None, entry.last_state)
        and has_tags(entry, query.tags, query.tags_match_mode)
        and (not query.owners or any(owner in entry.labels.owners for owner in query.owners))
        and dag_id.matches(entry.dag_id)
        and name.matches(entry.name)
    )
    found, total = query.page_of(
        entries,
        {
            "dag_id": attrgetter("dag_id"),
            "is_paused": attrgetter("paused"),
            "dag_display_name": attrgetter("name"),
            "last_run_state": lambda entry: entry.last_state or "",
        },
    )
    return [entry.dag_id for entry in found], total


def _with_assets_and_runs(call: Call, query: DagQuery, entries: list[DagEntry]) -> list[DagEntry]:
    if query.has_asset_schedule is not None or query.asset_dependency:
        uses, asset = [use for use in assets.uses(call.tx) if use.task_id is None], Pattern(query.asset_dependency)
        readers = {use.dag_id for use in uses if asset.matches(use.value) or asset.matches(use.name or use.value)}
        entries = [entry for entry in entries if (entry.dag_id in readers) == (query.has_asset_schedule is not False)]
    bounds = {name.removeprefix("dag_run_"): bound for name, bound in bounds_of(call, query).items()}
    if bounds or query.dag_run_state:
        have_runs = history.dags_with_runs(call.tx, RunFilter(states=query.dag_run_state, bounds=bounds))
        entries = [entry for entry in entries if entry.dag_id in have_runs]
    return entries


def _set_paused(call: Call, dag_ids: list[str], mask: Masked, body: Pause) -> list[Dag]:
    if not mask.allows("is_paused"):
        raise UserError("Only is_paused can be changed.")
    actions.set_paused(call.site, dag_ids, paused=body.is_paused)
    call.look_again()
    return _described(call, dag_ids)


def _described(call: Call, dag_ids: list[str]) -> list[Dag]:
    records = overview.dags_named(call.tx, dag_ids)
    changed = overview.file_change_times(call.tx, {dag.fileloc for dag in records.values()})
    folder = call.site.dags_folder
    return [
        _dag(call, dag, changed.get(dag.fileloc), facts.relative_path(dag.fileloc, folder))
        for dag in (records[dag_id] for dag_id in dag_ids if dag_id in records)
    ]


def _dag(call: Call, dag: DagRecord, parsed_at: datetime | None, relative_path: str) -> Dag:
    spec, name, coming = dag.spec, display_name(dag), facts.next_run(dag, call.now)
    schedule = effective_schedule(spec.schedule, dag.rules)
    text = None if schedule == Named("never") and not spec.assets else schedule_text(schedule, dag.rules, spec.assets)
    interval = {"__type": "CronExpression", "value": text} if text else None
    if isinstance(schedule, Every) and not isinstance(schedule.delta, dict):
        interval = _time_delta(schedule.delta)
    return Dag(
        dag_id=dag.dag_id,
        dag_display_name=name,
        description=spec.description,
        is_paused=dag.paused,
        is_active=dag.status is not DagStatus.RETIRED,
        is_stale=dag.status is DagStatus.RETIRED,
        is_subdag=bool(spec.parent_dag),
        fileloc=dag.fileloc,
        relative_fileloc=relative_path,
        file_token=dag.dag_id,
        owners=list(spec.owners),
        tags=[Tag(name=tag, dag_id=dag.dag_id, dag_display_name=name) for tag in spec.tags],
        schedule_interval=interval,
        timetable_summary=text,
        timetable_description=facts.cron_in_words(schedule.expression) if isinstance(schedule, Cron) else "",
        timetable_periodic=isinstance(schedule, Cron | Every),
        is_backfillable=isinstance(schedule, Cron | Every),
        max_active_tasks=spec.max_active_tasks,
        max_active_runs=spec.max_active_runs,
        max_consecutive_failed_dag_runs=spec.max_consecutive_failures,
        has_task_concurrency_limits=any(
            task.max_active_per_dag or task.max_active_per_run for task in call.graph(dag).tasks.values()
        ),
        has_import_errors=dag.status is DagStatus.BROKEN,
        last_parsed_time=parsed_at,
        next_dagrun_logical_date=coming.start if coming else None,
        next_dagrun_data_interval_start=coming.start if coming else None,
        next_dagrun_data_interval_end=coming.end if coming else None,
        next_dagrun_run_after=coming.due if coming else None,
    )


def _task(dag: DagRecord, spec: TaskSpec) -> Task:
    return Task(
        task_id=spec.task_id,
        task_display_name=spec.display_name or spec.task_id,
        owner=spec.owner,
        operator_name=spec.operator,
        class_ref={"class_name": spec.operator},
        downstream_task_ids=list(spec.downstream),
        trigger_rule=spec.trigger_rule,
        depends_on_past=spec.depends_on_past,
        wait_for_downstream=spec.wait_for_downstream,
        retries=float(spec.retries),
        retry_delay=_time_delta(spec.retry_delay),
        backs_off=bool(spec.backoff),
        retry_exponential_backoff=spec.backoff,
        queue=spec.queue,
        pool=spec.pool,
        pool_slots=float(spec.pool_slots),
        priority_weight=float(spec.priority),
        link_objects=[{"name": name} for name in spec.links],
        extra_links=list(spec.links),
        is_mapped=spec.length is not None,
        doc_md=dag.spec.task_docs.get(spec.task_id),
    )


def _time_delta(seconds: float | None) -> dict[str, Any] | None:
    if seconds is None:
        return None
    span = timedelta(seconds=seconds)
    return {"__type": "TimeDelta", "days": span.days, "seconds": span.seconds, "microseconds": span.microseconds}


def _file_error(file: FileRecord) -> FileError:
    number = zlib.crc32(file.fileloc.encode()) >> 1  # errors are kept by file, and have no number of their own
    return FileError(
        import_error_id=number, timestamp=file.changed_at, filename=file.fileloc, stack_trace=file.error or ""
    )
