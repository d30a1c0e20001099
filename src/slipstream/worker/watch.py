"""What is common to watching any process that runs users' code: requests, output, and a deadline."""

import asyncio
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Raw, msgpack

from slipstream.actions.answers import Answers
from slipstream.model.children import Assignment, Reply, Subgroup
from slipstream.model.errors import UserError
from slipstream.model.requests import Mask, Request
from slipstream.model.settings import Settings
from slipstream.model.sizes import MIB, in_mib
from slipstream.worker.logs import Output
from slipstream.worker.permit import Permit
from slipstream.worker.process import Process

_MOST_FRESH_STARTS = 2  # since it may be the job itself that kills its parent


class Allowances:
    def __init__(self, settings: Settings) -> None:
        self.import_time = settings.number("core", "dagbag_import_timeout")
        self.cleanup_time = settings.number("core", "killed_task_cleanup_time")
        self.callback_time = settings.number("slipstream", "callback_timeout")
        self.log_bytes = int(settings.number("slipstream", "max_log_mib") * MIB)

    @property
    def import_overrun(self) -> str:
        return f"Loading the DAG file took more than {self.import_time:g} s ([core] dagbag_import_timeout)."


class Watch(ABC):
    def __init__(self, allowances: Allowances, answers: Answers, output: Output, output_limit: int) -> None:
        self.output = output
        self.process: Process | None = None
        self.verdict: str | None = None  # why the worker ended the process, if it did
        self._allowances, self._answers, self._output_limit = allowances, answers, output_limit
        self._deadline: asyncio.TimerHandle | None = None
        self._launch: Callable[[], None] | None = None
        self._permit, self._began = Permit(), time.monotonic()
        self._fresh_starts = 0

    def launch(self, find_parent: Callable[[], None], permit: Permit) -> None:
        """`find_parent` leads to `begin`, and is called again for a fresh start."""
        self._permit, self._launch = permit, partial(permit.when_valid, find_parent)
        self._launch()

    @property
    def lease_has_lapsed(self) -> bool:
        """Since the process began. If so, the worker's guard may have killed it."""
        return self._permit.lapsed_since(self._began)

    def start_afresh(self) -> bool:
        """True if the process has gone down with its parent or by the worker's guard, and gets another."""
        if not (self.process and self._launch and self.verdict is None):
            return False
        if not self.lease_has_lapsed:
            if not self.process.orphaned or self._fresh_starts == _MOST_FRESH_STARTS:
                return False
            self._fresh_starts += 1
        self.cancel_deadline()
        self.process = None
        asyncio.get_running_loop().call_soon(self._launch)  # by when that parent is known to be dead
        return True

    def begin(self, process: Process, assignment: Assignment) -> None:
        self.process, process.listener, self._began = process, self, time.monotonic()
        process.assign(assignment)
        # The process times its own import, and says where it was. This is for one that cannot be interrupted.
        self.allow(self._allowances.import_time, self._allowances.import_overrun, grace=2)

    def allow(self, seconds: float, verdict: str, *, grace: float = 0) -> None:
        """Kill the process after so long, in place of any earlier deadline. Zero seconds means no deadline."""
        self.cancel_deadline()
        if seconds > 0:
            self._deadline = asyncio.get_running_loop().call_later(seconds + grace, self.kill, verdict)

    def cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()

    def terminate(self, verdict: str) -> None:
        """Let it clean up, then kill it."""
        if self.process and self.verdict is None:
            self.verdict = verdict
            self.process.signal(signal.SIGTERM)
            asyncio.get_running_loop().call_later(self._allowances.cleanup_time, self.process.kill)

    def kill(self, verdict: str) -> None:
        self.verdict = self.verdict or verdict
        if self.process:
            self.process.kill()

    def on_output(self, data: bytes) -> None:
        if self.output.size <= self._output_limit:
            self.output.write(data)
        if self.output.size > self._output_limit:
            self.terminate(f"It printed more than the limit of {in_mib(self._output_limit)}.")

    def on_message(self, message: Any) -> None:
        assert self.process
        if isinstance(message, Request):
            try:
                self.reply(self.answer(message))
            except UserError as error:
                self.reply(None, str(error))
        elif isinstance(message, Subgroup):
            (self.process.subgroups.add if message.alive else self.process.subgroups.discard)(message.group)
        else:
            self.on_progress(message)

    def reply(self, answer: object, error: str | None = None) -> None:
        assert self.process
        self.process.channel.send(Reply(Raw(msgpack.encode(answer)), error))

    def answer(self, request: Request[Any]) -> object:
        if isinstance(request, Mask):
            self.output.masker.add(request.secrets)
            return None
        return self._answers(request)

    @abstractmethod
    def on_progress(self, message: Any) -> None: ...

    @abstractmethod
    def on_exit(self, how: str, peak_memory: int | None) -> None: ...
