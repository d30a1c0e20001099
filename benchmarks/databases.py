"""Task rate and the time from one task to the next on each database, with durable commits on all.

Usage: python benchmarks/databases.py [postgresql] [mariadb] [celery]

`celery` is PostgreSQL, Redis and two Celery workers.

The servers run on this machine and share its cores. Rounds alternate between databases, so that a change in the
machine's load touches them alike. CPU time, which counts the server's too, depends on that load far less than rates do.
"""

import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack, suppress

import psutil
from harness import bench
from throwaway import KINDS

from slipstream.actions.site import Site
from slipstream.model.settings import Settings

ROUNDS, WIDTH, LENGTH = 3, 1000, 100
DAGS = f"""
def tasks(count): return [PythonOperator(task_id=f"t{{n}}", python_callable=nothing) for n in range(count)]
with DAG("wide", schedule=None, **ON): tasks({WIDTH})
with DAG("chain", schedule=None, **ON): chain(*tasks({LENGTH}))
"""


def installation(stack, name):
    """A running installation, and the processes that all of its work is done in or under."""
    kind = "postgresql" if name == "celery" else name
    server = None if name == "sqlite" else stack.enter_context(KINDS[kind](durable=True))
    others = [server.process] if server else []
    b = stack.enter_context(bench())
    if server:
        b.env["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = server.url
    b.site = Site.open(Settings(b.env))
    b.write("both", DAGS)
    if name == "celery":
        broker = stack.enter_context(KINDS["redis"]())
        b.env |= {"AIRFLOW__CORE__EXECUTOR": "CeleryExecutor", "AIRFLOW__CELERY__BROKER_URL": broker.url}
    processes = [stack.enter_context(b.running()), *others]
    if name == "celery":
        processes += [broker.process, *(stack.enter_context(b.running("celery", "worker")) for _ in range(2))]
    return b, processes


def cpu_seconds(roots):
    total = 0
    for root in (psutil.Process(each.pid) for each in roots):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])  # with that of its children that have ended
    return total


def seconds(run):
    return (run.ended_at - run.queued_at).total_seconds()


def main(servers):
    rates, costs, hops = defaultdict(list), defaultdict(list), defaultdict(list)
    with ExitStack() as stack:
        benches = {name: installation(stack, name) for name in ("sqlite", *servers)}
        for _ in range(ROUNDS):
            for name, (b, roots) in benches.items():
                before = cpu_seconds(roots)
                rates[name].append(WIDTH / seconds(b.run("wide")))
                costs[name].append(1000 * (cpu_seconds(roots) - before) / WIDTH)
            for name, (b, _) in benches.items():
                hops[name].append(1000 * seconds(b.run("chain")) / LENGTH)
    for name, found in rates.items():
        share = statistics.median(rate / base for rate, base in zip(found, rates["sqlite"], strict=True))
        print(
            f"{name:<12}{statistics.median(found):.0f} tasks/s ({min(found):.0f} to {max(found):.0f}), "
            f"{share:.0%} of SQLite's; {statistics.median(costs[name]):.1f} ms of CPU a task; "
            f"{statistics.median(hops[name]):.1f} ms from task to task"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or ["postgresql", "mariadb", "celery"])
