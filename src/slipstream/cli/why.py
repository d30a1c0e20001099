"""`slipstream why`."""

import click
from msgspec.structs import asdict

from slipstream.actions.status import Status
from slipstream.actions.why import explain
from slipstream.cli import options, session
from slipstream.cli.output import harmless, show, styled_state


@click.command()
@click.argument("dag_id")
@click.argument("run", required=False)
@click.argument("task_id", required=False)
@click.option("--map-index", type=click.IntRange(-1, 2**31 - 1), help="The instance of a mapped task.")
@options.output
def why(dag_id: str, run: str | None, task_id: str | None, map_index: int | None, form: str) -> None:
    """Say what a DAG, a run or a task is waiting for, or why it failed, and what to do about it.

    RUN is a run id, a logical date, or `latest`.
    """
    site = session.site_with_history(dag_id) if run else session.fresh_site(dag_id)
    with site.db.read() as tx:
        run_id = (
            run and (session.newest_run(tx, dag_id) if run == "latest" else session.named_run(tx, dag_id, run)).run_id
        )
        reasons = explain(tx, Status(site, tx), dag_id, run_id, task_id, map_index)
    if form != "table":
        show([asdict(each) for each in reasons], form)
        return
    for position, each in enumerate(reasons):
        indent = "  " * (bool(position) + (bool(position) and bool(each.task_id) and not run))
        name = (each.task_id or each.run_id or each.dag_id) + (f"[{each.map_index}]" if each.map_index >= 0 else "")
        click.echo(
            f"{indent}{click.style(harmless(name), bold=True)} ({styled_state(each.state)}): {harmless(each.reason)}"
        )
        if each.remedy:
            click.secho(f"{indent}  {harmless(each.remedy)}", dim=True)
