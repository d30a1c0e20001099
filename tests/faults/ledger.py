"""The test's side of dags/witness.py: reading what tasks wrote down, and holding them at gates."""

import fcntl
import json
from collections import defaultdict
from contextlib import contextmanager


class Ledger:
    def __init__(self, folder):
        self.folder = folder
        (folder / "seats").mkdir(parents=True)
        (folder / "events").touch()
        self._read_to, self._events, self._done = 0, defaultdict(list), defaultdict(set)

    def __getitem__(self, event):
        self._catch_up()
        return self._events[event]

    @property
    def done(self):
        """How many task instances have done their work."""
        self._catch_up()
        return sum(map(len, self._done.values()))

    def done_in(self, dag_id):
        self._catch_up()
        return len(self._done[dag_id])

    @contextmanager
    def closed(self, gate):
        """Gives a function that opens the gate early."""
        with (self.folder / f"{gate}.gate").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file.close

    def _catch_up(self):
        with (self.folder / "events").open("rb") as file:
            file.seek(self._read_to)
            while (line := file.readline()).endswith(b"\n"):
                self._read_to += len(line)
                entry = json.loads(line)
                self._events[entry["event"]].append(entry)
                if entry["event"] == "end":
                    self._done[entry["key"].split()[0]].add(entry["key"])
