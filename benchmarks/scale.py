"""Many DAGs, and a long history.

Usage: python benchmarks/scale.py [NAME ...]
"""

import os
import time
from datetime import timedelta

from harness import MARKING, bench, copy_run, footprint, report
from sqlalchemy import func, select

from slipstream.actions.trigger import trigger
from slipstream.model.clock import utcnow
from slipstream.store import runs, schema

HOUR = timedelta(hours=1)


def many_dags(files=2000):
    """Five DAGs with cron schedules in each file, from a cold start. Then one DAG in ten is due at the same moment."""
    due = (utcnow() + timedelta(seconds=10 + files / 50)).replace(microsecond=0)
    hourly = f"schedule='{due.minute} * * * * {due.second}', start_date=datetime.fromisoformat('{due - HOUR}')"
    yearly = f"schedule='@yearly', start_date=datetime({due.year + 1}, 1, 1)"
    with bench() as b:
        for file in range(files):
            schedules = [yearly if file % 2 or n else hourly for n in range(5)]
            made = (f"DAG('d{file}_{n}', {each}, is_paused_upon_creation=False)" for n, each in enumerate(schedules))
            b.write(f"d{file}", "".join(f"with {dag}: {MARKING}\n" for dag in made))
        began = time.perf_counter()
        with b.running() as scheduler:
            b.wait(lambda tx: tx.scalar(select(func.count()).select_from(schema.dag_file)) == files, pause=0.2)
            parsed = time.perf_counter() - began
            assert utcnow() < due, f"The files took {parsed:.0f} s to read, and were due before that."
            last = b.take_marks(files // 2)[-1] - due.timestamp()
            b.wait(lambda tx: not runs.unfinished(tx))
            listed, (memory, _) = b.command("dags", "list"), footprint(scheduler.pid)
    started = f"{files // 2} due runs started in {last:.1f} s"
    return f"read in {parsed:.1f} s, {memory:.0f} MB; {started}; listed in {listed:.1f} s"


def a_tenth_as_many():
    return many_dags(200)


def long_history(copies=10_000):
    """A DAG of 500 tasks, before and after its first run is copied to ten million rows, of tasks and attempts."""

    def measure():
        began = time.time()
        started = trigger(b.site, "d")
        with b.running():
            times = b.take_marks(500)
            b.wait(lambda tx: not runs.unfinished(tx))
        rate = (len(times) - 1) / (times[-1] - times[0])
        return started, f"{times[0] - began:.1f} s from a start to the first task, then {rate:.0f} tasks/s"

    with bench() as b:
        tasks = "for n in range(500): PythonOperator(task_id=f't{n}', python_callable=mark, depends_on_past=True)"
        b.write("d", f"with DAG('d', schedule=None, **ON):\n  {tasks}")
        b.command("dags", "list")
        first, before = measure()
        copy_run(b, first.id, copies)
        b.site.db.close()
        os.sync()  # or the scheduler's first commit waits for the copies to reach the disk
        return f"without: {before}; with: {measure()[1]}"


if __name__ == "__main__":
    report(a_tenth_as_many, many_dags, long_history)
