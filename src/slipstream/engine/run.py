"""One running DAG run: the states of its tasks, and what each change leads to."""

from collections.abc import Iterable, Iterator
from copy import copy
from datetime import datetime

from slipstream.engine.graph import Graph
from slipstream.engine.node import Node, evaluate, sources_of
from slipstream.engine.past import Past, past_obstacle
from slipstream.engine.trigger_rules import FAIL, READY, SKIP, Tally, verdict
from slipstream.model.dag import TaskSpec
from slipstream.model.records import UNMAPPED, BackfillOptions, DagRecord, RunRecord, TaskKey, TaskRecord
from slipstream.model.states import FAILED, FINISHED, LIVE, PARKED, TaskState, TriggerRule
from slipstream.model.waits import Blocker

S = TaskState
_IDLE = frozenset({None, S.SCHEDULED, S.UP_FOR_RETRY, *PARKED})  # unfinished, and without a process
_GONE = "It is no longer in the DAG."

# Every move that the engine may make. Users' actions (clear, mark) rewrite rows instead, and the run is loaded anew.
_MOVES: dict[TaskState | None, frozenset[TaskState | None]] = {
    None: FINISHED | {S.SCHEDULED},
    S.SCHEDULED: FINISHED | LIVE | {None},
    S.QUEUED: FINISHED | {None, S.RUNNING},
    S.RUNNING: FINISHED | PARKED | {None, S.UP_FOR_RETRY},
    S.UP_FOR_RETRY: FINISHED | {None, S.SCHEDULED},
    S.UP_FOR_RESCHEDULE: FINISHED | {None, S.SCHEDULED},
    S.DEFERRED: FINISHED | {None, S.SCHEDULED},
    S.REMOVED: frozenset({None}),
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
        max_map_length: int,
    ) -> None:
        self.record, self.dag, self.graph, self.past, self.backfill = record, dag, graph, past, backfill
        self.nodes: dict[str, Node] = {}
        self.tasks: dict[TaskKey, TaskRecord] = {}
        self.added: dict[TaskKey, TaskRecord] = {}
        self.dropped: list[TaskRecord] = []
        self.changed: dict[TaskKey, TaskRecord] = {}
        self.waiting_on_past: set[TaskKey] = set()
        self.first_failure: str | None = None
        self._max_map_length = max_map_length
        self._unfinished: set[TaskKey] = set()
        self._under_way: set[TaskKey] = set()  # unfinished tasks that need nothing more from their parents
        self._to_examine: dict[TaskKey, None] = {}
        self._nodes_to_examine: dict[Node, None] = {}
        self._reconcile(tasks)

    def look_again(self, keys: Iterable[TaskKey]) -> None:
        self._to_examine.update(dict.fromkeys(keys))

    def examine(self, now: datetime) -> Iterator[TaskRecord]:
        """Settle the tasks whose parents have changed, and yield those that nothing in the DAG holds back."""
        while self._to_examine or self._nodes_to_examine:
            nodes, self._nodes_to_examine = self._nodes_to_examine, {}
            for node in nodes:
                if node.unfinished and not node.expanded:
                    self._expand(node, now)
                keys = ((node.task_id, index) for index in node.instances) if node.unfinished else ()
                self.look_again(key for key in keys if key not in self._under_way)
            batch, self._to_examine = self._to_examine, {}
            for key in batch:
                if (task := self.tasks.get(key)) and task.state in _IDLE and self._may_go(task, now):
                    yield task

    def move(self, task: TaskRecord, state: TaskState | None, now: datetime | None, reason: str | None = None) -> None:
        if state is not task.state and state not in _MOVES.get(task.state, ()):
            raise IllegalMoveError(f"{task} of {self.record.dag_id} {self.record.run_id} cannot become {state}")
        task.state, task.reason, task.blocker = state, reason, None
        self.changed[task.key] = task
        if state is not S.UP_FOR_RETRY:
            task.retry_at = None
        if state is not None and state in FINISHED:
            task.ended_at, task.wait = now, None
            self._count_finished(task, state)

    def explain(self, task: TaskRecord, blocker: Blocker) -> None:
        if task.blocker != blocker:
            task.blocker = blocker
            self.changed[task.key] = task

    def skip_as_chosen(self, chooser: TaskRecord, now: datetime) -> None:
        """An instance of a mapped task skips only the instances that go with it."""
        index = chooser.map_index
        for node in filter(None, map(self.nodes.get, sorted(chooser.skips or ()))):
            period = self._period(chooser.task_id, node)
            for task in list(node.instances.values()) if index == UNMAPPED else node.related(index, period):
                if task.state in _IDLE:
                    self.move(task, SKIP, now, f"Skipped by {chooser.task_id}.")

    def abandon(self, now: datetime, reason: str, *, running_become: TaskState, spare_teardowns: bool = False) -> None:
        for task in [self.tasks[key] for key in sorted(self._unfinished)]:
            spec = self.graph.tasks.get(task.task_id)
            if not (spare_teardowns and spec and spec.is_teardown):
                self.move(task, running_become if task.state in LIVE else SKIP, now, reason)

    def lengths_for(self, spec: TaskSpec) -> dict[str, int]:
        """The lengths of the results that a task is mapped over, as far as they are known."""
        sources = (self.nodes.get(task_id) for task_id in sources_of(spec.length)) if spec.length else ()
        return {
            node.task_id: length
            for node in sources
            if node and not node.unfinished and (length := node.known_length()) is not None
        }

    @property
    def is_over(self) -> bool:
        return not (self._under_way or self._to_examine or self._nodes_to_examine)

    @property
    def only_waits_on_past(self) -> bool:
        return bool(self.waiting_on_past) and len(self._under_way) == len(self.waiting_on_past)

    @property
    def stranded(self) -> list[TaskKey]:
        """In a run that is over: the tasks that wait for a parent that the run does not have."""
        return sorted(self._unfinished)

    @property
    def has_failed_leaf(self) -> bool:
        """As in Airflow, only the last tasks decide the state of a run, and teardowns only if they ask to."""

        def counts(task_id: str) -> bool:
            spec = self.graph.tasks.get(task_id)
            return spec is not None and self._has(task_id) and (not spec.is_teardown or spec.fails_run)

        failed = {task.task_id for task in self.tasks.values() if task.state in FAILED}
        return any(counts(each) and not any(map(counts, self.graph.tasks[each].downstream)) for each in failed)

    def _has(self, task_id: str) -> bool:
        """Whether the graph's task is part of this run's shape: a partial backfill leaves the others out."""
        return task_id in self.nodes or not (self.backfill and self.backfill.only_tasks is not None)

    # Instances coming and going

    def _reconcile(self, stored: Iterable[TaskRecord]) -> None:
        """Bring the stored tasks in line with the DAG as it is now."""
        graph, by_task = self.graph, dict[str, list[TaskRecord]]()
        for task in stored:
            by_task.setdefault(task.task_id, []).append(task)
        for spec in graph.tasks_for(self.record, self.dag.spec, self.backfill):
            if spec.task_id not in by_task:
                by_task[spec.task_id] = [new := TaskRecord(self.record.id, spec.task_id, max_tries=spec.retries)]
                self.added[new.key] = new
            elif all(task.state is S.REMOVED for task in by_task[spec.task_id]):
                for task in by_task[spec.task_id]:
                    self.move(task, None, None)
        in_order = sorted(by_task, key=lambda task_id: graph.position.get(task_id, -1))
        self.nodes = {task_id: Node(task_id, graph.tasks.get(task_id)) for task_id in in_order}
        for node in self.nodes.values():
            # A parent that its dates keep out of this run is waited for in vain, as in Airflow.
            node.parents.pending = sum(
                parent not in self.nodes and self._has(parent) for parent in graph.upstream.get(node.task_id, ())
            )
        for task_id, node in self.nodes.items():
            for task in by_task[task_id]:
                self._enter(node, task)
            # Its instances are counted anew if any is still to run, or if the task has become mapped or unmapped.
            odd = bool(node.spec and node.spec.length) or any(index != UNMAPPED for index in node.instances)
            node.expanded = not (odd and node.unfinished)
        self.first_failure = None
        self._nodes_to_examine = dict.fromkeys(self.nodes.values())

    def _enter(self, node: Node, task: TaskRecord) -> None:
        node.instances[task.map_index] = self.tasks[task.key] = task
        node.unfinished += 1
        self._unfinished.add(task.key)
        for tally in self._tallies_fed_by(node):
            tally.pending += 1
        if task.state in LIVE:
            self._under_way.add(task.key)
        elif task.state is not None and task.state in FINISHED:
            self._count_finished(task, task.state)
        elif node.spec and task.try_number == 0 and task.max_tries != node.spec.retries:
            task.max_tries = node.spec.retries
            self.changed[task.key] = task

    def _add(self, node: Node, index: int) -> TaskRecord:
        task = TaskRecord(
            self.record.id, node.task_id, map_index=index, max_tries=node.spec.retries if node.spec else 0
        )
        self.added[task.key] = task
        self._enter(node, task)
        return task

    def _drop_placeholder(self, node: Node, now: datetime) -> None:
        task = node.instances.get(UNMAPPED)
        if task is None or task.state not in _IDLE:
            return
        self.move(task, S.REMOVED, now, "It has been mapped.")
        if task.attempt_id is None and not task.try_number:  # nothing to remember of it
            del node.instances[UNMAPPED], self.tasks[task.key], self.changed[task.key]
            if not self.added.pop(task.key, None):
                self.dropped.append(task)

    def _expand(self, node: Node, now: datetime) -> None:
        """Give a mapped task its instances, once the tasks whose results it is mapped over have ended."""
        length = node.spec.length if node.spec else None
        sources = set(sources_of(length)) if length else set()
        if any(task_id in self.nodes and self.nodes[task_id].unfinished for task_id in sources):
            return
        node.expanded = True
        outputs = self.lengths_for(node.spec) if node.spec else {}
        if missing := sources - outputs.keys():
            node.obstacle = FAIL, f"{min(missing)} gave no list or dict to map over."
            return
        count = evaluate(length, outputs) if length else 0
        if count > self._max_map_length:
            reason = f"It is mapped over {count:,} items; [core] max_map_length is {self._max_map_length:,}."
            node.obstacle, count = (S.FAILED, reason), 0
        elif length and not count:
            node.obstacle = SKIP, "It is mapped over nothing."
        if count and node.spec and node.spec.mapped_group:
            node.group_sizes = {group: evaluate(each, outputs) for group, each in node.spec.outer_groups.items()}
            node.group_sizes[node.spec.mapped_group] = count
        for index in range(count) if count else [UNMAPPED]:
            if index not in node.instances:
                self._add(node, index)
        for index, task in list(node.instances.items()):
            if index >= count and task.state in _IDLE:
                self.move(task, S.REMOVED, now, "The task is now mapped over fewer items.")
        if count:
            self._drop_placeholder(node, now)
        self._nodes_to_examine.update(dict.fromkeys(self._children(node)))

    # Parents and children

    def _children(self, node: Node) -> Iterator[Node]:
        return filter(None, map(self.nodes.get, node.spec.downstream if node.spec else ()))

    def _period(self, parent: str, child: Node) -> int | None:
        """Across nested mapped groups, instances go together if their indexes are the same modulo this."""
        if not child.group_sizes or parent not in self.graph.tasks or self.graph.by_index(parent, child.task_id):
            return None
        return child.group_sizes.get(self.graph.shared_group(parent, child.task_id))

    def _tallies_fed_by(self, node: Node) -> Iterator[Tally]:
        for child in self._children(node):
            if not self.graph.shared_group(node.task_id, child.task_id):
                yield child.parents
                if node.spec and node.spec.is_setup:
                    yield child.setups

    def _count_finished(self, task: TaskRecord, state: TaskState) -> None:
        key, node = task.key, self.nodes[task.task_id]
        self._unfinished.discard(key)
        self._under_way.discard(key)
        self.waiting_on_past.discard(key)
        node.count_finished()
        if state is S.FAILED:
            self.first_failure = self.first_failure or task.task_id
        for child in self._children(node):
            if not self.graph.shared_group(node.task_id, child.task_id):
                if node.spec and node.spec.is_setup:
                    child.setups.count(state)
                if child.parents.count(state):
                    self._nodes_to_examine[child] = None
            elif task.map_index == UNMAPPED or not child.group_sizes:
                self._nodes_to_examine[child] = None
            else:
                self.look_again(each.key for each in child.related(task.map_index, self._period(node.task_id, child)))
        if not node.unfinished:
            waiting = map(self.nodes.get, self.graph.also_waiting_for.get(node.task_id, ()))
            self._nodes_to_examine.update(dict.fromkeys(filter(None, waiting)))

    def _may_go(self, task: TaskRecord, now: datetime) -> bool:
        node = self.nodes[task.task_id]
        spec = node.spec
        if spec is None:
            self.move(task, S.REMOVED, now, _GONE)
            return False
        decided, reason = self._verdict(node, spec, task)
        if decided is None:
            self._under_way.discard(task.key)
            if task.state is S.SCHEDULED or task.state in PARKED or (task.state is None and task.reason):
                task.wait = None  # its parents are running again, so it will start afresh
                self.move(task, None, now)
            return False
        self._under_way.add(task.key)
        if (decided is READY or (decided is SKIP and spec.past_before_skipping)) and self._held_by_past(task, now):
            return False
        if decided is not READY:
            self.move(task, decided, now, reason)
        return decided is READY

    def _verdict(self, node: Node, spec: TaskSpec, task: TaskRecord) -> tuple[TaskState | None, str | None]:
        if not node.expanded:
            return None, None
        if node.obstacle and node.obstacle[0] is not FAIL:
            return node.obstacle
        parents, setups = node.parents, node.setups
        if spec.mapped_group:
            parents, setups = copy(parents), copy(setups)
            for parent in filter(None, map(self.nodes.get, self.graph.upstream[spec.task_id])):
                if self.graph.shared_group(parent.task_id, spec.task_id):
                    for state in parent.states_for(task.map_index, self._period(parent.task_id, node)):
                        for tally in (parents, setups) if parent.spec and parent.spec.is_setup else (parents,):
                            tally.include(state)
        for setup in filter(None, map(self.nodes.get, () if spec.is_teardown else spec.setups)):
            if setup.task_id not in self.graph.upstream[spec.task_id] and spec.trigger_rule is not TriggerRule.ALWAYS:
                outcomes = setup.tally(task.map_index if spec.mapped_group else None, self._period(setup.task_id, node))
                ready = verdict(TriggerRule.ALL_SUCCESS, outcomes)
                if ready is not READY:
                    return ready, f"Its setup task, {setup.task_id}, did not succeed."
        decided = verdict(spec.trigger_rule, parents, setups)
        if decided is not READY:
            return decided, f"Its trigger rule, {spec.trigger_rule}, cannot be met."
        if chooser := self._skipped_by(node, task):
            return SKIP, f"Skipped by {chooser}."
        return node.obstacle or (READY, None)

    def _skipped_by(self, own: Node, task: TaskRecord) -> str | None:
        """A branch that was not taken stays so when its tasks are cleared without the task that chose."""
        for node in filter(None, map(self.nodes.get, self.graph.upstream[task.task_id])):
            for parent in node.counterparts(task.map_index, self._period(node.task_id, own)):
                if parent.skips and task.task_id in parent.skips:
                    return parent.task_id
        return None

    def _held_by_past(self, task: TaskRecord, now: datetime) -> bool:
        exempt_until = self.backfill.ignore_past_until if self.backfill else None
        past = None if task.wait or (exempt_until and self.record.date <= exempt_until) else self.past
        obstacle = past_obstacle(self.graph.tasks[task.task_id], past, self.dag.spec, self.dag.rules)
        if obstacle is None:
            self.waiting_on_past.discard(task.key)
            return False
        self.waiting_on_past.add(task.key)
        if task.state is not None or task.reason != obstacle:
            self.move(task, None, now, obstacle)
        return True
