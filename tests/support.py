"""A throwaway installation for tests, with the real command line and real processes."""

import json
import os
import select
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import psutil

from slipstream.actions import logs, lookup, trigger
from slipstream.actions.site import Site
from slipstream.model.settings import Settings
from slipstream.model.states import RUN_FINISHED
from slipstream.store import dags, runs, tasks, xcoms

PATIENCE = 120  # seconds; only a failing test waits this long

HEADER = """\
import os, signal, sys, time
from datetime import datetime, timedelta
from pathlib import Path
from airflow import DAG
from airflow.decorators import task
from airflow.models import BaseOperator, Variable
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
HOME = Path(os.environ["AIRFLOW_HOME"])
MANUAL = dict(schedule=None, is_paused_upon_creation=False)
def note(name, text=""):
    with open(HOME / name, "a") as file: print(text, file=file)
def wait_at(gate):
    note(f"{gate}.reached", os.getpid())
    open(HOME / f"{gate}.gate").read()
"""


def eventually(look, what="the condition"):
    """Wait until `look` gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        select.select([], [], [], 0.01)
    return found


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Home:
    def __init__(self, path):
        self.path = path
        self.dags = path / "dags"
        self.dags.mkdir(parents=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self.env["AIRFLOW_HOME"] = str(path)
        self.processes = []
        self._site = None

    @property
    def site(self):
        self._site = self._site or Site.open(Settings(self.env))
        return self._site

    def configure(self, **settings):
        """As in `configure(core__parallelism=2)`."""
        self.env |= {f"AIRFLOW__{name.upper()}": str(value) for name, value in settings.items()}

    def write(self, name, body, header=HEADER):
        """A file in the DAG folder. It appears whole, as one that an editor saves does."""
        path = self.dags / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path / "draft"
        draft.write_text(header + textwrap.dedent(body), encoding="utf-8")
        return draft.replace(path)

    # The command line

    def cli(self, *words, status=0, stdin=""):
        command = [sys.executable, "-m", "slipstream", *map(str, words)]
        done = subprocess.run(command, env=self.env, cwd=self.path, input=stdin, capture_output=True, encoding="utf-8")
        assert done.returncode == status, done.stdout + done.stderr
        assert "/slipstream/cli/" not in done.stderr, f"a traceback of ours:\n{done.stderr}"
        return done

    def rows(self, *words, status=0):
        return json.loads(self.cli(*words, "-o", "json", status=status).stdout)

    def start(self, *words):
        """A service, by default the scheduler. It is stopped when the test ends."""
        with (self.path / "service.log").open("ab") as log:
            command = [sys.executable, "-m", "slipstream", *(words or ["scheduler"])]
            process = subprocess.Popen(command, env=self.env, cwd=self.path, stdout=log, stderr=log)
        self.processes.append(process)
        if not words or words[0] in ("scheduler", "standalone"):
            self.wait(lambda: self.site.scheduler_alive or process.poll() is not None)
            assert process.poll() is None, self.output
        return process

    @property
    def output(self):
        log = self.path / "service.log"
        return log.read_text() if log.exists() else ""

    def close(self):
        """End every process that was started for this home, also those that outlived their scheduler."""
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("AIRFLOW_HOME") == str(self.path):
                    process.send_signal(signal.SIGKILL)
        if self._site:
            self._site.db.close()

    # What is stored

    def read(self, query, *arguments):
        with self.site.db.read() as tx:
            return query(tx, *arguments)

    def wait(self, look):
        return eventually(look, lambda: f"it. The service said:\n{self.output[-4000:]}")

    def dag(self, dag_id):
        return self.wait(lambda: self.read(dags.get, dag_id))

    def errors(self):
        return {file.fileloc.rpartition("/")[2]: file.error for file in self.read(dags.broken_files)}

    def trigger(self, dag_id, **options):
        self.dag(dag_id)
        return trigger.trigger(self.site, dag_id, **options)

    def finished(self, run):
        return self.wait(lambda: (now := self.read(runs.get, run.id)).state in RUN_FINISHED and now)

    def run(self, dag_id, **options):
        return self.finished(self.trigger(dag_id, **options))

    def task(self, run, task_id):
        return self.read(lookup.find_task, run, task_id)

    def states(self, run):
        return {
            task.task_id + (f"[{task.map_index}]" if task.map_index >= 0 else ""): task.state
            for task in self.read(tasks.of_run, run.id)
        }

    def attempts(self, run, task_id):
        return self.read(tasks.attempts_of, run.id, task_id)

    def result(self, run, task_id, key="return_value"):
        return json.loads(self.read(xcoms.of_task, run.id, task_id)[key])

    def log(self, run, task_id):
        return self.wait(lambda: "] Ended: " in (text := self.log_so_far(run, task_id)) and text)

    def log_so_far(self, run, task_id):
        path = logs.log_file(self.site, self.attempts(run, task_id)[-1].id)
        return path.read_text(errors="replace") if path.exists() else ""

    # Signals to and from tasks: see `note` and `wait_at` in HEADER

    def notes(self, name):
        path = self.path / name
        return path.read_text().splitlines() if path.exists() else []

    def gate(self, name):
        os.mkfifo(self.path / f"{name}.gate")

    def reached(self, gate, times=1):
        """The id of the process that is waiting there."""
        return int(self.wait(lambda: self.notes(f"{gate}.reached")[times - 1 :])[0])

    def open(self, gate):
        (self.path / f"{gate}.gate").write_text("")
