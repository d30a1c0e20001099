"""Triggers that watch for files."""

import glob
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from slipstream.sdk.triggers.base import BaseEventTrigger, BaseTrigger, TriggerEvent


def finds_a_file(pattern: str, *, recursive: bool) -> bool:
    """Whether the pattern matches a file, or a folder with a file somewhere in it."""
    matches = glob.iglob(pattern, recursive=recursive)  # noqa: PTH207 (Path.glob takes no absolute pattern)
    return any(Path(path).is_file() or any(files for _, _, files in os.walk(path)) for path in matches)


class _Polling(BaseTrigger):
    def __init__(self, filepath: str, poke_interval: float = 5.0, **kwargs: Any) -> None:
        super().__init__()
        self.filepath, self.poke_interval = filepath, poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        path = f"{type(self).__module__}.{type(self).__qualname__}"
        return path, {"filepath": self.filepath, "poke_interval": self.poke_interval}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio  # slow to import, and a task that only builds the trigger has no use for it

        while not await asyncio.to_thread(self._look):  # a slow mount must not hold up other triggers
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(True)

    def _look(self) -> bool:
        raise NotImplementedError


class FileTrigger(_Polling):
    def __init__(self, filepath: str, recursive: bool = False, poke_interval: float = 5.0, **kwargs: Any) -> None:
        super().__init__(filepath, poke_interval)
        self.recursive = recursive

    def serialize(self) -> tuple[str, dict[str, Any]]:
        path, arguments = super().serialize()
        return path, {**arguments, "recursive": self.recursive}

    def _look(self) -> bool:
        return finds_a_file(self.filepath, recursive=self.recursive)


class FileDeleteTrigger(_Polling, BaseEventTrigger):
    """Fires when the file is there, and deletes it, so that each appearance is one event."""

    def _look(self) -> bool:
        if found := Path(self.filepath).is_file():
            Path(self.filepath).unlink()
        return found
