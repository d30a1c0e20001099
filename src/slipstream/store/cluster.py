"""What processes on several machines agree on: who leads, which workers are alive, and which jobs are on offer.

Nobody compares clocks. A holder counts its `beat` up, and whoever sees that count stand still for long enough, by a
clock of their own, knows that the holder is gone. `seen_at` is only for telling people.
"""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    Integer,
    String,
    Table,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from slipstream.model.jobs import AttemptJob
from slipstream.model.sizes import MAX_ID_LENGTH
from slipstream.model.states import TaskState
from slipstream.store.rows import Rows
from slipstream.store.schema import JobId, Json, Moment, attempt, metadata, task

LEADER = "leader"  # the id of the row that is the schedulers' lease
_SEEN_LATELY = timedelta(seconds=15)  # generous, since another machine's clock wrote the time

member = Table(
    "slipstream_member",
    metadata,
    Column("id", JobId, primary_key=True),
    Column("holder", JobId, nullable=False),
    Column("host", String(MAX_ID_LENGTH), nullable=False),
    Column("pid", Integer, nullable=False),
    Column("seen_at", Moment, nullable=False),
    Column("queues", Json(tuple[str, ...]), nullable=False),
    Column("slots", Integer, nullable=False),
    Column("beat", BigInteger, nullable=False),
)

offer = Table(
    "slipstream_offer",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("queue", String(MAX_ID_LENGTH), nullable=False),
    Column("job", Json(AttemptJob), nullable=False),
    Index("slipstream_offer_by_queue", "queue", "id"),
)


class Member(Struct):
    id: str
    holder: str
    host: str
    pid: int
    seen_at: datetime
    queues: tuple[str, ...] = ()  # those that a Celery worker serves
    slots: int = 0
    beat: int = 0


_members = Rows(member, Member)
_one = _members.select.where(member.c.id == bindparam("which"))
_held = (member.c.id == bindparam("which"), member.c.holder == bindparam("by"))
_beat = update(member).where(*_held).values(beat=member.c.beat + 1)
_offered = select(offer.c.job).where(offer.c.id.in_(bindparam("ids", expanding=True)))
_withdraw = delete(offer).where(offer.c.id.in_(bindparam("ids", expanding=True)))
_start_task = update(task).where(
    task.c.run == bindparam("of_run"),
    task.c.task_id == bindparam("of_task"),
    task.c.map_index == bindparam("of_index"),
    task.c.attempt_id == bindparam("of_attempt"),
    task.c.state == TaskState.QUEUED,
)
_start_attempt = update(attempt).where(attempt.c.id == bindparam("which"))

put = _members.put


def get(tx: Connection, id: str) -> Member | None:
    return _members.first(tx, _one, {"which": id})


def workers(tx: Connection) -> list[Member]:
    return _members.all(tx, _members.select.where(member.c.id != LEADER).order_by(member.c.id))


def leader(tx: Connection, now: datetime) -> Member | None:
    found = get(tx, LEADER)
    return found if found and now - found.seen_at < _SEEN_LATELY else None


def celery_workers(tx: Connection, now: datetime) -> list[Member]:
    return [each for each in workers(tx) if each.queues and now - each.seen_at < _SEEN_LATELY]


def beat(tx: Connection, id: str, holder: str, now: datetime) -> bool:
    """False if the row is gone, or is another's now."""
    return bool(tx.execute(_beat, {"which": id, "by": holder, "seen_at": now}).rowcount)


def remove(tx: Connection, id: str, holder: str) -> None:
    tx.execute(delete(member).where(*_held), {"which": id, "by": holder})


def add_offers(tx: Connection, jobs: Iterable[AttemptJob]) -> None:
    if rows := [{"id": job.id, "queue": job.queue, "job": job} for job in jobs]:
        tx.execute(insert(offer), rows)


def withdraw(tx: Connection, job_ids: Collection[str]) -> None:
    if job_ids:
        tx.execute(_withdraw, {"ids": list(job_ids)})


def oldest_offers(tx: Connection, queues: Collection[str], most: int) -> list[str]:
    return list(tx.scalars(select(offer.c.id).where(offer.c.queue.in_(queues)).order_by(offer.c.id).limit(most)))


def claim(tx: Connection, job_ids: Collection[str], worker: str) -> list[AttemptJob]:
    """Those that are still on offer, and whose tasks have not been cleared or marked since. Each is claimed once."""
    claimed = []
    for job in tx.scalars(_offered, {"ids": list(job_ids)}).all() if job_ids else ():
        each = job.task
        place = {"of_run": each.run, "of_task": each.task_id, "of_index": each.map_index, "of_attempt": each.attempt_id}
        if tx.execute(_start_task, {**place, "state": TaskState.RUNNING, "reason": None}).rowcount:
            each.state = TaskState.RUNNING
            claimed.append(job)
    if claimed:
        rows = [{"which": job.task.attempt_id, "worker": worker, "state": TaskState.RUNNING} for job in claimed]
        tx.execute(_start_attempt, rows)
        withdraw(tx, [job.id for job in claimed])
    return claimed


def is_claimed_by(tx: Connection, job: AttemptJob, worker: str) -> bool:
    live = (attempt.c.ended_at.is_(None), attempt.c.leg == job.task.leg, attempt.c.worker == worker)
    return tx.scalar(select(attempt.c.id).where(attempt.c.id == job.task.attempt_id, *live)) is not None
