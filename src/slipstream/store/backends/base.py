"""What every database offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError, IntegrityError

from slipstream.model.errors import UserError


class StorageError(UserError):
    """The database cannot be used at present: the disk is full, say, or the server is down."""


class Database(ABC):
    name: str  # for messages; it holds no password
    is_shared: bool  # whether other machines can use it too
    run_folder: Path  # on this machine, for the locks and sockets of the processes that use this database
    engine: Engine

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """One consistent view, which blocks nobody."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Connection]:
        """Writers take turns, so each sees all that was committed before, and that stays true until it commits."""

    @contextmanager
    def draft(self) -> Iterator[Connection]:
        """A write transaction that is never committed, to see what a change would lead to."""
        with self.write() as connection, connection.begin_nested() as changes:
            yield connection
            changes.rollback()

    @abstractmethod
    def exists(self) -> bool:
        """Whether Slipstream has ever kept anything there. Asking creates nothing."""

    @abstractmethod
    def prepare(self) -> None:
        """Make it ready for tables to be created."""

    @abstractmethod
    def pulse(self) -> int:
        """A number that is cheap to get, and soon differs from before if anything has been committed since."""

    def check_fits(self, what: str, value: object) -> None:  # noqa: B027 (most take anything that we do)
        """Refuse a value that as JSON is within Slipstream's limits but beyond this database's."""

    def continue_ids(self, tx: Connection) -> None:  # noqa: B027 (most databases do so by themselves)
        """After rows were inserted with their ids: make new ids follow on from those."""

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise self._unusable(self._cause(error.orig or error)) from error

    def _cause(self, error: BaseException) -> str:
        return str(error)

    def _unusable(self, cause: str) -> StorageError:
        return StorageError(f"Cannot use the database {self.name}: {cause.rstrip('.')}.")
