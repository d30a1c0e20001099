"""A throwaway installation with default settings, and a real scheduler on it."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from slipstream.actions.site import Site
from slipstream.actions.trigger import trigger
from slipstream.model.settings import Settings
from slipstream.model.states import RUN_FINISHED
from slipstream.store import dags, runs, schema

HEADER = """
import time
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable
from airflow.models.baseoperator import chain
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
ON = dict(start_date=datetime(2024, 1, 1), is_paused_upon_creation=False)
def nothing(): pass
def mark():
    with open({marks!r}, "a") as file: print(time.time(), file=file)
"""
MARKING = "PythonOperator(task_id='t', python_callable=mark)"
ROUNDS = 5


class Bench:
    def __init__(self, home):
        self.home = home
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self.env["AIRFLOW_HOME"] = str(home)
        (home / "dags").mkdir(parents=True, exist_ok=True)
        self.site = Site(Settings(self.env))

    def write(self, name, body):
        (self.home / "dags" / f"{name}.py").write_text(HEADER.format(marks=str(self.home / "marks")) + body)

    def command(self, *words):
        """Seconds that a command of the CLI takes."""
        began = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "slipstream", *words], env=self.env, capture_output=True)
        assert not done.returncode, (words, done.stderr.decode())
        return time.perf_counter() - began

    @contextmanager
    def running(self, *words):
        command = [sys.executable, "-m", "slipstream", *(words or ["scheduler"])]
        with (self.home / "scheduler.log").open("a") as log:
            process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
            try:
                while not self.site.scheduler_alive:
                    assert process.poll() is None, (self.home / "scheduler.log").read_text()
                    time.sleep(0.005)
                yield process
            finally:
                process.terminate()
                process.wait()

    def wait(self, look, pause=0.05, patience=600):
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            with self.site.db.read() as tx:
                if found := look(tx):
                    return found
            time.sleep(pause)
        raise TimeoutError((self.home / "scheduler.log").read_text()[-2000:])

    def run(self, dag_id, pause=0.1):
        """Trigger a run and wait for it to succeed."""
        self.wait(lambda tx: dags.get(tx, dag_id))
        started = trigger(self.site, dag_id)
        run = self.wait(lambda tx: (run := runs.get(tx, started.id)).state in RUN_FINISHED and run, pause)
        assert run.state == "success", run
        return run

    def rate(self, dag_id, count):
        """Tasks a second, from the trigger's commit to the run's end."""
        run = self.run(dag_id)
        return count / (run.ended_at - run.queued_at).total_seconds()

    def take_marks(self, count):
        """When each of the next so many marking tasks ran."""
        path = self.home / "marks"
        self.wait(lambda _: path.exists() and path.read_text().count("\n") >= count, pause=0.2 if count > 99 else 0.02)
        times = sorted(map(float, path.read_text().split()))
        path.unlink()
        return times

    def rate_of_marks(self, count):
        times = self.take_marks(count)
        return (len(times) - 1) / (times[-1] - times[0])


@contextmanager
def bench():
    with tempfile.TemporaryDirectory(prefix="slipstream-bench-") as home:
        yield Bench(Path(home))


def copy_run(b, run_id, copies):
    """With its tasks and attempts. It must be the last run; each copy is an hour older than the one before."""
    numbers = f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {copies})"
    older = "datetime(logical_date, -n || ' hours')"
    changes = {
        schema.run: {"id": "id + n", "run_id": "run_id || n", "logical_date": older},
        schema.task: {"run": "run + n"},
        schema.attempt: {"run": "run + n", "id": "printf('0%05d', n) || id"},
    }
    with b.site.db.write() as tx:
        for table, changed in changes.items():
            names = ", ".join(table.columns.keys())
            values = ", ".join(changed.get(column.name, column.name) for column in table.columns)
            original = f"(SELECT * FROM {table.name} WHERE {'id' if table is schema.run else 'run'} = {run_id})"
            tx.exec_driver_sql(
                f"{numbers} INSERT INTO {table.name} ({names}) SELECT {values} FROM copy CROSS JOIN {original}"
            )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def footprint(pid):
    """Of a process and all under it: memory (PSS) in MB, and CPU seconds, with those of children that have ended."""
    root, memory, cpu = psutil.Process(pid), 0, 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            memory += process.memory_full_info().pss / 1e6
            cpu += sum(process.cpu_times()[:4])
    return memory, cpu


def compare_rates(measures, rounds=ROUNDS):
    """They take turns, so that a change in the machine's speed touches them alike. Shares are of the first."""
    found = [[measure() for measure in measures.values()] for _ in range(rounds)]
    for name, rates in zip(measures, zip(*found, strict=True), strict=True):
        share = statistics.median(rate / each[0] for rate, each in zip(rates, found, strict=True))
        spread = f"({min(rates):.0f} to {max(rates):.0f})"
        print(f"{name:<44}{statistics.median(rates):6.0f} a second {spread:<18}{share:6.0%}", flush=True)


def report(*measures):
    """Print what each returns; or only those that the command line names."""
    for measure in measures:
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"{measure.__name__:<22}{measure()}", flush=True)
