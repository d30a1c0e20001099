"""A DAG's graph for Graphviz."""

import json
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from slipstream.model.dag import TaskSpec
from slipstream.model.errors import UserError
from slipstream.model.states import TaskState


def dot(dag_id: str, tasks: Iterable[TaskSpec], states: Mapping[str, TaskState | None] | None = None) -> str:
    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    lines = [f"digraph {quoted(dag_id)} {{", f"\tgraph [label={quoted(dag_id)} labelloc=t rankdir=LR]"]
    lines.append("\tnode [shape=rectangle style=rounded]")
    for task in tasks:
        label = f"{task.task_id}\n{states.get(task.task_id)}" if states else task.task_id
        lines.append(f"\t{quoted(task.task_id)} [label={quoted(label)}]")
        lines += (f"\t{quoted(task.task_id)} -> {quoted(child)}" for child in task.downstream)
    return "\n".join([*lines, "}"])


def emit(source: str, file: Path | None) -> None:
    if file is None:
        click.echo(source)
        return
    kind = file.suffix.lower().removeprefix(".")
    if kind in ("", "dot", "gv"):
        file.write_text(f"{source}\n", encoding="utf-8")
    elif not shutil.which("dot"):
        raise UserError(f"Drawing a .{kind} file needs Graphviz's `dot`. Install Graphviz, or save a .dot file.")
    elif (
        done := subprocess.run(["dot", f"-T{kind}", f"-o{file}"], input=source.encode(), capture_output=True)
    ).returncode:
        raise UserError(f"Graphviz could not draw {file}: {done.stderr.decode(errors='replace').strip()}")
    click.echo(f"Saved {file}")
