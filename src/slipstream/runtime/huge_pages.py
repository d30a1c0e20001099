"""Moving a parent's heap onto huge pages, of which a fork and an exit have far fewer to count."""

import ctypes
import re
from contextlib import suppress
from pathlib import Path

_MADV_COLLAPSE = 25  # since Linux 6.1. Where it is refused, nothing changes.
_HUGE_PAGE_KIB = 2048
_ANONYMOUS_REGION = re.compile(
    rb"^(\w+)-(\w+) rw-p \w+ \S+ 0 .*\nSize: +(\d+) kB\n(?:.*\n)*?Private_Dirty: +(\d+) kB", re.MULTILINE
)


def gather_heap() -> None:
    """Only regions that are mostly in use, and by this process alone, so that it takes little more memory."""
    with suppress(OSError):
        for start, end, size, own in _ANONYMOUS_REGION.findall(Path("/proc/self/smaps").read_bytes()):
            if int(size) >= _HUGE_PAGE_KIB and int(own) > 0.75 * int(size):
                address, length = int(start, 16), int(end, 16) - int(start, 16)
                ctypes.CDLL(None).madvise(ctypes.c_void_p(address), ctypes.c_size_t(length), _MADV_COLLAPSE)
