"""Answers for a parse that must leave no trace."""

from collections.abc import Mapping
from typing import Any

from slipstream.actions.answers import Answers
from slipstream.actions.site import Site
from slipstream.model import requests as ask
from slipstream.model.errors import ConflictError


class DryAnswers(Answers):
    """`variables` stand in for stored ones, and None for a deleted one. Unless `stored`, no database is opened."""

    def __init__(self, site: Site, variables: Mapping[str, str | None], *, stored: bool = True) -> None:
        super().__init__(site)
        self._variables, self._stored = dict(variables), stored
        self.asked_variables: set[str] = set()
        self.asked_connections: set[str] = set()

    def __call__(self, request: ask.Request[Any]) -> Any:
        match request:
            case ask.GetVariable(key):
                self.asked_variables.add(key)
                if key in self._variables:
                    return self._variables[key]
            case ask.GetConnection(conn_id):
                self.asked_connections.add(conn_id)
            case ask.SetVariable(key, value):
                self._variables[key] = value
                return None
            case ask.DeleteVariable(key):
                existed = self(ask.GetVariable(key)) is not None
                self._variables[key] = None
                return existed
            case ask.GetLastScheduled() | ask.GetDurations():
                pass
            case ask.PullXComs() | ask.FindRuns() | ask.GetTasks() | ask.GetPreviousRun() if self._stored:
                pass
            case _:  # so that a kind of write that is added later is held back too
                raise ConflictError("The file is only being tried out, and so may not query or change runs.")
        return super().__call__(request) if self._stored else None
