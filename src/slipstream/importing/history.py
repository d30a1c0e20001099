"""Copying one DAG's runs, in batches that each commit whole. Memory does not grow with the history."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from slipstream.actions.lookup import graph_of
from slipstream.actions.site import Site
from slipstream.importing import values
from slipstream.importing.log_names import log_pattern
from slipstream.importing.source import Row, Select, Source, moment
from slipstream.model.dag import DEFAULT_POOL, Length, ParsedDag, TaskSpec
from slipstream.model.errors import UserError
from slipstream.model.notices import RunChanged
from slipstream.model.records import RETURN_KEY, DagRecord, RunRecord, TaskAddress
from slipstream.model.sizes import MAX_ID_LENGTH, MAX_XCOM_BYTES
from slipstream.model.states import FINISHED, RUN_FINISHED, RunState, RunType, TaskState
from slipstream.sdk import xcom_codec
from slipstream.store import dags, imported, inbox, schema
from slipstream.store.imported import Origin

_RUNS_AT_ONCE = 500
_TASKS_AT_ONCE = 5000  # so that a scheduler that is running here never waits long for its turn to write
_XCOM_BYTES_AT_ONCE = 4 * 2**20
_RUN = "id run_id run_type state logical_date data_interval_start data_interval_end run_after queued_at start_date"
_TRY = "run_id task_id map_index try_number max_tries state start_date end_date pool pool_slots operator"
_RUN_TYPES = {each.value: each for each in RunType}
_ENDED_RUNS = {each.value: each for each in RUN_FINISHED}
_ENDED_TASKS = {each.value: each for each in FINISHED}


@dataclass
class _Run:
    record: RunRecord
    theirs: str
    size: int
    log_template: int | None


class History:
    """`counts` is what was copied, or with `dry_run` what would be."""

    def __init__(
        self, site: Site, source: Source, logs: Path, now: datetime, *, dry_run: bool, has_xcom_backend: bool
    ) -> None:
        self.counts = Counter[str]()
        self._site, self._source, self._logs, self._now = site, source, logs, now
        self._dry_run, self._has_xcom_backend = dry_run, has_xcom_backend
        self._templates = dict(map(tuple, source.rows(source.select("log_template", "id filename").order_by("id"))))
        self._ti = source.table("task_instance").c
        # Since Airflow 3.4 earlier tries are rows of the same table, outside its working set.
        self._current = [self._ti.working_set.is_not(None)] if "working_set" in self._ti else []

    def size(self, dag_ids: Sequence[str]) -> int:
        query = sql.select(self._ti.dag_id, sql.func.count()).where(*self._current).group_by(self._ti.dag_id)
        sizes = dict(map(tuple, self._source.rows(query)))
        return sum(sizes.get(dag_id, 0) for dag_id in dag_ids)

    def copy(self, dag_id: str, dag: DagRecord | None, advance: Callable[[int], None]) -> None:
        """`dag` is None only in a dry run."""
        specs: dict[str, TaskSpec] = {}
        if dag:
            with self._site.db.read() as tx:
                specs = graph_of(tx, dag).tasks
        for batch in self._batches(dag_id, with_graph=bool(specs)):
            wanted = batch
            if dag:
                with self._site.db.read() as tx:
                    wanted = self._wanted(tx, dag_id, batch)
            if dag is None or self._dry_run:
                self._count(wanted)
            elif wanted:
                self._copy_batch(dag, specs, wanted)
            advance(sum(run.size for run in batch))

    def _batches(self, dag_id: str, *, with_graph: bool) -> Iterator[list[_Run]]:
        source, ti, run = self._source, self._ti, self._source.table("dag_run").c
        every = source.select("dag_run", f"{_RUN} end_date clear_number log_template_id")
        every = every.add_columns(source.stored_value("dag_run", "conf")).where(run.dag_id == dag_id)
        changed = source.column("task_instance", "updated_at") if "updated_at" in ti else ti.end_date
        summary = sql.select(ti.run_id, sql.func.count(), sql.func.count(ti.state), sql.func.max(changed))
        summary = summary.where(ti.dag_id == dag_id, *self._current).group_by(ti.run_id)
        after = -1
        while page := source.rows(every.where(run.id > after).order_by(run.id).limit(_RUNS_AT_ONCE)):
            after = page[-1].id
            found = source.rows(summary.where(ti.run_id.in_([row.run_id for row in page])))
            summaries: dict[str, tuple[Any, ...]] = {row[0]: tuple(row[1:]) for row in found}
            batch: list[_Run] = []
            size = 0
            for row in page:
                tasks = summaries.get(row.run_id, (0,))
                # Once its file loads here, the run is copied again, with the edges between its tasks.
                theirs = _digest(row.state, row.start_date, row.end_date, tasks, with_graph, self._logs)
                batch.append(_Run(self._run_record(dag_id, row), theirs, tasks[0], row.log_template_id))
                if (size := size + tasks[0]) >= _TASKS_AT_ONCE or row is page[-1]:
                    yield batch
                    batch, size = [], 0

    def _run_record(self, dag_id: str, row: Row) -> RunRecord:
        date, state = moment(row.logical_date), _ENDED_RUNS.get(row.state, RunState.QUEUED)
        start, end = moment(row.data_interval_start) or date, moment(row.data_interval_end) or date
        run_type = _RUN_TYPES.get(row.run_type, RunType.MANUAL)
        run_after = moment(row.run_after) or (date if run_type is RunType.MANUAL else end) or self._now
        queued_at = moment(row.queued_at) or run_after
        run = RunRecord(0, dag_id, row.run_id, run_type, state, date, start, end, run_after, queued_at, "")
        run.clear_number = row.clear_number or 0
        if state in RUN_FINISHED:
            run.started_at = moment(row.start_date)
            run.ended_at = moment(row.end_date) or run.started_at or queued_at
        try:
            conf = values.read(row.conf)
            run.conf = json.dumps(conf if isinstance(conf, dict) else {}, ensure_ascii=False, default=str)
        except (values.UnreadableError, TypeError, ValueError, RecursionError):
            self.counts["unreadable_confs"] += 1
            if state not in RUN_FINISHED:  # to go on without its conf would be to do something else
                run.state, run.ended_at = RunState.FAILED, queued_at
            run.reason = "Its conf could not be imported from Airflow."
        return run

    def _wanted(self, tx: sql.Connection, dag_id: str, batch: list[_Run]) -> list[_Run]:
        """Those that are new, or that Airflow alone has changed. The latter get the ids that they have here."""
        stored = imported.runs_named(tx, dag_id, [run.record.run_id for run in batch])
        origins = imported.origins(tx, [run.id for run in stored.values()])
        taken = imported.dates_taken(tx, dag_id, [date for run in batch if (date := run.record.logical_date)])
        wanted = []
        for run in batch:
            here = stored.get(run.record.run_id)
            origin = origins.get(here.id) if here else None
            if here is None and run.record.logical_date not in taken:
                wanted.append(run)
                taken.update(filter(None, [run.record.logical_date]))
            elif origin and origin.theirs == run.theirs:
                self.counts["unchanged_runs"] += 1
            elif here and origin and origin.ours == _state_digest(here):
                run.record.id, run.record.logical_date = here.id, here.logical_date
                wanted.append(run)
            else:
                self.counts["kept_runs"] += 1
        return wanted

    def _count(self, wanted: list[_Run]) -> None:
        self.counts["runs"] += len(wanted)
        self.counts["task_instances"] += sum(run.size for run in wanted)
        self.counts["unfinished_runs"] += sum(run.record.state not in RUN_FINISHED for run in wanted)

    def _copy_batch(self, dag: DagRecord, specs: dict[str, TaskSpec], batch: list[_Run]) -> None:
        current, earlier = self._tries(dag.dag_id, [run.record.run_id for run in batch])
        with self._site.action() as tx:
            wanted = self._wanted(tx, dag.dag_id, batch)  # again, since a scheduler may have acted meanwhile
            self._count(wanted)
            records = {run.record.run_id: run.record for run in wanted}
            if len(wanted) < len(batch):
                current, earlier = ([row for row in rows if row.run_id in records] for rows in (current, earlier))
            self._set_versions(tx, dag, specs, records, current)
            known = [record for record in records.values() if record.id]
            imported.empty_runs(tx, [record.id for record in known])
            imported.replace_runs(tx, known)
            imported.add_runs(tx, dag.dag_id, [record for record in records.values() if not record.id])
            mapping = {run_id for run_id, _, index, *_ in (*current, *earlier) if index >= 0}
            imported.add_origins(tx, (self._origin(run, maps=run.record.run_id in mapping) for run in wanted))
            facts = self._copy_xcoms(tx, dag.dag_id, records, specs)
            self._copy_tasks(tx, dag.dag_id, records, current, earlier, facts)
            noticed = (each for each in records.values() if each.state not in RUN_FINISHED or each in known)
            inbox.post(tx, *(RunChanged(dag.dag_id, each.id) for each in noticed))

    def _tries(self, dag_id: str, run_ids: list[str]) -> tuple[Sequence[Row], Sequence[Row]]:
        source = self._source

        def of(table: str, *where: sql.ColumnElement[bool]) -> Sequence[Row]:
            columns = source.table(table).c
            query = source.select(table, f"{_TRY} rendered_map_index")
            return source.rows(query.where(columns.dag_id == dag_id, columns.run_id.in_(run_ids), *where))

        if self._current:
            return of("task_instance", *self._current), of("task_instance", self._ti.working_set.is_(None))
        return of("task_instance"), of("task_instance_history") if source.has("task_instance_history") else []

    def _set_versions(
        self,
        tx: sql.Connection,
        dag: DagRecord,
        specs: dict[str, TaskSpec],
        records: dict[str, RunRecord],
        current: Sequence[Row],
    ) -> None:
        """A run that had other tasks than the DAG has now gets a version of its own, so that all of them show."""
        operators: dict[str, dict[str, str]] = defaultdict(dict)
        for run_id, task_id, *_, operator, _label in current:
            operators[run_id][task_id] = operator
        versions = {frozenset(specs): dag.version, frozenset(): dag.version}
        for run_id, record in records.items():
            if (task_ids := frozenset(operators[run_id])) not in versions:
                tasks = [_as_it_ran(spec, task_ids) for spec in specs.values() if spec.task_id in task_ids]
                tasks += [TaskSpec(each, operators[run_id][each] or "") for each in sorted(task_ids - specs.keys())]
                versions[task_ids] = _digest(tasks)
                dags.add_version(tx, ParsedDag(dag.spec, versions[task_ids], tuple(tasks)), record.queued_at)
            record.version = versions[task_ids]

    def _origin(self, run: _Run, *, maps: bool) -> Origin:
        template = self._templates.get(run.log_template) or next(iter(self._templates.values()), None)
        plain = log_pattern(self._logs, template, run.record, mapped=False)
        mapped = log_pattern(self._logs, template, run.record, mapped=True) if maps else None
        self.counts["runs_without_logs"] += plain is None
        return Origin(run.record.id, run.theirs, _state_digest(run.record), plain, mapped)

    def _copy_tasks(
        self,
        tx: sql.Connection,
        dag_id: str,
        records: dict[str, RunRecord],
        current: Sequence[Row],
        earlier: Sequence[Row],
        facts: dict[TaskAddress, dict[str, Any]],
    ) -> None:
        tasks: dict[TaskAddress, dict[str, Any]] = {}
        attempts: dict[tuple[TaskAddress, int], dict[str, Any]] = {}
        for position, row in enumerate((*earlier, *current)):
            run_id, task_id, index, number, max_tries, word, start, end, pool, slots, _, label = row
            run, state, number = records[run_id], _ENDED_TASKS.get(word), number or 0
            address, started, ended = (run.id, task_id, index), moment(start), moment(end)
            common = {"run": run.id, "task_id": task_id, "map_index": index, "try_number": number, "leg": 0}
            attempt_id = None
            if started and number and word and state is not TaskState.UPSTREAM_FAILED:
                attempt_id = f"{imported.ATTEMPT_PREFIX}{run.id:012}-{position:07}"
                attempts[address, number] = {
                    **common,
                    "id": attempt_id,
                    "dag_id": dag_id,
                    "pool": pool or DEFAULT_POOL,
                    "pool_slots": slots or 1,
                    "started_at": started,
                    "ended_at": ended or started,
                    "worker": "",
                    "state": state or TaskState.FAILED,
                }
            if position >= len(earlier):
                interrupted = state is None and word not in (None, "scheduled", "up_for_retry")
                self.counts["interrupted_tasks"] += interrupted
                tasks[address] = {
                    **common,
                    "state": state,
                    "max_tries": (max_tries or 0) + interrupted,  # the try that was cut off does not count
                    "started_at": started if state else None,
                    "ended_at": ended if state else None,
                    "label": label,
                    "length": None,
                    "skips": None,
                    **facts.get(address, {}),
                }
        imported.add_rows(tx, schema.task, list(tasks.values()))
        imported.add_rows(tx, schema.attempt, list(attempts.values()))

    def _copy_xcoms(
        self, tx: sql.Connection, dag_id: str, records: dict[str, RunRecord], specs: dict[str, TaskSpec]
    ) -> dict[TaskAddress, dict[str, Any]]:
        """Returns what the scheduler keeps with a task, and Airflow in XComs: a result's length, a branch's choice."""
        facts: dict[TaskAddress, dict[str, Any]] = defaultdict(dict)
        seen: set[tuple[TaskAddress, str]] = set()
        rows: list[dict[str, Any]] = []
        size = 0
        for query in self._xcom_queries(dag_id, records):
            for run_id, task_id, index, key, at, stored in self._source.stream(query):
                address = records[run_id].id, task_id, index
                if (address, key) in seen:
                    continue
                seen.add((address, key))
                try:
                    value, text = self._xcom(key, stored)
                except (values.UnreadableError, UserError, TypeError, ValueError, RecursionError):
                    self.counts["unreadable_xcoms"] += 1
                    continue
                if key == RETURN_KEY:
                    facts[address]["length"] = len(value) if isinstance(value, list | tuple | set | dict) else -1
                elif key == "skipmixin_key" and isinstance(value, dict) and task_id in specs:
                    passed_over = set(specs[task_id].downstream).difference(value.get("followed") or ())
                    facts[address]["skips"] = frozenset(value.get("skipped", passed_over))
                place = {"run": address[0], "task_id": task_id, "map_index": index, "key": key}
                rows.append({**place, "value": text, "created_at": moment(at) or self._now})
                self.counts["xcoms"] += 1
                if (size := size + len(text) + 500) > _XCOM_BYTES_AT_ONCE:
                    imported.add_rows(tx, schema.xcom, rows)
                    rows, size = [], 0
        imported.add_rows(tx, schema.xcom, rows)
        return facts

    def _xcom(self, key: str, stored: Any) -> tuple[Any, str]:
        if len(key) > MAX_ID_LENGTH or len(stored or "") > MAX_XCOM_BYTES:
            raise values.UnreadableError(key)
        if self._has_xcom_backend:  # it is a reference, which only the same backend can follow
            left = json.loads(stored) if isinstance(stored, str) else bytes(stored or b"")
            return None, xcom_codec._wrap(left)
        value = values.read(stored)
        text = json.dumps(xcom_codec.to_json(value))
        self._site.db.check_fits("The XCom", text)
        return value, text

    def _xcom_queries(self, dag_id: str, records: dict[str, RunRecord]) -> Iterator[Select]:
        """Newer tables first. Airflow 3.4 files XComs by task instance, and keeps those from before apart."""
        source, ti, run = self._source, self._ti, self._source.table("dag_run").c
        current = source.select("task_instance", "run_id task_id map_index")
        current = current.where(ti.dag_id == dag_id, ti.run_id.in_(list(records)), *self._current)
        for name in filter(source.has, ("xcom_v2", "xcom_v1", "xcom")):
            xcom = source.table(name).c
            content = xcom["key"], xcom.timestamp, source.stored_value(name, "value")
            if name == "xcom_v2":
                yield current.add_columns(*content).where(xcom.task_instance_id == ti.id)
            elif name == "xcom_v1":
                owner = source.table("legacy_task_data_owner").c
                same = (owner[each] == xcom[each] for each in ("dag_id", "task_id", "run_id", "map_index"))
                yield current.add_columns(*content).where(owner.task_instance_id == ti.id, *same)
            else:
                query = sql.select(run.run_id, xcom.task_id, xcom.map_index, *content)
                yield query.where(xcom.dag_run_id == run.id, run.dag_id == dag_id, run.run_id.in_(list(records)))


def _as_it_ran(spec: TaskSpec, task_ids: frozenset[str]) -> TaskSpec:
    """Enough to draw it, with no reference to a task that its run lacked."""
    downstream = tuple(each for each in spec.downstream if each in task_ids)
    return TaskSpec(spec.task_id, spec.operator, downstream, groups=spec.groups, length=spec.length and Length())


def _state_digest(run: RunRecord) -> str:
    """It changes when the run starts, ends, or is cleared or marked."""
    return _digest(run.state, *(each and each.timestamp() for each in (run.queued_at, run.started_at, run.ended_at)))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
