"""Encryption at rest, with [core] fernet_key if that is set, and otherwise with a key made for this install."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from slipstream.model.errors import UserError
from slipstream.model.settings import Settings


class Cipher:
    def __init__(self, settings: Settings) -> None:
        self._key_file = settings.home / "slipstream.key"
        self._configured = settings.words("core", "fernet_key")
        self._fernet = self._load()

    def seal(self, text: str) -> str:
        if self._fernet is None:
            self._create_key_file()
            self._fernet = self._load()
            return self.seal(text)
        return self._fernet.encrypt(text.encode()).decode()

    def open(self, token: str, what: str) -> str:
        self._fernet = self._fernet or self._load()  # another process may have made the key since
        with suppress(InvalidToken):
            if self._fernet:
                return self._fernet.decrypt(token).decode()
        raise UserError(
            f"{what} cannot be decrypted: it was stored under another key. Restore {self._key_file} or the setting "
            "[core] fernet_key (which takes several keys, newest first, with commas between), or store it again."
        )

    def _load(self) -> MultiFernet | None:
        # The install's own key stays in use for reading, so that setting fernet_key later loses nothing.
        own = self._key_file.read_text(encoding="utf-8").split() if self._key_file.exists() else []
        try:
            keys = [Fernet(key) for key in (*self._configured, *own)]
        except ValueError:
            raise UserError(
                f"The key in [core] fernet_key or in {self._key_file} is not 32 bytes in URL-safe base64."
            ) from None
        return MultiFernet(keys) if keys else None

    def _create_key_file(self) -> None:
        """It is on disk, whole, before anything is sealed with it; if two processes race, one key wins."""
        folder = self._key_file.parent
        with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as draft:  # readable by its owner alone
            draft.write(Fernet.generate_key() + b"\n")
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                self._key_file.hardlink_to(draft.name)
        _sync_folder(folder)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
