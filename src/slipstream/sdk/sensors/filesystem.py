"""The sensor that waits for a file, and the hook that says where to look."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from slipstream.sdk.connection import BaseHook, Connection
from slipstream.sdk.exceptions import AirflowNotFoundException
from slipstream.sdk.sensors.deferrable import DeferrableSensor
from slipstream.sdk.triggers.file import FileTrigger, finds_a_file


class FSHook(BaseHook):
    """A folder, named by the `path` in a Connection's extra. `fs_default` is `/` unless it has been defined."""

    conn_name_attr = "fs_conn_id"
    default_conn_name = "fs_default"
    conn_type = "fs"
    hook_name = "File (path)"

    def __init__(self, fs_conn_id: str = default_conn_name, conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fs_conn_id = conn_id or fs_conn_id  # the first is its name before Airflow 2.8
        try:
            self.conn = self.get_connection(self.fs_conn_id)
        except AirflowNotFoundException:
            if self.fs_conn_id != self.default_conn_name:
                raise
            self.conn = Connection(self.fs_conn_id, self.conn_type, extra={"path": "/"})
        self.basepath: str = self.conn.extra_dejson.get("path", "")

    def get_conn(self) -> None:
        pass

    def get_path(self) -> str:
        return self.basepath

    def test_connection(self) -> tuple[bool, str]:
        exists = bool(self.basepath) and Path(self.basepath).exists()
        return exists, f"The path {self.basepath!r} {'exists' if exists else 'does not exist'}."


class FileSensor(DeferrableSensor):
    """Waits for a file that matches a glob pattern, or for a matching folder to hold one."""

    template_fields: Sequence[str] = ("filepath", "fs_conn_id")
    ui_color = "#91818a"

    def __init__(
        self, *, filepath: str, fs_conn_id: str = FSHook.default_conn_name, recursive: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filepath, self.fs_conn_id, self.recursive = filepath, fs_conn_id, recursive

    @cached_property
    def path(self) -> str:
        # A Path would drop the slash at the end of a pattern that is meant to match folders only.
        return os.path.join(FSHook(self.fs_conn_id).get_path(), self.filepath)  # noqa: PTH118

    def poke(self, context: Any) -> bool:
        self.log.info("Looking for %s", self.path)
        return finds_a_file(self.path, recursive=self.recursive)

    def execute(self, context: Any) -> None:
        if not self.deferrable:
            super().execute(context)
        elif not self.poke(context):
            self._wait_in(FileTrigger(self.path, self.recursive, self.poke_interval), self.timeout)
