"""Unpausing a DAG without making the runs that it has missed."""

from datetime import datetime, timedelta
from itertools import islice, takewhile
from operator import attrgetter

from slipstream.actions import audit
from slipstream.actions.dags import write_paused
from slipstream.actions.lookup import find_dag
from slipstream.actions.site import Site
from slipstream.engine.new_runs import upcoming
from slipstream.model.clock import utcnow
from slipstream.model.dag import Cron, Every, Window
from slipstream.model.records import DagRecord, Interval
from slipstream.model.sizes import MAX_BACKFILL_RUNS
from slipstream.store import dags
from slipstream.timetables.timetable import effective_schedule, timetable_for


def missed_runs(dag: DagRecord, now: datetime, most: int) -> list[Interval]:
    """The runs that unpausing would make at once, oldest first."""
    return list(islice(takewhile(lambda interval: interval.due <= now, upcoming(dag, now)), most))


def unpause_from_now(site: Site, dag_id: str, now: datetime | None = None) -> None:
    """Its next run will be the first that comes due after now. Those passed over can still be backfilled."""
    now = now or utcnow()
    with site.action() as tx:
        dag = find_dag(tx, dag_id)
        if latest := _last_missed(dag, now):
            dag.last_scheduled = latest
            dags.save_progress(tx, dag)
            audit.record(tx, "skip missed runs", dag_id, detail=f"up to {latest.start.isoformat()}")
        write_paused(tx, dag_id, paused=False)


def _last_missed(dag: DagRecord, now: datetime) -> Interval | None:
    """Found without stepping through them all, where there may be millions."""
    first = next(iter(missed_runs(dag, now, 1)), None)
    match effective_schedule(dag.spec.schedule, dag.rules):
        case Every(delta=float() | int() as seconds) if first:  # in whole steps, so that it keeps its time of day
            step = timedelta(seconds=seconds)
            shift = (now - first.end) // step * step
            return Interval(first.start + shift, first.end + shift)
        case Cron() as cron if first:
            open_ended = Window(dag.spec.window.start)  # a DAG past its end_date has missed runs too
            return timetable_for(cron, dag.rules).following(dag.last_scheduled, open_ended, catchup=False, now=now)
    return max(missed_runs(dag, now, MAX_BACKFILL_RUNS), key=attrgetter("due"), default=None)
