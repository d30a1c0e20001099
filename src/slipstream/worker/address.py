"""Finding a worker again after the scheduler has restarted."""

import socket
from contextlib import chdir
from pathlib import Path

TRIGGERER = "triggerer"


def listen(run_folder: Path, worker: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with chdir(run_folder):  # the path of a socket may have only about 100 bytes
        listener.bind(f"{worker}.sock")
    listener.listen()
    return listener


def connect(run_folder: Path, worker: str) -> socket.socket | None:
    if not was_here(run_folder, worker):
        return None
    peer = socket.socket(socket.AF_UNIX)
    try:
        with chdir(run_folder):
            peer.connect(f"{worker}.sock")
    except OSError:
        peer.close()
        return None
    return peer


def was_here(run_folder: Path, worker: str) -> bool:
    return (run_folder / f"{worker}.sock").exists()


def forget(run_folder: Path, worker: str) -> None:
    (run_folder / f"{worker}.sock").unlink(missing_ok=True)
