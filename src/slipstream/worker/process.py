"""The worker's handle on one forked process. Any of them may be told to become a parent, and to fork others."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from msgspec import msgpack

from slipstream.model.children import MOST_FORKS_AT_ONCE, Assignment, Exited, Forked, FromChild
from slipstream.worker.channel import Channel

_DECODER = msgpack.Decoder(FromChild)
_CHUNK = 64 * 1024
_ORPHAN_POLL = 0.2


class Listener(Protocol):
    def on_message(self, message: Any) -> None: ...
    def on_output(self, data: bytes) -> None: ...
    def on_exit(self, how: str, peak_memory: int | None) -> None: ...


class Process:
    """It leads a process group of its own, and has a socket and one pipe for its standard output and error."""

    def __init__(self, parent: "Process | None") -> None:
        self.pid: int | None = None
        self.ended = False
        self.orphaned = False  # its parent died first
        self.listener: Listener | None = None
        self.subgroups: set[int] = set()
        self._loop = asyncio.get_running_loop()
        self._pending_signal: int | None = None
        self._assignment: Assignment | None = None
        self._unborn: deque[Process] = deque()
        self._descriptors: list[int] = []  # of those that are yet to be asked for
        self._children: dict[int, Process] = {}
        self._spare: Process | None = None
        self._retired = False
        ours, theirs = socket.socketpair()
        self._output, output_end = os.pipe()
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self._read_output)
        self.channel = Channel(ours, _DECODER, self._on_message, self._on_hang_up)
        self._root = None if parent else self._spawn(theirs, output_end)
        if parent:
            parent._ask_for(self, theirs.detach(), output_end)

    @property
    def can_fork(self) -> bool:
        return not (self._retired or self.channel.closed)

    def fork(self) -> "Process":
        """A child that waits for its assignment. The next one is forked now, while this one works."""
        child = self._spare if self._spare and not self._spare.channel.closed else Process(self)
        self._spare = None
        self._loop.call_soon(self._fork_spare)
        return child

    def assign(self, assignment: Assignment) -> None:
        """It begins only once its id is known, so that whatever it does can be stopped."""
        if self.pid is None:
            self._assignment = assignment
        else:
            self.channel.send(assignment)

    def retire(self) -> None:
        """Fork no more, and exit when the last child has."""
        self._retired = True
        if self._spare:
            self._spare.kill()
            self._spare = None
        if not (self._children or self._unborn):
            self.kill()

    def signal(self, number: int) -> None:
        """Signal its process group and those that it has started."""
        if self.pid is None:
            self._pending_signal = number
        elif not self.ended:
            for group in (self.pid, *self.subgroups):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def drain_output(self) -> None:
        """A pipe's worth at most: a process that has left the group could go on writing for ever."""
        self._read_output(2**20)

    def wait_for_root(self) -> None:
        if self._root:
            self._root.wait()

    def _spawn(self, channel: socket.socket, output: int) -> subprocess.Popen[bytes]:
        with channel:
            root = subprocess.Popen(
                [sys.executable, "-P", "-m", "slipstream.runtime", str(channel.fileno())],
                pass_fds=[channel.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        os.close(output)
        self.pid = root.pid
        return root

    def _ask_for(self, child: "Process", channel: int, output: int) -> None:
        """Children that are wanted at the same time are asked for together, which costs their parent less."""
        if not self._descriptors:
            self._loop.call_soon(self._send_fork_request)
        self._unborn.append(child)
        self._descriptors += (channel, output)
        if len(self._descriptors) == 2 * MOST_FORKS_AT_ONCE:
            self._send_fork_request()

    def _send_fork_request(self) -> None:
        descriptors, self._descriptors = self._descriptors, []
        if descriptors:
            self.channel.send(None, handing_over=descriptors)

    def _fork_spare(self) -> None:
        if self._spare is None and self.can_fork:
            self._spare = Process(self)

    def _on_message(self, message: Any) -> None:
        if isinstance(message, Forked):
            self._on_forked(self._unborn.popleft(), message)
        elif isinstance(message, Exited):
            self._children.pop(message.pid)._end(_in_words(message.code), message.peak_memory)
        elif self.listener:
            self.listener.on_message(message)
        if self._retired:
            self.retire()

    def _on_forked(self, child: "Process", forked: Forked) -> None:
        if not forked.pid:
            child._end(f"could not be started ({forked.error})", None)
            return
        child.pid = forked.pid
        self._children[forked.pid] = child
        if child._pending_signal:
            child.signal(child._pending_signal)
        elif child._assignment:
            child.assign(child._assignment)

    def _on_hang_up(self) -> None:
        if self._root:
            self.kill()
            self._end(_in_words(self._root.wait()), None)

    def _read_output(self, size: int = _CHUNK) -> None:
        if self._output < 0:
            return
        try:
            data = os.read(self._output, size)
        except BlockingIOError:
            return
        if not data:
            self._close_output()
        elif self.listener:
            self.listener.on_output(data)

    def _close_output(self) -> None:
        if self._output >= 0:
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._output = -1

    def _end(self, how: str, peak_memory: int | None) -> None:
        if self.ended:
            return
        self.channel.drain()
        self.kill()  # whatever it left behind
        self.ended = True
        self.drain_output()
        self._close_output()
        self.channel.close()
        while self._unborn:
            unborn = self._unborn.popleft()
            unborn.orphaned = True
            unborn._end("could not be started (its parent process ended)", None)
        for orphan in self._children.values():
            orphan._watch_as_orphan()
        self.retire()
        if self.listener:
            self.listener.on_exit(how, peak_memory)

    def _watch_as_orphan(self) -> None:
        """Its parent is dead, so nobody will report its exit. It may still finish its work."""
        self.orphaned = True
        _when_gone(self.pid or 0, lambda: self._end("ended", None))


def _when_gone(pid: int, then: Callable[[], None]) -> None:
    import psutil  # parents seldom die

    with suppress(psutil.NoSuchProcess):
        if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            asyncio.get_running_loop().call_later(_ORPHAN_POLL, _when_gone, pid, then)
            return
    then()


def _in_words(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    hint = ", which is also how the kernel ends a process when memory runs out" if -code == signal.SIGKILL else ""
    return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"
