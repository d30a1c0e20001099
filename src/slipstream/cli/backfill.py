"""`slipstream backfill create`, which queues runs, and `slipstream dags backfill`, which also waits for them."""

import logging
import re
import sys
import time
from collections import Counter
from datetime import datetime
from typing import Any

import click

from slipstream.actions import backfill as action
from slipstream.actions.backfill import Backfill, Reprocess
from slipstream.actions.lookup import find_dag, graph_of
from slipstream.actions.site import Site
from slipstream.actions.status import Status
from slipstream.cli import options, session
from slipstream.cli.output import confirm, count, note, progress, show
from slipstream.model.errors import UserError
from slipstream.model.records import BackfillOptions
from slipstream.model.states import RUN_FINISHED, RunState
from slipstream.store import dags, runs

_POLL_SECONDS = 0.1


@click.group()
def backfill() -> None:
    """Run a DAG for past dates."""


@backfill.command()
@click.option("--dag-id", required=True)
@click.option("--from-date", "start", type=options.date, required=True, help="The earliest logical date.")
@click.option("--to-date", "end", type=options.date, required=True, help="The latest logical date.")
@click.option("--dag-run-conf", "conf", type=options.json_object, metavar="JSON")
@click.option("--run-backwards", is_flag=True, help="Newest first.")
@click.option("--max-active-runs", type=click.IntRange(1, 10_000), help="A limit apart from the DAG's own.")
@click.option(
    "--reprocess-behavior",
    type=click.Choice(["none", "failed", "completed"], case_sensitive=False),
    default="none",
    help="Which existing runs to run again.",
)
@click.option("--dry-run", is_flag=True, help="Only show what would run.")
@options.output
@options.ignored("--run-on-latest-version")
def create(
    dag_id: str,
    start: datetime,
    end: datetime,
    conf: dict[str, Any] | None,
    run_backwards: bool,
    max_active_runs: int | None,
    reprocess_behavior: str,
    dry_run: bool,
    form: str,
) -> None:
    """Queue a run for each logical date in a range, for the scheduler to run."""
    site, chosen = session.fresh_site(dag_id), BackfillOptions(max_active_runs, run_backwards)
    reprocess = Reprocess(reprocess_behavior)
    made = action.backfill(
        site,
        dag_id,
        start,
        end,
        chosen,
        reprocess=reprocess,
        conf=conf,
        listed=session.listed_runs(site, dag_id, start, end),
        preview=dry_run,
    )
    _show_plan(made, form)
    with site.db.read() as tx:
        if not dry_run and (held := Status(site, tx).held(find_dag(tx, dag_id))):
            note(f"The runs are queued. {held}")


@click.command("backfill")
@click.argument("dag_id")
@options.start_date
@options.end_date
@options.conf
@click.option("-t", "--task-regex", type=options.regex, metavar="REGEX", help="Only these tasks and their upstream.")
@click.option("-i", "--ignore-dependencies", is_flag=True, help="With --task-regex: without their upstream.")
@click.option("-m", "--mark-success", is_flag=True, help="Mark the tasks as successes without running them.")
@click.option("-B", "--run-backwards", is_flag=True, help="Newest first.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show what would run.")
@click.option("--pool", help="Run every task in this pool.")
@click.option("--disable-retry", is_flag=True)
@click.option("--reset-dagruns", is_flag=True, help="Run existing runs again, whole.")
@click.option("--rerun-failed-tasks", is_flag=True, help="Run the failed tasks of existing runs again.")
@click.option("--treat-dag-id-as-regex", "--treat-dag-as-regex", "as_regex", is_flag=True)
@options.yes
@options.stored_subdir
@options.ignored("-l", "--local")
@options.ignored("-x", "--donot-pickle")
@options.ignored("-I", "--ignore-first-depends-on-past")
@options.ignored("--continue-on-failures")
@options.ignored("--delay-on-limit", flag=False)
def dags_backfill(
    dag_id: str,
    start: datetime | None,
    end: datetime | None,
    conf: dict[str, Any] | None,
    task_regex: re.Pattern[str] | None,
    pool: str | None,
    **flags: bool,
) -> None:
    """Run a DAG for each logical date in a range, and wait. It needs no scheduler, and runs a paused DAG too."""
    if not (start := start or end):
        raise UserError("Give --start-date, --end-date or both.")
    site = session.fresh_site(None if flags["as_regex"] else dag_id)
    with site.db.read() as tx:
        dag_ids = options.dag_ids(dag_id, dags.ids(tx)) if flags["as_regex"] else [dag_id]
        graphs = {each: graph_of(tx, find_dag(tx, each)) for each in dag_ids}
    reprocess = Reprocess.FAILED_TASKS if flags["rerun_failed_tasks"] else Reprocess.NONE
    if flags["reset_dagruns"]:
        reprocess = Reprocess.COMPLETED
        confirm("Clear the existing runs in that range, and run them again?", yes=flags["yes"] or flags["dry_run"])
    failed = 0
    for each, graph in graphs.items():
        only = task_regex and options.matching(task_regex, graph.tasks, "task")
        chosen = BackfillOptions(
            backwards=flags["run_backwards"],
            runs_while_paused=True,
            only_tasks=frozenset(graph.relatives(only, upstream=not flags["ignore_dependencies"])) if only else None,
            pool=pool,
            no_retries=flags["disable_retry"],
            mark_success=flags["mark_success"],
        )
        made = action.backfill(
            site,
            each,
            start,
            end or start,
            chosen,
            reprocess=reprocess,
            conf=conf,
            listed=session.listed_runs(site, each, start, end or start),
            preview=flags["dry_run"],
        )
        if made.id is None:
            _show_plan(made, "table")
        else:
            failed += _see_through(site, each, made.id, made)
    sys.exit(bool(failed))


def _show_plan(made: Backfill, form: str) -> None:
    rows = [
        {
            "logical_date": each.interval.start,
            "data_interval_end": each.interval.end,
            "action": each.action,
            "existing_run": each.existing and each.existing.run_id,
        }
        for each in made.plan
    ]
    show(rows, form)


def _see_through(site: Site, dag_id: str, backfill_id: int, made: Backfill) -> int:
    """Returns how many runs in the range are failed at the end."""
    total = sum(each.action != "keep" for each in made.plan)
    states: Counter[RunState] = Counter()
    looked_at = 0.0
    with progress(f"Backfill of {dag_id}", total) as update:

        def is_over() -> bool:
            nonlocal states, looked_at
            if time.monotonic() - looked_at < _POLL_SECONDS:
                return False
            with site.db.read() as tx:
                states = Counter(runs.backfill_states(tx, backfill_id))
                remark = Status(site, tx).of_backfill(find_dag(tx, dag_id), backfill_id)
            update(sum(states[state] for state in RUN_FINISHED), remark)
            looked_at = time.monotonic()
            return states.keys() <= RUN_FINISHED

        while not is_over():
            if site.scheduler_alive:
                time.sleep(_POLL_SECONDS)
                continue
            from slipstream.scheduler.service import Scheduler

            logging.getLogger("slipstream").setLevel(logging.WARNING)
            session.use_dags_folder(site.dags_folder)
            if Scheduler(site, only_backfill=backfill_id).run(until=is_over, every=_POLL_SECONDS):
                raise UserError("Interrupted. The runs that are left stay queued for the next scheduler.")
    kept = Counter(each.existing.state for each in made.plan if each.action == "keep" and each.existing)
    click.echo(f"{dag_id}: {count(states[RunState.SUCCESS], 'run')} succeeded, {states[RunState.FAILED]:,} failed.")
    if kept:
        note(
            f"{count(kept.total(), 'date')} had a run already ({kept[RunState.FAILED]:,} failed). "
            "To run those again, pass --rerun-failed-tasks or --reset-dagruns."
        )
    return states[RunState.FAILED] + kept[RunState.FAILED]
