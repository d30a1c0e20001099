"""`slipstream alerts`."""

import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from slipstream.actions import alerts as actions
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import harmless, note, show
from slipstream.store import alerts as stored
from slipstream.store import dags
from slipstream.worker import courier


def _minutes(flag: str, name: str, default: float, meaning: str) -> Callable[[options.Command], options.Command]:
    return click.option(flag, name, type=float, default=default, metavar="MINUTES", show_default=True, help=meaning)


@click.group()
def alerts() -> None:
    """Manage who is told of failures and delays. DAG files need no change."""


@alerts.command("set")
@click.argument("name")
@click.argument("url", required=False)
@click.option("--on", "events", type=click.Choice(actions.EVENTS), multiple=True, help="By default, all of them.")
@click.option("--dag", "dag_patterns", multiple=True, metavar="PATTERN", help="DAG ids, such as 'sales_*'.")
@click.option("--tag", "tags", multiple=True, help="DAGs with this tag.")
@_minutes("--late-after", "late_minutes", actions.LATE_MINUTES, "A run is late this long after it was due.")
@_minutes("--start-within", "start_minutes", actions.START_MINUTES, "A run must start this soon after it is due.")
@_minutes("--quiet-for", "quiet_minutes", actions.QUIET_MINUTES, "The least time between two messages.")
def set_rule(name: str, url: str | None, events: tuple[str, ...], **settings: Any) -> None:
    """Add a rule, or replace the one of that name. With no --dag and no --tag, it covers every DAG.

    URL is an Apprise URL, such as mailtos://, slack://, dingtalk://, wecombot://, feishu:// or jsons://. Give - to
    read it from standard input, which keeps it out of the shell's history. Without it, a rule keeps its URL.
    """
    site = Site.open()
    url = sys.stdin.buffer.readline().decode("utf-8-sig", "replace") if url == "-" else url
    rule = actions.set_rule(site, name, url, events=events or actions.EVENTS, **settings)
    click.echo(harmless(f"Rule {name} sends to {rule.service}. Try it with `slipstream alerts test {name}`."))
    with site.db.read() as tx:
        if (rule.dags or rule.tags) and not any(actions.covers(rule, dag) for dag in dags.every(tx)):
            note("No DAG matches it yet.")


@alerts.command("list")
@options.output
def list_rules(form: str) -> None:
    """List the rules, and whether their messages get through. URLs are never shown."""
    with Site.open().db.read() as tx:
        rows = [actions.describe(rule, unsent) for rule, unsent in actions.list_rules(tx)]
    columns = ("name", "service", "events", "dags", "tags", "unsent", "error")
    show(rows, form, table_columns=columns, empty="There are no alert rules. Add one with `slipstream alerts set`.")


@alerts.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a rule, and the alerts that it has not sent yet."""
    actions.delete_rule(Site.open(), name)
    click.echo(harmless(f"Rule {name} deleted"))


@alerts.command()
@click.argument("name")
def test(name: str) -> None:
    """Send a test message now. Exits 1 if it is not taken."""
    courier.send_test(Site.open(), name)
    click.echo("Sent.")


@alerts.command()
@click.option("--limit", type=click.IntRange(1, 100_000), default=50)
@options.output
def history(limit: int, form: str) -> None:
    """List the alerts of the last 30 days, newest first."""
    with Site.open().db.read() as tx:
        found = stored.newest(tx, limit)
    names = ("raised_at", "rule", "event", "subject", "run_id", "sent_at", "text")
    show([{name: getattr(each, name) for name in names} for each in found], form, empty="There have been no alerts.")


@alerts.command()
def watch() -> None:
    """Raise and send alerts until stopped. The scheduler does this too; this process can tell that it is down."""
    from slipstream.cli.services import log_to_console

    log_to_console()
    with courier.running(Site.open()), suppress(KeyboardInterrupt):
        note("Watching. Stop it with Ctrl-C.")
        signal.pause()
