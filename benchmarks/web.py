"""How fast pages and the REST API answer with a large history, and how soon big views are on screen.

Usage: python benchmarks/web.py [--samples N] [--only TEXT]
The history is written straight to the database: 2,000 DAGs and a million task instances. Views need Chromium on PATH.
"""

import argparse
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import timedelta

import httpx
import psutil
from harness import bench

from slipstream.actions import accounts, catalog, secrets
from slipstream.model.clock import utcnow
from slipstream.model.connection import ConnectionRecord
from slipstream.model.dag import Cron, DagSpec, ParsedDag, TaskSpec, Window
from slipstream.model.jobs import ParseResult, log_path, new_job_id
from slipstream.model.records import AttemptRecord, AuditRecord, Interval, RunRecord, TaskRecord, VariableRecord
from slipstream.model.states import RunState, RunType, TaskState
from slipstream.store import audit, dags, runs, tasks

DAGS, RUNS, TASKS, BIG_TASKS = 2000, 25, 20, 1000
LOG_BYTES = 2**30
BIG_RUN, LOG = "/dags/big/runs/day_24", "/dags/big/runs/day_24/tasks/task_0"
PAGES = [
    *("/", "/?q=dag_19", "/?show=failed", "/?tag=team_7", "/?offset=1950", "/jump?q=12", "/pulse", "/import-errors"),
    *("/runs", "/runs?state=failed", "/variables", "/connections", "/pools", "/users", "/audit"),
    *("/assets", "/approvals"),
    *(f"/dags/dag_77{tab}" for tab in ("", "/graph", "/gantt", "/runs/day_3", "/code", "/backfill", "/trigger")),
    *(f"/dags/big{tab}" for tab in ("", "/graph", "/gantt", "/runs", "/calendar", "/durations", "/upcoming")),
    *("/dags/big/docs", "/dags/big/details", BIG_RUN, f"{BIG_RUN}/graph", f"{BIG_RUN}/details", f"{BIG_RUN}/clear"),
    *(f"{LOG}{tab}" for tab in ("", "/log/piece", "/fields", "/xcoms", "/attempts", "/details")),
]
LISTS = [
    *("/dags", "/dags?tags=team_7", "/dags/big/tasks", "/dags/big/dagRuns", "/dags/~/dagRuns"),
    *("/dags/~/dagRuns?state=failed", "/dags/~/dagRuns?order_by=-start_date", "/dags/big/dagRuns/day_24/taskInstances"),
    *("/dags/big/dagRuns/~/taskInstances", "/dags/~/dagRuns/~/taskInstances"),
    *("/dags/~/dagRuns/~/taskInstances?state=failed", "/dags/~/dagRuns/~/taskInstances?state=success"),
    "/dags/~/dagRuns/~/taskInstances?order_by=-start_date",
    *("/variables", "/connections", "/pools", "/importErrors", "/eventLogs"),
]
VIEWS = {  # what must have been drawn for the view to count as on screen
    "/dags/big": ".cells .dot",
    "/dags/big/graph": ".node",
    LOG: ".lines p",
}
WATCHER = """views => {
    const frame = () => new Promise(requestAnimationFrame);
    const drawn = () => document.readyState !== "loading" && document.querySelector(views[location.pathname] ?? "*");
    window.onScreen = (async () => {
        while (!drawn()) await frame();
        await frame().then(frame);
        return performance.now();
    })();
}"""


def layered(count, chance):
    """Tasks in layers, each feeding two of the next layer."""
    width = round(count**0.5)
    for number in range(count):
        start = (number // width + 1) * width
        following = range(start, min(start + width, count))
        children = chance.sample(following, min(2, len(following)))
        yield TaskSpec(f"task_{number}", "PythonOperator", tuple(f"task_{child}" for child in children))


def add_dag(tx, made, dag_id, task_count, chance):
    now = utcnow()
    minute, hour = chance.randrange(60), chance.randrange(24)
    first = (now - timedelta(days=RUNS + 1)).replace(hour=hour, minute=minute, second=0, microsecond=0)
    spec = DagSpec(
        dag_id,
        Cron(f"{minute} {hour} * * *"),
        window=Window(first),
        paused_at_creation=False,
        description="Loads a day of events into the warehouse",
        doc_md="Some words on what this DAG does, and whom to call when it fails. " * 8,
        tags=(f"team_{chance.randrange(40)}", "warehouse"),
        owners=("airflow",),
    )
    version, file = f"{chance.getrandbits(96):024x}", made.home / "dags" / f"{dag_id}.py"
    file.write_text('extract = PythonOperator(task_id="extract", python_callable=extract)\n' * 200)
    parsed = ParsedDag(spec, version, tuple(layered(task_count, chance)))
    catalog.record_parse(tx, made.site.settings, ParseResult("", str(file), (parsed,)), now)
    for day in range(RUNS):
        start, end = first + timedelta(days=day), first + timedelta(days=day + 1)
        failed = chance.random() < 0.05
        state = RunState.FAILED if failed else RunState.SUCCESS
        run = RunRecord(0, dag_id, f"day_{day}", RunType.SCHEDULED, state, start, start, end, end, end, version)
        run.started_at, run.ended_at = end, end + timedelta(seconds=task_count + 1)
        runs.add(tx, run)
        records = [TaskRecord(run.id, task.task_id, TaskState.SUCCESS, 1) for task in parsed.tasks]
        for number, record in enumerate(records):
            record.started_at, record.ended_at = end + timedelta(seconds=number), end + timedelta(seconds=number + 1)
        records[-1].state = TaskState(state)
        tasks.add(tx, records)
    dag = dags.get(tx, dag_id)
    dag.last_scheduled = Interval(start, end)
    dags.save_progress(tx, dag)
    return run


def fill(made):
    site, chance, now = made.site, random.Random(1), utcnow()
    site.migrate()
    with site.db.write() as tx:
        for number in range(DAGS - 1):
            add_dag(tx, made, f"dag_{number}", TASKS, chance)
        run = add_dag(tx, made, "big", BIG_TASKS, chance)
        attempt = AttemptRecord(new_job_id(now), run.id, "big", "task_0", 1, "default_pool", 1, now, ended_at=now)
        attempt.state = TaskState.SUCCESS
        tasks.add_attempts(tx, [attempt])
        audit.add(tx, (AuditRecord(now, "admin", "trigger", f"dag_{number % DAGS}") for number in range(50_000)))
    secrets.set_variables(site, (VariableRecord(f"key_{number}", '{"a": [1, 2, 3]}') for number in range(1000)))
    secrets.set_connections(site, (ConnectionRecord(f"db_{number}", "postgres") for number in range(200)), "fail")
    path = log_path(site.log_folder, attempt.id)
    path.parent.mkdir(parents=True)
    block = b"[2024-01-01T00:00:00.000+00:00] INFO Copied another batch of rows\n" * 16_000
    with path.open("wb") as file:
        while file.tell() < LOG_BYTES:
            file.write(block)


@contextmanager
def serving(made):
    """The web server alone: a scheduler would find that the files do not define these DAGs."""
    password = accounts.ensure_first_user(made.site)
    command = [sys.executable, "-m", "slipstream", "webserver", "--port", "0"]
    with subprocess.Popen(command, env=made.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[1] for line in server.stdout if (found := re.search(r"The web UI is at (\S+)", line)))
            yield url, password, psutil.Process(server.pid)
        finally:
            server.terminate()


def time_routes(client, server, paths, samples):
    """The server's CPU time for each answer is less swayed by whatever else the machine is doing."""
    print(f"{'ms: first':>9} {'median':>7} {'p95':>7} {'CPU':>7}")
    for path in paths:
        taken, spent = [], []
        for _ in range(samples + 1):
            began = time.perf_counter()
            client.get(path).raise_for_status()
            taken.append((time.perf_counter() - began) * 1000)
            spent.append(sum(server.cpu_times()[:2]) * 1000)
        cpu = (spent[-1] - spent[0]) / samples
        p95 = statistics.quantiles(taken[1:], n=20, method="inclusive")[-1]
        print(f"{taken[0]:9.0f} {statistics.median(taken[1:]):7.0f} {p95:7.0f} {cpu:7.0f}  {path}", flush=True)


def time_views(url, cookies, paths):
    """From asking for the URL until two frames after its content is drawn. The first is new to the server."""
    from playwright.sync_api import sync_playwright

    print(f"{'ms: first':>9} {'median':>7} {'slowest':>7}  on screen")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.context.add_cookies([{"name": name, "value": value, "url": url} for name, value in cookies.items()])
        page.add_init_script(f"({WATCHER})({json.dumps(VIEWS)})")
        for path in paths:
            taken = []
            for _ in range(6):
                page.goto(f"{url}/users")
                page.goto(url + path)
                taken.append(page.evaluate("window.onScreen"))
            print(f"{taken[0]:9.0f} {statistics.median(taken[1:]):7.0f} {max(taken[1:]):7.0f}  {path}", flush=True)


def measure(made, samples, only):
    with serving(made) as (url, password, server), httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        client.post("/login", data={"username": "admin", "password": password})
        if views := [path for path in VIEWS if only in path]:
            time_views(url, client.cookies, views)
        client.auth = ("admin", password)
        routes = [*PAGES, *(f"/api/v2{path}" for path in LISTS), "/api/v1/dags", "/api/v1/dags/~/dagRuns"]
        time_routes(client, server, [path for path in routes if only in path], samples)
        print(f"The server's memory after all that: {server.memory_full_info().pss / 2**20:.0f} MiB (PSS)")


def idle(seconds=10):
    """`standalone` with one DAG, once its pages have been opened."""
    with bench() as made:
        made.env["AIRFLOW__WEBSERVER__WEB_SERVER_PORT"] = "0"
        made.write("one", 'with DAG("one", schedule="@daily", catchup=False, **ON): EmptyOperator(task_id="t")')
        with made.running("standalone") as process:
            url = made.wait(lambda _: re.search(r"The web UI is at (\S+)", (made.home / "scheduler.log").read_text()))[
                1
            ]
            made.run("one")
            password = accounts.first_password_file(made.site).read_text().strip()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                client.post("/login", data={"username": "admin", "password": password})
                for path in ("/", "/dags/one", "/dags/one/graph"):
                    client.get(path).raise_for_status()
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            server = next(each for each in family if each.net_connections("tcp"))
            before = sum(server.cpu_times()[:2])
            time.sleep(seconds)
            share = (sum(server.cpu_times()[:2]) - before) / seconds
            memory = {each: each.memory_full_info().pss / 2**20 for each in family if each.is_running()}
    print(f"Idle: {sum(memory.values()):.0f} MiB (PSS) in all.", end=" ")
    print(f"The web server: {memory[server]:.0f} MiB, and {share:.1%} of a core.", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--only", default="", help="Only the paths that hold this text.")
    options = parser.parse_args()
    if not options.only:
        idle()
    with bench() as made:
        fill(made)
        measure(made, options.samples, options.only)
