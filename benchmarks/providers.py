"""Tasks a second from a DAG file that uses PostgresHook and pandas, once a first run has had them imported.

Usage: .venv/providers/bin/python benchmarks/providers.py   (after scripts/setup dev)
"""

import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

from floor import forks_a_second
from harness import bench, compare_rates

IMPORTS = "import pandas\nfrom airflow.providers.postgres.hooks.postgres import PostgresHook\n"
WORK = "assert PostgresHook('db').get_uri() and len(pandas.DataFrame({'n': [1, 2, 3]})) == 3"
CASES = {
    "Imports at the top, tasks that do nothing": f"{IMPORTS}def work(): pass\n",
    "Imports at the top, tasks that use both": f"{IMPORTS}def work(): {WORK}\n",
    "Imports inside the task, which uses both": "\n    ".join(["def work():", *IMPORTS.splitlines(), WORK]) + "\n",
}
TASKS = 1000
DAG = f"""
with DAG("libraries", schedule=None, **ON):
    for number in range({TASKS}):
        PythonOperator(task_id=f"task{{number}}", python_callable=work)
"""


def main():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", IMPORTS], check=True)
    print(f"A new process that only imports both: {time.perf_counter() - began:.2f} s")
    measures = {"Bare forks": forks_a_second}
    with ExitStack() as stack:
        for name, code in CASES.items():
            b = stack.enter_context(bench())
            b.env["AIRFLOW_CONN_DB"] = "postgres://etl:not-a-real-password@localhost/db"  # it is never connected to
            b.write("libraries", code + DAG)
            stack.enter_context(b.running())
            b.run("libraries")
            measures[name] = partial(b.rate, "libraries", TASKS)
        compare_rates(measures)


if __name__ == "__main__":
    main()
