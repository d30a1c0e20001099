"""What `slipstream check` learns from a file while it is loaded, beyond what a parse stores."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning"]


class Finding(Struct, frozen=True):
    code: str
    severity: Severity
    message: str
    dag_id: str | None = None
    line: int | None = None


class Awaited(Struct, frozen=True):
    """What an ExternalTaskSensor looks for."""

    dag_id: str
    task_id: str
    other_dag_id: str
    other_task_ids: tuple[str, ...]
    seconds_back: float | None  # None: a function chooses the date


class Inspection(Struct, frozen=True):
    seconds: float = 0.0  # that its top level took
    providers: tuple[str, ...] = ()  # imported, and not installed
    variables: dict[str, bool] = {}  # by key: whether some use of it has no default
    connections: tuple[str, ...] = ()
    awaited: tuple[Awaited, ...] = ()
    findings: tuple[Finding, ...] = ()
