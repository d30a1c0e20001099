"""The signal functions without their Python wrappers.

Those turn every number into an enum member, which in a freshly forked process costs more than the system call.
"""

import signal
import sys
from collections.abc import Callable, Iterable

_native = sys.modules.get("_signal", signal)

set_handler: Callable[[int, object], object] = _native.signal
set_mask: Callable[[int, Iterable[int]], set[int]] = _native.pthread_sigmask
