"""Messages between a worker and the processes that it supervises."""

from msgspec import Raw, Struct

from slipstream.model.jobs import AttemptJob, CallbackJob, Footprint, Outcome, ParseJob, Report
from slipstream.model.requests import AnyRequest

MOST_FORKS_AT_ONCE = 32


class Preload(Struct, tag=True):
    """Import these libraries, then serve as a parent."""

    libraries: tuple[str, ...]


class Share(Struct, tag=True):
    """Run this DAG file, then serve as a parent whose children need not run it again."""

    fileloc: str


class RunTriggers(Struct, tag=True):
    """Fetch triggers, and run them until killed."""


class Guard(Struct, tag=True):
    """Kill everything that this worker has started, if it is silent for so long."""

    worker: str
    seconds: float


class TriggerLog(Struct, tag=True):
    id: str
    text: str


class Reply(Struct):
    answer: Raw
    error: str | None = None


class Prepared(Struct, tag=True):
    """The answer to Preload and Share. A process that is not `usable` as a parent exits."""

    usable: bool
    footprint: Footprint = Footprint()


class Forked(Struct, tag=True):
    pid: int  # 0: the fork failed
    error: str = ""


class Exited(Struct, tag=True):
    pid: int
    code: int  # negative: the signal that killed it
    peak_memory: int


class Executing(Struct, tag=True):
    """The file is loaded and the task's own code begins."""

    timeout: float | None


class Rendered(Struct, tag=True):
    """The task's template fields, as text."""

    fields: dict[str, str]


class Subgroup(Struct, tag=True):
    """A process group that the task has started (or, if not `alive`, has ended), and that must not outlive it."""

    group: int
    alive: bool = True


class Decided(Struct, tag=True):
    """The outcome is settled, and callbacks follow. It stands whatever they do."""

    outcome: Outcome


Assignment = AttemptJob | CallbackJob | ParseJob | Preload | Share | RunTriggers | Guard
FromChild = AnyRequest | Prepared | Forked | Exited | Executing | Rendered | Subgroup | Decided | TriggerLog | Report
