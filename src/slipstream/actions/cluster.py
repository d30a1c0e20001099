"""Which schedulers and workers are alive."""

import os
import socket

from sqlalchemy import Connection

from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.settings import Settings
from slipstream.store import cluster
from slipstream.store.cluster import Member
from slipstream.store.database import Database


def uses_celery(settings: Settings) -> bool:
    return any(name.rpartition(".")[2].startswith("Celery") for name in settings.words("core", "executor")[:1])


def require_shared_database(db: Database) -> None:
    if not db.is_shared:
        raise UserError("Celery needs a database that all machines reach. Set [database] sql_alchemy_conn to a server.")


def this_process(id: str, holder: str, queues: tuple[str, ...] = (), slots: int = 0) -> Member:
    return Member(id, holder, socket.gethostname(), os.getpid(), utcnow(), queues, slots)


def why_queued(tx: Connection, queue: str) -> str:
    serving = [each for each in cluster.celery_workers(tx, utcnow()) if queue in each.queues]
    if not serving:
        return f"No worker serves its queue. Start one with `slipstream celery worker --queues {queue}`."
    return f"Waits for one of the {sum(each.slots for each in serving)} slots of the workers on queue {queue!r}."
