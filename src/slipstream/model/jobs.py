"""Work that the scheduler hands to a worker, and what comes back. Ids and plain data only."""

import os
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from slipstream.model.assets import AssetUpdate
from slipstream.model.dag import ParsedDag, TriggerSpec
from slipstream.model.inputs import Input
from slipstream.model.inspection import Inspection
from slipstream.model.records import CallbackRecord, RunRecord, TaskRecord
from slipstream.model.rules import Rules
from slipstream.model.states import TaskState
from slipstream.model.waits import Wait, Wakening


def new_job_id(now: datetime) -> str:
    """Sorts by time, and is safe as a file name."""
    return f"{now:%Y%m%d-%H%M%S-%f}-{os.urandom(4).hex()}"


def log_path(log_folder: Path, job_id: str) -> Path:
    """One folder per day, and one file for all legs of a try. No part of the path comes from a user's id."""
    return log_folder / job_id[:8] / f"{job_id.partition('+')[0]}.log"


class AttemptJob(Struct, tag=True):
    id: str
    fileloc: str
    rules: Rules
    run: RunRecord
    task: TaskRecord
    priority: int
    pool: str
    ready_at: datetime
    lengths: dict[str, int] = {}  # of the results that it is mapped over
    queue: str = "default"


class CallbackJob(Struct, tag=True):
    id: str
    fileloc: str
    rules: Rules
    run: RunRecord
    task: TaskRecord | None
    callback: CallbackRecord


class ParseJob(Struct, tag=True):
    id: str
    fileloc: str
    span: tuple[datetime, datetime] | None = None  # list custom timetables' runs in this span, and not the next ones
    inspect: bool = False  # for `slipstream check`


class TriggerJob(Struct, tag=True):
    """It is not adopted after a restart: the next scheduler runs the trigger again."""

    id: str
    trigger: TriggerSpec
    run: RunRecord | None = None  # None for an asset's watcher
    task: TaskRecord | None = None


Job = AttemptJob | CallbackJob | ParseJob | TriggerJob


class Outcome(Struct, tag=True, omit_defaults=True):
    """How an attempt or a callback ended. Whether a failure is retried is for the scheduler to say."""

    id: str
    state: TaskState
    ended_at: datetime
    reason: str | None = None
    retriable: bool = True
    lost: bool = False  # its process ended without a report, so its callbacks have not run
    not_in_file: bool = False  # the file failed to load or lacks the task, so none of the task's code ran
    xcoms: dict[str, str] = {}
    skips: frozenset[str] | None = None
    peak_memory: int | None = None
    rendered: dict[str, str] | None = None
    length: int | None = None  # see TaskRecord
    label: str | None = None
    wait: Wait | None = None
    assets: tuple[AssetUpdate, ...] = ()
    links: dict[str, str] | None = None


class Fired(Struct, tag=True):
    """A trigger has yielded an event, or has failed."""

    id: str
    how: Wakening


class Footprint(Struct, frozen=True, omit_defaults=True):
    """What running a file's top level touched."""

    inputs: tuple[Input, ...] = ()
    libraries: tuple[str, ...] = ()  # those worth importing once, ahead of the file
    reads_clock: bool = False
    repeatable: bool = False  # no file, network, subprocess, randomness, thread or open descriptor
    fully_tracked: bool = False  # nothing but a change of its inputs can change the result


class ParseResult(Struct, tag=True):
    id: str
    fileloc: str
    dags: tuple[ParsedDag, ...] = ()
    error: str | None = None
    footprint: Footprint = Footprint()
    inspection: Inspection | None = None


Report = Outcome | ParseResult | Fired


class Stop(Struct, tag=True, frozen=True):
    """End an attempt that no longer counts. `state` is what its task has been set to."""

    id: str
    reason: str
    state: TaskState | None
    by_user: bool = True  # for a trigger: its wait did not just come to its end


class Acknowledge(Struct, tag=True):
    """These reports are committed, and the worker may forget them; and these topics have moved."""

    ids: list[str]
    moves: set[str] = set()


class Hello(Struct, tag=True):
    """A worker's first message: every job that it runs, or has a report for."""

    jobs: list[str]


ToWorker = Job | Stop | Acknowledge
FromWorker = Hello | Report
