"""What both the pages and the REST API work out from stored records."""

from collections import Counter, defaultdict
from datetime import datetime
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import Protocol

from slipstream.actions import secrets
from slipstream.actions.access import Right
from slipstream.actions.approvals import Question, open_approval, open_questions
from slipstream.engine.new_runs import upcoming
from slipstream.model.connection import ConnectionRecord
from slipstream.model.dag import Cron
from slipstream.model.dag_folder import archived_sources, is_archive
from slipstream.model.errors import ConflictError, UserError
from slipstream.model.masking import HIDDEN
from slipstream.model.records import DagRecord, Interval, TaskRecord, VariableRecord
from slipstream.model.states import DagStatus, TaskState
from slipstream.model.waits import Approval
from slipstream.store import dags, overview, pools
from slipstream.store import secrets as stored_secrets
from slipstream.timetables.ticks import PRESETS
from slipstream.web.call import Call

_MOST_NEXT_RUNS = 20_000
_next_runs: dict[str, tuple[object, Interval | None]] = {}  # by DAG: what it was worked out from, and the run


class Timed(Protocol):
    @property
    def started_at(self) -> datetime | None: ...

    @property
    def ended_at(self) -> datetime | None: ...


def duration(subject: Timed, now: datetime | None = None) -> float | None:
    """In seconds. With `now`, also of something that has yet to end."""
    end = subject.ended_at or now
    return (end - subject.started_at).total_seconds() if subject.started_at and end else None


def next_run(dag: DagRecord, now: datetime) -> Interval | None:
    """Stepping through a cron for each row of a list is slow, so an answer is kept for as long as it holds."""
    if dag.status is not DagStatus.ACTIVE:
        return None
    spec = dag.spec
    if not isinstance(spec.schedule, Cron):
        return next(upcoming(dag, now), None)
    inputs = (spec.schedule, spec.window, spec.catchup, dag.rules, dag.last_scheduled)
    known_inputs, coming = _next_runs.get(dag.dag_id, (None, None))
    follows_clock = not (dag.rules.catchup(spec) and spec.window.start)
    if known_inputs != inputs or coming is None or (follows_clock and coming.due <= now):
        coming = next(upcoming(dag, now), None)
        if len(_next_runs) > _MOST_NEXT_RUNS:  # files may define ever new DAGs
            _next_runs.clear()
        _next_runs[dag.dag_id] = inputs, coming
    return coming


@lru_cache(maxsize=1024)
def cron_in_words(expression: str, language: str = "en") -> str:
    """The expression itself where words would mislead: the library misreads seconds, and days joined with weekdays."""
    expression = PRESETS.get(expression.lower(), expression)
    fields = expression.split()
    if len(fields) != 5 or (fields[2] != "*" and fields[4] != "*"):
        return expression
    from cron_descriptor import FormatError, Options, get_description  # type: ignore[import-untyped]

    options = Options(locale_code="zh_CN" if language == "zh-CN" else "en_US", use_24hour_time_format=True)
    try:
        return str(get_description(expression, options))
    except (FormatError, ValueError, IndexError):
        return expression


def relative_path(fileloc: str, folder: Path) -> str:
    return fileloc.removeprefix(f"{folder}/")


def source_of(call: Call, dag: DagRecord) -> str:
    """Its file as it is now. A file shows all its DAGs, so the user must be allowed to see each."""
    if not call.may(Right.READ):
        for dag_id in dags.ids_in_file(call.tx, dag.fileloc):
            call.require(Right.READ, dag_id)
    try:
        if not is_archive(dag.fileloc):
            return decode_source(Path(dag.fileloc).read_bytes())
        return "\n".join(f"# {path}\n{decode_source(source)}" for path, source in archived_sources(dag.fileloc).items())
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read the DAG's file: {error}") from None


def pool_usage(call: Call) -> dict[str, Counter[TaskState]]:
    """By pool, the slots of tasks in each state."""
    usage: dict[str, Counter[TaskState]] = defaultdict(Counter)
    for pool, slots in overview.running_slots(call.tx).items():
        usage[pool][TaskState.RUNNING] = slots
    for dag_id, version, task_id, state, count in list(overview.waiting_tasks(call.tx)):
        if spec := call.shared.graph(call.tx, dag_id, version).tasks.get(task_id):
            usage[spec.pool][state] += count * spec.pool_slots
    return usage


def shown_variable(call: Call, key: str) -> VariableRecord:
    """With its secrets hidden. One that cannot be decrypted is hidden whole, so that it can still be replaced."""
    sealed = stored_secrets.get(call.tx, "variable", key)
    if sealed is None:
        raise secrets.not_found(call.site, "variable", key)
    try:
        value = call.shared.sensitivity.hide_in_variable(key, secrets.open_variable(call.site, sealed).value)
    except UserError:
        value = HIDDEN
    return VariableRecord(key, value, sealed.description)


def shown_connection(call: Call, conn_id: str) -> ConnectionRecord:
    """With its secrets hidden. One that cannot be decrypted says so, and can still be deleted."""
    sealed = stored_secrets.get(call.tx, "connection", conn_id)
    if sealed is None:
        raise secrets.not_found(call.site, "connection", conn_id)
    try:
        return call.shared.sensitivity.hide_in_connection(secrets.open_connection(call.site, sealed))
    except UserError as error:
        return ConnectionRecord(conn_id, description=str(error))


def refuse_existing_pool(call: Call, name: str) -> None:
    if any(pool.name == name for pool in pools.every(call.tx)):
        raise ConflictError(f"The pool {name!r} already exists.")


def visible_questions(call: Call, dag_id: str | None = None) -> list[Question]:
    """The open approvals in DAGs that the user may see."""
    questions = open_questions(call.tx, dag_id)
    owners = overview.dags_named(call.tx, {question.run.dag_id for question in questions})
    return [question for question in questions if call.may(Right.READ, owners[question.run.dag_id])]


def awaited_approval(task: TaskRecord) -> Approval:
    if approval := open_approval(task):
        return approval
    raise ConflictError(f"Task {task.task_id!r} is not waiting for an answer.")
