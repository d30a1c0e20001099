"""Encryption at rest, with [core] fernet_key if that is set, and otherwise with a key made for this install."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from slipstream.model.errors import UserError
from slipstream.model.inputs import Stamp, path_stamp
from slipstream.model.settings import Settings

_MOST_TOKENS = 1000


class Cipher:
    def __init__(self, settings: Settings) -> None:
        self.key_file = settings.home / "slipstream.key"
        self._configured = settings.words("core", "fernet_key")
        self._loaded: tuple[Stamp, MultiFernet | None] | None = None
        self._tokens: dict[str, str] = {}
        self._keys()

    @property
    def is_configured(self) -> bool:
        return bool(self._configured)

    def seal(self, text: str) -> str:
        if (keys := self._keys()) is None:
            self._write_key_file([_new_key()], replace=False)
            return self.seal(text)
        return keys.encrypt(text.encode()).decode()

    def seal_repeatably(self, text: str) -> str:
        """The same token each time, so that a DAG which holds one does not look changed at every parse."""
        self._keys()
        if len(self._tokens) > _MOST_TOKENS:
            self._tokens.clear()
        if text not in self._tokens:
            self._tokens[text] = self.seal(text)
        return self._tokens[text]

    def open(self, token: str, what: str) -> str:
        with suppress(InvalidToken):
            if keys := self._keys():
                return keys.decrypt(token).decode()
        raise UserError(
            f"{what} cannot be decrypted: it was stored under another key. Restore {self.key_file} or the setting "
            "[core] fernet_key (which takes several keys, newest first, with commas between), or store it again."
        )

    def add_own_key(self) -> None:
        """The older ones stay behind it, for backups and for whatever else has been sealed with them."""
        self._write_key_file([_new_key(), *self._own_keys()], replace=True)

    def _own_keys(self) -> list[str]:
        return self.key_file.read_text(encoding="utf-8").split() if self.key_file.exists() else []

    def _keys(self) -> MultiFernet | None:
        """Another process may have made or rotated the key since the last call."""
        stamp = path_stamp(str(self.key_file))
        if self._loaded is None or self._loaded[0] != stamp:
            try:
                # The install's own key stays in use for reading, so that setting fernet_key later loses nothing.
                keys = [Fernet(key) for key in (*self._configured, *self._own_keys())]
            except ValueError:
                raise UserError(
                    f"The key in [core] fernet_key or in {self.key_file} is not 32 bytes in URL-safe base64."
                ) from None
            self._loaded = stamp, MultiFernet(keys) if keys else None
            self._tokens.clear()
        return self._loaded[1]

    def _write_key_file(self, keys: list[str], *, replace: bool) -> None:
        """It is on disk, whole, before anything is sealed with it; if two processes race to create it, one wins."""
        folder = self.key_file.parent
        with tempfile.TemporaryDirectory(dir=folder) as private:
            draft = Path(private, "key")
            draft.touch(mode=0o600)
            draft.write_text("".join(f"{key}\n" for key in keys), encoding="utf-8")
            sync(draft)
            if replace:
                draft.replace(self.key_file)
            else:
                try:
                    self.key_file.hardlink_to(draft)
                except FileExistsError:
                    if not self._own_keys():
                        raise UserError(f"{self.key_file} holds no key. Restore it, or delete it.") from None
        sync(folder)


def _new_key() -> str:
    return Fernet.generate_key().decode()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
