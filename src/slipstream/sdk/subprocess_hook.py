"""Running a command, with its output in the task's log."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from slipstream.model.leftovers import WORKER_MARK
from slipstream.model.sizes import MAX_XCOM_BYTES
from slipstream.sdk import port
from slipstream.sdk.connection import BaseHook


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str  # the last line


@contextmanager
def working_directory(cwd: str | None = None) -> Iterator[str]:
    with (
        nullcontext(cwd)
        if cwd
        else tempfile.TemporaryDirectory(prefix="airflowtmp", ignore_cleanup_errors=True) as path
    ):
        yield path


class SubprocessHook(BaseHook):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sub_process: subprocess.Popen[bytes] | None = None

    def run_command(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | None = None,
    ) -> SubprocessResult:
        if env is not None and WORKER_MARK in os.environ:
            env = {**env, WORKER_MARK: os.environ[WORKER_MARK]}
        line = ""
        with working_directory(cwd) as folder:
            # In a group of its own, so that a script's `kill 0` does not reach the task's process.
            self.sub_process = process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=folder, env=env, process_group=0
            )
            port.current().own_group(process.pid, alive=True)
            assert process.stdout
            try:
                while raw := process.stdout.readline(MAX_XCOM_BYTES + 1):
                    line = raw.decode(output_encoding, errors="backslashreplace").rstrip()
                    self._pass_on(line)
                process.wait()
            except BaseException:
                self.send_sigterm()
                raise
            process.stdout.close()
        self._forget_if_empty(process.pid)
        return SubprocessResult(process.returncode, line)

    def send_sigterm(self) -> None:
        if self.sub_process and self.sub_process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.sub_process.pid, signal.SIGTERM)

    def await_end(self, seconds: float) -> None:
        """Give a command that has been told to stop the time to run its traps."""
        if self.sub_process:
            with suppress(subprocess.TimeoutExpired, ValueError):
                sys.stdout.write(self.sub_process.communicate(timeout=seconds)[0].decode(errors="backslashreplace"))

    def _pass_on(self, line: str) -> None:
        sys.stdout.write(f"{line}\n")

    def _forget_if_empty(self, group: int) -> None:
        """Its number may be given to another process while the task is still running."""
        try:
            os.killpg(group, 0)
        except OSError:
            port.current().own_group(group, alive=False)
