"""The ids and dates of new runs. The store gives each its number."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from slipstream.model.assets import AssetEvent
from slipstream.model.dag import DagSpec
from slipstream.model.errors import UserError
from slipstream.model.params import schema_violation
from slipstream.model.records import DagRecord, Interval, RunRecord
from slipstream.model.sizes import MAX_CONF_BYTES, check_size
from slipstream.model.states import RunState, RunType
from slipstream.timetables.ticks import NoMoreTicksError
from slipstream.timetables.timetable import timetable_for


def timetable_run(dag: DagRecord, run_type: RunType, interval: Interval, now: datetime, conf: str = "{}") -> RunRecord:
    named_after = interval.start if dag.rules.run_ids_name_logical_date else interval.due
    run_id = interval.run_id or f"{run_type}__{named_after.isoformat()}"
    return _run(dag, run_id, run_type, interval.start, interval, interval.due, now, conf)


def manual_run(dag: DagRecord, now: datetime, run_id: str | None, date: datetime | None, conf: str) -> RunRecord:
    if dag.rules.manual_runs_are_dated:
        run_after = date = date or now
    else:
        run_after = now
    try:
        interval = timetable_for(dag.spec.schedule, dag.rules).manual_interval(run_after) if date else None
    except (NoMoreTicksError, OverflowError):
        raise UserError(f"The schedule of DAG {dag.dag_id!r} has no interval before {run_after.isoformat()}.") from None
    run_id = run_id or f"{RunType.MANUAL}__{run_after.isoformat()}"
    return _run(dag, run_id, RunType.MANUAL, date, interval, run_after, now, conf)


def asset_run(dag: DagRecord, events: Sequence[AssetEvent], now: datetime) -> RunRecord:
    """Under Airflow 2 rules it is dated by its last event, and covers the intervals of the runs that made them."""
    last = max(event.at for event in events)
    if not dag.rules.asset_runs_are_dated:
        run_id = f"{RunType.ASSET_TRIGGERED}__{last.isoformat()}_{events[-1].id}"
        return _run(dag, run_id, RunType.ASSET_TRIGGERED, None, None, last, now, "{}")
    start = min(event.interval_start or event.at for event in events)
    interval = Interval(start, max(event.interval_end or event.at for event in events))
    run_id = f"{RunType.DATASET_TRIGGERED}__{last.isoformat()}"
    return _run(dag, run_id, RunType.DATASET_TRIGGERED, last, interval, last, now, "{}")


def checked_conf(spec: DagSpec, conf: Mapping[str, Any] | None) -> str:
    """The conf as JSON, once the DAG's params accept it."""
    conf = conf or {}
    try:
        text = json.dumps(conf, ensure_ascii=False, allow_nan=False)
        check_size("The conf", len(text.encode()), MAX_CONF_BYTES)
    except (TypeError, ValueError, RecursionError) as error:
        raise UserError(f"The conf cannot be stored as JSON: {error}") from None
    for name, param in spec.params.items():
        if name not in conf and param.required:
            raise UserError(f"DAG {spec.dag_id!r} needs a value for its param {name!r}. Give it in the conf.")
        if name in conf and (problem := schema_violation(conf[name], param.schema)):
            raise UserError(f"The value for the param {name!r} is not valid: {problem}.")
    return text


def upcoming(dag: DagRecord, now: datetime) -> Iterator[Interval]:
    """The scheduled runs still to be made, if the DAG were unpaused now."""
    if not dag.rules.scheduled:
        return
    timetable = timetable_for(dag.spec.schedule, dag.rules)
    last = dag.last_scheduled
    while last := timetable.following(last, dag.spec.window, catchup=dag.rules.catchup(dag.spec), now=now):
        yield last


def _run(
    dag: DagRecord,
    run_id: str,
    run_type: RunType,
    date: datetime | None,
    interval: Interval | None,
    run_after: datetime,
    now: datetime,
    conf: str,
) -> RunRecord:
    start, end = (interval.start, interval.end) if interval else (None, None)
    return RunRecord(
        0, dag.dag_id, run_id, run_type, RunState.QUEUED, date, start, end, run_after, now, dag.version, conf
    )
