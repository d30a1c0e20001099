"""The state of DAGs, runs and tasks, each with the reason that it waits or ended as it did."""

from datetime import datetime
from functools import cache, partial
from itertools import islice

from sqlalchemy import Connection

from slipstream.actions.cluster import why_queued
from slipstream.actions.lookup import backfill_of, graph_of, tasks_of
from slipstream.actions.site import Site
from slipstream.engine import waiting
from slipstream.engine.new_runs import upcoming
from slipstream.model.assets import unmet
from slipstream.model.clock import utcnow
from slipstream.model.records import BackfillOptions, DagRecord, RunRecord, TaskRecord
from slipstream.model.rules import era_mismatch
from slipstream.model.states import FINISHED, RUN_FINISHED, TaskState
from slipstream.model.waits import Blocker
from slipstream.store import assets, runs


class Status:
    """As of one moment, within one read transaction."""

    def __init__(self, site: Site, tx: Connection, now: datetime | None = None) -> None:
        self._tx = tx
        self._alive = site.scheduler_alive
        self.now = now or utcnow()

    def held(self, dag: DagRecord) -> str | None:
        return waiting.why_held(dag, scheduler_alive=self._alive)

    def of_dag(self, dag: DagRecord) -> str:
        awaited = unmet(dag.spec.assets, assets.pending(self._tx, dag.dag_id)) if dag.spec.assets else None
        return waiting.why_no_new_run(dag, self.now, self.held(dag), awaited)

    def warnings(self, dag: DagRecord) -> list[str]:
        found = (era_mismatch(dag.spec, dag.rules), waiting.why_never_due(dag, self.now), *dag.spec.warnings)
        return list(filter(None, found))

    def overdue_runs(self, dag: DagRecord, most: int) -> int:
        """How many runs are owed, counting no further than `most`."""
        return sum(interval.due <= self.now for interval in islice(upcoming(dag, self.now), most))

    def of_run(self, dag: DagRecord, run: RunRecord) -> str:
        backfill, held = self._hold_on(dag, run)
        return waiting.why_run(run, dag, self.now, held, backfill)

    def waits_for_other_runs(self, dag: DagRecord, run: RunRecord) -> bool:
        backfill, held = self._hold_on(dag, run)
        return not held and waiting.limit_on_run(run, dag, self.now, backfill) is not None

    def blocker_of(self, dag: DagRecord, run: RunRecord, task: TaskRecord) -> Blocker | None:
        """Unless something holds its whole run."""
        return None if self.of_run(dag, run) else waiting.limit_on_task(task)

    def of_tasks(self, dag: DagRecord, run: RunRecord) -> list[tuple[TaskRecord, str]]:
        """In the order in which the file defines them."""
        graph, tasks = graph_of(self._tx, run), tasks_of(self._tx, run)
        run_reason = self.of_run(dag, run)
        ordered = sorted(
            tasks.values(), key=lambda task: (graph.position.get(task.task_id, len(graph.position)), task.map_index)
        )
        unfinished = {task.task_id for task in ordered if task.state not in FINISHED}
        unfinished |= graph.tasks.keys() - {task.task_id for task in ordered}
        unclaimed = cache(partial(why_queued, self._tx))
        return [
            (task, unclaimed(graph.tasks[task.task_id].queue))
            if task.state is TaskState.QUEUED and task.task_id in graph.tasks
            else (task, waiting.why_task(task, unfinished, graph, run_reason))
            for task in ordered
        ]

    def of_backfill(self, dag: DagRecord, backfill_id: int) -> str:
        """What its foremost run is doing."""
        for run in runs.unfinished_of_backfill(self._tx, backfill_id, 1):
            for task, reason in self.of_tasks(dag, run):
                if task.state not in FINISHED:
                    return f"{run.date:%Y-%m-%d %H:%M}, {task.task_id}: {reason or task.state}"
        return ""

    def _hold_on(self, dag: DagRecord, run: RunRecord) -> tuple[BackfillOptions | None, str | None]:
        backfill = None if run.state in RUN_FINISHED else backfill_of(self._tx, run)
        return backfill, waiting.why_held(dag, scheduler_alive=self._alive, backfill=backfill)
