"""Finding a worker again after the scheduler has restarted, and clearing up after one that died."""

import os
import signal
import socket
from contextlib import chdir, suppress
from pathlib import Path

import psutil

from slipstream.model.children import WORKER_MARK

TRIGGERER = "triggerer"


def listen(run_folder: Path, worker: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with chdir(run_folder):  # the path of a socket may have only about 100 bytes
        listener.bind(f"{worker}.sock")
    listener.listen()
    return listener


def connect(run_folder: Path, worker: str) -> socket.socket | None:
    if not (run_folder / f"{worker}.sock").exists():
        return None
    peer = socket.socket(socket.AF_UNIX)
    try:
        with chdir(run_folder):
            peer.connect(f"{worker}.sock")
    except OSError:
        peer.close()
        return None
    return peer


def forget(run_folder: Path, worker: str) -> None:
    (run_folder / f"{worker}.sock").unlink(missing_ok=True)


def kill_leftovers(worker: str) -> bool:
    """Kill what a dead worker's tasks still have running. True once there is nothing.

    They are known by a mark in their environment and not by stored process ids, which others may have by now.
    """
    clean = True
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError, PermissionError):
            # A daemon that a task put in a session of its own is meant to stay.
            if process.environ().get(WORKER_MARK) == f"{worker}:{os.getsid(process.pid)}":
                clean = False
                os.killpg(os.getpgid(process.pid), signal.SIGKILL)
    return clean
