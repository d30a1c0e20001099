"""Mapped tasks beside plain ones, and what thousands of waiting sensors cost the rest.

Usage: python benchmarks/authoring.py [NAME ...]
"""

import time

from harness import bench, report

from slipstream.actions.trigger import trigger
from slipstream.store import dags, tasks

MAPPED, SENSORS = 10_000, 5_000
PLAIN = "with DAG('plain', schedule=None, **ON):\n  for n in range(%d): task(nothing, task_id=f't{n}')()"


def rate(b, dag_id, count):
    run = b.run(dag_id)
    return count / (run.ended_at - run.queued_at).total_seconds()


def mapped():
    with bench() as b:
        b.write("plain", PLAIN % MAPPED)
        b.write(
            "mapped",
            f"""
with DAG("mapped", schedule=None, **ON):
    task(lambda n: None, task_id="each").expand(n=task(lambda: list(range({MAPPED})), task_id="feed")())
""",
        )
        with b.running():
            b.wait(lambda tx: dags.get(tx, "plain"))
            ours, plain = rate(b, "mapped", MAPPED), rate(b, "plain", MAPPED)
    return f"{ours:.0f} tasks/s, plain {plain:.0f} ({ours / plain:.0%})"


def beside(state, arguments):
    """The rate of 1,000 plain tasks, before and while the sensors wait."""
    with bench() as b:
        b.write("plain", PLAIN % 1000)
        b.write(
            "sensors",
            f"""
from airflow.sensors.filesystem import FileSensor
with DAG("sensors", schedule=None, **ON):
    FileSensor.partial(task_id="s", poke_interval=600, {arguments}).expand(
        filepath=[f"{b.home}/{{n}}" for n in range({SENSORS})]
    )
""",
        )
        with b.running():
            before = max(rate(b, "plain", 1000) for _ in range(2))
            began, run = time.perf_counter(), trigger(b.site, "sensors")
            b.wait(lambda tx: sum(task.state == state for task in tasks.of_run(tx, run.id)) == SENSORS, pause=1)
            parked = time.perf_counter() - began
            after = max(rate(b, "plain", 1000) for _ in range(2))
    return f"all waiting after {parked:.0f} s; other tasks {after:.0f}/s, and {before:.0f}/s without them"


def deferred():
    return beside("deferred", "deferrable=True")


def rescheduled():
    return beside("up_for_reschedule", "mode='reschedule'")


if __name__ == "__main__":
    report(mapped, deferred, rescheduled)
