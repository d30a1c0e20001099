"""The DAGs that run while faults strike. They have retries enough to outlast any of them."""

import json
import os
import signal
from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.models import BaseOperator, Variable
from airflow.triggers.temporal import TimeDeltaTrigger
from witness import FOLDER, record, wait_at, work

# With equal weights the oldest run goes first, so a steady flow of new runs starves nothing.
DEFAULTS = {"retries": 50, "retry_delay": 0, "weight_rule": "absolute"}
COMMON = {"is_paused_upon_creation": False, "default_args": DEFAULTS}
TICKS = json.loads((FOLDER / "ticks.json").read_text())


class Deferring(BaseOperator):
    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=0.1)), method_name="resume")

    def resume(self, context, event=None):
        return work(context["ti"], "max_active_tasks")


def called_back(context):
    record("callback", key=context["run_id"])


# However many runs the faults have left behind, a new one starts.
with DAG("flow", schedule=None, max_active_tasks=6, max_active_runs=1000, on_success_callback=called_back, **COMMON):

    @task
    def plain(ti):
        return work(ti, "max_active_tasks")

    @task(pool="narrow")
    def pooled(number, ti):
        return work(ti, "max_active_tasks", "pool")

    @task(max_active_tis_per_dag=2)
    def limited(number, ti):
        return work(ti, "max_active_tasks", "max_active_tis_per_dag")

    @task(pool="narrow")
    def flaky(ti):
        process = work(ti, "max_active_tasks", "pool")
        if ti.try_number == 1:
            raise ValueError("The first try fails on purpose.")
        return process

    @task
    def talkative(ti):
        ti.xcom_push("colour", Variable.get("colour", "none"))
        return work(ti, "max_active_tasks")

    middle = [pooled.expand(number=list(range(7))), limited.expand(number=list(range(5))), flaky(), talkative()]
    plain() >> [*middle, plain(), plain(), Deferring(task_id="deferring")] >> plain()

with DAG(
    "ticks",
    schedule=timedelta(seconds=TICKS["seconds"]),
    start_date=datetime.fromisoformat(TICKS["start"]),
    end_date=TICKS["end"] and datetime.fromisoformat(TICKS["end"]),
    catchup=True,
    max_active_runs=2,
    **COMMON,
):

    @task
    def tick(ti):
        return work(ti, "max_active_runs")

    tick()

with DAG("stubborn", schedule=None, **COMMON):

    @task
    def write_late(ti, run_id):
        """Until it has been cleared, each try waits; and then tries to write although it has been told to stop."""
        if (FOLDER / f"{run_id}.cleared").exists():
            return
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        record("stubborn", key=run_id)
        wait_at("stubborn")
        for write in (ti.xcom_push, Variable.set):
            try:
                write("stale", "written")
            except Exception as error:
                record("stale write", key=run_id, refusal=str(error))
            else:
                record("stale write", key=run_id, refusal="")

    write_late()

with DAG("blocked", schedule=None, **COMMON):
    task(task_id="pool", pool="closed")(print)()
    if "Celery" in os.environ.get("AIRFLOW__CORE__EXECUTOR", ""):
        task(task_id="queue", queue="unserved")(print)()
