"""The conditions by which lists are narrowed: bounds on dates and durations, and patterns on text."""

import glob
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from fnmatch import translate
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, func, or_

from slipstream.model.errors import UserError

Bounds = Mapping[str, datetime | float]  # by a name and a comparison, as in start_date_gte
Condition = ColumnElement[bool]

COMPARISONS = {"gte": operator.ge, "gt": operator.gt, "lte": operator.le, "lt": operator.lt}
_MOST_ALTERNATIVES = 100


@dataclass(frozen=True)
class Pattern:
    """As Airflow's filters. In both parts | means "or", and ~ matches everything."""

    part: str | None = None  # anywhere in the text and in any case, with % and _ as wildcards
    prefix: str | None = None  # to the letter

    def __bool__(self) -> bool:
        return bool(self._parts or self._prefixes)

    def matches(self, text: str) -> bool:
        has_prefix = not self._prefixes or text.startswith(self._prefixes)
        return has_prefix and (not self._parts or self._regex.match(text) is not None)

    def on(self, column: ColumnElement[Any]) -> list[Condition]:
        # A backslash would be an escape on some databases, and not on others.
        parts = [column.icontains(each.replace("!", "!!"), escape="!") for each in self._parts]
        prefixes = [func.substr(column, 1, len(each)) == each for each in self._prefixes]
        return [or_(*alternatives) for alternatives in (parts, prefixes) if alternatives]

    @cached_property
    def _parts(self) -> tuple[str, ...]:
        return _alternatives(self.part)

    @cached_property
    def _prefixes(self) -> tuple[str, ...]:
        return _alternatives(self.prefix)

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        globs = (glob.escape(each).replace("%", "*").replace("_", "?") for each in self._parts)
        return re.compile("|".join(translate(f"*{each}*") for each in globs), re.IGNORECASE)


ANYTHING = Pattern()
UNBOUNDED: Bounds = {}


def within(bounds: Bounds, columns: Mapping[str, ColumnElement[Any]]) -> list[Condition]:
    """Of the bounds that name one of `columns`."""
    parts = ((name.rpartition("_"), bound) for name, bound in bounds.items())
    return [COMPARISONS[how](columns[name], bound) for (name, _, how), bound in parts if name in columns]


def _alternatives(text: str | None) -> tuple[str, ...]:
    found = () if text in (None, "~") else tuple(filter(None, map(str.strip, str(text).split("|"))))
    if len(found) > _MOST_ALTERNATIVES:
        raise UserError(f"A pattern may have {_MOST_ALTERNATIVES} alternatives, and this has {len(found):,}.")
    return found
