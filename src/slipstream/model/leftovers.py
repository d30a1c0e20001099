"""Ending what a worker's tasks still have running, when the worker cannot."""

import os
import signal
import time
from contextlib import suppress

WORKER_MARK = "SLIPSTREAM_WORKER"  # in the environment of all that a worker starts: its id and its session


def mark_children(worker: str) -> None:
    os.environ[WORKER_MARK] = f"{worker}:{os.getsid(0)}"


def kill_all_leftovers(worker: str) -> None:
    while not kill_leftovers(worker):
        time.sleep(0.05)


def kill_leftovers(worker: str) -> bool:
    """True once there is nothing left but the caller.

    They are known by their mark and not by stored process ids, which others may have by now.
    """
    import psutil

    clean = True
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError, PermissionError):
            # A daemon that a task put in a session of its own is meant to stay.
            marked = process.environ().get(WORKER_MARK) == f"{worker}:{os.getsid(process.pid)}"
            if marked and (group := os.getpgid(process.pid)) != os.getpgid(0):
                clean = False
                os.killpg(group, signal.SIGKILL)
    return clean
