"""Copying a SQLite installation: to a database server, or into a backup."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path

from slipstream.actions.site import Site
from slipstream.model.dag import DEFAULT_POOL
from slipstream.model.errors import ConflictError, UserError
from slipstream.store import copying, migrate, pools, tasks
from slipstream.store.backends.sqlite import Sqlite
from slipstream.store.cipher import sync
from slipstream.store.database import Database

Progress = Callable[[int], AbstractContextManager[Callable[[int, str], None]]]  # takes the total, and yields update()


def copy_to_server(site: Site, target: Database, progress: Progress) -> int:
    """All rows or none. Returns their number. The source stays as it is."""
    source = _sqlite_of(site, "Use the server's own tools.")
    if not target.is_shared:
        raise UserError("The target must be a PostgreSQL or MySQL database. For a SQLite copy, use `db backup`.")
    with ExitStack() as stack:
        stack.callback(os.close, site.claim_role("scheduler"))
        reading = stack.enter_context(source.read())
        if running := len(tasks.live_attempts(reading)):
            raise ConflictError(
                f"Tasks are recorded as running ({running}), and their ends would not reach the copy. Start the "
                "scheduler, and stop it when they have ended: [slipstream] drain_timeout makes it wait for that."
            )
        target.prepare()
        writing = stack.enter_context(target.write())
        migrate.migrate(writing)
        if not copying.is_untouched(writing):
            raise ConflictError(
                f"{target.name} already holds Slipstream's data, so nothing was copied. Choose another database, or "
                "empty that one with `slipstream db reset`."
            )
        pools.remove(writing, DEFAULT_POOL)
        update, done = stack.enter_context(progress(copying.count_rows(reading))), 0
        for table in copying.tables():
            for batch in stack.enter_context(closing(copying.batches(reading, table))):
                copying.add(writing, table, batch)
                update(done := done + len(batch), table.name)
        target.continue_ids(writing)
    return done


def back_up(site: Site, folder: Path, *, with_key: bool) -> None:
    """`folder` appears whole or not at all, and only its owner can read it."""
    source = _sqlite_of(site, "Back it up with pg_dump or mysqldump, and keep the key with it.")
    if folder.exists():
        raise ConflictError(f"{folder} already exists. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        draft = Path(scratch, "backup")
        draft.mkdir(mode=0o700)
        source.copy_to(draft / source.path.name)
        # After the database: keys are only ever added, so the file opens all that was sealed before it was read.
        if with_key and site.cipher.key_file.exists():
            shutil.copy(site.cipher.key_file, draft)
        for path in (*draft.iterdir(), draft):
            sync(path)
        draft.rename(folder)
    sync(folder.parent)


def _sqlite_of(site: Site, otherwise: str) -> Sqlite:
    if not isinstance(site.db, Sqlite):
        raise UserError(f"This works on a SQLite database, and the one in use is {site.db.name}. {otherwise}")
    if not site.db.exists():
        raise UserError(f"There is no database {site.db.name}. Is AIRFLOW_HOME set?")
    if not migrate.is_current(site.db):
        raise UserError(f"{site.db.name} is out of date. Run `slipstream db migrate` first.")
    return site.db
