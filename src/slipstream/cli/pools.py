"""`slipstream pools`."""

from collections.abc import Iterable
from pathlib import Path

import click

from slipstream.actions import files
from slipstream.actions import pools as actions
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import count, export, show
from slipstream.model.records import PoolRecord


@click.group()
def pools() -> None:
    """Manage pools, which limit how many of the tasks that name them run at once."""


@pools.command("list")
@options.output
def list_pools(form: str) -> None:
    """List the pools."""
    _show(actions.list_pools(Site.open()), form)


@pools.command()
@click.argument("name")
@options.output
def get(name: str, form: str) -> None:
    """Show a pool."""
    _show([actions.get_pool(Site.open(), name)], form)


@pools.command("set", context_settings={"ignore_unknown_options": True})  # so that the slots may be -1
@click.argument("name")
@click.argument("slots", type=int)
@click.argument("description", default="")
@click.option("--include-deferred", is_flag=True)
@options.output
def set_pool(name: str, slots: int, description: str, include_deferred: bool, form: str) -> None:
    """Create or change a pool. SLOTS may be -1, for no limit."""
    pool = PoolRecord(name, slots, description, include_deferred)
    actions.set_pools(Site.open(), [pool])
    _show([pool], form)


@pools.command()
@click.argument("name")
@options.output
def delete(name: str, form: str) -> None:
    """Delete a pool. Tasks that name it wait until it exists again."""
    _show([actions.delete_pool(Site.open(), name)], form)


@pools.command("import")
@click.argument("file", type=click.Path(path_type=Path))
def import_pools(file: Path) -> None:
    """Set the pools in a JSON or YAML file: all of them, or none."""
    found = files.read_pools(file)
    actions.set_pools(Site.open(), found)
    click.echo(f"Imported {count(len(found), 'pool')}")


@pools.command("export")
@click.argument("file")
def export_pools(file: str) -> None:
    """Write all pools to a JSON file, or to standard output if FILE is -."""
    found = actions.list_pools(Site.open())
    export(files.pools_json(found), file, count(len(found), "pool"))


def _show(found: Iterable[PoolRecord], form: str) -> None:
    rows = [
        {
            "pool": each.name,
            "slots": each.slots,
            "description": each.description,
            "include_deferred": each.include_deferred,
        }
        for each in found
    ]
    show(rows, form)
