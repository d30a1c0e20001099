"""Commands that run a DAG's code in this process: `dags test`, `tasks test` and `tasks render`."""

import os
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from slipstream.actions.catalog import import_root
from slipstream.actions.lookup import find_dag, find_runnable_dag
from slipstream.cli import drawing, options, session
from slipstream.cli.output import harmless, styled_state
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.records import RunRecord
from slipstream.model.states import DagStatus, RunState, TaskState
from slipstream.store import dags

if TYPE_CHECKING:
    from slipstream.local.workbench import Workbench


@click.command("test")
@click.argument("dag_id")
@click.argument("date", required=False, type=options.date)
@options.conf
@options.subdir
@click.option("-f", "--dagfile-path", type=click.Path(exists=True, path_type=Path), help="The DAG's file.")
@click.option("--mark-success-pattern", type=options.regex, metavar="REGEX", help="Tasks to pass over as successes.")
@click.option("--show-dagrun", is_flag=True, help="Print the run's graph afterwards.")
@click.option("--save-dagrun", type=click.Path(dir_okay=False, path_type=Path), help="Save the run's graph.")
@options.ignored("--use-executor")
@options.refused("--imgcat-dagrun", why="Use --save-dagrun.")
def dags_test(
    dag_id: str,
    date: datetime | None,
    conf: dict[str, Any] | None,
    subdir: Path | None,
    dagfile_path: Path | None,
    mark_success_pattern: re.Pattern[str] | None,
    show_dagrun: bool,
    save_dagrun: Path | None,
) -> None:
    """Run a whole DAG here and now, storing nothing. Exits 1 if the run fails."""
    bench, _ = _open(dag_id, dagfile_path or subdir, None)
    state = bench.run_dag(date, conf, mark_success_pattern)
    for task_id, ended_as in bench.states.items():
        click.echo(f"{styled_state(ended_as, width=15)} {harmless(task_id)}", err=True)
    if show_dagrun or save_dagrun:
        drawing.emit(drawing.dot(dag_id, bench.parsed.tasks, bench.states), save_dagrun)
    sys.exit(state is not RunState.SUCCESS)


@click.command("test")
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("date_or_run_id", required=False)
@click.option("-t", "--task-params", type=options.json_object, metavar="JSON", help="Params for the task.")
@click.option("--env-vars", type=options.json_object, metavar="JSON", help="Environment variables to set.")
@click.option("-n", "--dry-run", is_flag=True, help="Only render the task's templates.")
@click.option("-m", "--post-mortem", is_flag=True, help="Open a debugger if the task raises.")
@options.subdir
@options.map_index
def tasks_test(
    dag_id: str,
    task_id: str,
    date_or_run_id: str | None,
    task_params: dict[str, Any] | None,
    env_vars: dict[str, Any] | None,
    dry_run: bool,
    post_mortem: bool,
    subdir: Path | None,
    map_index: int,
) -> None:
    """Run one task here and now, whatever it depends on, storing nothing. Exits 1 if it fails."""
    os.environ.update({"AIRFLOW_TEST_MODE": "True", **{name: str(value) for name, value in (env_vars or {}).items()}})
    bench, run = _open(dag_id, subdir, date_or_run_id, map_index)
    if dry_run:
        _print_fields(bench.render(task_id, run, task_params))
    else:
        sys.exit(bench.run_task(task_id, run, task_params, post_mortem=post_mortem) is TaskState.FAILED)


@click.command("render")
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("date_or_run_id", required=False)
@options.subdir
@options.map_index
def tasks_render(dag_id: str, task_id: str, date_or_run_id: str | None, subdir: Path | None, map_index: int) -> None:
    """Print a task's template fields as they would be rendered, with secrets hidden."""
    bench, run = _open(dag_id, subdir, date_or_run_id, map_index)
    _print_fields(bench.render(task_id, run, None))


def _open(
    dag_id: str, place: Path | None, date_or_run_id: str | None, map_index: int = -1
) -> "tuple[Workbench, RunRecord | datetime | None]":
    """The DAG, loaded here; and the stored run that was named, or else the date."""
    from slipstream.local.workbench import Workbench

    run: RunRecord | datetime | None = None
    with session.view(dag_id, place) as (site, tx):
        broken = dags.broken_files(tx)
        if place and len(broken) == 1 and dags.get(tx, dag_id) is None:
            raise UserError(str(broken[0].error))
        if find_dag(tx, dag_id).status is DagStatus.BROKEN:
            raise UserError(next(str(file.error) for file in broken if file.fileloc == find_dag(tx, dag_id).fileloc))
        dag = find_runnable_dag(tx, dag_id)
        if date_or_run_id:
            try:
                run = session.named_run(tx, dag_id, date_or_run_id)
            except NotFoundError:
                if (run := options.date_if_one(date_or_run_id)) is None:
                    raise
    session.use_dags_folder(import_root(site.dags_folder, (place or Path(dag.fileloc)).absolute()))
    return Workbench(dag, map_index), run


def _print_fields(fields: dict[str, str]) -> None:
    rule = f"# {'-' * 58}"
    for name, text in fields.items():
        click.echo(f"{rule}\n# property: {name}\n{rule}\n{text}\n")
