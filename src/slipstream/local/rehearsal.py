"""A whole run in this process, decided by the same engine as a real one."""

import asyncio
import copy
import os
import re
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from slipstream.engine.engine import Engine
from slipstream.engine.graph import Graph
from slipstream.engine.new_runs import checked_conf, manual_run
from slipstream.local.port import LocalPort
from slipstream.model.clock import utcnow
from slipstream.model.dag import Named, ParsedDag, Window
from slipstream.model.jobs import AttemptJob, CallbackJob, Outcome, TriggerJob
from slipstream.model.records import DagRecord, PoolRecord, RunRecord
from slipstream.model.states import RUN_FINISHED, RunState
from slipstream.model.waits import Wait, Wakening
from slipstream.runtime.attempt import Progress, instance_for, run_attempt
from slipstream.runtime.callbacks import log, run_callback
from slipstream.runtime.describe import describe
from slipstream.runtime.logs import log_to_stdout
from slipstream.runtime.triggers import first_wakening
from slipstream.sdk.dag import DAG
from slipstream.sdk.dagrun import DagRun


def unstored_run(dag: DAG, parsed: ParsedDag, date: datetime | None, conf: Mapping[str, Any] | None) -> RunRecord:
    record = DagRecord(dag.dag_id, dag.fileloc, parsed.spec, parsed.version, dag.rules)
    now = utcnow()
    run = manual_run(record, date or now, None, date or now, checked_conf(parsed.spec, conf))
    run.state, run.queued_at, run.started_at = RunState.RUNNING, now, now
    return run


def rehearse(
    port: LocalPort,
    dag: DAG,
    *,
    date: datetime | None = None,
    conf: Mapping[str, Any] | None = None,
    connections_file: str | None = None,
    variables_file: str | None = None,
    mark_success: str | re.Pattern[str] | None = None,
) -> DagRun:
    """One task at a time. Pools, the previous run and the tasks' dates do not apply, and retries come at once."""
    log_to_stdout(port.settings)
    port.load_secrets(variables_file, connections_file)
    parsed = describe(dag)
    run = unstored_run(dag, parsed, date, conf)
    port.run, port.tasks, port.xcoms = (run.dag_id, run.run_id), {}, {}
    spec = replace(
        parsed.spec,
        schedule=Named("never"),
        window=Window(),
        task_windows={},
        max_active_tasks=1,
        deadlines=(),
        assets=None,
        announces_start=False,
    )
    graph = Graph(
        replace(
            task,
            retry_delay=0.0,
            does_nothing=task.does_nothing or _matches(mark_success, task.task_id),
            max_active_per_dag=None,
            max_active_per_run=None,
            later_tries=(),
        )
        for task in parsed.tasks
    )
    engine = Engine(parallelism=1, max_retry_delay=0, max_map_length=port.settings.integer("core", "max_map_length"))
    engine.put_pools(PoolRecord(task.pool, -1) for task in parsed.tasks)
    engine.put_dag(DagRecord(dag.dag_id, dag.fileloc, spec, parsed.version, dag.rules, paused=False), graph)
    engine.put_run(run, [], None)
    while run.state not in RUN_FINISHED:
        decided = engine.advance(utcnow())
        port.tasks |= {task.key: task for task in decided.new_tasks.values()}
        for task in decided.dropped_tasks:
            del port.tasks[task.key]
        for _, job in decided.started:
            outcome = run_here(port, dag, job, Progress())
            if outcome.wait:
                outcome.wait.ended = sit_out(outcome.wait, job)
            engine.attempt_ended(outcome, utcnow())
        for callback in decided.callbacks:
            run_callback(dag, CallbackJob(callback.id, dag.fileloc, dag.rules, run, None, callback))
    log.info("Run %s of %s ended as %s. %s", run.run_id, run.dag_id, run.state, run.reason or "")
    return DagRun(run, dag)


def run_here(port: LocalPort, dag: DAG, job: AttemptJob, progress: Progress, *, test_mode: bool = False) -> Outcome:
    """As in Airflow, `test_mode` is on for a single task and off for a whole run."""
    task_id, environment = job.task.task_id, dict(os.environ)
    log.info("Task %s, try %d", task_id, job.task.try_number)
    if not job.task.leg:
        port.xcoms = {name: value for name, value in port.xcoms.items() if name[0] != job.task.key}
    ti = instance_for(dag, job)
    ti.task = copy.copy(ti.task)  # rendering replaces its fields, and the DAG may be run again
    ti.test_mode = test_mode
    try:
        outcome = run_attempt(ti, job.id, progress)
    finally:
        for name in [name for name in os.environ if name.startswith("AIRFLOW_CTX_") and name not in environment]:
            del os.environ[name]
    for key, value in outcome.xcoms.items():
        port.push(job.task.key, key, value)
    log.info("Task %s ended as %s. %s", task_id, outcome.state, outcome.reason or "")
    return outcome


def sit_out(wait: Wait, job: AttemptJob) -> Wakening:
    """Wait here for what the scheduler would wait for. It tells this process nothing, and nobody can be asked here."""
    seconds = max((wait.until - utcnow()).total_seconds(), 0) if wait.until else None
    if wait.trigger:
        trigger = first_wakening(TriggerJob(job.id, wait.trigger, job.run, job.task))
        try:
            return asyncio.run(asyncio.wait_for(trigger, seconds))
        except TimeoutError:
            return wait.at_time
    if not wait.approval:
        time.sleep(min(seconds or 0, 1) if wait.topics else seconds or 0)
    return wait.at_time


def _matches(pattern: str | re.Pattern[str] | None, task_id: str) -> bool:
    return pattern is not None and re.fullmatch(pattern, task_id) is not None
