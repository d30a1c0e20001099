"""A child's blocking link to its worker. It is the port that DAG code is handed."""

import fcntl
import os
import signal
import socket
import threading
from typing import TYPE_CHECKING, Any

from msgspec import msgpack

from slipstream.model.children import Assignment, Reply, Subgroup
from slipstream.model.errors import UserError
from slipstream.model.requests import AnyRequest, Mask, Request
from slipstream.model.settings import Settings
from slipstream.model.wire import frame, unframe
from slipstream.runtime.signals import set_mask
from slipstream.sdk.exceptions import AirflowException

if TYPE_CHECKING:
    from slipstream.sdk.dag import DAG
    from slipstream.sdk.dagrun import DagRun

_ASSIGNMENT = msgpack.Decoder(Assignment)
_REPLY = msgpack.Decoder(Reply)
_ANSWERS = {kind: msgpack.Decoder(kind.answer_type()) for kind in AnyRequest.__args__}
_INTERRUPTS = {signal.SIGALRM, signal.SIGTERM}


class Link:
    def __init__(self, peer: socket.socket, settings: Settings) -> None:
        self.peer, self.settings = peer, settings
        self._buffer = bytearray()
        self._masked: set[str] = set()
        self._lock = threading.Lock()

    def assignment(self) -> Assignment:
        assigned: Assignment = _ASSIGNMENT.decode(self._receive())
        return assigned

    def send(self, message: object) -> None:
        self._exchange(frame(message), answered=False)

    def ask(self, request: Request[Any]) -> Any:
        if isinstance(request, Mask):
            if self._masked.issuperset(request.secrets):
                return None
            self._masked.update(request.secrets)
        reply = _REPLY.decode(self._exchange(frame(request), answered=True))
        if reply.error is not None:
            raise UserError(reply.error)
        return _ANSWERS[type(request)].decode(reply.answer)

    def own_group(self, group: int, *, alive: bool) -> None:
        self.send(Subgroup(group, alive))

    def test_dag(self, dag: "DAG", **options: Any) -> "DagRun":
        raise AirflowException(
            'dag.test() was called while the file was being loaded. Put it under `if __name__ == "__main__":`.'
        )

    def _exchange(self, data: bytes, *, answered: bool) -> bytes:
        # Neither a timeout, nor a task's threads, nor processes that it has forked may break into a message.
        held = set_mask(signal.SIG_BLOCK, _INTERRUPTS)
        try:
            with self._lock:
                fcntl.lockf(self.peer, fcntl.LOCK_EX)
                try:
                    self.peer.sendall(data)
                    return self._receive() if answered else b""
                finally:
                    fcntl.lockf(self.peer, fcntl.LOCK_UN)
        finally:
            set_mask(signal.SIG_SETMASK, held)

    def _receive(self) -> bytes:
        while (message := next(unframe(self._buffer), None)) is None:
            data = self.peer.recv(65536)
            if not data:  # the worker is gone, and the work of this process could not be recorded
                os.killpg(0, signal.SIGKILL)
            self._buffer += data
        return message
