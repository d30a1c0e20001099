"""`slipstream dags`."""

import json
import sys
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import click

from slipstream.actions import dags as dag_actions
from slipstream.actions import rerun
from slipstream.actions.lookup import find_dag, graph_of, tasks_of
from slipstream.actions.resume import resume
from slipstream.actions.status import Status
from slipstream.actions.trigger import trigger
from slipstream.cli import drawing, live, options, session
from slipstream.cli.backfill import dags_backfill
from slipstream.cli.output import confirm, count, harmless, note, show
from slipstream.cli.tasks import TOUCHED_COLUMNS, carry_out
from slipstream.cli.testing import dags_test
from slipstream.engine.new_runs import upcoming
from slipstream.model.clock import utcnow
from slipstream.model.errors import NotFoundError
from slipstream.model.records import DagRecord, RunRecord
from slipstream.model.states import DagStatus, RunState
from slipstream.store import dags as stored
from slipstream.store import runs
from slipstream.timetables.timetable import schedule_text

_LISTED = ("dag_id", "fileloc", "owners", "is_paused", "schedule", "rules", "status")
_MOST_COUNTED = 1000
_local = click.option("-l", "--local", is_flag=True, help="Parse the files here, and not by way of the scheduler.")
_wait = click.option("-w", "--wait", is_flag=True, help="Show the tasks as they run, and exit 1 if the run fails.")
_as_regex = click.option("--treat-dag-id-as-regex", "as_regex", is_flag=True, help="DAG_ID is a regular expression.")


@click.group(commands=[dags_backfill, dags_test])
def dags() -> None:
    """List, inspect, trigger, pause, test and backfill DAGs."""


@dags.command("list")
@options.output
@options.subdir
@_local
@click.option("--columns", help="Names from `dags details`, with commas between.")
@click.option("--include-retired", is_flag=True, help="Also the DAGs that no file defines any more.")
def list_dags(form: str, subdir: Path | None, local: bool, columns: str | None, include_retired: bool) -> None:
    """List the DAGs."""
    names = [name.strip() for name in columns.split(",")] if columns else _LISTED
    with session.view(None, subdir, local=local) as (site, tx):
        found = [dag for dag in stored.every(tx) if include_retired or dag.status is not DagStatus.RETIRED]
        status, broken = Status(site, tx), stored.broken_files(tx)
        rows = [_describe(dag) | (_outlook(dag, status) if columns else {}) for dag in found]
    for name in names:
        if rows and name not in rows[0]:
            raise NotFoundError("column", name, rows[0], hint=f"There are: {', '.join(rows[0])}.")
    table = () if columns else ("dag_id", "schedule", "is_paused", "status", "owners", "fileloc")
    empty = f"There are no DAGs in {subdir or site.dags_folder}."
    show([{name: row[name] for name in names} for row in rows], form, table_columns=table, empty=empty)
    if broken:
        note(f"{count(len(broken), 'file')} failed to load. See `slipstream dags list-import-errors`.")
    if form == "table" and any(dag.paused for dag in found):
        note("New DAGs are paused. Start one with `slipstream dags unpause DAG_ID`.")


@dags.command("list-import-errors")
@options.output
@options.subdir
@_local
def list_import_errors(form: str, subdir: Path | None, local: bool) -> None:
    """Show why files do not load. Exits 1 if there are any."""
    with session.view(None, subdir, local=local) as (_, tx):
        broken = stored.broken_files(tx)
    if form == "table":
        click.echo(harmless("\n\n".join(str(file.error) for file in broken)) or "Every file loads.")
    else:
        show([{"filepath": file.fileloc, "error": file.error} for file in broken], form)
    sys.exit(bool(broken))


@dags.command("list-runs")
@click.argument("dag_id", required=False)
@click.option("-d", "--dag-id", "named", help="DAG_ID, as Airflow 2 takes it.")
@click.option("--state", type=click.Choice([str(each) for each in RunState], case_sensitive=False))
@click.option("--no-backfill", is_flag=True, help="Leave out the runs of backfills.")
@click.option("--limit", type=click.IntRange(1, 2**31), help="Only so many of the newest.")
@options.start_date
@options.end_date
@options.output
def list_runs(
    dag_id: str | None, named: str | None, state: str | None, no_backfill: bool, form: str, **bounds: Any
) -> None:
    """List a DAG's runs, newest first."""
    if not (dag_id := dag_id or named):
        raise click.UsageError("Missing argument 'DAG_ID'.")
    site = session.site_with_history(dag_id)
    with site.db.read() as tx:
        dag, status = find_dag(tx, dag_id), Status(site, tx)
        found = runs.find(tx, dag_id, state=RunState(state) if state else None, without_backfills=no_backfill, **bounds)
        rows = [_run_row(run) | {"reason": status.of_run(dag, run)} for run in found]
        empty = "" if rows else f"No runs. {status.of_dag(dag)}"
    show(rows, form, table_columns=("run_id", "state", "logical_date", "start_date", "end_date", "reason"), empty=empty)


@dags.command()
@click.argument("dag_id")
@options.output
def details(dag_id: str, form: str) -> None:
    """Show a DAG's settings, its rules, and what it is waiting for."""
    with session.view(dag_id, None) as (site, tx):
        dag = find_dag(tx, dag_id)
        row = _describe(dag) | _outlook(dag, Status(site, tx))
    if form in ("json", "yaml"):
        show([row], form)
    else:
        show([{"property_name": name, "property_value": value} for name, value in row.items()], form)


@dags.command("show")
@click.argument("dag_id")
@click.option("-s", "--save", type=click.Path(dir_okay=False, path_type=Path), help="A .dot file, or an image.")
@options.subdir
@options.refused("--imgcat", why="Use --save.")
def show_graph(dag_id: str, save: Path | None, subdir: Path | None) -> None:
    """Print a DAG's graph in Graphviz's DOT language."""
    with session.view(dag_id, subdir) as (_, tx):
        graph = graph_of(tx, find_dag(tx, dag_id))
    drawing.emit(drawing.dot(dag_id, graph.tasks.values()), save)


@dags.command("trigger")
@click.argument("dag_id")
@click.option("-r", "--run-id")
@click.option("-l", "--logical-date", "-e", "--exec-date", "date", type=options.date, help="Its logical date.")
@options.conf
@options.output
@options.stored_subdir
@options.ignored("--no-replace-microseconds")
@_wait
@click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="With --wait: exit 1 after so long.")
def trigger_run(
    dag_id: str,
    run_id: str | None,
    date: datetime | None,
    conf: dict[str, Any] | None,
    form: str,
    wait: bool,
    timeout: float | None,
) -> None:
    """Start a run."""
    site = session.fresh_site(dag_id)
    run = trigger(site, dag_id, run_id=run_id, logical_date=date, conf=conf)
    if wait:
        note(f"Triggered {run.run_id}. Ctrl-C stops the watching, and not the run.")
        run = live.follow(site, run, timeout)
    row = _run_row(run) | {
        "dag_run_id": run.run_id,
        "conf": conf or {},
        "data_interval_start": run.interval_start,
        "data_interval_end": run.interval_end,
    }
    if not (wait and form == "table"):
        show([row], form, table_columns=("dag_id", "run_id", "state", "logical_date", "conf"))
    if wait:
        sys.exit(run.state is not RunState.SUCCESS)
    with site.db.read() as tx:
        if held := Status(site, tx).held(find_dag(tx, dag_id)):
            note(f"The run is queued. {held}")
        if not tasks_of(tx, run):
            note("The run has no tasks: its logical date is outside the start_date and end_date of every one.")


@dags.command()
@click.argument("dag_id")
@_as_regex
@options.yes
@options.output
@options.stored_subdir
def pause(**arguments: Any) -> None:
    """Start nothing more of a DAG. Running tasks finish."""
    _set_paused(paused=True, **arguments)


@dags.command()
@click.argument("dag_id")
@_as_regex
@options.yes
@options.output
@options.stored_subdir
def unpause(**arguments: Any) -> None:
    """Let a DAG run."""
    _set_paused(paused=False, **arguments)


@dags.command()
@click.argument("dag_id")
@click.argument("date_or_run_id")
@options.stored_subdir
def state(dag_id: str, date_or_run_id: str) -> None:
    """Print a run's state, and its conf if it has one; None if there is no such run."""
    with session.site_with_history(dag_id).db.read() as tx:
        find_dag(tx, dag_id)
        try:
            run = session.named_run(tx, dag_id, date_or_run_id)
        except NotFoundError as error:
            note(str(error))
            click.echo("None")
            return
    click.echo(run.state if run.conf == "{}" else f"{run.state}, {json.dumps(json.loads(run.conf))}")


@dags.command("next-execution")
@click.argument("dag_id")
@click.option("-n", "--num-executions", "number", type=click.IntRange(1, 100_000), default=1)
@click.option("--table", is_flag=True, help="Show each run's interval and start.")
@click.option("--field", default="logical_date", help="The column of --table to print.")
@options.subdir
def next_execution(dag_id: str, number: int, table: bool, field: str, subdir: Path | None) -> None:
    """Print the logical dates of the next scheduled runs."""
    with session.view(dag_id, subdir) as (site, tx):
        dag = find_dag(tx, dag_id)
        reason = Status(site, tx).of_dag(dag)
    rows = [
        {
            "logical_date": run.start,
            "data_interval.start": run.start,
            "data_interval.end": run.end,
            "run_after": run.due,
        }
        for run in islice(upcoming(dag, utcnow()), number)
    ]
    if rows and field not in rows[0]:
        raise NotFoundError("field", field, rows[0], hint=f"There are: {', '.join(rows[0])}.")
    if dag.paused or dag.spec.start_moves or not rows:
        note(reason)
    if table:
        show(rows, "table")
    else:
        click.echo("\n".join(row[field].isoformat() for row in rows) or "None")


@dags.command()
@click.argument("dag_id")
@click.argument("date_or_run_id")
@click.argument("new_state", metavar="STATE", type=click.Choice(["success", "failed"], case_sensitive=False))
@options.yes
def mark(dag_id: str, date_or_run_id: str, new_state: str, yes: bool) -> None:
    """End a run as success or failed. Its running tasks are stopped."""
    site = session.site_with_history(dag_id)
    with site.db.read() as tx:
        run_id = session.named_run(tx, dag_id, date_or_run_id).run_id
    touched = rerun.mark_run(site, dag_id, run_id, RunState(new_state), preview=True)
    confirm(f"Mark {run_id} {new_state}, which changes {count(len(touched), 'task')}?", yes=yes)
    rerun.mark_run(site, dag_id, run_id, RunState(new_state))
    click.echo(f"Marked {run_id} {new_state}.")


@dags.command("resume")
@click.argument("dag_id")
@click.argument("named", metavar="[RUN]...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every failed run.")
@options.start_date
@options.end_date
@_as_regex
@click.option("-n", "--dry-run", is_flag=True, help="Only list the tasks that would run again.")
@options.yes
@options.output
def resume_runs(
    dag_id: str,
    named: tuple[str, ...],
    every: bool,
    start: datetime | None,
    end: datetime | None,
    as_regex: bool,
    dry_run: bool,
    yes: bool,
    form: str,
) -> None:
    """Run again what failed, and what that kept from running. Tasks that succeeded are not repeated.

    It takes the named runs, or the failed runs between two dates, or else the newest failed run.
    """
    many = every or bool(start or end)
    if named and (many or as_regex):
        raise click.UsageError("Name runs of one DAG, or choose them with --all or dates, but not both.")
    site = session.fresh_site(None if as_regex else dag_id)
    with site.db.read() as tx:
        dag_ids = options.dag_ids(dag_id, stored.ids(tx)) if as_regex else [find_dag(tx, dag_id).dag_id]
        if as_regex and not many:
            raise click.UsageError("For several DAGs, give --all or a date.")
        chosen = [session.named_run(tx, dag_id, each) for each in named]
        run_ids = (
            None if many else [run.run_id for run in chosen or runs.find(tx, dag_id, state=RunState.FAILED, limit=1)]
        )

    def act(preview: bool) -> list[rerun.Touched]:
        return resume(site, dag_ids, run_ids, start=start, end=end, preview=preview)

    if dry_run:
        show([vars(each) for each in act(True)], form, table_columns=TOUCHED_COLUMNS, empty="Nothing has failed.")
        return
    carry_out("Resume", act, yes=yes)
    with site.db.read() as tx:
        if not as_regex and (held := Status(site, tx).held(find_dag(tx, dag_id))):
            note(held)


@dags.command()
@click.argument("dag_id")
@options.yes
def delete(dag_id: str, yes: bool) -> None:
    """Delete a DAG's runs, logs and XComs. If its file remains, the DAG comes back as new."""
    site = session.site_with_history(dag_id)
    with site.db.read() as tx:
        find_dag(tx, dag_id)
    confirm(f"Delete all the history and logs of {dag_id}?", yes=yes)
    click.echo(f"Deleted {dag_id} and its {count(dag_actions.delete_dag(site, dag_id), 'run')}.")


@dags.command(hidden=True)
@options.stored_subdir
def reserialize() -> None:
    """Read the DAG files now."""
    session.fresh_site()


def _set_paused(dag_id: str, as_regex: bool, yes: bool, form: str, *, paused: bool) -> None:
    site = (
        session.fresh_site()
        if as_regex
        else session.site_with_history(dag_id)
        if paused
        else session.fresh_site(dag_id)
    )
    with site.db.read() as tx:
        dag_ids = options.dag_ids(dag_id, stored.ids(tx)) if as_regex else [dag_id]
        status = Status(site, tx)
        waking = [] if paused else [dag for each in dag_ids if (dag := find_dag(tx, each)).paused]
    if as_regex:
        confirm(f"{'Pause' if paused else 'Unpause'} {', '.join(dag_ids)}?", yes=yes)
    dag_actions.set_paused(site, dag_ids, paused=paused)
    show([{"dag_id": each, "is_paused": paused} for each in dag_ids], form)
    for dag in waking:
        dag.paused = False
        owed = status.overdue_runs(dag, _MOST_COUNTED)
        if owed > 1:
            note(
                f"{dag.dag_id} has catchup on, and {owed:,}{' or more' * (owed == _MOST_COUNTED)} runs to catch up on."
            )
        if not owed or status.held(dag):
            note(f"{dag.dag_id}: {status.of_dag(dag)}")


def _describe(dag: DagRecord) -> dict[str, Any]:
    spec = dag.spec
    return {
        "dag_id": dag.dag_id,
        "dag_display_name": spec.display_name or dag.dag_id,
        "description": spec.description,
        "fileloc": dag.fileloc,
        "owners": spec.owners,
        "tags": spec.tags,
        "is_paused": dag.paused,
        "is_active": dag.status is DagStatus.ACTIVE,
        "has_import_errors": dag.status is DagStatus.BROKEN,
        "status": dag.status,
        "schedule": schedule_text(spec.schedule, dag.rules, spec.assets),
        "timezone": spec.timezone,
        "start_date": spec.window.start,
        "end_date": spec.window.end,
        "catchup": dag.rules.catchup(spec),
        "rules": dag.rules.era,
        "rules_source": dag.rules.source,
        "max_active_runs": spec.max_active_runs,
        "max_active_tasks": spec.max_active_tasks,
        "params": {name: param.default for name, param in spec.params.items()},
    }


def _outlook(dag: DagRecord, status: Status) -> dict[str, Any]:
    following = next(upcoming(dag, status.now), None)
    return {
        "next_dagrun": following and following.start,
        "next_dagrun_create_after": following and following.due,
        "waiting_for": status.of_dag(dag),
        "warnings": status.warnings(dag),
    }


def _run_row(run: RunRecord) -> dict[str, Any]:
    return {
        "dag_id": run.dag_id,
        "run_id": run.run_id,
        "state": run.state,
        "run_type": run.run_type,
        "run_after": run.run_after,
        "logical_date": run.logical_date or "",
        "execution_date": run.logical_date or "",
        "missed_deadlines": run.missed,
        "start_date": run.started_at or "",
        "end_date": run.ended_at or "",
    }
