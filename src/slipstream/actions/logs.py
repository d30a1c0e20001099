"""Getting at an attempt's log, wherever it was written."""

import fcntl
import json
import shutil
from pathlib import Path
from typing import Any

from slipstream.actions.site import Site
from slipstream.model.errors import UserError
from slipstream.model.jobs import log_path
from slipstream.model.settings import Settings
from slipstream.store import imported, log_chunks


def log_file(site: Site, attempt_id: str) -> Path:
    """A local file with all of the log so far. It may not exist. Ask again to see what has been added since."""
    local = log_path(site.log_folder, attempt_id)
    with site.db.read() as tx:
        if attempt_id.startswith(imported.ATTEMPT_PREFIX):
            return imported.old_log(tx, attempt_id) or local
        chunks = log_chunks.listing(tx, attempt_id)
        if not chunks or (chunks[0][2] and _size(local) == chunks[0][1]):
            return local
        copy = fetched_path(site, attempt_id)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.touch(mode=0o640)
        with copy.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            missing_from = -_size(copy)  # where the next chunk begins, counted from the end of the copy
            for chunk_id, size, remote in chunks:
                if missing_from + size > 0 and not remote:
                    file.write(log_chunks.data(tx, chunk_id)[max(-missing_from, 0) :])
                missing_from += size
    if chunks[0][2] and _size(copy) < chunks[0][1]:
        _download(site.settings, attempt_id, copy)
    return copy


def fetched_path(site: Site, attempt_id: str) -> Path:
    return log_path(site.log_folder / "fetched", attempt_id)


def remove_log(site: Site, attempt_id: str) -> None:
    """From this machine. Remote storage has its own rules for keeping things."""
    for path in (log_path(site.log_folder, attempt_id), fetched_path(site, attempt_id)):
        path.unlink(missing_ok=True)


def stores_remotely(settings: Settings) -> bool:
    return settings.boolean("logging", "remote_logging") and bool(settings.text("logging", "remote_base_log_folder"))


def upload(site: Site, run: int, attempt_id: str) -> None:
    """Move a finished log to remote storage. Until that has worked, it stays where it is."""
    path = log_file(site, attempt_id)
    with path.open("rb") as source, _remote(site.settings, attempt_id, "wb") as target:
        shutil.copyfileobj(source, target)
        size = source.tell()
    with site.db.write() as tx:
        log_chunks.mark_remote(tx, run, attempt_id, size)
    fetched_path(site, attempt_id).unlink(missing_ok=True)


def _download(settings: Settings, attempt_id: str, copy: Path) -> None:
    try:
        with copy.open("ab") as target, _remote(settings, attempt_id, "rb") as source:
            fcntl.flock(target, fcntl.LOCK_EX)
            source.seek(_size(copy))
            shutil.copyfileobj(source, target)
    except Exception as error:  # each kind of storage has errors of its own
        raise UserError(
            f"The log is in remote storage, and cannot be fetched: {type(error).__name__}: {error}"
        ) from None


def _remote(settings: Settings, attempt_id: str, mode: str) -> Any:
    import fsspec

    # Under a folder of our own, since the setting may name the place where Airflow keeps its logs.
    url = f"{settings.text('logging', 'remote_base_log_folder').rstrip('/')}/{log_path(Path('slipstream'), attempt_id)}"
    return fsspec.open(url, mode, **json.loads(settings.text("slipstream", "remote_log_options") or "{}"))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
