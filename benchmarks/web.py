"""How fast pages and the REST API answer with a large history, and how soon big views are on screen.

Usage: python benchmarks/web.py [--samples N] [--only REGEX] [--home FOLDER]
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
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path

import httpx
import psutil
from harness import Bench, bench

from slipstream.actions import accounts, catalog, secrets
from slipstream.actions.assets import record_updates
from slipstream.model.assets import AssetRef, AssetUpdate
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
YESTERDAY, LAST_YEAR = (f"{utcnow() - timedelta(days=days):%Y-%m-%d}" for days in (2, 365))


def each_of(path, *queries):
    return [path, *(f"{path}?{query}" for query in queries)]


def orders(*names):
    return [f"order_by={sign}{name}" for name in names for sign in ("", "-")]


PAGES = [
    *each_of("/", "q=dag_19", "show=failed", "tag=team_7", "offset=1950"),
    *each_of("/runs", "state=failed", "q=day_7", "offset=49000"),
    *each_of("/audit", "dag_id=dag_7", "actor=admin"),
    *each_of("/plan", "dag=big"),
    *("/jump?q=12", "/pulse", "/import-errors", "/variables", "/connections", "/pools", "/users", "/alerts"),
    *("/assets", "/assets/events?uri=s3://lake/0", "/approvals", "/settings", "/check", "/import-airflow"),
    *("/variables/edit?name=key_7", "/variables/history?name=key_7", "/variables/export", "/connections/edit"),
    *(f"/dags/dag_77{tab}" for tab in ("", "/graph", "/gantt", "/runs/day_3", "/code", "/backfill", "/trigger")),
    *(f"/dags/big{tab}" for tab in ("", "/graph", "/gantt", "/runs", "/calendar", "/durations", "/upcoming")),
    *(f"/dags/big{tab}" for tab in ("/docs", "/details", "/why", "/resume", "/unpause", "/delete")),
    *(f"{BIG_RUN}{tab}" for tab in ("", "/graph", "/details", "/clear", "/mark", "/note")),
    *(f"{LOG}{tab}" for tab in ("", "/log/piece", "/fields", "/xcoms", "/attempts", "/details")),
]
DATES = [f"{name}_gte={YESTERDAY}" for name in ("logical_date", "start_date", "end_date", "updated_at")]
OF_RUNS = [
    *(*DATES, "state=failed", "state=success", "run_type=scheduled", "run_id_pattern=y_7", "duration_gte=180"),
    *orders("id", "dag_id", "state", "logical_date", "run_after", "start_date", "end_date", "duration"),
]
OF_TASKS = [
    *(*DATES, "state=failed", "state=success", "state=none", "task_id=task_7", "pool=warehouse"),
    "pool=default_pool",
    *(f"start_date_gte={LAST_YEAR}", "state=failed&order_by=-end_date", "state=success&order_by=-start_date"),
    *orders("id", "dag_id", "logical_date", "run_after", "start_date", "end_date", "task_id"),
]
# No index serves these, since each would slow the scheduler. Across all DAGs they read the whole table.
UNINDEXED = ["duration_gte=30", "try_number=2", "map_index=3", *orders("duration", "state", "try_number")]
BIG_TASKS_OF, EVERY_TASK = "/dags/big/dagRuns/day_24/taskInstances", "/dags/~/dagRuns/~/taskInstances"
LISTS = [
    *each_of("/dags", "tags=team_7", "dag_id_pattern=g_1%25", "last_dag_run_state=failed", *orders("last_run_state")),
    *each_of("/dags/~/dagRuns", *OF_RUNS),
    *each_of(EVERY_TASK, *OF_TASKS),
    *each_of("/dags/big/dagRuns/~/taskInstances", *OF_TASKS, *UNINDEXED),
    *each_of("/eventLogs", "dag_id=dag_7", "owner=admin", "order_by=-when"),
    *each_of("/assets/events", "source_dag_id=dag_0", "order_by=-timestamp"),
    *("/dags/big/tasks", "/dags/big/dagRuns", BIG_TASKS_OF, "/dagTags", "/dagStats", "/dagWarnings"),
    *(f"{BIG_TASKS_OF}/task_0/{part}" for part in ("tries", "listMapped", "xcomEntries", "links")),
    *("/variables", "/connections", "/pools", "/importErrors", "/backfills?dag_id=big", "/assets", "/assets/aliases"),
    *("/dags/dag_5/assets/queuedEvents", "/dags/~/dagRuns/~/hitlDetails", "/alerts", "/alertRules", "/plan?dag_id=big"),
]
LISTS_OF_V1 = ["/dags", "/dags/~/dagRuns", EVERY_TASK, "/datasets", "/datasets/events"]
GROUPS = {
    "Pages": PAGES,
    "Lists": [*(f"/api/v2{path}" for path in LISTS), *(f"/api/v1{path}" for path in LISTS_OF_V1)],
    "Whole-table scans": [f"/api/v2{EVERY_TASK}?{query}" for query in UNINDEXED],
}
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


def layered(count, chance, **first):
    """Tasks in layers, each feeding two of the next layer. `first` is more about the first task."""
    width = round(count**0.5)
    for number in range(count):
        start = (number // width + 1) * width
        following = range(start, min(start + width, count))
        children = chance.sample(following, min(2, len(following)))
        below = tuple(f"task_{child}" for child in children)
        yield TaskSpec(f"task_{number}", "PythonOperator", below, **({} if number else first))


def add_dag(tx, made, dag_id, task_count, chance, *, writes=None, reads=None):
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
        assets=reads and AssetRef("uri", reads),
    )
    version, file = f"{chance.getrandbits(96):024x}", made.home / "dags" / f"{dag_id}.py"
    file.write_text('extract = PythonOperator(task_id="extract", python_callable=extract)\n' * 200)
    producer = {"pool": "warehouse", "outlets": (AssetRef("uri", writes),)} if writes else {}
    parsed = ParsedDag(spec, version, tuple(layered(task_count, chance, **producer)))
    catalog.record_parse(tx, made.site.settings, ParseResult("", str(file), (parsed,)), now)
    dag = dags.get(tx, dag_id)
    dag.last_scheduled = Interval(first + timedelta(days=RUNS - 1), first + timedelta(days=RUNS))
    dags.save_progress(tx, dag)
    return parsed


def add_run(tx, parsed, day, chance):
    start = parsed.spec.window.start + timedelta(days=day)
    end, state = start + timedelta(days=1), RunState.FAILED if chance.random() < 0.05 else RunState.SUCCESS
    run = RunRecord(
        0, parsed.spec.dag_id, f"day_{day}", RunType.SCHEDULED, state, start, start, end, end, end, parsed.version
    )
    records, clock = [], end
    for task in parsed.tasks:
        began, clock = clock, clock + timedelta(seconds=chance.expovariate(1 / 5))
        records.append(TaskRecord(0, task.task_id, TaskState.SUCCESS, 1, 0, new_job_id(began), began, clock))
    run.started_at, run.ended_at, records[-1].state = end, clock, TaskState(state)
    runs.add(tx, run)
    for record in records:
        record.run = run.id
    tasks.add(tx, records)
    record_updates(
        tx, [AssetUpdate(each.value, each.value) for each in parsed.tasks[0].outlets], end, (run, records[0])
    )
    return run


def fill(made):
    site, chance, now = made.site, random.Random(1), utcnow()
    site.migrate()
    with site.db.write() as tx:
        defined = [add_dag(tx, made, "big", BIG_TASKS, chance)]
        for number in range(DAGS - 1):
            use = {0: "writes", 5: "reads"}.get(number % 10)
            asset = {use: f"s3://lake/{number // 10}"} if use else {}
            defined.append(add_dag(tx, made, f"dag_{number}", TASKS, chance, **asset))
        for day in range(RUNS):  # as a real history grows, with the newest rows last
            run, *_ = [add_run(tx, parsed, day, chance) for parsed in defined]
        for number in range(20):
            broken = ParseResult("", str(made.home / "dags" / f"broken_{number}.py"), error="NameError: x\n" * 8)
            catalog.record_parse(tx, site.settings, broken, now)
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
    made.site.migrate()
    accounts.ensure_first_user(made.site)
    password = accounts.first_password_file(made.site).read_text().strip()
    command = [sys.executable, "-m", "slipstream", "webserver", "--port", "0"]
    with subprocess.Popen(command, env=made.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[1] for line in server.stdout if (found := re.search(r"The web UI is at (\S+)", line)))
            yield url, password, psutil.Process(server.pid)
        finally:
            server.terminate()


def time_routes(site, client, server, title, paths, samples):
    """The server's CPU time for each answer is less swayed by whatever else the machine is doing."""
    print(f"{'ms: first':>9} {'median':>7} {'p95':>7} {'CPU':>7}  {title}")
    slow_ends = {}
    for path in paths:
        taken, spent = [], []
        for _ in range(samples + 1):
            with site.db.write() as tx:  # as under a busy scheduler, which leaves SQLite nothing cached
                audit.add(tx, [AuditRecord(utcnow(), "admin", "trigger")])
            began = time.perf_counter()
            client.get(path).raise_for_status()
            taken.append((time.perf_counter() - began) * 1000)
            spent.append(sum(server.cpu_times()[:2]) * 1000)
        cpu = (spent[-1] - spent[0]) / samples
        p95 = slow_ends[path] = statistics.quantiles(taken[1:], n=20, method="inclusive")[-1]
        print(f"{taken[0]:9.0f} {statistics.median(taken[1:]):7.0f} {p95:7.0f} {cpu:7.0f}  {path}", flush=True)
    typical, worst = statistics.median(slow_ends.values()), max(slow_ends, key=slow_ends.get)
    print(f"{title}: {len(paths)}, with a median p95 of {typical:.0f} ms; worst {slow_ends[worst]:.0f} ms, {worst}")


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
        if views := [path for path in VIEWS if re.search(only, f"view {path}")]:
            time_views(url, client.cookies, views)
        client.auth = ("admin", password)
        for title, paths in GROUPS.items():
            if chosen := [path for path in paths if re.search(only, f"{title} {path}")]:
                time_routes(made.site, client, server, title, chosen, samples)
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
    parser.add_argument("--only", default="", help="Only what matches, as in ^Pages, ^view or taskInstances.")
    parser.add_argument("--home", type=Path, help="Keep the history in this folder, and use it again.")
    options = parser.parse_args()
    if not options.only:
        idle()
    with nullcontext(Bench(options.home)) if options.home else bench() as made:
        if not made.site.db.exists():
            fill(made)
        measure(made, options.samples, options.only)
