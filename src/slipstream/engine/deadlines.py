"""SLAs and deadline alerts: times by which a task or a run should have ended."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from slipstream.model.dag import DagSpec, Deadline
from slipstream.model.records import RunRecord
from slipstream.model.states import RunType


def open_deadlines(spec: DagSpec, run: RunRecord) -> Iterator[tuple[Deadline, datetime]]:
    """Those that the run has not missed yet, each with its time."""
    for deadline in spec.deadlines:
        if deadline.name in run.missed or (deadline.task_id and run.run_type is not RunType.SCHEDULED):
            continue
        references = {"logical_date": run.logical_date, "queued_at": run.queued_at, "run_after": run.run_after}
        reference = deadline.fixed or references[deadline.reference]
        if reference and 1000 < reference.year < 9000:
            yield deadline, reference + timedelta(seconds=deadline.seconds)
