"""Sending logs on: through the database, for readers on other machines, and to remote storage."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from slipstream.actions import logs
from slipstream.actions.site import Site
from slipstream.model.jobs import AttemptJob, Job, TriggerJob, log_path
from slipstream.store import log_chunks, runs
from slipstream.store.log_chunks import MAX_CHUNK_BYTES

log = logging.getLogger(__name__)

_BYTES_PER_TURN = 4 * MAX_CHUNK_BYTES  # a transaction keeps other writers waiting


@dataclass
class _Followed:
    run: int
    path: Path
    sent: int
    ended: bool = False
    complete: bool = False  # no later leg of the try will add to it


class Shipper:
    def __init__(self, site: Site, *, through_database: bool) -> None:
        self._site, self._through_database = site, through_database
        self._uploads = ThreadPoolExecutor(2) if logs.stores_remotely(site.settings) else None
        self._followed: dict[str, _Followed] = {}  # by attempt
        self._in_flight: dict[str, int] = {}

    @property
    def is_behind(self) -> bool:
        return any(each.ended for each in self._followed.values())

    def follow(self, job: Job) -> None:
        if (self._through_database or self._uploads) and isinstance(job, AttemptJob | TriggerJob) and job.task:
            attempt_id, path = str(job.task.attempt_id), log_path(self._site.log_folder, job.id)
            if known := self._followed.get(attempt_id):
                known.ended = False
            else:
                self._followed[attempt_id] = _Followed(job.task.run, path, path.stat().st_size if path.exists() else 0)

    def end(self, job_id: str, *, complete: bool) -> None:
        if each := self._followed.get(job_id.partition("+")[0]):
            each.ended, each.complete = True, complete

    def ship(self, tx: Connection) -> None:
        """Call `shipped` once the transaction has been committed."""
        chunks, budget = [], _BYTES_PER_TURN
        self._in_flight = {}
        for attempt_id, each in self._followed.items() if self._through_database else ():
            if budget > 0 and (data := _read(each)):
                chunks.append((each.run, attempt_id, data))
                self._in_flight[attempt_id], budget = len(data), budget - len(data)
        gone = {run for run in {run for run, _, _ in chunks} if runs.get(tx, run) is None}
        log_chunks.add(tx, (chunk for chunk in chunks if chunk[0] not in gone))

    def shipped(self) -> None:
        for attempt_id, size in self._in_flight.items():
            self._followed[attempt_id].sent += size
            self._followed[attempt_id] = self._followed.pop(attempt_id)  # to the back, so that each gets its turn
        for attempt_id, each in list(self._followed.items()):
            if each.ended and not (self._through_database and _read(each, 1)):
                del self._followed[attempt_id]
                if self._uploads and each.complete:
                    self._uploads.submit(logs.upload, self._site, each.run, attempt_id).add_done_callback(_complain)

    def close(self) -> None:
        if self._uploads:
            self._uploads.shutdown()


def _read(followed: _Followed, most: int = MAX_CHUNK_BYTES) -> bytes:
    try:
        with followed.path.open("rb") as file:
            file.seek(followed.sent)
            return file.read(most)
    except OSError:  # nothing has been written, or the disk was full
        return b""


def _complain(upload: Future[None]) -> None:
    if error := upload.exception():
        log.error(
            "A log could not be put in remote storage, and stays where it is: %s: %s", type(error).__name__, error
        )
