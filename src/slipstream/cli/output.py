"""Rows as a table, JSON, YAML or plain text; notes; questions; progress."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from enum import Enum
from pathlib import Path
from typing import Any

import click

from slipstream.model.errors import UserError

Row = Mapping[str, Any]

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}
STATE_COLOURS = {
    **dict.fromkeys(("failed", "upstream_failed", "broken"), "red"),
    **dict.fromkeys(("up_for_retry", "retired"), "yellow"),
    "success": "green",
    "running": "cyan",
    "skipped": "magenta",
}
_MOST_ROWS_TO_LAY_OUT = 500  # beyond this, fitting the table to the terminal takes seconds
_QUIET_SECONDS = 2.0


def show(rows: Sequence[Row], form: str, *, table_columns: Sequence[str] = (), empty: str = "No data found") -> None:
    """`table_columns` narrows the table, which must fit a terminal; the other forms have every column."""
    plain = [{name: _plain(value) for name, value in row.items()} for row in rows]
    if form == "json":
        click.echo(json.dumps(plain, ensure_ascii=False))
    elif form == "yaml":
        import yaml

        click.echo(
            yaml.dump(plain, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), allow_unicode=True, sort_keys=False),
            nl=False,
        )
    elif not rows:
        note(empty)
    else:
        columns = list(table_columns if form == "table" and table_columns else plain[0])
        cells = [[_cell(row[name]) for name in columns] for row in plain]
        if form == "table" and sys.stdout.isatty() and len(rows) <= _MOST_ROWS_TO_LAY_OUT:
            _print_fitted(columns, cells)
        else:
            _print_aligned(columns, cells, ruled=form == "table")


def note(text: str) -> None:
    """For the person, and so not on standard output, which a program may be reading."""
    click.echo(harmless(text), err=True)


def harmless(text: str) -> str:
    """Users' text cannot move the cursor or retitle the terminal."""
    return text.translate(_CONTROLS)


def styled_state(state: str | None, width: int = 0) -> str:
    return click.style(f"{state or 'waiting':<{width}}", fg=STATE_COLOURS.get(state or ""))


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        raise UserError("Nothing was changed: there was no answer. Pass --yes to go ahead without one.") from None
    if not agreed:
        raise UserError("Nothing was changed.")


def export(text: str, file: str, what: str) -> None:
    """A new file is readable by its owner alone, since it may hold secrets."""
    if file == "-":
        click.echo(text, nl=False)
        return
    Path(file).touch(mode=0o600)
    Path(file).write_text(text, encoding="utf-8")
    click.echo(f"{what} exported to {file}")


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields update(done, remark, total). A bar on a terminal, elsewhere an occasional line; none if quick."""
    shown_at, said, bar = time.monotonic(), "", None

    def update(done: int, remark: str = "", total: int = total) -> None:
        nonlocal shown_at, said, bar
        waited, line = time.monotonic() - shown_at, f"{what}: {done:,} of {total:,}. {remark}".strip()
        if bar is None and waited > _QUIET_SECONDS / 4 and os.isatty(2):
            bar = _start_bar(what, total)
        if bar:
            bar.update(bar.task_ids[0], completed=done, total=total, remark=harmless(remark))
        elif waited > _QUIET_SECONDS and line != said:
            note(line)
            shown_at, said = time.monotonic(), line

    try:
        yield update
    finally:
        if bar:
            bar.stop()


def _start_bar(what: str, total: int) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    remark = TextColumn("{task.fields[remark]}", markup=False)
    bar = Progress(what, BarColumn(), MofNCompleteColumn(), remark, console=Console(stderr=True), transient=True)
    bar.add_task(what, total=total, remark="")
    bar.start()
    return bar


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    return list(value) if isinstance(value, tuple) else value


def _cell(value: Any) -> str:
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return harmless(
        "" if value is None else json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)
    )


def _print_fitted(columns: list[str], cells: list[list[str]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(name, overflow="fold") for name in columns), box=SIMPLE_HEAD, show_edge=False, pad_edge=False
    )
    for row in cells:
        table.add_row(*(Text(cell, STATE_COLOURS.get(cell, "")) for cell in row))
    Console().print(table)


def _print_aligned(columns: list[str], cells: list[list[str]], *, ruled: bool) -> None:
    from rich.cells import cell_len

    lines = [columns, *([cell.replace("\n", " ") for cell in row] for row in cells)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    gap = " | " if ruled else "  "
    text = [
        gap.join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    ]
    if ruled:
        text.insert(1, "=+=".join("=" * min(width, 100) for width in widths))
    click.echo("\n".join(text))
