"""`slipstream providers`."""

import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from slipstream import _facade
from slipstream.cli import installer, options
from slipstream.cli.output import note, show
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.providers import distribution_name, install_command, short_name

if TYPE_CHECKING:
    from slipstream.sdk.providers.manager import ProviderInfo, ProvidersManager


@click.group()
def providers() -> None:
    """Install and list Airflow's provider packages, which run here unmodified."""


@providers.command()
@click.argument("names", nargs=-1)
@click.option("--package", "packages", multiple=True, help="Another package that depends on Airflow.")
@click.option("--installer", "tool", type=click.Choice(["pip", "uv"]), help="By default, this environment's own.")
@click.option("-c", "--constraint", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Versions.")
@click.option("-U", "--upgrade", is_flag=True, help="Take the newest versions.")
@click.option("-q", "--quiet", is_flag=True, help="Keep the installer quiet.")
def install(
    names: tuple[str, ...],
    packages: tuple[str, ...],
    tool: str | None,
    constraint: Path | None,
    upgrade: bool,
    quiet: bool,
) -> None:
    """Install providers, and what they need, without Airflow's core.

    NAMES are like postgres, cncf.kubernetes, amazon[s3fs] or http==6.5.0.
    """
    if not (names or packages):
        raise UserError(f"Name the providers to install, as in: {install_command('postgres')} amazon")
    wanted = {short_name(each.name): each for each in map(installer.parse_requirement, names)}
    if wanted.pop("standard", None):
        note("The standard provider is built in.")
    requirements = [str(installer.parse_requirement(package)) for package in packages]
    requirements += [line for each in wanted.values() for line in installer.provider_requirements(each)]
    flags = ["--upgrade"] * upgrade + ["--quiet"] * quiet
    if constraint:
        flags += ["--constraint", str(constraint.absolute())]
    if requirements:
        installer.install(requirements, tool or installer.usual_installer(), flags)
    if wanted:  # in a new process, since this one may hold libraries that have just been replaced
        sys.exit(subprocess.call([sys.executable, "-m", "slipstream", "providers", "check", *wanted]))


@providers.command()
@click.argument("names", nargs=-1)
def check(names: tuple[str, ...]) -> None:
    """Import the hooks of these providers, or of all. Exits 1 if a provider cannot be used at all."""
    manager, unusable = _manager(), []
    for provider in [_find(manager, name) for name in names] or manager.providers.values():
        hooks = [hook for hook in manager.hooks.values() if hook.package_name == provider.package_name]
        problems = []
        for hook in hooks:
            try:
                hook.load()
            except Exception as error:
                problems.append(f"  Connections of type {hook.connection_type} cannot be used: {error}")
        name = short_name(provider.package_name)
        if problems and len(problems) == len(hooks):
            unusable.append(name)
        else:
            click.echo(f"{name} {provider.version} is ready")
        for problem in problems:
            note(problem)
    if unusable:
        raise UserError(f"No hook of these providers can be imported: {', '.join(unusable)}.")


@providers.command("list")
@options.output
def list_providers(form: str) -> None:
    """List the installed providers."""
    rows = [
        {"package_name": name, "description": _description(provider), "version": provider.version}
        for name, provider in _manager().providers.items()
    ]
    empty = f"No providers are installed. Add one with, say: {install_command('postgres')}"
    show(rows, form, table_columns=("package_name", "version"), empty=empty)


@providers.command()
@click.argument("name")
@click.option("-f", "--full", is_flag=True, help="All that the provider says of itself.")
@options.output
@options.ignored("--color", flag=False)
def get(name: str, full: bool, form: str) -> None:
    """Show one provider."""
    provider = _find(_manager(), name)
    show([provider.data if full else {"Provider": provider.package_name, "Version": provider.version}], form)


@providers.command()
@options.output
def hooks(form: str) -> None:
    """List the types of Connection, and the hook for each."""
    rows = [
        {"connection_type": kind, "class": hook.hook_class_name, "package_name": hook.package_name}
        for kind, hook in _manager().hooks.items()
    ]
    show(rows, form)


@providers.command("secrets")
@options.output
def secrets_backends(form: str) -> None:
    """List the secrets backends that providers offer."""
    show([{"secrets_backend_class_name": path} for path in _manager().listed("secrets-backends")], form)


@providers.command()
@options.output
def notifications(form: str) -> None:
    """List the notifiers that providers offer."""
    show([{"notification_class_name": path} for path in _manager().listed("notifications")], form)


def _manager() -> "ProvidersManager":
    from slipstream.sdk.providers.manager import ProvidersManager

    _facade.install()
    return ProvidersManager()


def _find(manager: "ProvidersManager", name: str) -> "ProviderInfo":
    if found := manager.providers.get(name) or manager.providers.get(distribution_name(name)):
        return found
    known = map(short_name, manager.providers)
    raise NotFoundError("provider", short_name(name), known, hint=f"Install it with: {install_command(name)}")


def _description(provider: "ProviderInfo") -> str:
    return " ".join(str(provider.data.get("description", "")).split())
