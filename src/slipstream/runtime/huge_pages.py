"""Moving a parent's heap onto huge pages, of which a fork and an exit have far fewer to count."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MADV_COLLAPSE = 25  # since Linux 6.1. Where it is refused, nothing changes.
_HUGE_PAGE_KIB = 2048
_ANONYMOUS_REGION = re.compile(
    rb"^(\w+)-(\w+) rw-p \w+ \S+ 0 .*\nSize: +(\d+) kB\n(?:.*\n)*?Private_Dirty: +(\d+) kB", re.MULTILINE
)
# CPython's allocator of small objects. If these change, only time is lost.
_ARENA_BYTES, _POOL_BYTES, _LARGEST_OBJECT_BYTES = 2**20, 2**14, 512
_ARENAS_AHEAD = 48  # pandas and a database's hook fill about 30


@contextmanager
def heap_in_one_piece() -> Iterator[None]:
    """Python maps its heap an arena at a time, and shared libraries land between them, so that no huge page fits.

    So map them ahead. One full pool keeps each mapped, and those that are otherwise empty at the end are given back.
    """
    filling = [b""] * (_ARENAS_AHEAD * _ARENA_BYTES // _LARGEST_OBJECT_BYTES)  # if it grew, it too would land there
    for place in range(len(filling)):
        filling[place] = bytes(_LARGEST_OBJECT_BYTES - b"".__sizeof__())
    pins = [each for each in filling if id(each) % _ARENA_BYTES < _POOL_BYTES]
    filling.clear()
    yield
    pins.clear()


def gather_heap() -> None:
    """Only regions that are mostly in use, and by this process alone, so that it takes little more memory."""
    with suppress(OSError):
        for start, end, size, own in _ANONYMOUS_REGION.findall(Path("/proc/self/smaps").read_bytes()):
            if int(size) >= _HUGE_PAGE_KIB and int(own) > 0.75 * int(size):
                address, length = int(start, 16), int(end, 16) - int(start, 16)
                ctypes.CDLL(None).madvise(ctypes.c_void_p(address), ctypes.c_size_t(length), _MADV_COLLAPSE)
