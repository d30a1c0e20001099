"""Task rate, the time from one task to the next, and how soon a change takes effect.

Usage: python benchmarks/engine.py [NAME ...]
"""

import os
import statistics
import time
from itertools import pairwise

from harness import bench, report

from slipstream.actions.secrets import set_variables
from slipstream.model.records import VariableRecord
from slipstream.store import dags

REPEATS = 3


def floor(child):
    """Two processes that do nothing but fork and wait."""
    forks, began = 1000, time.perf_counter()
    for _ in range(2):
        if not os.fork():
            for _ in range(forks):
                os.waitpid(os.fork() or child(), 0)
            os._exit(0)
    os.wait(), os.wait()
    return f"{2 * forks / (time.perf_counter() - began):.0f} a second"


def bare_fork():
    return floor(lambda: os._exit(0))


def bare_bash():
    return floor(lambda: os.execvp("bash", ["bash", "-c", "true"]))


def rate(count, make_task):
    """From the trigger's commit to the run's end."""
    with bench() as b:
        b.write("wide", f"with DAG('wide', schedule=None, **ON):\n  for n in range({count}): {make_task}")
        with b.running():
            finished = [b.run("wide") for _ in range(REPEATS)]
    rates = [count / (run.ended_at - run.queued_at).total_seconds() for run in finished]
    return f"{statistics.median(rates):.0f} tasks/s ({min(rates):.0f} to {max(rates):.0f})"


def wide():
    return rate(1000, "PythonOperator(task_id=f't{n}', python_callable=nothing)")


def wide_with_context():
    return rate(1000, "PythonOperator(task_id=f't{n}', python_callable=lambda **context: context['ds'])")


def wide_templated():
    return rate(1000, "PythonOperator(task_id=f't{n}', python_callable=lambda day: None, op_args=['{{ ds }} %d' % n])")


def wide_bash():
    return rate(1000, "BashOperator(task_id=f't{n}', bash_command='true')")


def wide_empty():
    with bench() as b:
        b.write(
            "empty", "with DAG('empty', schedule=None, **ON):\n  for n in range(20_000): EmptyOperator(task_id=f't{n}')"
        )
        with b.running():
            b.run("empty")
            began = time.perf_counter()
            b.run("empty", pause=0.005)
            return f"{20_000 / (time.perf_counter() - began):.0f} tasks/s"


def hops(top_level=""):
    """From the moment that one task's function is entered to the moment that the next one's is."""
    with bench() as b:
        marks = b.home / "marks"
        b.write(
            "chain",
            f"""{top_level}
def mark():
    with open({str(marks)!r}, "a") as file: print(time.time(), file=file)
with DAG("chain", schedule=None, **ON):
    chain(*(PythonOperator(task_id=f"t{{n}}", python_callable=mark) for n in range(200)))
""",
        )
        gaps = []
        with b.running():
            for _ in range(REPEATS):
                b.run("chain")
                gaps += [1000 * (then - first) for first, then in pairwise(map(float, marks.read_text().split()))]
                marks.unlink()
    return f"median {statistics.median(gaps):.1f} ms, p99 {statistics.quantiles(gaps, n=100)[98]:.1f} ms"


def chain():
    return hops()


def chain_reading_clock():
    """A file that reads the clock at top level is run again for every task of a chain."""
    return hops("LOADED = datetime.now()")


def freshness():
    """From a change to the moment that the new DAG is stored."""
    times = {"Variable": [], "file": []}
    with bench() as b:
        b.write("by_variable", "dag = DAG(Variable.get('name', 'v'), schedule=None)")
        with b.running():
            b.wait(lambda tx: dags.get(tx, "v"))
            for number in range(10):
                for kind, spent in times.items():
                    time.sleep(0.3)
                    name, began = f"{kind}{number}", time.perf_counter()
                    if kind == "file":
                        b.write("by_file", f"dag = DAG({name!r}, schedule=None)")
                    else:
                        set_variables(b.site, [VariableRecord("name", name)])
                    b.wait(lambda tx, name=name: dags.get(tx, name), pause=0.002)
                    spent.append(1000 * (time.perf_counter() - began))
    return ", ".join(f"{kind} {statistics.median(spent):.0f} ms" for kind, spent in times.items())


def first_task():
    """From starting `standalone` on an empty home to a task's code running."""
    times = []
    for _ in range(REPEATS):
        with bench() as b:
            mark = b.home / "mark"
            task = f"PythonOperator(task_id='t', python_callable=lambda: open({str(mark)!r}, 'w').close())"
            b.write("first", f"with DAG('first', schedule='@once', **ON): {task}")
            began = time.time()
            with b.running("standalone"):
                b.wait(lambda _, mark=mark: mark.exists())
            times.append(mark.stat().st_mtime - began)
    return f"{statistics.median(times):.2f} s"


if __name__ == "__main__":
    report(bare_fork, wide, wide_with_context, wide_templated, bare_bash, wide_bash, wide_empty)
    report(chain, chain_reading_clock, freshness, first_task)
