"""`slipstream plugins`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from slipstream import _facade
from slipstream.cli import options
from slipstream.cli.output import show
from slipstream.runtime.loading import explain, extend_import_path
from slipstream.sdk import listeners, port
from slipstream.sdk.plugins import IMPORTABLE_PARTS, UNUSED_PARTS, AirflowPlugin, each_plugin, origins


@click.command()
@options.output
def plugins(form: str) -> None:
    """Load every plugin, and list what is used of each and what is not. Exits 1 if one cannot be loaded."""
    _facade.install()
    extend_import_path(port.settings())
    with redirect_stdout(sys.stderr):
        rows = [_row(plugin) for plugin in each_plugin()]
    show(rows, form)
    if errors := [explain(origin.error, origin.name) for origin in origins() if origin.error]:
        sys.exit("\n\n".join(errors))


def _row(plugin: AirflowPlugin) -> dict[str, Any]:
    events = sorted({event for listener in plugin.listeners for event in listeners.events_of(listener)})
    parts = [
        each
        for part in (*IMPORTABLE_PARTS, "timetables", "priority_weight_strategies")
        for each in getattr(plugin, part)
    ]
    return {
        "name": plugin.name,
        "source": plugin.source,
        "provides": [getattr(each, "__name__", repr(each)) for each in parts]
        + [event for event in events if event in listeners.EVENTS],
        "not_used": [part for part in UNUSED_PARTS if getattr(plugin, part, None)]
        + [event for event in events if event not in listeners.EVENTS],
    }
