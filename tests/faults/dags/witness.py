"""What tasks do: they write down their own lives, in a folder that Slipstream knows nothing of."""

import builtins
import fcntl
import json
import os
import random
import time
from contextlib import ExitStack, suppress
from pathlib import Path

FOLDER = Path(os.environ["FAULTS_LEDGER"])
stained = False


def record(event, **facts):
    with (FOLDER / "events").open("ab", buffering=0) as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), **facts}).encode() + b"\n")


def wait_at(gate):
    with (FOLDER / f"{gate}.gate").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)


def work(ti, *limits):
    """Returns a name for this process, which no other has had."""
    key = f"{ti.dag_id} {ti.run_id} {ti.task_id} {ti.map_index}"
    process = f"{os.getpid()}@{Path('/proc/self/stat').read_text().rpartition(')')[2].split()[19]}"
    attempt = {"key": key, "try_number": ti.try_number}
    with ExitStack() as locks:
        seats = {limit: _take_seat(locks, limit) for limit in ("parallelism", *limits)}
        record("start", **attempt, process=process, stained=_stain(), seats=seats, rivals=_take_seat(locks, key))
        print(f"Working on {key}")
        with suppress(FileNotFoundError):
            (FOLDER / "hold-one").unlink()
            record("held", **attempt, home=os.environ["AIRFLOW_HOME"])
            wait_at("held")
        wait_at(ti.dag_id)
        time.sleep(random.Random(key).random() * 0.03)  # the work, so that tasks are alive together
        record("end", **attempt, process=process)
    return process


def _stain():
    """Whether a task before this one has left its marks in memory. Leaves them for the next."""
    global stained
    found = stained or hasattr(builtins, "stained") or "STAINED" in os.environ
    stained = builtins.stained = True
    os.environ["STAINED"] = "1"
    return found


def _take_seat(locks, name):
    """The lowest free seat, from 0. Seat n is reached only if n + 1 processes want one at once."""
    number = -1
    while True:
        number += 1
        seat = os.open(FOLDER / "seats" / f"{name} {number}", os.O_RDWR | os.O_CREAT)
        locks.callback(os.close, seat)
        while True:
            try:
                fcntl.flock(seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if _can_run(os.pread(seat, 16, 0).decode().strip()):
                    break
                os.sched_yield()
            else:
                os.pwrite(seat, f"{os.getpid():<16}".encode(), 0)
                return number


def _can_run(pid):
    """The kernel takes away a killed process's memory a moment before its locks."""
    with suppress(OSError):
        return bool(pid and Path(f"/proc/{pid}/cmdline").read_bytes())
    return False
