"""The time from one task to the next, and how soon a trigger, a tick, a change and a start take effect.

Usage: python benchmarks/delays.py [NAME ...]
"""

import statistics
import time
from itertools import pairwise

import httpx
from harness import MARKING, ROUNDS, bench, free_port, report

from slipstream.actions import accounts
from slipstream.actions.secrets import set_variables
from slipstream.model.records import VariableRecord
from slipstream.store import dags


def hops(top_level=""):
    """From the moment that one task's function is entered to the moment that the next one's is."""
    with bench() as b:
        tasks = "(PythonOperator(task_id=f't{n}', python_callable=mark) for n in range(200))"
        b.write("chain", f"{top_level}\nwith DAG('chain', schedule=None, **ON): chain(*{tasks})")
        gaps = []
        with b.running():
            for _ in range(ROUNDS):
                b.run("chain")
                gaps += [1000 * (then - first) for first, then in pairwise(b.take_marks(200))]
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
    for _ in range(ROUNDS):
        with bench() as b:
            b.write("first", f"with DAG('first', schedule='@once', **ON): {MARKING}")
            began = time.time()
            with b.running("standalone"):
                times.append(b.take_marks(1)[0] - began)
    return f"{statistics.median(times):.2f} s"


def rest_trigger():
    """From sending the request to the task's function being entered."""
    with bench() as b:
        b.env["AIRFLOW__WEBSERVER__WEB_SERVER_PORT"] = port = str(free_port())
        b.write("d", f"with DAG('d', schedule=None, **ON): {MARKING}")
        b.site.migrate()
        login = {"username": "admin", "password": accounts.ensure_first_user(b.site)}
        with b.running("standalone"), httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            client.headers["Authorization"] = f"Bearer {client.post('/auth/token', json=login).json()['access_token']}"
            b.wait(lambda tx: dags.get(tx, "d"))
            delays = []
            for _ in range(20):
                time.sleep(0.1)
                began = time.time()
                client.post("/api/v2/dags/d/dagRuns", json={"logical_date": None}).raise_for_status()
                delays.append(1000 * (b.take_marks(1)[0] - began))
    return f"median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms"


def cron_tick():
    """From the tick, of a cron that fires each second, to the task's function being entered."""
    with bench() as b:
        b.write("d", f"with DAG('d', schedule='* * * * * *', catchup=False, **ON): {MARKING}")
        with b.running():
            delays = [1000 * (moment % 1) for moment in b.take_marks(12)[2:]]
    return f"median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms"


if __name__ == "__main__":
    report(chain, chain_reading_clock, rest_trigger, cron_tick, freshness, first_task)
