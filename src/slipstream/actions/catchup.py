"""Unpausing a DAG without making the runs that it has missed."""

from datetime import datetime
from itertools import islice, takewhile

from slipstream.actions import audit
from slipstream.actions.dags import write_paused
from slipstream.actions.lookup import find_dag
from slipstream.actions.site import Site
from slipstream.engine.new_runs import upcoming
from slipstream.model.clock import utcnow
from slipstream.model.dag import Window
from slipstream.model.records import DagRecord, Interval
from slipstream.store import dags
from slipstream.timetables.timetable import timetable_for


def missed_runs(dag: DagRecord, now: datetime, most: int) -> list[Interval]:
    """The runs that unpausing would make at once, oldest first."""
    return list(islice(takewhile(lambda interval: interval.end <= now, upcoming(dag, now)), most))


def unpause_from_now(site: Site, dag_id: str, now: datetime | None = None) -> None:
    """Its next run will be the first that comes due after now. Those passed over can still be backfilled."""
    now = now or utcnow()
    with site.action() as tx:
        dag = find_dag(tx, dag_id)
        timetable = timetable_for(dag.spec.schedule, dag.rules)
        open_ended = Window(dag.spec.window.start)  # a DAG past its end_date has missed runs too
        latest = timetable.following(dag.last_scheduled, open_ended, catchup=False, now=now)
        if latest and latest.end <= now:
            dag.last_scheduled = latest
            dags.save_progress(tx, dag)
            audit.record(tx, "skip missed runs", dag_id, detail=f"up to {latest.start.isoformat()}")
        write_paused(tx, dag_id, paused=False)
