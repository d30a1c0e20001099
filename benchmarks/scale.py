"""Other shapes of work, the delay before a run's first task, many DAGs, and a long history.

Usage: python benchmarks/scale.py [NAME ...]
"""

import statistics
import time
from datetime import timedelta

import httpx
from harness import bench, copy_run, footprint, free_port, report
from sqlalchemy import func, select

from slipstream.actions import accounts
from slipstream.actions.dags import set_paused
from slipstream.actions.trigger import trigger
from slipstream.model.clock import utcnow
from slipstream.store import dags, runs, schema

HOUR = timedelta(hours=1)
MARK = "def mark():\n    with open({!r}, 'a') as file: print(time.time(), file=file)\n"
MARKING = "PythonOperator(task_id='t', python_callable=mark)"


def marks(b, count):
    """When each of so many marking tasks ran."""
    path = b.home / "marks"
    b.wait(lambda _: path.exists() and path.read_text().count("\n") >= count, pause=0.2 if count > 99 else 0.02)
    return sorted(map(float, path.read_text().split()))


def write(b, name, body):
    b.write(name, MARK.format(str(b.home / "marks")) + body)


def rate_of(times):
    return f"{(len(times) - 1) / (times[-1] - times[0]):.0f} tasks/s"


def small_dags():
    """500 DAGs of two tasks, in 50 files."""
    with bench() as b:
        for file in range(50):
            pair = "chain(*(PythonOperator(task_id=name, python_callable=mark) for name in 'ab'))"
            dag = f"DAG(f'd{file}_{{n}}', schedule='@once', start_date=datetime(2024, 1, 1))"
            write(b, f"d{file}", f"for n in range(10):\n  with {dag}: {pair}")
        with b.running():
            known = b.wait(lambda tx: len(found := dags.every(tx)) == 500 and found)
            set_paused(b.site, [dag.dag_id for dag in known], paused=False)
            return rate_of(marks(b, 1000))


def catchup():
    """2,000 runs of one task."""
    with bench() as b:
        end = "end_date=ON['start_date'] + timedelta(hours=1999)"
        write(b, "d", f"with DAG('d', schedule='@hourly', catchup=True, {end}, **ON): {MARKING}")
        with b.running():
            return rate_of(marks(b, 2000))


def xcoms():
    """Twenty chains of 50 TaskFlow tasks, each of which passes a value on."""
    with bench() as b:
        b.write(
            "d",
            """
@task
def step(value): return value + 1
with DAG("d", schedule=None, **ON):
    for value in range(20):
        for _ in range(50): value = step(value)
""",
        )
        with b.running():
            finished = [b.run("d") for _ in range(3)]
    return f"{statistics.median(1000 / (run.ended_at - run.queued_at).total_seconds() for run in finished):.0f} tasks/s"


def rest_trigger():
    """From sending the request to the task's function being entered."""
    with bench() as b:
        b.env["AIRFLOW__WEBSERVER__WEB_SERVER_PORT"] = port = str(free_port())
        write(b, "d", f"with DAG('d', schedule=None, **ON): {MARKING}")
        b.site.migrate()
        login = {"username": "admin", "password": accounts.ensure_first_user(b.site)}
        with b.running("standalone"), httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            client.headers["Authorization"] = f"Bearer {client.post('/auth/token', json=login).json()['access_token']}"
            b.wait(lambda tx: dags.get(tx, "d"))
            delays = []
            for number in range(1, 21):
                time.sleep(0.1)
                began = time.time()
                client.post("/api/v2/dags/d/dagRuns", json={"logical_date": None}).raise_for_status()
                delays.append(1000 * (marks(b, number)[-1] - began))
    return f"median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms"


def cron_tick():
    """From the tick, of a cron that fires each second, to the task's function being entered."""
    with bench() as b:
        write(b, "d", f"with DAG('d', schedule='* * * * * *', catchup=False, **ON): {MARKING}")
        with b.running():
            delays = [1000 * (moment % 1) for moment in marks(b, 12)[2:]]
    return f"median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms"


def many_dags(files=2000):
    """Five DAGs with cron schedules in each file, from a cold start. Then one DAG in ten is due at the same moment."""
    due = (utcnow() + timedelta(seconds=10 + files / 50)).replace(microsecond=0)
    hourly = f"schedule='{due.minute} * * * * {due.second}', start_date=datetime.fromisoformat('{due - HOUR}')"
    yearly = f"schedule='@yearly', start_date=datetime({due.year + 1}, 1, 1)"
    with bench() as b:
        for file in range(files):
            schedules = [yearly if file % 2 or n else hourly for n in range(5)]
            made = (f"DAG('d{file}_{n}', {each}, is_paused_upon_creation=False)" for n, each in enumerate(schedules))
            write(b, f"d{file}", "".join(f"with {dag}: {MARKING}\n" for dag in made))
        began = time.perf_counter()
        with b.running() as scheduler:
            b.wait(lambda tx: tx.scalar(select(func.count()).select_from(schema.dag_file)) == files, pause=0.2)
            parsed = time.perf_counter() - began
            assert utcnow() < due, f"The files took {parsed:.0f} s to read, and were due before that."
            last = marks(b, files // 2)[-1] - due.timestamp()
            b.wait(lambda tx: not runs.unfinished(tx))
            listed, (memory, _) = b.command("dags", "list"), footprint(scheduler.pid)
    started = f"{files // 2} due runs started in {last:.1f} s"
    return f"read in {parsed:.1f} s, {memory:.0f} MB; {started}; listed in {listed:.1f} s"


def a_tenth_as_many():
    return many_dags(200)


def long_history(copies=10_000):
    """A DAG of 500 tasks, before and after its first run is copied until there are ten million tasks and attempts."""

    def measure():
        began = time.time()
        started = trigger(b.site, "d")
        with b.running():
            times = marks(b, 500)
            b.wait(lambda tx: not runs.unfinished(tx))
        (b.home / "marks").unlink()
        return started, f"{times[0] - began:.1f} s from a start to the first task, then {rate_of(times)}"

    with bench() as b:
        tasks = "for n in range(500): PythonOperator(task_id=f't{n}', python_callable=mark, depends_on_past=True)"
        write(b, "d", f"with DAG('d', schedule=None, **ON):\n  {tasks}")
        b.command("dags", "list")
        first, before = measure()
        copy_run(b, first.id, copies)
        return f"without: {before}; with: {measure()[1]}"


if __name__ == "__main__":
    report(small_dags, catchup, xcoms, rest_trigger, cron_tick, a_tenth_as_many, many_dags, long_history)
