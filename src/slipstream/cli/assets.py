"""`slipstream assets` and `slipstream approvals`."""

import getpass
import json
from typing import Any

import click

from slipstream.actions import approvals as approval_actions
from slipstream.actions import assets as actions
from slipstream.actions.site import Site
from slipstream.actions.trigger import trigger
from slipstream.cli import options, session
from slipstream.cli.output import show
from slipstream.model.assets import AssetEvent, AssetRef
from slipstream.model.errors import UserError
from slipstream.store import assets as stored


def _which_asset(command: options.Command) -> options.Command:
    flagged = click.option("--name", "--uri", "named", help="ASSET, as Airflow takes it.")(command)
    return click.argument("asset", required=False)(flagged)


@click.group()
def assets() -> None:
    """Inspect assets (datasets), and record updates of them."""


@assets.command("list")
@options.output
def list_assets(form: str) -> None:
    """List the assets, with the tasks that update them and the DAGs that are scheduled on them."""
    with session.view(None, None) as (_, tx):
        show([_row(asset) for asset in actions.list_assets(tx)], form, empty="No DAG names an asset.")


@assets.command()
@_which_asset
@options.output
def details(asset: str | None, named: str | None, form: str) -> None:
    """Show one asset."""
    show([_row(_find(session.fresh_site(), asset or named))], form)


@assets.command()
@_which_asset
@click.option("--limit", type=click.IntRange(1, 10**6), default=25)
@options.output
def events(asset: str | None, named: str | None, limit: int, form: str) -> None:
    """List the updates of an asset, newest first."""
    site = session.fresh_site()
    found = _find(site, asset or named)
    with site.db.read() as tx:
        show([_event_row(each) for each in stored.events(tx, AssetRef("uri", found.uri), limit=limit)], form)


@assets.command()
@_which_asset
@click.option("--extra", type=options.json_object, metavar="JSON")
@options.output
def update(asset: str | None, named: str | None, extra: dict[str, Any] | None, form: str) -> None:
    """Record that an asset has been updated, which starts the DAGs that wait for it."""
    site = session.fresh_site()
    show([_event_row(actions.announce(site, _find(site, asset or named).uri, extra))], form)


@assets.command()
@_which_asset
@options.output
def materialize(asset: str | None, named: str | None, form: str) -> None:
    """Trigger the DAG that updates an asset."""
    site = session.fresh_site()
    found = _find(site, asset or named)
    dag_ids = sorted({dag_id for dag_id, _ in found.producers})
    if len(dag_ids) != 1:
        raise UserError(f"Exactly one DAG must update {found.name}, and these do: {', '.join(dag_ids) or 'none'}.")
    run = trigger(site, dag_ids[0])
    show([{"dag_id": run.dag_id, "run_id": run.run_id, "state": run.state}], form)


@click.group()
def approvals() -> None:
    """Answer the tasks that wait for a person."""


@approvals.command("list")
@click.argument("dag_id", required=False)
@options.output
def list_approvals(dag_id: str | None, form: str) -> None:
    """List the tasks that are waiting for an answer."""
    with Site.open().db.read() as tx:
        rows = [
            {
                "dag_id": each.run.dag_id,
                "run_id": each.run.run_id,
                "task_id": each.task.task_id,
                "map_index": each.task.map_index,
                "subject": each.approval.subject,
                "options": each.approval.options,
                "params": {name: param.default for name, param in each.approval.params.items()},
            }
            for each in approval_actions.open_questions(tx, dag_id)
        ]
    show(rows, form, empty="Nothing is waiting for an answer.")


@approvals.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("date_or_run_id")
@click.argument("chosen", metavar="OPTION...", nargs=-1, required=True)
@click.option("--params", type=options.json_object, metavar="JSON", help="Values for the params that it asks for.")
@click.option("--user", help="Who answers; your account's name, unless given.")
@options.map_index
def answer(
    dag_id: str, task_id: str, date_or_run_id: str, chosen: tuple[str, ...], user: str | None, **more: Any
) -> None:
    """Answer a task."""
    site = session.site_with_history(dag_id)
    with site.db.read() as tx:
        run = session.named_run(tx, dag_id, date_or_run_id)
    approval_actions.respond(site, dag_id, run.run_id, task_id, chosen, user=user or getpass.getuser(), **more)
    click.echo(f"Answered {task_id}.")


def _find(site: Site, name: str | None) -> actions.Asset:
    if not name:
        raise click.UsageError("Name an asset.")
    with site.db.read() as tx:
        return actions.find_asset(tx, name)


def _row(asset: actions.Asset) -> dict[str, Any]:
    return {
        "name": asset.name,
        "uri": "(alias)" if asset.is_alias else asset.uri,
        "updated_at": asset.latest.at if asset.latest else None,
        "updated_by": [f"{dag_id}.{task_id}" for dag_id, task_id in asset.producers],
        "starts": asset.consumers,
    }


def _event_row(event: AssetEvent) -> dict[str, Any]:
    return {
        "timestamp": event.at,
        "uri": event.uri,
        "source_dag_id": event.source_dag_id,
        "source_run_id": event.source_run_id,
        "source_task_id": event.source_task_id,
        "extra": json.loads(event.extra),
    }
