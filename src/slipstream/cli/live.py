"""A run's tasks in the terminal, as they happen."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from slipstream.actions.lookup import find_dag, find_run
from slipstream.actions.site import Site
from slipstream.actions.status import Status
from slipstream.actions.why import explain
from slipstream.cli.output import STATE_COLOURS, harmless, note, styled_state
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.records import RunRecord, TaskKey, TaskRecord
from slipstream.model.states import FAILED, FINISHED, RUN_FINISHED, RunState

Tasks = list[tuple[TaskRecord, str]]  # each with its reason

_POLL_SECONDS = 0.1


def follow(site: Site, run: RunRecord, timeout: float | None) -> RunRecord:
    """Until the run ends. All of it goes to standard error."""
    began, pulse = time.monotonic(), None
    with _board() as draw:
        while True:
            looked = time.monotonic()
            if pulse != (pulse := (site.db.pulse(), int(looked))):
                with site.db.read() as tx:
                    run, dag, status = find_run(tx, run.dag_id, run.run_id), find_dag(tx, run.dag_id), Status(site, tx)
                    heading, tasks = status.of_run(dag, run), status.of_tasks(dag, run)
                    causes = explain(tx, status, run.dag_id, run.run_id) if run.state is RunState.FAILED else []
                draw("" if run.state in RUN_FINISHED else heading, tasks)
            if run.state in RUN_FINISHED:
                break
            if timeout is not None and time.monotonic() - began > timeout:
                raise UserError(f"The run is still {run.state} after {timeout:g} s, and goes on. {heading}".strip())
            time.sleep(max(_POLL_SECONDS, 4 * (time.monotonic() - looked)))  # a large run is looked at less often
    click.echo(f"{harmless(run.run_id)}: {styled_state(run.state)} {_took(run)}".strip(), err=True)
    for remedy in reversed([each.remedy for each in causes if each.remedy]):
        note(remedy)
    return run


def _print_tasks(tasks: Tasks) -> None:
    for task, reason in tasks:
        state = styled_state(task.state, width=15)
        click.echo(f"{state} {harmless(' '.join(filter(None, (_name(task), _took(task), reason))))}", err=True)


@contextmanager
def _board() -> Iterator[Callable[[str, Tasks], None]]:
    """On a terminal, a table that is redrawn; elsewhere, a line for each change."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.live import Live

        with Live(console=Console(stderr=True), auto_refresh=False) as live:
            yield lambda heading, tasks: live.update(_table(heading, tasks, live.console.height - 4), refresh=True)
        return
    told: dict[TaskKey, object] = {}
    said = [""]

    def draw(heading: str, tasks: Tasks) -> None:
        if heading and heading != said[0]:
            note(heading)
        said[0] = heading
        news = [
            each for each in tasks if each[0].state and told.get(each[0].key) != (each[0].state, each[0].try_number)
        ]
        told.update({task.key: (task.state, task.try_number) for task, _ in news})
        _print_tasks(news)

    yield draw


def _table(heading: str, tasks: Tasks, room: int) -> Any:
    from rich.console import Group
    from rich.table import Column, Table
    from rich.text import Text

    # What does not fit is left out, beginning with what has gone well and then what has not begun.
    by_interest = sorted(tasks, key=lambda each: (each[0].state in FINISHED - FAILED, each[0].state is None))
    shown = {task.key for task, _ in by_interest[: max(room, 1)]}
    table = Table.grid(
        Column(min_width=15), Column(), Column(justify="right"), Column(ratio=1), padding=(0, 2), expand=True
    )
    for task, reason in tasks:
        if task.key in shown:
            remark = Text(
                harmless(" ".join(reason.split()) * (reason != heading)), "dim", no_wrap=True, overflow="ellipsis"
            )
            state = Text(task.state or "waiting", STATE_COLOURS.get(task.state or "", "dim"))
            table.add_row(state, Text(harmless(_name(task))), _took(task), remark)
    ended = sum(task.state in FINISHED for task, _ in tasks)
    return Group(table, Text(harmless(f"{ended:,} of {len(tasks):,} tasks have ended. {heading}")))


def _name(task: TaskRecord) -> str:
    index = f"[{task.label or task.map_index}]" if task.map_index >= 0 else ""
    return task.task_id + index + (f" (try {task.try_number})" if task.try_number > 1 else "")


def _took(subject: TaskRecord | RunRecord) -> str:
    return (
        f"{((subject.ended_at or utcnow()) - subject.started_at).total_seconds():.1f} s" if subject.started_at else ""
    )
