"""The DAG and the task group that a `with` block has opened, and where in a user's file the code is."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from slipstream.sdk.dag import DAG
    from slipstream.sdk.task_group import TaskGroup

Error = TypeVar("Error", bound=BaseException)

OWN_CODE = f"{Path(__file__).parent.parent}/"

dags: list["DAG"] = []
groups: list["TaskGroup"] = []
registered: list["DAG"] = []  # each DAG that a `with` block has closed, for whoever is loading the file
unmapped_ids: list[str] = []  # see `unmapping`


@contextmanager
def unmapping(task_id: str) -> Iterator[None]:
    """An operator made inside this is an instance of the mapped task of that id, and joins no DAG."""
    unmapped_ids.append(task_id)
    try:
        yield
    finally:
        unmapped_ids.pop()


class Place(NamedTuple):
    file: str
    line: int


def current_dag() -> "DAG | None":
    return dags[-1] if dags else None


def current_group(dag: "DAG | None") -> "TaskGroup | None":
    if groups and (dag is None or groups[-1].dag is dag):
        return groups[-1]
    return dag.task_group if dag else None


def users_place() -> Place:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(OWN_CODE):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)


def blame(error: Error, place: Place) -> Error:
    """For a fault that is found only after the line that made it has run."""
    error.place = place  # type: ignore[attr-defined]
    return error
