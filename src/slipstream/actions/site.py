"""One installation: its settings, its database, and the way to its scheduler."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sqlalchemy import Connection

from slipstream.model.clock import utcnow
from slipstream.model.dag import DEFAULT_POOL
from slipstream.model.errors import ConflictError
from slipstream.model.records import PoolRecord
from slipstream.model.settings import Settings
from slipstream.store import cluster, facts, migrate, pools
from slipstream.store.database import database_of

if TYPE_CHECKING:
    from slipstream.store.cipher import Cipher


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = database_of(settings)
        self.log_folder = settings.path("slipstream", "log_folder")
        self.run_folder = self.db.run_folder
        self.doorbell = self.run_folder / "scheduler.fifo"

    @classmethod
    def open(cls, settings: Settings | None = None) -> Self:
        """Ready for use: the database is created, or migrated, if need be."""
        site = cls(settings or Settings())
        if not migrate.is_current(site.db):
            site.migrate()
        return site

    @cached_property
    def cipher(self) -> "Cipher":
        from slipstream.store.cipher import Cipher

        return Cipher(self.settings)

    @property
    def dags_folder(self) -> Path:
        """The folder that the settings name; if they name none, the one that the scheduler was last given."""
        configured = self.settings.find("core", "dags_folder")
        if self._ring(b"") or (configured and configured.source == "default"):
            with self.db.read() as tx:
                if remembered := facts.get(tx, "dags_folder"):
                    return Path(remembered)
        return self.settings.dags_folder

    @contextmanager
    def action(self) -> Iterator[Connection]:
        """A write transaction, after which the scheduler looks at its inbox."""
        with self.db.write() as tx:
            yield tx
        self._ring(b".")

    @property
    def scheduler_alive(self) -> bool:
        if self._ring(b""):
            return True
        if not self.db.is_shared:
            return False
        with self.db.read() as tx:
            return cluster.leader(tx, utcnow()) is not None

    def claim_role(self, role: str) -> int:
        """Returns a descriptor. The role is held until that is closed, or the process ends in whatever way."""
        self.run_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(self.run_folder / f"{role}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = os.read(lock, 32).decode()
            os.close(lock)
            takes = "a home folder" if self.db.is_shared else "a SQLite database"
            raise ConflictError(
                f"A {role} (process {holder}) is already running on {self.db.name}, and {takes} takes "
                "only one. Stop it first, or use another AIRFLOW_HOME."
            ) from None
        os.ftruncate(lock, 0)
        os.write(lock, str(os.getpid()).encode())
        return lock

    def migrate(self) -> None:
        self.settings.home.mkdir(parents=True, exist_ok=True)
        self.db.prepare()
        with self.db.write() as tx:
            migrate.migrate(tx)
            if not any(pool.name == DEFAULT_POOL for pool in pools.every(tx)):
                slots = self.settings.integer("core", "default_pool_task_slot_count")
                pools.put(tx, PoolRecord(DEFAULT_POOL, slots, "Default pool"))

    def reset(self) -> None:
        """Delete everything that is stored. Logs stay."""
        role = self.claim_role("scheduler")
        try:
            self.db.prepare()
            if migrate.is_current(self.db) and self.scheduler_alive:
                raise ConflictError(f"A scheduler is running on {self.db.name}. Stop it first.")
            with self.db.write() as tx:
                migrate.drop_everything(tx)
        finally:
            os.close(role)

    def _ring(self, signal: bytes) -> bool:
        try:
            bell = os.open(self.doorbell, os.O_WRONLY | os.O_NONBLOCK)  # fails unless a scheduler is reading it
        except OSError:
            return False
        with suppress(OSError):  # full of earlier rings, or closed just now
            os.write(bell, signal)
        os.close(bell)
        return True
