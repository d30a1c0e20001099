"""Notes on runs and task instances. They outlast clearing, and go with their run."""

from collections.abc import Iterable

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.lookup import find_run
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.records import RunRecord, TaskKey
from slipstream.store import notes
from slipstream.store.notes import OF_RUN, Note

LONGEST_NOTE = 1000


def set_note(site: Site, dag_id: str, run_id: str, text: str, tasks: Iterable[TaskKey] = (OF_RUN,)) -> None:
    """On the run, or on each of these tasks of it. Empty text removes the note."""
    with site.db.write() as tx:
        write_note(tx, find_run(tx, dag_id, run_id), text, tasks)


def write_note(tx: Connection, run: RunRecord, text: str, tasks: Iterable[TaskKey] = (OF_RUN,)) -> None:
    text = text.replace("\r\n", "\n").strip()
    if len(text) > LONGEST_NOTE:
        raise UserError(f"The note has {len(text):,} characters; the limit is {LONGEST_NOTE:,}.")
    written = [Note(run.id, *key, text, audit.actor(), utcnow()) for key in tasks]
    notes.replace(tx, written)
    names = ", ".join(dict.fromkeys(each.task_id for each in written))
    audit.record(tx, "set note" if text else "delete note", run.dag_id, run.run_id, names)
