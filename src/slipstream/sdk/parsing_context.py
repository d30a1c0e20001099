"""What a DAG file is being loaded for, so that one that makes many DAGs can make only the one that is wanted."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

READ_EVENT = "slipstream.parsing_context"


class AirflowParsingContext(NamedTuple):
    dag_id: str | None = None
    task_id: str | None = None


_current = [AirflowParsingContext()]


def get_parsing_context() -> AirflowParsingContext:
    sys.audit(READ_EVENT)  # what such a file makes for one task must not be shared with another
    return _current[-1]


@contextmanager
def loading_for(dag_id: str, task_id: str | None) -> Iterator[None]:
    _current.append(AirflowParsingContext(dag_id, task_id))
    try:
        yield
    finally:
        _current.pop()
