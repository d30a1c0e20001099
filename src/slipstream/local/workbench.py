"""One stored DAG, loaded into this process to be tried out. What it prints has its secrets hidden."""

import io
import os
import pdb
import re
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TextIO

from slipstream import _facade
from slipstream.engine.node import sources_of
from slipstream.local.port import UNSTORED_RUN, LocalPort
from slipstream.local.rehearsal import rehearse, run_here, sit_out, unstored_run
from slipstream.model.clock import utcnow
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.jobs import AttemptJob
from slipstream.model.masking import Masker
from slipstream.model.records import UNMAPPED, DagRecord, RunRecord, TaskRecord
from slipstream.model.states import FAILED, RunState, TaskState
from slipstream.runtime.attempt import Progress, instance_for
from slipstream.runtime.describe import describe, with_subdags
from slipstream.runtime.loading import explain, extend_import_path, load_file
from slipstream.runtime.logs import log_to_stdout
from slipstream.runtime.sources import load_local_modules_from_source
from slipstream.sdk import port
from slipstream.sdk.xcom_arg import items_of


class Workbench:
    def __init__(self, stored: DagRecord, map_index: int = UNMAPPED) -> None:
        self._map_index = map_index
        self._port = LocalPort()
        _facade.install()
        port.install(self._port)
        self._port.masker.add(port.sensitivity().in_environment(os.environ))
        sys.stdout, sys.stderr = _masked(sys.stdout, self._port.masker), _masked(sys.stderr, self._port.masker)
        log_to_stdout(self._port.settings)
        extend_import_path(self._port.settings)
        load_local_modules_from_source()
        loaded = load_file(stored.fileloc)
        loaded.dags = with_subdags(loaded.dags)
        if stored.dag_id not in loaded.dags:
            raise UserError(loaded.error or f"{stored.fileloc} does not define DAG {stored.dag_id!r} in this shell.")
        self._dag = loaded.dags[stored.dag_id]
        self._dag.rules = stored.rules
        self.parsed = describe(self._dag)

    @property
    def states(self) -> dict[str, TaskState | None]:
        """A mapped task has failed if any of its instances has."""
        tasks = self._port.tasks.values()
        return {task.task_id: task.state for task in (*tasks, *(each for each in tasks if each.state in FAILED))}

    def run_dag(
        self, date: datetime | None, conf: Mapping[str, Any] | None, passed_over: re.Pattern[str] | None
    ) -> RunState:
        return rehearse(self._port, self._dag, date=date, conf=conf, mark_success=passed_over).state

    def run_task(
        self, task_id: str, run: RunRecord | datetime | None, params: Mapping[str, Any] | None, *, post_mortem: bool
    ) -> TaskState:
        progress = Progress(failed=lambda error: pdb.post_mortem(error.__traceback__) if post_mortem else None)
        job = self._job(task_id, run, params)
        while wait := (outcome := run_here(self._port, self._dag, job, progress, test_mode=True)).wait:
            wait.ended = sit_out(wait, job)
            job.task.wait, job.task.leg = wait, job.task.leg + 1
        return outcome.state

    def render(
        self, task_id: str, run: RunRecord | datetime | None, params: Mapping[str, Any] | None
    ) -> dict[str, str]:
        ti = instance_for(self._dag, self._job(task_id, run, params))
        try:
            task = ti.render_templates()
        except Exception as error:
            raise UserError(explain(error, self._dag.fileloc)) from None
        fields = {name: getattr(task, name) for name in task.template_fields}
        self._port.masker.add(port.sensitivity().in_value(fields))
        return {name: self._port.masker.hide_text(str(value)) for name, value in fields.items()}

    def _job(self, task_id: str, run: RunRecord | datetime | None, params: Mapping[str, Any] | None) -> AttemptJob:
        dag = self._dag
        if task_id not in dag.task_dict:
            raise NotFoundError(f"task in DAG {dag.dag_id} named", task_id, dag.task_dict)
        dag.task_dict[task_id].params.update(params or {})
        if not isinstance(run, RunRecord):
            run = unstored_run(dag, self.parsed, run, params)
        spec = next(task for task in self.parsed.tasks if task.task_id == task_id)
        record = TaskRecord(
            UNSTORED_RUN, task_id, TaskState.RUNNING, try_number=1, started_at=utcnow(), map_index=self._map_index
        )
        job = AttemptJob("", dag.fileloc, dag.rules, run, record, spec.priority, spec.pool, utcnow(), queue=spec.queue)
        if spec.length and self._map_index < 0:
            raise UserError(f"Task {task_id!r} is mapped. Name an instance with --map-index.")
        context = {"ti": instance_for(dag, job)}
        for source in sources_of(spec.length) if spec.length else ():
            if not (result := dag.task_dict[source].output.resolve(context)):
                raise UserError(
                    f"Task {task_id!r} is mapped over the result of {source}. Name a run in which that has one."
                )
            job.lengths[source] = len(items_of(result))
        return job


class _Hiding(io.FileIO):
    masker: Masker

    def write(self, data: Any) -> int:
        hidden = memoryview(self.masker.hide(bytes(data)))
        while hidden:
            hidden = hidden[super().write(hidden) :]
        return len(data)


def _masked(stream: TextIO, masker: Masker) -> TextIO:
    stream.flush()
    raw = _Hiding(stream.fileno(), "w", closefd=False)
    raw.masker = masker
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", line_buffering=True)
