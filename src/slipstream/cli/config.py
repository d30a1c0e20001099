"""`slipstream config` and `slipstream version`."""

from itertools import groupby

import click

from slipstream import __version__
from slipstream.cli import options
from slipstream.model.errors import NotFoundError
from slipstream.model.masking import Sensitivity
from slipstream.model.settings import Settings


@click.command()
def version() -> None:
    """Show the version."""
    click.echo(__version__)


@click.group()
def config() -> None:
    """Show the settings in force: AIRFLOW__SECTION__KEY, then slipstream.cfg, then airflow.cfg, then the default."""


@config.command("get-value")
@click.argument("section")
@click.argument("key")
def get_value(section: str, key: str) -> None:
    """Print one setting."""
    click.echo(Settings().text(section, key))


@config.command("list")
@click.option("--section", help="Only this section.")
@click.option("-s", "--include-sources", is_flag=True, help="Say where each value comes from.")
@click.option("-V", "--include-env-vars", is_flag=True, help="Name each setting's environment variable.")
@click.option("-c", "--comment-out-everything", is_flag=True)
@click.option("-a", "--defaults", is_flag=True, help="Show the defaults, and not what is in force.")
@click.option("--show-values", is_flag=True, help="Show secrets too.")
@options.ignored("--color", flag=False)
@options.ignored("--hide-sensitive")
@options.ignored("-d", "--include-descriptions")
@options.ignored("-e", "--include-examples")
@options.ignored("-p", "--exclude-providers")
def list_settings(section: str | None, **flags: bool) -> None:
    """Print the settings, in the form of slipstream.cfg."""
    settings = Settings().defaults() if flags["defaults"] else Settings()
    sensitivity, names = Sensitivity(settings), settings.names()
    if section and not (names := [name for name in names if name[0] == section.lower()]):
        raise NotFoundError("section", section, {name[0] for name in settings.names()})
    for title, group in groupby(names, key=lambda name: name[0]):
        click.echo(f"[{title}]")
        for _, key in group:
            value, source = settings.find(title, key) or ("", "")
            if not flags["show_values"]:
                value = sensitivity.hide_in_setting(key, value)
            if flags["include_sources"]:
                click.echo(f"# Source: {source}")
            if flags["include_env_vars"]:
                click.echo(f"# Variable: {f'AIRFLOW__{title}__{key}'.upper()}")
            click.echo(f"{'# ' * flags['comment_out_everything']}{key} = {value.replace('%', '%%')}".rstrip())
        click.echo()
