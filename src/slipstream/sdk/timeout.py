"""Interrupting a block that takes too long."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from slipstream.sdk.exceptions import AirflowTaskTimeout

_LONGEST = 10.0**8  # seconds; the system's timer takes no more


@contextmanager
def timeout(seconds: float = 1, error_message: str = "Timeout") -> Iterator[None]:
    """Raises AirflowTaskTimeout inside the block. Signals reach only the main thread, so elsewhere it does nothing."""
    if seconds <= 0 or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise AirflowTaskTimeout(error_message)

    seconds = min(seconds, _LONGEST)
    outer_handler = signal.signal(signal.SIGALRM, interrupt)
    outer_left = signal.setitimer(signal.ITIMER_REAL, seconds)[0]
    try:
        yield
    finally:
        spent = seconds - signal.setitimer(signal.ITIMER_REAL, 0)[0]
        signal.signal(signal.SIGALRM, outer_handler)
        if outer_left:
            signal.setitimer(signal.ITIMER_REAL, max(outer_left - spent, 0.001))
