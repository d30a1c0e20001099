"""Messages over a socket, without ever blocking the event loop."""

import asyncio
import os
import socket
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import DecodeError, msgpack

from slipstream.model.wire import frame, unframe

_CHUNK = 64 * 1024


class Channel:
    def __init__(
        self,
        peer: socket.socket,
        decoder: msgpack.Decoder[Any],
        on_message: Callable[[Any], None],
        on_close: Callable[[], None],
    ) -> None:
        """`on_close` is called when the peer goes away or sends nonsense, and not after `close`."""
        self.closed = False
        self._peer, self._decoder = peer, decoder
        self._on_message, self._on_close = on_message, on_close
        self._loop = asyncio.get_running_loop()
        self._incoming = bytearray()
        self._outgoing: deque[tuple[memoryview, Sequence[int]]] = deque()
        self._blocked = False
        peer.setblocking(False)
        self._loop.add_reader(peer.fileno(), self._read)

    def send(self, message: object, handing_over: Sequence[int] = ()) -> None:
        """Descriptors that are handed over are closed here once they have been sent."""
        self._outgoing.append((memoryview(frame(message)), handing_over))
        if self.closed:
            self._discard_outgoing()
        elif not self._blocked:
            self._write()

    def drain(self) -> None:
        """Handle now whatever has already arrived."""
        while not self.closed and self._read():
            pass

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.remove_reader(self._peer.fileno())
            self._discard_outgoing()
            self._peer.close()

    def _read(self) -> bool:
        try:
            data = self._peer.recv(_CHUNK)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self._incoming += data
        try:
            messages = [self._decoder.decode(body) for body in unframe(self._incoming)]
        except DecodeError:
            data, messages = b"", []
        for message in messages:
            if not self.closed:
                self._on_message(message)
        if not data and not self.closed:
            self.close()
            self._on_close()
        return bool(data)

    def _write(self) -> None:
        while self._outgoing:
            data, descriptors = self._outgoing[0]
            try:
                sent = socket.send_fds(self._peer, [data], descriptors) if descriptors else self._peer.send(data)
            except BlockingIOError:
                self._set_blocked(True)
                return
            except OSError:  # reading will find the end of the stream
                break
            for each in descriptors:
                os.close(each)
            self._outgoing.popleft()
            if sent < len(data):
                self._outgoing.appendleft((data[sent:], ()))
        self._discard_outgoing()

    def _discard_outgoing(self) -> None:
        while self._outgoing:
            for each in self._outgoing.popleft()[1]:
                os.close(each)
        self._set_blocked(False)

    def _set_blocked(self, blocked: bool) -> None:
        if blocked != self._blocked:
            self._blocked = blocked
            if blocked:
                self._loop.add_writer(self._peer.fileno(), self._write)
            else:
                self._loop.remove_writer(self._peer.fileno())
