"""Options and kinds of value that several commands share."""

import json
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import click

from slipstream.model.dates import default_zone, parse_date
from slipstream.model.errors import UserError, did_you_mean
from slipstream.model.settings import Settings

Command = TypeVar("Command", bound=Callable[..., Any])


def date(text: str) -> datetime:
    return parse_date(text, default_zone(Settings()))


def date_if_one(text: str) -> datetime | None:
    try:
        return date(text)
    except UserError:
        return None


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError('it must be a JSON object, such as {"key": "value"}')
    return value


def regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ValueError(f"it is not a valid regular expression: {error}") from None


def matching(pattern: re.Pattern[str], names: Iterable[str], what: str) -> list[str]:
    names = list(names)
    if found := [name for name in names if pattern.search(name)]:
        return found
    raise UserError(f"No {what} matches {pattern.pattern!r}.{did_you_mean(pattern.pattern.strip('^$'), names)}")


def ignored(*names: str, flag: bool = True) -> Callable[[Command], Command]:
    """An option of Airflow's that has nothing to do here. It is taken so that scripts keep working."""
    return click.option(*names, is_flag=flag, expose_value=False, hidden=True)


def refused(*names: str, why: str, flag: bool = True) -> Callable[[Command], Command]:
    def refuse(context: click.Context, option: click.Parameter, value: object) -> None:
        if value:
            raise UserError(f"{names[-1]} is not supported. {why}")

    return click.option(*names, is_flag=flag, expose_value=False, hidden=True, callback=refuse)


def subdir(command: Command) -> Command:
    path = click.Path(exists=True, path_type=Path)
    named = click.option("-S", "--subdir", "subdir", type=path, help="Read DAGs from this file or folder.")
    return named(ignored("-B", "--bundle-name", flag=False)(command))


FORMS = click.Choice(["table", "json", "yaml", "plain"], case_sensitive=False)

output = click.option("-o", "--output", "form", type=FORMS, default="table", help="The form of the output.")
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
start_date = click.option("-s", "--start-date", "start", type=date, help="The earliest logical date.")
end_date = click.option("-e", "--end-date", "end", type=date, help="The latest logical date.")
conf = click.option("-c", "--conf", type=json_object, metavar="JSON", help="The run's conf.")
stored_subdir = ignored("-S", "--subdir", flag=False)  # for commands that work on what is stored
map_index = click.option(
    "--map-index", type=click.IntRange(-1, 2**31 - 1), default=-1, help="The instance of a mapped task."
)


def dag_ids(pattern: str, known: Iterable[str]) -> list[str]:
    try:
        return matching(regex(pattern), sorted(known), "DAG")
    except ValueError as error:
        raise UserError(f"{pattern!r}: {error}") from None
