"""`slipstream tasks`."""

import re
import sys
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import click

from slipstream.actions import rerun
from slipstream.actions.logs import log_file
from slipstream.actions.lookup import find_attempt, find_dag, find_task, graph_of
from slipstream.actions.rerun import Selection, Touched
from slipstream.actions.status import Status
from slipstream.cli import options, session
from slipstream.cli.output import confirm, count, note, show
from slipstream.cli.testing import tasks_render, tasks_test
from slipstream.engine.graph import Graph
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.states import FAILED, LIVE, PARKED, TaskState
from slipstream.store import dags

TOUCHED_COLUMNS = ("dag_id", "run_id", "task_id", "map_index", "state")
_MOST_PREVIEWED = 50
_FOLLOW_SECONDS = 0.2
_upstream = click.option("-u", "--upstream", is_flag=True, help="Also the tasks before them.")
_map_indexes = click.option(
    "--map-index", "map_indexes", type=int, multiple=True, help="Only these instances of mapped tasks."
)
_downstream = click.option("-d", "--downstream", is_flag=True, help="Also the tasks after them.")


@click.group(commands=[tasks_render, tasks_test])
def tasks() -> None:
    """Inspect, test, clear and mark tasks, and read their logs."""


@tasks.command("list")
@click.argument("dag_id")
@click.option("-t", "--tree", is_flag=True, help="Show each task under those that it follows.")
@click.option("-o", "--output", "form", type=options.FORMS, help="Also show each task's operator and settings.")
@options.subdir
def list_tasks(dag_id: str, tree: bool, form: str | None, subdir: Path | None) -> None:
    """List a DAG's tasks."""
    with session.view(dag_id, subdir) as (_, tx):
        graph = graph_of(tx, find_dag(tx, dag_id))
    if form:
        fields = ("task_id", "operator", "trigger_rule", "retries", "pool", "downstream")
        show([{name: getattr(task, name) for name in fields} for task in graph.tasks.values()], form)
    else:
        click.echo("\n".join(_tree(graph) if tree else sorted(graph.tasks)))


@tasks.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("date_or_run_id")
@options.stored_subdir
@options.map_index
def state(dag_id: str, task_id: str, date_or_run_id: str, map_index: int) -> None:
    """Print a task's state in one run."""
    with session.site_with_history(dag_id).db.read() as tx:
        click.echo(str(find_task(tx, session.named_run(tx, dag_id, date_or_run_id), task_id, map_index).state))


@tasks.command("states-for-dag-run")
@click.argument("dag_id")
@click.argument("date_or_run_id")
@options.output
def states_for_dag_run(dag_id: str, date_or_run_id: str, form: str) -> None:
    """Show each task of a run: its state, and why it waits or ended as it did."""
    site = session.site_with_history(dag_id)
    with site.db.read() as tx:
        run = session.named_run(tx, dag_id, date_or_run_id)
        found = Status(site, tx).of_tasks(find_dag(tx, dag_id), run)
    mapped = any(task.map_index >= 0 for task, _ in found)
    rows = [
        {
            "dag_id": dag_id,
            "logical_date": run.logical_date or "",
            "execution_date": run.logical_date or "",
            "task_id": task.task_id,
            "state": task.state,
            "try_number": task.try_number,
            "start_date": task.started_at or "",
            "end_date": task.ended_at or "",
            "reason": reason,
            **({"map_index": "" if task.map_index < 0 else str(task.map_index)} if mapped else {}),
        }
        for task, reason in found
    ]
    columns = ("task_id", *["map_index"] * mapped, "state", "try_number", "start_date", "end_date", "reason")
    show(rows, form, table_columns=columns, empty=run.reason or "The run has no tasks.")


@tasks.command()
@click.argument("dag_id")
@click.option("-t", "--task-regex", type=options.regex, metavar="REGEX", help="Only the tasks whose id it is found in.")
@click.option("--run-id", help="Only this run.")
@_map_indexes
@options.start_date
@options.end_date
@_upstream
@_downstream
@click.option("-f", "--only-failed", is_flag=True)
@click.option("-r", "--only-running", is_flag=True)
@click.option("-R", "--dag-regex", is_flag=True, help="DAG_ID is a regular expression.")
@options.yes
@options.stored_subdir
@options.ignored("-B", "--bundle-name", flag=False)
@options.ignored("-x", "--exclude-subdags")
@options.ignored("-X", "--exclude-parentdag")
def clear(
    dag_id: str,
    task_regex: re.Pattern[str] | None,
    run_id: str | None,
    map_indexes: tuple[int, ...],
    start: datetime | None,
    end: datetime | None,
    upstream: bool,
    downstream: bool,
    only_failed: bool,
    only_running: bool,
    dag_regex: bool,
    yes: bool,
) -> None:
    """Make tasks run again. Running ones are stopped first."""
    site = session.fresh_site(None if dag_regex else dag_id)
    states = [*(FAILED if only_failed else ()), *(LIVE if only_running else ())] or None
    with site.db.read() as tx:
        dag_ids = options.dag_ids(dag_id, dags.ids(tx)) if dag_regex else [dag_id]
        graphs = {each: graph_of(tx, find_dag(tx, each)) for each in dag_ids}
    task_ids = None
    if task_regex:
        task_ids = options.matching(task_regex, {name for graph in graphs.values() for name in graph.tasks}, "task")
    selections = [
        Selection(
            each,
            task_ids,
            upstream,
            downstream,
            run_id,
            start=start,
            end=end,
            states=states,
            map_indexes=map_indexes or None,
        )
        for each in dag_ids
    ]
    carry_out(
        "Clear",
        lambda preview: [task for each in selections for task in rerun.clear(site, each, preview=preview)],
        yes=yes,
    )
    with site.db.read() as tx:
        if not dag_regex and (held := Status(site, tx).held(find_dag(tx, dag_id))):
            note(held)


@tasks.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("date_or_run_id")
@click.argument("new_state", metavar="STATE", type=click.Choice(["success", "failed", "skipped"], case_sensitive=False))
@_upstream
@_downstream
@_map_indexes
@click.option("--past", is_flag=True, help="Also in earlier runs.")
@click.option("--future", is_flag=True, help="Also in later runs.")
@options.yes
def mark(
    dag_id: str,
    task_id: str,
    date_or_run_id: str,
    new_state: str,
    yes: bool,
    map_indexes: tuple[int, ...],
    **reach: bool,
) -> None:
    """Set a task to success, failed or skipped. If it is running, it is stopped."""
    site = session.site_with_history(dag_id)
    with site.db.read() as tx:
        run = session.named_run(tx, dag_id, date_or_run_id)
        if task_id not in (known := graph_of(tx, run).tasks):
            raise NotFoundError(f"task in run {run.run_id} named", task_id, known)
    selection = Selection(
        dag_id,
        [task_id],
        reach["upstream"],
        reach["downstream"],
        run.run_id,
        reach["past"],
        reach["future"],
        map_indexes=map_indexes or None,
    )
    carry_out(
        "Change", lambda preview: rerun.mark_tasks(site, selection, TaskState(new_state), preview=preview), yes=yes
    )


@tasks.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("date_or_run_id", required=False)
@click.option("-n", "--try-number", type=click.IntRange(1), help="The latest try, unless given.")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the try ends.")
@options.map_index
def logs(
    dag_id: str, task_id: str, date_or_run_id: str | None, try_number: int | None, follow: bool, map_index: int
) -> None:
    """Print the log of a task. The run is the newest, unless given."""
    site = session.site_with_history(dag_id)
    with site.db.read() as tx:
        run = session.named_run(tx, dag_id, date_or_run_id) if date_or_run_id else session.newest_run(tx, dag_id)
        task = find_task(tx, run, task_id, map_index)
        try:
            attempt = find_attempt(tx, run, task_id, try_number, map_index)
        except NotFoundError as error:
            reasons = {each.key: why for each, why in Status(site, tx).of_tasks(find_dag(tx, dag_id), run)}
            raise UserError(f"{error} {reasons[task.key]}".strip()) from None
    position = 0
    while True:
        path = log_file(site, attempt.id)
        if path.exists():
            with path.open("rb") as file:
                file.seek(position)
                while chunk := file.read(2**20):
                    sys.stdout.buffer.write(chunk)
                position = file.tell()
            sys.stdout.buffer.flush()
        elif attempt.ended_at:
            raise UserError(f"The log of that try, {path}, is gone. {attempt.reason or ''}".strip())
        if (attempt.ended_at and not (attempt.state in PARKED and task.wait)) or not follow:
            return
        time.sleep(_FOLLOW_SECONDS)
        with site.db.read() as tx:
            attempt = find_attempt(tx, run, task_id, attempt.try_number, map_index)
            task = find_task(tx, run, task_id, map_index)


def carry_out(verb: str, action: Callable[[bool], list[Touched]], *, yes: bool) -> None:
    """`action` is told whether it is only a preview."""
    if not yes and (preview := action(True)):
        show(
            [vars(each) for each in preview[:_MOST_PREVIEWED]],
            "table",
            table_columns=TOUCHED_COLUMNS,
        )
        if len(preview) > _MOST_PREVIEWED:
            note(f"… and {len(preview) - _MOST_PREVIEWED:,} more")
        confirm(f"{verb} {count(len(preview), 'task instance')}?", yes=False)
    touched = action(False)
    click.echo(f"{verb.removesuffix('e')}ed {count(len(touched), 'task instance')}.")


def _tree(graph: Graph) -> list[str]:
    """A task with several parents has its own children listed only the first time."""
    lines, expanded = [], set()
    stack = [(task_id, 0) for task_id in sorted(graph.tasks, reverse=True) if not graph.upstream[task_id]]
    while stack:
        task_id, depth = stack.pop()
        task = graph.tasks[task_id]
        lines.append(f"{'    ' * min(depth, 40)}<Task({task.operator}): {task_id}>")
        if task_id not in expanded:
            expanded.add(task_id)
            stack += ((child, depth + 1) for child in reversed(task.downstream))
    return lines
