"""Going back to Airflow, whose database knows nothing of the runs that were made here."""

from collections.abc import Iterator
from itertools import groupby
from shlex import join

from sqlalchemy import Connection

from slipstream.model.states import RunState
from slipstream.store import dags, imported


def script(tx: Connection) -> Iterator[str]:
    """Shell commands that record this site's successful scheduled runs in Airflow, so that it repeats none."""
    yield "set -e"
    for dag in dags.every(tx):
        history = imported.scheduled_runs(tx, dag.dag_id)
        for (state, made_here), group in groupby(history, key=lambda run: (run[1], bool(run[2]))):
            dates = [date.isoformat() for date, _, _ in group]
            span = f"{dag.dag_id}, {dates[0]} to {dates[-1]}"
            if made_here and state is not RunState.SUCCESS:
                yield f"# {state} here, and not recorded in Airflow: {span}"
            elif made_here and dag.rules.era == 2:
                yield join(
                    ["airflow", "dags", "backfill", "--mark-success", "-s", dates[0], "-e", dates[-1], "--", dag.dag_id]
                )
            elif made_here:
                yield f"# Airflow 3 has no command that records runs as done, and would repeat: {span}"
