"""The `slipstream` command. A subcommand's module is imported only when it is called."""

import importlib
import io
import os
import sys

import click

from slipstream.model.errors import UserError, did_you_mean
from slipstream.model.startup import loading_for_good

# Name: where it is, and its line in the help.
_COMMANDS = {
    "standalone": ("services:standalone", "Run everything, with no set-up."),
    "scheduler": ("services:scheduler", "Run the scheduler, which also parses DAG files and runs tasks."),
    "webserver": ("web:webserver", "Serve the web UI and the REST API."),
    "api-server": ("web:webserver", "The same, by its name in Airflow 3."),
    "triggerer": ("triggerer:triggerer", "Run the triggers of deferred tasks apart from the scheduler."),
    "celery": ("celery:celery", "Run tasks on this machine, taking them from a broker."),
    "check": ("check:check", "Report whether a DAG folder loads, what it needs, and its traps."),
    "import-airflow": ("import_airflow:import_airflow", "Bring over the state of an existing Airflow."),
    "why": ("why:why", "Say what a DAG, a run or a task is waiting for."),
    "plan": ("plan:plan", "Show the runs that would happen."),
    "alerts": ("alerts:alerts", "Manage who is told of failures and delays."),
    "dags": ("dags:dags", "List, inspect, trigger, pause, test and backfill DAGs."),
    "tasks": ("tasks:tasks", "Inspect, test, clear and mark tasks, and read their logs."),
    "backfill": ("backfill:backfill", "Run a DAG for past dates."),
    "assets": ("assets:assets", "Inspect assets, and record updates of them."),
    "approvals": ("assets:approvals", "Answer the tasks that wait for a person."),
    "variables": ("variables:variables", "Manage Variables."),
    "connections": ("connections:connections", "Manage Connections."),
    "pools": ("pools:pools", "Manage pools."),
    "users": ("users:users", "Manage who may log in."),
    "providers": ("providers:providers", "Install and list Airflow's provider packages."),
    "plugins": ("plugins:plugins", "List the plugins, and why any cannot be loaded."),
    "rotate-fernet-key": ("connections:rotate_fernet_key", "Encrypt all secrets again, with the newest key."),
    "config": ("config:config", "Show the settings in force."),
    "db": ("db:db", "Create, check, clean, back up, move or reset the database."),
    "alias": ("alias:alias", "Install the `airflow` command as another name for this one."),
    "version": ("config:version", "Show the version."),
}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            ctx.fail(f"There is no command {cmd_name!r}.{did_you_mean(cmd_name, _COMMANDS)}")
        module, _, name = _COMMANDS[cmd_name][0].partition(":")
        with loading_for_good():
            command: click.Command = getattr(importlib.import_module(f"slipstream.cli.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="slipstream", message="%(version)s")
def slipstream() -> None:
    """Run Airflow's DAG files, unchanged. Start with: slipstream standalone [DAG_FOLDER]"""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Airflow takes --verbose after any command. There is nothing more to say here.
    arguments = sys.argv[1:]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    arguments[:end] = [word for word in arguments[:end] if word not in ("-v", "--verbose")]
    try:
        for word in arguments:
            if os.fsencode(word).decode(errors="replace") != word:
                raise UserError(f"The argument {word!a} is not valid UTF-8.")
        slipstream(arguments, prog_name="slipstream")
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
