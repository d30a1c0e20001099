"""Starting a task, what it holds while its process lives, and what the end of that process means for it."""

from dataclasses import dataclass
from datetime import datetime

from slipstream.engine.decisions import Decisions
from slipstream.engine.limits import Claim
from slipstream.engine.retries import retry_delay
from slipstream.engine.run import ActiveRun
from slipstream.model.dag import TaskSpec
from slipstream.model.jobs import AttemptJob, Outcome, Stop, new_job_id
from slipstream.model.records import AttemptRecord, CallbackEvent, CallbackRecord, DagRecord, TaskRecord
from slipstream.model.states import PARKED, TaskState


@dataclass(slots=True)
class LiveAttempt:
    record: AttemptRecord
    claims: tuple[Claim, ...]
    since: datetime  # when its process was started
    stop: Stop | None = None  # set once it no longer counts


def claims_of(
    dag_id: str,
    task: TaskRecord | AttemptRecord,
    pool: str,
    slots: int,
    dag: DagRecord | None = None,
    spec: TaskSpec | None = None,
) -> tuple[Claim, ...]:
    """Every gate is counted whether or not it has a limit, so that a limit added later holds from the start."""
    run, task_id = task.run, task.task_id
    task_limit = dag.spec.max_active_tasks if dag else None
    per_run = dag is not None and dag.rules.task_limit_is_per_run
    return (
        Claim(("pool", pool), slots),
        Claim(("instance", (run, task_id, task.map_index)), limit=1),
        Claim(("max_active_tasks", dag_id), limit=None if per_run else task_limit),
        Claim(("max_active_tasks", run), limit=task_limit if per_run else None),
        Claim(("max_active_tis_per_dag", (dag_id, task_id)), limit=spec.max_active_per_dag if spec else None),
        Claim(("max_active_tis_per_dagrun", (run, task_id)), limit=spec.max_active_per_run if spec else None),
    )


def pool_of(run: ActiveRun, spec: TaskSpec) -> str:
    return (run.backfill and run.backfill.pool) or spec.pool


def claims_while_parked(run: ActiveRun, task: TaskRecord, counting_pools: set[str]) -> tuple[Claim, ...]:
    """`counting_pools` are those with include_deferred."""
    spec = run.graph.tasks[task.task_id].on_try(task.try_number)
    pool = pool_of(run, spec)
    kept = {"pool"} if pool in counting_pools else set()
    if run.dag.rules.deferred_tasks_count_as_active:
        kept |= {"max_active_tis_per_dag", "max_active_tis_per_dagrun"}
    claims = claims_of(run.dag.dag_id, task, pool, spec.pool_slots) if task.state is TaskState.DEFERRED else ()
    return tuple(claim for claim in claims if claim.gate[0] in kept)


def begin(run: ActiveRun, task: TaskRecord, now: datetime, state: TaskState) -> AttemptRecord:
    """A new try; or, for a task that has been waiting, the next leg of the same try."""
    if task.resumes:
        task.leg += 1
    else:
        task.try_number, task.leg = task.try_number + 1, 0
        task.attempt_id, task.started_at = new_job_id(now), now
    assert task.attempt_id and task.started_at
    task.ended_at = task.skips = task.length = None
    if run.backfill and run.backfill.no_retries:
        task.max_tries = task.try_number - 1
    run.move(task, state, now)
    spec = run.graph.tasks[task.task_id].on_try(task.try_number)
    return AttemptRecord(
        task.attempt_id,
        task.run,
        run.dag.dag_id,
        task.task_id,
        task.try_number,
        pool_of(run, spec),
        spec.pool_slots,
        task.started_at,
        state=state,
        map_index=task.map_index,
        leg=task.leg,
    )


def job_for(run: ActiveRun, attempt: AttemptRecord, ready_at: datetime) -> AttemptJob:
    dag, spec = run.dag, run.graph.tasks.get(attempt.task_id)
    spec = spec and spec.on_try(attempt.try_number)
    task, priority = run.tasks[attempt.task_id, attempt.map_index], spec.priority if spec else 1
    lengths = run.lengths_for(spec) if spec else {}
    return AttemptJob(
        attempt.job_id,
        dag.fileloc,
        dag.rules,
        run.record,
        task,
        priority,
        attempt.pool,
        ready_at,
        lengths,
        spec.queue if spec else "",
    )


def conclude(
    run: ActiveRun, task: TaskRecord, outcome: Outcome, now: datetime, max_retry_delay: float, out: Decisions
) -> None:
    spec = run.graph.tasks.get(task.task_id)
    retrying = outcome.state is TaskState.FAILED and outcome.retriable and task.may_retry
    task.wait, task.label = outcome.wait, outcome.label or task.label
    if outcome.state in PARKED and outcome.wait:
        run.move(task, outcome.state, now, f"Waits for {outcome.wait.what}.")
        run.look_again([task.key])
    elif retrying and spec:
        run.move(task, TaskState.UP_FOR_RETRY, now, outcome.reason)
        delay = retry_delay(
            spec, task.try_number, seed=f"{run.record.run_id}/{task.map_index}", ceiling=max_retry_delay
        )
        task.ended_at, task.retry_at = outcome.ended_at, outcome.ended_at + delay
        run.look_again([task.key])
    else:
        task.skips, task.length = outcome.skips, outcome.length
        run.skip_as_chosen(task, now)
        run.move(task, outcome.state, outcome.ended_at, outcome.reason)
    if outcome.xcoms:
        out.xcoms[task.run, task.task_id, task.map_index] = outcome.xcoms
    if outcome.assets and outcome.state is TaskState.SUCCESS:
        out.asset_updates.append((run.record, task, outcome.assets))
    if (outcome.lost or outcome.not_in_file) and spec and spec.has_failure_callbacks:
        event: CallbackEvent = "retry" if retrying else "failure"
        out.callbacks.append(
            CallbackRecord(new_job_id(now), task.run, run.dag.dag_id, event, outcome.reason or "", *task.key)
        )
