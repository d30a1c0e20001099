"""Whether memory, descriptors and processes stay flat while `standalone` works and its DAG files keep changing.

    python benchmarks/soak.py [--minutes 30]

Linux only. The first of six periods is the warm-up; the last is compared with the second.
"""

import argparse
import itertools
import random
import re
import statistics
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from harness import bench

from slipstream.actions import accounts, secrets
from slipstream.model.records import VariableRecord

PERIODS = 6
STEADY_FILES, PASSING_FILES = 30, 6
ROLES = ("scheduler", "web", "worker", "warm parent", "all")
PAGES = ("/", "/import-errors", "/dags/{}", "/dags/{}/graph", "/dags/{}/runs", "/dags/{}/code", "/dags/{}/gantt")
# How far a median may rise and still be flat. Tasks come and go, so the totals are given more room than one process.
ROOM = {"heap MiB": 2.0, "descriptors": 4, "processes": 0}
ROOM_IN_TOTAL = {"heap MiB": 10.0, "descriptors": 15, "processes": 2}

SHAPES = (
    """
    chain(*[PythonOperator(task_id=f"step_{n}", python_callable=nothing) for n in range(2 + EDITION % 3)])
    """,
    """
    @task(retries=1, retry_delay=timedelta(seconds=1), on_retry_callback=print)
    def flaky(ti):
        assert ti.try_number > 1
    flaky() >> BashOperator(task_id=f"echo_{EDITION}", bash_command="echo {{ ds }} {{ var.value.colour }}")
    """,
    """
    @task
    def numbers():
        return list(range(2 + EDITION % 3))
    @task
    def double(number):
        return 2 * number
    double.expand(number=numbers())
    """,
    """
    from airflow.triggers.temporal import TimeDeltaTrigger
    class Nap(BaseOperator):
        def execute(self, context):
            self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=2)), method_name="wake")
        def wake(self, context, event=None):
            return EDITION
    Nap(task_id="nap") >> EmptyOperator(task_id="done")
    """,
    """
    colour = Variable.get("colour")
    @task
    def fail():
        raise ValueError(colour)
    PythonOperator(task_id=colour, python_callable=nothing) >> fail()
    """,
)


class Editor:
    """Each call of `change` edits, breaks, mends, adds or deletes a file, or sets a Variable that files read."""

    def __init__(self, made):
        self.made, self.random, self.editions = made, random.Random(0), itertools.count()
        self.done, self.passing, self.broken = Counter(), [], []
        self.set_variable()
        for number in range(STEADY_FILES):
            self.write(number)

    def write(self, number, tail=""):
        head = f"from airflow.models import BaseOperator\nEDITION = {next(self.editions)}\n"
        dag = f"with DAG('dag_{number}', schedule=timedelta(seconds={25 + number % 20}), catchup=False, **ON):"
        self.made.write(f"dag_{number}", f"{head}{dag}{SHAPES[number % len(SHAPES)]}\n{tail}")

    def change(self):
        [step] = self.random.choices((self.edit, self.damage, self.add_and_delete, self.set_variable), (5, 1, 2, 1))
        step()
        self.done[step.__name__.replace("_", " ")] += 1

    def edit(self):
        self.write(self.random.randrange(STEADY_FILES))

    def damage(self):
        if self.broken:
            self.write(self.broken.pop())
        self.broken.append(self.random.randrange(STEADY_FILES))
        self.write(self.broken[0], self.random.choice(("def (", "1 / 0", "import os; os._exit(1)")))

    def add_and_delete(self):
        self.passing.append(STEADY_FILES + next(self.editions))
        self.write(self.passing[-1])
        if len(self.passing) > PASSING_FILES:
            (self.made.home / "dags" / f"dag_{self.passing.pop(0)}.py").unlink()

    def set_variable(self):
        secrets.set_variables(self.made.site, [VariableRecord("colour", f"colour_{next(self.editions)}", None)])


def role_of(process, scheduler):
    if process.pid == scheduler.pid:
        return "scheduler"
    if process.ppid() == scheduler.pid:
        return "worker" if "slipstream.worker" in process.cmdline() else "web"
    return "warm parent" if process.parent().ppid() == scheduler.pid else "short-lived"


def sample(scheduler):
    """The heap is anonymous memory: unlike PSS, it does not move when other programs map the same library."""
    found = Counter()
    for process in (scheduler, *scheduler.children(recursive=True)):
        with suppress(psutil.Error, OSError, KeyError, AttributeError):  # it has just ended
            sizes = re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{process.pid}/smaps_rollup").read_text())
            mib = {name: int(size) / 1024 for name, size in sizes}
            figures = {"PSS MiB": mib["Pss"], "descriptors": process.num_fds(), "processes": 1}
            # What forks share counts in full for one process, and only once in the total.
            for role, heap in ((role_of(process, scheduler), mib["Anonymous"]), ("all", mib["Pss_Anon"])):
                found.update({(role, measure): value for measure, value in (*figures.items(), ("heap MiB", heap))})
    return found


def attempts_by_state(made):
    with made.site.db.read() as tx:
        return dict(tx.exec_driver_sql("SELECT state, count(*) FROM slipstream_attempt GROUP BY state").all())


def soak(made, seconds):
    """The samples of each period, and the attempts that began in each."""
    made.env["AIRFLOW__WEBSERVER__WEB_SERVER_PORT"] = "0"
    made.command("db", "migrate")
    password, editor = accounts.ensure_first_user(made.site), Editor(made)
    periods, attempts, output = [], [0], made.home / "scheduler.log"
    with made.running("standalone") as process:
        url = made.wait(lambda _: re.search(r"The web UI is at (\S+)", output.read_text()))[1]
        scheduler, pages = psutil.Process(process.pid), itertools.cycle(PAGES)
        made.wait(lambda _: attempts_by_state(made))
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            client.post("/login", data={"username": "admin", "password": password})
            for _ in range(PERIODS):
                samples, end = defaultdict(list), time.monotonic() + seconds / PERIODS
                while time.monotonic() < end:
                    time.sleep(1)
                    for key, value in sample(scheduler).items():
                        samples[key].append(value)
                    editor.change()
                    page = client.get(next(pages).format(f"dag_{editor.random.randrange(STEADY_FILES)}"))
                    assert page.status_code in (200, 404), page  # a file may be broken before it is first read
                periods.append({key: statistics.median(values) for key, values in samples.items()})
                attempts.append(sum(attempts_by_state(made).values()))
                heaps = ", ".join(f"{role} {periods[-1][role, 'heap MiB']:.1f}" for role in ROLES)
                print(f"Period {len(periods)}: heap MiB: {heaps}", file=sys.stderr, flush=True)
    print(f"Attempts: {attempts_by_state(made)}\nChanges: {dict(editor.done)}")
    return periods, [after - before for before, after in itertools.pairwise(attempts)]


def report(periods, attempts, minutes):
    """Prints the medians, and returns what was not flat."""
    problems = []
    print(f"{'Median, up to minute':<26}" + "".join(f"{minutes * n / PERIODS:8.3g}" for n in range(1, PERIODS + 1)))
    for measure, role in itertools.product(("PSS MiB", *ROOM), ROLES):
        row = [period[role, measure] for period in periods]
        print(f"{f'{measure}, {role}':<26}" + "".join(f"{value:8.1f}" for value in row))
        if measure in ROOM and row[-1] - row[1] > (ROOM_IN_TOTAL if role == "all" else ROOM)[measure]:
            problems.append(f"{measure} of {role} rose from {row[1]:.1f} to {row[-1]:.1f}")
    print(f"{'attempts begun':<26}" + "".join(f"{count:8}" for count in attempts))
    if attempts[-1] <= attempts[1] / 2:
        problems.append("the work dried up")
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    with bench() as made:
        problems = report(*soak(made, minutes * 60), minutes)
    if problems:
        sys.exit(f"Not flat: {'; '.join(problems)}.")
    print("Flat.")


if __name__ == "__main__":
    main()
