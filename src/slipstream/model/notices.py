"""What other processes leave in the scheduler's inbox, in the transaction that made the change."""

from msgspec import Struct

from slipstream.model.jobs import Outcome


class DagChanged(Struct, tag=True, frozen=True):
    dag_id: str


class DagDeleted(Struct, tag=True, frozen=True):
    dag_id: str
    fileloc: str


class RunChanged(Struct, tag=True, frozen=True):
    dag_id: str
    run: int


class BackfillChanged(Struct, tag=True, frozen=True):
    dag_id: str
    backfill: int


class AssetsUpdated(Struct, tag=True, frozen=True):
    """An asset that this DAG is scheduled on has a new event."""

    dag_id: str


class PoolsChanged(Struct, tag=True, frozen=True):
    pass


class SecretsChanged(Struct, tag=True, frozen=True):
    """A Variable or a Connection was set or deleted."""


class Inventory(Struct, tag=True, frozen=True):
    """A worker will take no more jobs. Of all that it ever received, it has reported all but these."""

    worker: str
    jobs: tuple[str, ...] = ()


class Claimed(Struct, tag=True, frozen=True):
    """A Celery worker has taken a job that was on offer."""

    job: str
    worker: str


Notice = (
    DagChanged
    | DagDeleted
    | RunChanged
    | BackfillChanged
    | AssetsUpdated
    | PoolsChanged
    | SecretsChanged
    | Inventory
    | Claimed
    | Outcome
)
