"""Forking children on request, and reporting how they exit."""

import gc
import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from types import ModuleType

from slipstream.model.children import MOST_FORKS_AT_ONCE, Exited, Forked
from slipstream.model.wire import frame
from slipstream.runtime import fork_hooks
from slipstream.runtime.signals import set_handler

_FORK_REQUEST_BYTES = len(frame(None))
# Libraries that keep threads or connections in native code, which a forked child would inherit broken.
_NOT_FORKABLE = ("grpc", "tensorflow", "jax", "polars", "duckdb", "obstore", "jpype", "confluent_kafka", "ray")
_TWISTER_WORDS = 624
PEAK_MEMORY_UNIT = 1 if sys.platform == "darwin" else 1024


def open_descriptors() -> int:
    return len(os.listdir("/dev/fd"))  # noqa: PTH208 (a Path for each costs a fresh process a hundred page faults)


def is_safe_to_fork(descriptors_before: int) -> bool:
    """Whether what has been imported or run since would work in a child."""
    return (
        sys.platform == "linux"
        and threading.active_count() == 1
        and open_descriptors() <= descriptors_before
        and not any(name in sys.modules for name in _NOT_FORKABLE)
    )


def serve(peer: socket.socket) -> socket.socket:
    """Returns only in a child, with that child's own socket."""
    gc.freeze()  # a collection in a child would otherwise write to, and so copy, every page
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    own_handler = set_handler(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    poller = select.poll()
    poller.register(peer, select.POLLIN)
    poller.register(woken, select.POLLIN)
    children: set[int] = set()
    with suppress(ConnectionError):
        while True:
            for descriptor, _ in poller.poll():
                if descriptor == woken:
                    os.read(woken, 4096)
                    _reap(peer, children)
                elif own := _fork(peer, children):
                    signal.set_wakeup_fd(-1)
                    set_handler(signal.SIGCHLD, own_handler)
                    os.close(woken)
                    os.close(wake)
                    peer.close()
                    return own
    for child in children:  # the worker is gone
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)
    os._exit(0)


def _fork(peer: socket.socket, children: set[int]) -> socket.socket | None:
    """A child for each pair of descriptors.

    After a fork the parent too pays for each page that it touches, so all else waits until the last has been made.
    """
    request, descriptors, *_ = socket.recv_fds(peer, _FORK_REQUEST_BYTES, 2 * MOST_FORKS_AT_ONCE)
    if not request:
        raise ConnectionError
    results: list[int | OSError] = []
    for first in range(0, len(descriptors), 2):
        try:
            results.append(pid := fork_hooks.fork())
        except OSError as error:
            results.append(error)
        else:
            if pid == 0:
                return _become_child(descriptors, first)
    for descriptor in descriptors:
        os.close(descriptor)
    peer.sendall(b"".join(frame(_adopt(result, children)) for result in results))
    return None


def _adopt(result: int | OSError, children: set[int]) -> Forked:
    if isinstance(result, OSError):
        return Forked(0, str(result))
    with suppress(OSError):  # before the worker hears of it, and so before it is given any work
        os.setpgid(result, result)
    children.add(result)
    return Forked(result)


def _become_child(descriptors: list[int], first: int) -> socket.socket:
    channel, output = descriptors[first], descriptors[first + 1]
    os.setpgid(0, 0)  # also here, or it would end its parent's group if it found the worker gone
    os.dup2(output, 1)
    os.dup2(output, 2)
    for descriptor in descriptors:
        if descriptor != channel:
            os.close(descriptor)
    os.set_inheritable(channel, False)
    if "numpy.random" in sys.modules:  # Python reseeds its own generator
        _reseed(sys.modules["numpy"])
    return socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, channel)


def _reseed(numpy: ModuleType) -> None:
    try:  # a whole state costs half as much as a seed, which is first hashed
        state = numpy.frombuffer(os.urandom(4 * _TWISTER_WORDS), numpy.uint32)
        numpy.random.set_state(("MT19937", state, _TWISTER_WORDS))
    except ValueError:  # it has been given another kind of generator
        numpy.random.seed()


def _reap(peer: socket.socket, children: set[int]) -> None:
    while children:
        pid, status, usage = os.wait4(-1, os.WNOHANG)
        if not pid:
            return
        if pid in children:
            children.remove(pid)
            peer.sendall(frame(Exited(pid, os.waitstatus_to_exitcode(status), usage.ru_maxrss * PEAK_MEMORY_UNIT)))
