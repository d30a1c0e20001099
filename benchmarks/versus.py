"""The same DAG files under Slipstream and under Apache Airflow, measured from outside, in one run.

Usage: python benchmarks/versus.py [--airflow PATH]... [--chart FILE.svg]

PATH is the `airflow` command of an environment of its own, with the `postgres` extra. Airflow gets a throwaway
PostgreSQL server, its LocalExecutor, tuned for latency, and fewer tasks, so that it ends in minutes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import chart
import psutil
from harness import footprint, free_port
from throwaway import KINDS

TUNED = {
    "CORE__EXECUTOR": "LocalExecutor",
    "CORE__PARALLELISM": "8",
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__FERNET_KEY": "",  # Airflow 2.11 cannot use one with recent versions of cryptography
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.02",
}
DAG = """
import time
from datetime import datetime
from airflow import DAG
from airflow.models.baseoperator import chain
from airflow.operators.python import PythonOperator
def mark():
    with open({marks!r}, "a") as file: print(time.time(), file=file)
with DAG({name!r}, schedule={schedule!r}, start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
    {shape}([PythonOperator(task_id=f"t{{n}}", python_callable=mark) for n in range({count})])
"""
IDLE_FILES, IDLE_SECONDS = 200, 20


class Product:
    def __init__(self, command, home, settings):
        self.command, self.home = command, home
        port = free_port()
        settings |= {"WEBSERVER__WEB_SERVER_PORT": port, "WEBSERVER__WEB_SERVER_HOST": "127.0.0.1"}
        settings |= {"API__PORT": port, "API__HOST": "127.0.0.1", "API__BASE_URL": f"http://127.0.0.1:{port}"}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self.env |= {f"AIRFLOW__{name}": str(value) for name, value in settings.items()}
        self.env |= {"AIRFLOW_HOME": str(home), "PATH": f"{command.parent}{os.pathsep}{os.environ['PATH']}"}
        (home / "dags").mkdir()

    def write(self, name, count, schedule=None, shape="list"):
        text = DAG.format(name=name, count=count, schedule=schedule, shape=shape, marks=str(self.home / name))
        (self.home / "dags" / f"{name}.py").write_text(text)

    def call(self, *words):
        return subprocess.run([self.command, *words], env=self.env, capture_output=True, text=True)

    def marks(self, name, count):
        path, deadline = self.home / name, time.monotonic() + 600
        while not path.exists() or path.read_text().count("\n") < count:
            alive = self.process.poll() is None
            assert alive and time.monotonic() < deadline, (self.home / "output").read_text()[-3000:]
            time.sleep(0.2)
        return sorted(map(float, path.read_text().split()))

    def run(self, name, count):
        self.call("dags", "trigger", name).check_returncode()
        return self.marks(name, count)

    @contextmanager
    def standalone(self):
        with (self.home / "output").open("a") as output:
            process = psutil.Popen([self.command, "standalone"], env=self.env, stdout=output, stderr=output)
        self.process = process
        try:
            yield process
        finally:
            family = [process, *process.children(recursive=True)]
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            psutil.wait_procs(family, 5)


def measure(command, settings, width, length):
    with tempfile.TemporaryDirectory(prefix="slipstream-bench-") as home:
        product, found = Product(command, Path(home), settings), {}
        product.write("first", 1, "@once")
        product.write("wide", width)
        product.write("chain", length, shape="(lambda tasks: chain(*tasks))")
        began = time.time()
        with product.standalone():
            found["Empty home to first task, s"] = product.marks("first", 1)[0] - began
            while not all(name in product.call("dags", "list").stdout for name in ("wide", "chain")):
                time.sleep(1)
            times = product.run("wide", width)
            found["Independent tasks a second"] = (width - 1) / (times[-1] - times[0])
            gaps = (then - first for first, then in pairwise(product.run("chain", length)))
            found["One task to the next, ms"] = 1000 * statistics.median(gaps)
            time.sleep(2)
        for number in range(IDLE_FILES):
            product.write(f"idle{number}", 10)
        with product.standalone() as process:
            time.sleep(IDLE_SECONDS)
            _, before = footprint(process.pid)
            time.sleep(IDLE_SECONDS)
            found["Idle memory, MB"], after = footprint(process.pid)
            found["Idle CPU, % of a core"] = 100 * (after - before) / IDLE_SECONDS
            began = time.time()
            product.call("dags", "list").check_returncode()
            found["dags list, s"] = time.time() - began
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--airflow", type=Path, action="append", default=[])
    parser.add_argument("--chart", type=Path)
    given = parser.parse_args()
    results = {"Slipstream": measure(Path(sys.executable).with_name("slipstream"), {}, 1000, 200)}
    for airflow in given.airflow:
        version = subprocess.check_output([airflow, "version"], text=True).split()[-1]
        with KINDS["postgresql"](durable=True) as database:
            settings = TUNED | {"DATABASE__SQL_ALCHEMY_CONN": database.url}
            results[f"Airflow {version}"] = measure(airflow, settings, 60, 20)
    for what in results["Slipstream"]:
        print(f"{what:<30}", *(f"{name} {chart.figure(found[what]):<8}" for name, found in results.items()))
    if given.chart:
        given.chart.write_text(chart.draw(results))


if __name__ == "__main__":
    main()
