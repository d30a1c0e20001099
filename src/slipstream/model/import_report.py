"""What an import from Airflow did, or would do."""

from datetime import datetime

from msgspec import Struct

from slipstream.model.dag import Era


class ImportedDag(Struct):
    dag_id: str
    paused_in_airflow: bool
    paused: bool
    next_run: datetime | None = None
    problem: str | None = None


class ImportReport(Struct):
    source: str
    airflow_version: Era
    dry_run: bool
    counts: dict[str, int] = {}  # of what is new or has changed: variables, runs, task_instances and so on
    dags: list[ImportedDag] = []
    notes: list[str] = []
