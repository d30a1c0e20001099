"""Tasks per second from a DAG file that uses PostgresHook and pandas.

Usage: .venv/providers/bin/python benchmarks/providers.py [TASKS]   (after scripts/setup dev)
"""

import statistics
import subprocess
import sys
import time

from harness import bench

IMPORTS = "import pandas\nfrom airflow.providers.postgres.hooks.postgres import PostgresHook\n"
WORK = "assert PostgresHook('db').get_uri() and len(pandas.DataFrame({'n': [1, 2, 3]})) == 3"
CASES = {
    "imports at the top, tasks that do nothing": f"{IMPORTS}def work(): pass\n",
    "imports at the top, tasks that use both": f"{IMPORTS}def work(): {WORK}\n",
    "imports inside the task, which uses both": "\n    ".join(["def work():", *IMPORTS.splitlines(), WORK]) + "\n",
}
DAG = """
with DAG("libraries", schedule=None, **ON):
    for number in range({tasks}):
        PythonOperator(task_id=f"task{{number}}", python_callable=work)
"""
RUNS = 3


def main(tasks):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", IMPORTS], check=True)
    print(f"A new process that only imports both: {time.perf_counter() - began:.2f} s")
    for name, code in CASES.items():
        with bench() as site:
            site.env["AIRFLOW_CONN_DB"] = "postgres://etl:not-a-real-password@localhost/db"  # it is never connected to
            site.write("libraries", code + DAG.format(tasks=tasks))
            with site.running():
                runs = [site.run("libraries") for _ in range(RUNS)]
        rates = [tasks / (run.ended_at - run.queued_at).total_seconds() for run in runs]
        print(f"{name}: {statistics.median(rates):.0f} tasks/s (runs: {', '.join(f'{rate:.0f}' for rate in rates)})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
