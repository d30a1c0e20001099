"""Mapped tasks beside plain ones, and what thousands of waiting sensors cost the rest.

Usage: python benchmarks/authoring.py
"""

from contextlib import ExitStack
from functools import partial

from harness import bench, compare_rates

from slipstream.actions.trigger import trigger
from slipstream.store import dags, tasks

MAPPED, SENSORS = 10_000, 5_000
PLAIN = "with DAG('plain', schedule=None, **ON):\n  for n in range(%d): task(nothing, task_id=f't{n}')()"
EXPANDING = f"""
with DAG("mapped", schedule=None, **ON):
    task(lambda n: None, task_id="each").expand(n=task(lambda: list(range({MAPPED})), task_id="feed")())
"""
WAITING = f"""
from airflow.sensors.filesystem import FileSensor
with DAG("sensors", schedule=None, **ON):
    FileSensor.partial(task_id="s", poke_interval=600, %s).expand(
        filepath=[f"{{__file__}}.{{n}}" for n in range({SENSORS})]
    )
"""


def mapped():
    with bench() as b:
        b.write("plain", PLAIN % MAPPED)
        b.write("mapped", EXPANDING)
        with b.running():
            b.wait(lambda tx: dags.get(tx, "plain"))
            compare_rates({f"{MAPPED:,} {name}": partial(b.rate, name, MAPPED) for name in ("plain", "mapped")}, 3)


def rate_beside(stack, state=None, arguments=""):
    """A measure of 1,000 plain tasks, in an installation where all the sensors are in that state."""
    b = stack.enter_context(bench())
    b.write("plain", PLAIN % 1000)
    b.write("sensors", WAITING % arguments)
    stack.enter_context(b.running())
    if state:
        b.wait(lambda tx: dags.get(tx, "sensors"))
        run = trigger(b.site, "sensors")
        b.wait(lambda tx: sum(task.state == state for task in tasks.of_run(tx, run.id)) == SENSORS, pause=1)
    return partial(b.rate, "plain", 1000)


def sensors():
    with ExitStack() as stack:
        compare_rates(
            {
                "Without sensors": rate_beside(stack),
                f"Beside {SENSORS:,} deferred": rate_beside(stack, "deferred", "deferrable=True"),
                f"Beside {SENSORS:,} rescheduled": rate_beside(stack, "up_for_reschedule", "mode='reschedule'"),
            }
        )


if __name__ == "__main__":
    mapped()
    sensors()
