"""What ten times the size costs, in each dimension: the time of the work, and the peak memory of the services.

Usage: python benchmarks/growth.py [NAME ...]
"""

import re
import time
from pathlib import Path

import psutil
from harness import bench, report
from sqlalchemy import func, select

from slipstream.actions.dags import set_paused
from slipstream.store import dags, schema

DAG = "with DAG('d', schedule=None, **ON):\n"


def peak_memory(scheduler):
    """In MB, of the scheduler and its worker together."""
    services = (scheduler.pid, psutil.Process(scheduler.pid).children()[0].pid)
    return sum(int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in services) / 1000


def compare(small, file_of, work=lambda b, size: b.run("d", pause=0.02)):
    found = []
    for size in (small, 10 * small):
        with bench() as b:
            b.write("d", file_of(size))
            with b.running() as scheduler:
                b.wait(lambda tx: dags.get(tx, "d"))
                began = time.perf_counter()
                work(b, size)
                found.append(f"{size:,}: {time.perf_counter() - began:.2f} s, {peak_memory(scheduler):.0f} MB")
    return "; ".join(found)


def tasks():
    return compare(1000, lambda size: f"{DAG}  for n in range({size}): task(nothing, task_id=f't{{n}}')()")


def edges():
    """Between two layers of 1,000 empty tasks."""
    layers = "  upper, lower = ([EmptyOperator(task_id=f'{name}{n}') for n in range(1000)] for name in 'ul')\n"
    return compare(
        50_000,
        lambda size: f"{DAG}{layers}  for n, each in enumerate(upper): each >> (2 * lower)[n : n + {size // 1000}]",
    )


def runs():
    """A catchup, with one empty task in each run."""

    def file_of(size):
        start = "datetime(2020, 1, 1)"
        span = f"start_date={start}, end_date={start} + timedelta(hours={size - 1})"
        return f"with DAG('d', schedule='@hourly', catchup=True, {span}): EmptyOperator(task_id='t')"

    def work(b, size):
        set_paused(b.site, ["d"], paused=False)
        b.wait(lambda tx: tx.scalar(select(func.count()).where(schema.run.c.state == "success")) == size)

    return compare(2000, file_of, work)


def log_megabytes():
    return compare(
        50, lambda size: f"{DAG}  task(lambda: any(print('x' * 999) for _ in range({1000 * size})), task_id='t')()"
    )


if __name__ == "__main__":
    report(tasks, edges, runs, log_megabytes)
