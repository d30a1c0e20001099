"""One running DAG run: the states of its tasks, and what each change leads to."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from slipstream.engine.graph import Graph
from slipstream.engine.past import Past, past_obstacle
from slipstream.engine.trigger_rules import READY, SKIP, Tally, verdict
from slipstream.model.records import BackfillOptions, DagRecord, RunRecord, TaskRecord
from slipstream.model.states import FAILED, FINISHED, TaskState

S = TaskState
_NOT_STARTED = frozenset({None, S.SCHEDULED, S.UP_FOR_RETRY})
_ENDS = {S.SUCCESS, S.SKIPPED, S.FAILED}

# Every move that the engine may make. Users' actions (clear, mark) rewrite rows instead, and the run is loaded anew.
_MOVES: dict[TaskState | None, set[TaskState | None]] = {
    None: {S.SCHEDULED, S.SUCCESS, S.SKIPPED, S.UPSTREAM_FAILED, S.REMOVED},
    S.SCHEDULED: {None, S.RUNNING, S.SUCCESS, S.SKIPPED, S.UPSTREAM_FAILED, S.REMOVED},
    S.UP_FOR_RETRY: {None, S.SCHEDULED, S.SUCCESS, S.SKIPPED, S.UPSTREAM_FAILED, S.REMOVED},
    S.RUNNING: {None, S.UP_FOR_RETRY, S.REMOVED, *_ENDS},
    S.REMOVED: {None},
}


class IllegalMoveError(Exception):
    """A fault of the engine's own."""


class ActiveRun:
    def __init__(
        self,
        record: RunRecord,
        dag: DagRecord,
        graph: Graph,
        tasks: Iterable[TaskRecord],
        past: Past | None,
        backfill: BackfillOptions | None,
    ) -> None:
        self.record, self.dag, self.graph, self.past, self.backfill = record, dag, graph, past, backfill
        self.tasks = {task.task_id: task for task in tasks}
        self.added: list[TaskRecord] = []
        self.changed: dict[str, TaskRecord] = {}
        self.waiting_on_past: set[str] = set()
        self.first_failure: str | None = None
        self._tallies: dict[str, Tally] = {}
        self._unfinished: set[str] = set()
        self._under_way: set[str] = set()  # unfinished tasks that need nothing more from their parents
        self._to_examine: dict[str, None] = {}
        self._reconcile()

    def look_again(self, task_ids: Iterable[str]) -> None:
        self._to_examine.update(dict.fromkeys(task_ids))

    def examine(self, now: datetime) -> Iterator[TaskRecord]:
        """Settle the tasks whose parents have changed, and yield those that nothing in the DAG holds back."""
        while self._to_examine:
            batch, self._to_examine = self._to_examine, {}
            for task_id in batch:
                task = self.tasks[task_id]
                if task.state in _NOT_STARTED and self._may_go(task, now):
                    yield task

    def move(self, task: TaskRecord, state: TaskState | None, now: datetime | None, reason: str | None = None) -> None:
        if state is not task.state and state not in _MOVES.get(task.state, ()):
            raise IllegalMoveError(f"{task} of {self.record.dag_id} {self.record.run_id} cannot become {state}")
        task.state, task.reason = state, reason
        self.changed[task.task_id] = task
        if state is not S.UP_FOR_RETRY:
            task.retry_at = None
        if state is not None and state in FINISHED:
            task.ended_at = now
            self._count_finished(task.task_id, state)

    def explain(self, task: TaskRecord, reason: str | None) -> None:
        if task.reason != reason:
            task.reason = reason
            self.changed[task.task_id] = task

    def skip(self, task_ids: Iterable[str], now: datetime, reason: str) -> None:
        for task_id in task_ids:
            if (task := self.tasks.get(task_id)) and task.state in _NOT_STARTED:
                self.move(task, SKIP, now, reason)

    def abandon(self, now: datetime, reason: str, *, running_become: TaskState) -> None:
        for task in [self.tasks[task_id] for task_id in sorted(self._unfinished)]:
            self.move(task, running_become if task.state is S.RUNNING else SKIP, now, reason)

    @property
    def is_over(self) -> bool:
        return not self._under_way and not self._to_examine

    @property
    def only_waits_on_past(self) -> bool:
        return bool(self.waiting_on_past) and len(self._under_way) == len(self.waiting_on_past)

    @property
    def stranded(self) -> list[str]:
        """In a run that is over: the tasks that wait for a parent that the run does not have."""
        return sorted(self._unfinished)

    @property
    def failed_leaves(self) -> list[str]:
        """As in Airflow, only the last tasks decide the state of a run."""
        return [
            task_id
            for task_id, task in self.tasks.items()
            if task.state in FAILED
            and (spec := self.graph.tasks.get(task_id))
            and not any(self._has(child) for child in spec.downstream)
        ]

    def _has(self, task_id: str) -> bool:
        """Whether the graph's task is part of this run's shape: a partial backfill leaves the others out."""
        return task_id in self.tasks or not (self.backfill and self.backfill.only_tasks is not None)

    def _reconcile(self) -> None:
        """Bring the stored tasks in line with the DAG as it is now."""
        for spec in self.graph.tasks_for(self.record, self.dag.spec, self.backfill):
            task = self.tasks.get(spec.task_id)
            if task is None:
                task = self.tasks[spec.task_id] = TaskRecord(self.record.id, spec.task_id, max_tries=spec.retries)
                self.added.append(task)
            elif task.state is S.REMOVED:
                self.move(task, None, None)
            if task.try_number == 0 and task.max_tries != spec.retries:
                task.max_tries = spec.retries
                self.changed[task.task_id] = task
        for task_id, task in self.tasks.items():
            if task_id in self.graph.tasks:
                self._tallies[task_id] = Tally(sum(map(self._has, self.graph.upstream[task_id])))
            elif task.state in _NOT_STARTED:
                self.move(task, S.REMOVED, None, "It is no longer in the DAG.")
            if task.state not in FINISHED:
                self._unfinished.add(task_id)
            if task.state is S.RUNNING:
                self._under_way.add(task_id)
        for task_id, task in self.tasks.items():
            if task.state is not None and task.state in FINISHED:
                self._count_finished(task_id, task.state)
        self.first_failure = None
        self._to_examine = {task_id: None for task_id in self.graph.tasks if task_id in self._unfinished}

    def _count_finished(self, task_id: str, state: TaskState) -> None:
        self._unfinished.discard(task_id)
        self._under_way.discard(task_id)
        self.waiting_on_past.discard(task_id)
        if state is S.FAILED:
            self.first_failure = self.first_failure or task_id
        spec = self.graph.tasks.get(task_id)
        for child in spec.downstream if spec else ():
            if child in self._tallies:
                self._tallies[child].count(state)
                if child not in self._under_way:
                    self._to_examine[child] = None

    def _may_go(self, task: TaskRecord, now: datetime) -> bool:
        task_id = task.task_id
        spec = self.graph.tasks.get(task_id)
        if spec is None:
            self.move(task, S.REMOVED, now, "It is no longer in the DAG.")
            return False
        decided = verdict(spec.trigger_rule, self._tallies[task_id])
        if decided is None:
            self._under_way.discard(task_id)
            if task.state is S.SCHEDULED or (task.state is None and task.reason):
                self.move(task, None, now)
            return False
        reason = f"Its trigger rule, {spec.trigger_rule}, cannot be met."
        if decided is READY and (chooser := self._skipped_by(task_id)):
            decided, reason = SKIP, f"Skipped by {chooser}."
        self._under_way.add(task_id)
        if (decided is READY or (decided is SKIP and spec.past_before_skipping)) and self._held_by_past(task, now):
            return False
        if decided is not READY:
            self.move(task, decided, now, reason)
        return decided is READY

    def _skipped_by(self, task_id: str) -> str | None:
        """A branch that was not taken stays so when its tasks are cleared without the task that chose."""
        for parent_id in self.graph.upstream[task_id]:
            parent = self.tasks.get(parent_id)
            if parent and parent.skips and task_id in parent.skips:
                return parent_id
        return None

    def _held_by_past(self, task: TaskRecord, now: datetime) -> bool:
        exempt_until = self.backfill.ignore_past_until if self.backfill else None
        past = None if exempt_until and self.record.date <= exempt_until else self.past
        obstacle = past_obstacle(self.graph.tasks[task.task_id], past, self.dag.spec, self.dag.rules)
        if obstacle is None:
            self.waiting_on_past.discard(task.task_id)
            return False
        self.waiting_on_past.add(task.task_id)
        if task.state is not None or task.reason != obstacle:
            self.move(task, None, now, obstacle)
        return True
