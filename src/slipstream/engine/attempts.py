"""What an attempt holds while it lives, and what its end means for its task."""

from dataclasses import dataclass
from datetime import datetime

from slipstream.engine.decisions import Decisions
from slipstream.engine.limits import Claim
from slipstream.engine.retries import retry_delay
from slipstream.engine.run import ActiveRun
from slipstream.model.dag import TaskSpec
from slipstream.model.jobs import AttemptJob, Outcome, Stop, new_job_id
from slipstream.model.records import AttemptRecord, CallbackRecord, DagRecord, TaskRecord
from slipstream.model.states import TaskState


@dataclass(slots=True)
class LiveAttempt:
    record: AttemptRecord
    claims: tuple[Claim, ...]
    stop: Stop | None = None  # set once it no longer counts


def claims_of(
    dag_id: str,
    run: int,
    task_id: str,
    pool: str,
    slots: int,
    dag: DagRecord | None = None,
    spec: TaskSpec | None = None,
) -> tuple[Claim, ...]:
    """Every gate is counted whether or not it has a limit, so that a limit added later holds from the start."""
    task_limit = dag.spec.max_active_tasks if dag else None
    per_run = dag is not None and dag.rules.task_limit_is_per_run
    return (
        Claim(("pool", pool), slots),
        Claim(("instance", (run, task_id)), limit=1),
        Claim(("max_active_tasks", dag_id), limit=None if per_run else task_limit),
        Claim(("max_active_tasks", run), limit=task_limit if per_run else None),
        Claim(("max_active_tis_per_dag", (dag_id, task_id)), limit=spec.max_active_per_dag if spec else None),
        Claim(("max_active_tis_per_dagrun", (run, task_id)), limit=spec.max_active_per_run if spec else None),
    )


def job_for(run: ActiveRun, attempt: AttemptRecord, ready_at: datetime) -> AttemptJob:
    dag, spec = run.dag, run.graph.tasks.get(attempt.task_id)
    task, priority = run.tasks[attempt.task_id], spec.priority if spec else 1
    return AttemptJob(attempt.id, dag.fileloc, dag.rules, run.record, task, priority, attempt.pool, ready_at)


def conclude(
    run: ActiveRun, task: TaskRecord, outcome: Outcome, now: datetime, max_retry_delay: float, out: Decisions
) -> None:
    spec = run.graph.tasks.get(task.task_id)
    retrying = outcome.state is TaskState.FAILED and outcome.retriable and task.may_retry
    if retrying and spec:
        run.move(task, TaskState.UP_FOR_RETRY, now, outcome.reason)
        delay = retry_delay(spec, task.try_number, seed=run.record.run_id, ceiling=max_retry_delay)
        task.ended_at, task.retry_at = outcome.ended_at, outcome.ended_at + delay
        run.look_again([task.task_id])
    else:
        task.skips = outcome.skips
        run.skip(sorted(outcome.skips or ()), now, f"Skipped by {task.task_id}.")
        run.move(task, outcome.state, outcome.ended_at, outcome.reason)
    if outcome.xcoms:
        out.xcoms[task.run, task.task_id] = outcome.xcoms
    if (outcome.lost or outcome.not_in_file) and spec and spec.has_failure_callbacks:
        out.callbacks.append(
            CallbackRecord(
                new_job_id(now),
                task.run,
                run.dag.dag_id,
                "retry" if retrying else "failure",
                outcome.reason or "",
                task.task_id,
            )
        )
