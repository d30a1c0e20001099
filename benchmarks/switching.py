"""The commands for moving from Airflow and for asking questions, each on a small and a large input.

python benchmarks/switching.py [NAME]...
"""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from harness import bench, report

from slipstream.actions import alerts
from slipstream.model.clock import utcnow

AIRFLOW_2 = Path(__file__).parents[1] / "tests/switching/airflow_homes/2.11/airflow.sql"
TASKS, DAGS = 20, 10
DAG = """
with DAG("{name}", schedule="{minute} * * * *", start_date=datetime(2024, 1, 1), catchup=False):
    chain(*(BashOperator(task_id=f"t{{n}}", bash_command="echo {{{{ ds }}}}") for n in range({tasks})))
"""


def timed(site, *words):
    """Wall time, the CPU time of the command and the processes that it waited for, and the largest one's memory."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "slipstream", *words]
    process = subprocess.Popen(command, env=site.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, words
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return f"{wall:.2f} s ({cpu:.2f} s CPU, {usage.ru_maxrss / 1024:.0f} MiB)"


def write_dags(site, count, tasks=TASKS, prefix=""):
    for number in range(count):
        site.write(f"dag{number}", prefix + DAG.format(name=f"dag{number}", minute=number % 60, tasks=tasks))


def write_airflow(site, instances):
    """In Airflow 2.11's own schema. Every tenth task has an XCom, and every fiftieth run has failed."""
    with closing(sqlite3.connect(site.home / "airflow.db")) as db:
        db.executescript(AIRFLOW_2.read_text(encoding="utf-8"))
        for table in ("dag", "dag_run", "task_instance", "task_instance_history", "xcom", "variable", "connection"):
            db.execute(f"DELETE FROM {table}")
        for number in range(instances // TASKS):
            dag_id, date = f"dag{number % DAGS}", datetime(2024, 1, 1) + timedelta(hours=number // DAGS)
            start, end = (f"{each}.000000" for each in (date, date + timedelta(hours=1)))
            state = "success" if number % 50 else "failed"
            db.execute(
                "INSERT INTO dag_run (id, dag_id, run_id, run_type, state, execution_date, data_interval_start, "
                "data_interval_end, start_date, end_date) VALUES (?, ?, ?, 'scheduled', ?, ?, ?, ?, ?, ?)",
                (number, dag_id, f"scheduled__{date.isoformat()}+00:00", state, start, start, end, end, end),
            )
        db.executescript(f"""
            INSERT INTO dag (dag_id, is_paused, is_active, max_active_tasks, max_consecutive_failed_dag_runs,
                has_task_concurrency_limits) SELECT DISTINCT dag_id, 0, 1, 16, 0, 0 FROM dag_run;
            WITH RECURSIVE t(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM t WHERE n < {TASKS - 1})
            INSERT INTO task_instance (dag_id, run_id, task_id, state, try_number, start_date, end_date, updated_at,
                pool, pool_slots) SELECT dag_id, run_id, 't' || n, iif(n = {TASKS - 1}, state, 'success'), 1,
                start_date, end_date, end_date, 'default_pool', 1 FROM dag_run CROSS JOIN t;
            INSERT INTO xcom (dag_run_id, dag_id, run_id, task_id, key, value, timestamp)
                SELECT id, dag_id, run_id, column1, 'return_value', CAST('{{"rows": 3}}' AS BLOB), end_date
                FROM dag_run CROSS JOIN (VALUES ('t0'), ('t10'));
        """)


def lines(results):
    return "".join(f"\n  {name:<52}{value}" for name, value in results)


def files(count):
    with bench() as site:
        write_dags(site, count)
        yield f"check, {count} files", timed(site, "check")
        site.command("dags", "list")
        yield f"plan, {count} hourly DAGs for a day", timed(site, "plan")
        yield f"plan, one of {count} DAGs for a week", timed(site, "plan", "dag0")
        site.command("alerts", "set", "all", "json://127.0.0.1/unused")
        site.command("dags", "unpause", ".", "--treat-dag-id-as-regex", "-y")
        began = time.perf_counter()
        alerts.sweep(site.site, utcnow())
        yield f"one check for alerts, {count} stalled DAGs", f"{time.perf_counter() - began:.2f} s"


def history(instances):
    with bench() as site:
        write_dags(site, DAGS)
        write_airflow(site, instances)
        yield f"import-airflow, {instances:,} task instances", timed(site, "import-airflow")
        yield "import-airflow again", timed(site, "import-airflow")
        yield "why", timed(site, "why", "dag0", "latest")
        yield (
            f"dags resume, {instances // TASKS // 50:,} failed runs",
            timed(site, "dags", "resume", "dag0", "--all", "-y"),
        )


def preview(readers):
    with bench() as site:
        write_dags(site, readers, tasks='int(Variable.get("size", 5))')
        yield (
            f"variables set --dry-run, read by {readers} files",
            timed(site, "variables", "set", "size", "6", "--dry-run"),
        )


def watch(tasks):
    with bench() as site:
        site.write("wide", f"with DAG('wide', schedule=None, **ON): [task(nothing)() for _ in range({tasks})]")
        yield f"dags test, {tasks} tasks", timed(site, "dags", "test", "wide")
        with site.running():
            yield f"dags trigger --wait, {tasks} tasks", timed(site, "dags", "trigger", "wide", "--wait")


def small():
    return lines((*files(5), *history(1000), *preview(1), *watch(3)))


def large_folder():
    return lines(files(500))


def large_history():
    return lines(history(1_000_000))


def large_dags():
    return lines((*preview(100), *watch(500)))


if __name__ == "__main__":
    report(small, large_folder, large_history, large_dags)
