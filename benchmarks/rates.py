"""Tasks a second for each shape of work, beside the rate of bare forks. Each measure has a new installation.

Usage: python benchmarks/rates.py
"""

import os
import subprocess
import sys
import time

import floor
from harness import MARKING, bench, compare_rates

from slipstream.actions.dags import set_paused
from slipstream.store import dags

TASKS = 1000
PAUSED = "start_date=datetime(2024, 1, 1)"


def one_run(body):
    with bench() as b:
        b.write("d", f"with DAG('d', schedule=None, **ON):\n  {body}")
        with b.running():
            return b.rate("d", TASKS)


def wide(arguments, operator="PythonOperator"):
    return one_run(f"for n in range({TASKS}): {operator}(task_id=f't{{n}}', {arguments})")


def empty(count=20_000):
    """By this process's clock, since the run ends in the scheduler's step that starts it."""
    with bench() as b:
        b.write(
            "d", f"with DAG('d', schedule=None, **ON):\n  for n in range({count}): EmptyOperator(task_id=f't{{n}}')"
        )
        with b.running():
            b.wait(lambda tx: dags.get(tx, "d"))
            began = time.perf_counter()
            b.run("d", pause=0.005)
            return count / (time.perf_counter() - began)


def mapped():
    feed = f"task(lambda: list(range({TASKS - 1})), task_id='feed')()"
    return one_run(f"task(lambda n: None, task_id='each').expand(n={feed})")


def passing_xcoms():
    """Twenty chains of 50 TaskFlow tasks, each of which passes a value on."""
    step = "step = task(lambda value: value + 1, task_id='step')"
    return one_run(f"{step}\n  for value in range(20):\n    for _ in range({TASKS // 20}): value = step(value)")


def once_unpaused(files, dag_count, task_count):
    with bench() as b:
        for name, body in files.items():
            b.write(name, body)
        with b.running():
            known = b.wait(lambda tx: len(found := dags.every(tx)) == dag_count and found)
            set_paused(b.site, [dag.dag_id for dag in known], paused=False)
            return b.rate_of_marks(task_count)


def small_dags():
    """Of two tasks each, in 50 files."""
    pair = "chain(*(PythonOperator(task_id=name, python_callable=mark) for name in 'ab'))"
    body = f"for n in range(10):\n  with DAG(f'd%d_{{n}}', schedule='@once', {PAUSED}): {pair}"
    return once_unpaused({f"d{file}": body % file for file in range(50)}, 500, 1000)


def catchup():
    span = f"{PAUSED}, end_date=ON['start_date'] + timedelta(hours=1999)"
    return once_unpaused({"d": f"with DAG('d', schedule='@hourly', catchup=True, {span}): {MARKING}"}, 1, 2000)


if __name__ == "__main__":
    compare_rates(
        {
            "One wide DAG": lambda: wide("python_callable=nothing"),
            "Bare forks of this process": floor.forks_a_second,
            "… of an empty interpreter": lambda: int(subprocess.check_output([sys.executable, floor.__file__])),
            "Templated": lambda: wide("python_callable=lambda day: None, op_args=['{{ ds }} %d' % n]"),
            "Taking **context": lambda: wide("python_callable=lambda **context: context['ds']"),
            "Mapped": mapped,
            "TaskFlow, passing XComs": passing_xcoms,
            "500 small DAGs": small_dags,
            "A catchup of 2,000 runs": catchup,
            "BashOperator": lambda: wide("bash_command='true'", "BashOperator"),
            "Bare bash -c": lambda: floor.forks_a_second(lambda: os.execvp("bash", ["bash", "-c", "true"]), forks=500),
            "EmptyOperator": empty,
        }
    )
