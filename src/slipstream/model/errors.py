"""Errors that a user can mend. Their text is shown as it is, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something was asked that cannot be done; the message names the cause."""


class NotFoundError(UserError):
    """An id that names nothing."""

    def __init__(self, what: str, name: str, known: Iterable[str] = (), *, hint: str = "") -> None:
        super().__init__(f"There is no {what} {name!r}.{did_you_mean(name, known) or (hint and f' {hint}')}")


class ConflictError(UserError):
    """The request is well formed, but what is stored rules it out."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, led by a space, that names the nearest of `known`; empty if none is near."""
    spellings = {candidate.casefold(): str(candidate) for candidate in known}
    nearest = get_close_matches(name.casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
