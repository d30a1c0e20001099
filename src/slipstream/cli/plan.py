"""`slipstream plan`."""

from datetime import datetime
from functools import partial
from typing import Any

import click
from msgspec.structs import asdict

from slipstream.actions import plan as planning
from slipstream.actions.lookup import find_dag
from slipstream.actions.plan import BusyHour, PlannedRun
from slipstream.actions.status import Status
from slipstream.cli import options, session
from slipstream.cli.output import count, note, show
from slipstream.model.clock import utcnow
from slipstream.model.dates import default_zone
from slipstream.model.states import DagStatus
from slipstream.store import dags
from slipstream.worker.refresh import listed_runs

_BAR_WIDTH = 20


@click.command()
@click.argument("dag_id", required=False)
@click.option("--from", "start", type=options.date, help="By default now, with the runs that are overdue.")
@click.option("--to", "end", type=options.date, help="By default a week later for one DAG, and a day for all.")
@click.option("--runs", "list_runs", is_flag=True, help="For all DAGs: list the runs, and not the busy hours.")
@options.output
def plan(dag_id: str | None, start: datetime | None, end: datetime | None, list_runs: bool, form: str) -> None:
    """Show the runs that would start in a span of time, as if nothing were paused. Without DAG_ID: the busy hours."""
    with session.view(dag_id, None) as (site, tx):
        chosen = (
            [find_dag(tx, dag_id)] if dag_id else [dag for dag in dags.every(tx) if dag.status is not DagStatus.RETIRED]
        )
        zone, own_timetable = default_zone(site.settings), partial(listed_runs, site)
        planned = planning.plan(tx, chosen, start, end, utcnow(), zone=zone, own_timetable=own_timetable)
        empty = f"No runs in that span. {Status(site, tx).of_dag(chosen[0]) if dag_id else ''}".strip()
    if dag_id or list_runs:
        rows = [_run_row(run, named=not dag_id) if form == "table" else asdict(run) for run in planned.runs]
    else:
        busiest = max((hour.tasks for hour in planned.hours), default=0) or 1
        rows = [_hour_row(hour, busiest) if form == "table" else asdict(hour) for hour in planned.hours]
    show(rows, form, empty=empty)
    for line in planned.notes:
        note(line)
    if paused := {run.dag_id for run in planned.runs if run.paused}:
        note(
            f"{dag_id} is paused, so none of this happens yet."
            if dag_id
            else f"This counts {count(len(paused), 'paused DAG')}."
        )


def _run_row(run: PlannedRun, *, named: bool) -> dict[str, Any]:
    covers = f"{run.interval_start:%Y-%m-%d %H:%M} to {run.interval_end:%Y-%m-%d %H:%M}"
    remarks = filter(None, ("Overdue: starts at once." if run.overdue else None, run.clock_change))
    return {
        **({"dag_id": run.dag_id} if named else {}),
        "starts": f"{run.starts_at:%a %Y-%m-%d %H:%M %Z}",
        "interval": covers if run.interval_start.timestamp() != run.interval_end.timestamp() else "",
        "ds": run.ds,
        "note": " ".join(remarks),
    }


def _hour_row(hour: BusyHour, busiest: int) -> dict[str, Any]:
    return {
        "hour": f"{hour.hour:%a %Y-%m-%d %H:%M %Z}",
        "runs": hour.runs,
        "tasks": hour.tasks,
        "load": "█" * max(1, round(_BAR_WIDTH * hour.tasks / busiest)),
        "largest": [*hour.dag_ids[:3], *["…"] * (len(hour.dag_ids) > 3)],
    }
