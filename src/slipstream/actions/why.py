"""Why a DAG, a run or a task is where it is: its own reason, then whatever is in its way, each with a remedy."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from shlex import join

from msgspec import Struct
from sqlalchemy import Connection

from slipstream.actions.lookup import find_dag, find_run, graph_of
from slipstream.actions.status import Status
from slipstream.engine.new_runs import upcoming
from slipstream.model.errors import NotFoundError
from slipstream.model.records import UNMAPPED, AttemptRecord, DagRecord, RunRecord, TaskRecord
from slipstream.model.states import FAILED, FINISHED, DagStatus, RunState, TaskState
from slipstream.model.waits import Blocker
from slipstream.store import dags, runs, tasks

_MOST_NAMED = 5


class Reason(Struct):
    dag_id: str
    run_id: str | None
    task_id: str | None
    map_index: int
    state: str | None
    reason: str
    remedy: str = ""


def explain(
    tx: Connection,
    status: Status,
    dag_id: str,
    run_id: str | None = None,
    task_id: str | None = None,
    map_index: int | None = None,
    *,
    may_see: Callable[[str], bool] = lambda _: True,
) -> list[Reason]:
    """The first is the answer, and the others lead to its cause. Other DAGs are named only if the asker `may_see`."""
    inquiry = _Inquiry(tx, status, find_dag(tx, dag_id), may_see)
    if run_id is None:
        return list(inquiry.of_dag())
    run = find_run(tx, dag_id, run_id)
    return list(inquiry.of_run(run) if task_id is None else inquiry.of_task(run, task_id, map_index))


class _Inquiry:
    def __init__(self, tx: Connection, status: Status, dag: DagRecord, may_see: Callable[[str], bool]) -> None:
        self._tx, self._status, self._dag, self._may_see = tx, status, dag, may_see

    def of_dag(self) -> Iterator[Reason]:
        dag, status = self._dag, self._status
        reason, remedy = status.of_dag(dag), ""
        following = next(upcoming(dag, status.now), None)
        if dag.status is DagStatus.BROKEN and (file := dags.get_file(self._tx, dag.fileloc)) and file.error:
            reason, remedy = f"Its file does not load. {file.error.splitlines()[0]}", "Mend the file."
        elif not status.held(dag) and not (following and following.due <= status.now):
            remedy = f"To run it now: {_command('dags', 'trigger', dag.dag_id)}"
        state = "paused" if dag.paused and dag.status is DagStatus.ACTIVE else dag.status
        yield Reason(dag.dag_id, None, None, UNMAPPED, state, reason, remedy)
        latest = [run for run in runs.newest(self._tx, dag.dag_id, 1) if run.state is RunState.FAILED]
        unfinished = [] if status.held(dag) else runs.unfinished(self._tx, dag.dag_id)
        for run in sorted(unfinished, key=lambda each: (each.state is RunState.QUEUED, each.date))[:1] or latest:
            yield from self.of_run(run)

    def of_run(self, run: RunRecord) -> Iterator[Reason]:
        reason, remedy = self._status.of_run(self._dag, run), ""
        if self._status.waits_for_other_runs(self._dag, run):
            ahead = [each for each in runs.unfinished(self._tx, run.dag_id) if each.state is RunState.RUNNING]
            ahead.sort(key=lambda each: each.date)
            reason += f" Running: {_some([each.run_id for each in ahead])}." if ahead else ""
            yield self._about(run, None, reason, "Wait, raise max_active_runs, or end one of those runs.")
            for other in ahead[:1]:
                yield from self.of_run(other)
            return
        if run.state is RunState.FAILED:
            remedy = f"Once the cause is mended: {_command('dags', 'resume', run.dag_id, run.run_id)}"
        if run.state is RunState.SUCCESS or (reason and run.state is not RunState.FAILED):
            yield self._about(run, None, reason or "It succeeded.")
            return
        every = self._status.of_tasks(self._dag, run)
        done = sum(task.state in FINISHED for task, _ in every)
        progress = "It failed." if run.state is RunState.FAILED else f"{done:,} of its {len(every):,} tasks have ended."
        yield self._about(run, None, reason or progress, remedy)
        yield from self._causes(run, every)

    def of_task(self, run: RunRecord, task_id: str, map_index: int | None) -> Iterator[Reason]:
        every = self._status.of_tasks(self._dag, run)
        own = [each for each in every if each[0].task_id == task_id and map_index in (None, each[0].map_index)]
        if not own:
            name = task_id if map_index is None else f"{task_id}[{map_index}]"
            raise NotFoundError(f"task in run {run.run_id} named", name, (task.task_id for task, _ in every))
        task, reason = min(own, key=lambda each: (each[0].state in FINISHED, each[0].state not in FAILED))
        yield self._about_task(run, task, reason)
        if task.state not in FINISHED and self._status.waits_for_other_runs(self._dag, run):
            yield from self.of_run(run)
        elif task.state in (None, TaskState.UPSTREAM_FAILED) and not self._status.held(self._dag):
            above = graph_of(self._tx, run).relatives([task_id], upstream=True) - {task_id}
            yield from self._causes(run, [each for each in every if each[0].task_id in above])

    def _causes(self, run: RunRecord, among: list[tuple[TaskRecord, str]]) -> Iterator[Reason]:
        """The tasks that have failed, or that wait for something other than their parents."""
        found = [
            (task, reason)
            for task, reason in among
            if task.state is TaskState.FAILED or (task.state not in FINISHED and (task.state or task.reason))
        ]
        found.sort(key=lambda each: each[0].state is TaskState.RUNNING)
        return (self._about_task(run, task, reason) for task, reason in found[:_MOST_NAMED])

    def _about_task(self, run: RunRecord, task: TaskRecord, reason: str) -> Reason:
        index = ("--map-index", str(task.map_index)) if task.map_index >= 0 else ()
        log = _command("tasks", "logs", run.dag_id, task.task_id, run.run_id, *index)
        remedy = ""
        if task.state is TaskState.RUNNING:
            reason, remedy = f"It has been running since {_time(task.started_at)}.", f"Watch it: {log} --follow"
        elif task.state is TaskState.FAILED:
            reason, remedy = reason or "It failed.", f"Read its log: {log}"
        elif task.state is TaskState.UPSTREAM_FAILED:
            reason = reason or "A task before it failed."
            remedy = f"Once that is mended: {_command('dags', 'resume', run.dag_id, run.run_id)}"
        elif task.retry_at:
            pattern = f"^{re.escape(task.task_id)}$"
            remedy = (
                f"To try now: {_command('tasks', 'clear', run.dag_id, '--run-id', run.run_id, '-t', pattern, *index)}"
            )
        elif (blocker := self._status.blocker_of(self._dag, run, task)) and (remedy := _remedy_for(blocker)):
            holders = self._holders(run, task, blocker)
            reason += f" Held by: {holders}." if holders else ""
        elif earlier := self._awaited_past(run, task):
            remedy = f"See what holds that run: {_command('why', run.dag_id, earlier.run_id)}"
        return self._about(run, task, reason or f"It ended as {task.state}.", remedy)

    def _awaited_past(self, run: RunRecord, task: TaskRecord) -> RunRecord | None:
        """The engine gives a task that has no state a reason only if its past holds it."""
        if task.state or not (task.reason and run.logical_date) or self._status.of_run(self._dag, run):
            return None
        catchup = self._dag.rules.catchup(self._dag.spec)
        return runs.previous(self._tx, run.dag_id, run.logical_date, without_manual=catchup)

    def _holders(self, run: RunRecord, task: TaskRecord, blocker: Blocker) -> str:
        def holds(attempt: AttemptRecord) -> bool:
            same_dag, same_run = attempt.dag_id == run.dag_id, attempt.run == run.id
            same_task = attempt.task_id == task.task_id
            return {
                "pool": attempt.pool == blocker.pool,
                "max_active_tasks": same_run if self._dag.rules.task_limit_is_per_run else same_dag,
                "max_active_tis_per_dag": same_dag and same_task,
                "max_active_tis_per_dagrun": same_run and same_task,
            }.get(blocker.kind, True)

        holding = sorted(filter(holds, tasks.live_attempts(self._tx)), key=lambda each: each.started_at)
        return _some([self._name(each) for each in holding])

    def _name(self, attempt: AttemptRecord) -> str:
        name = f"{attempt.dag_id}.{attempt.task_id}" if self._may_see(attempt.dag_id) else "a task of another DAG"
        return f"{name} (since {_time(attempt.started_at)})"

    def _about(self, run: RunRecord, task: TaskRecord | None, reason: str, remedy: str = "") -> Reason:
        task_id, map_index = task.key if task else (None, UNMAPPED)
        return Reason(run.dag_id, run.run_id, task_id, map_index, (task or run).state, reason, remedy)


def _remedy_for(blocker: Blocker) -> str:
    """Empty if other tasks of the user's are not what is in the way."""
    if blocker.pool is None:
        return "" if blocker.kind == "instance" else f"Wait, or raise {blocker.kind}."
    if blocker.size is None or blocker.needed > blocker.size:
        return ""
    return f"Wait, or give the pool more slots: {_command('pools', 'set', blocker.pool, 'SLOTS', 'DESCRIPTION')}"


def _command(*words: str) -> str:
    return join(("slipstream", *words))


def _time(moment: datetime | None) -> str:
    return moment.isoformat(timespec="seconds") if moment else "an unknown time"


def _some(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")
