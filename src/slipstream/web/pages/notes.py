"""Writing a note on a run or a task instance."""

from starlette.responses import Response

from slipstream.actions.access import Right
from slipstream.actions.notes import LONGEST_NOTE, set_note
from slipstream.model.records import TaskKey
from slipstream.store import notes
from slipstream.web.call import Call
from slipstream.web.pages.base import action, done, page, render
from slipstream.web.pages.task import TASK, task_of
from slipstream.web.viewer import gettext as _

_RUN = "/dags/{dag_id}/runs/{dag_run_id}"


@page(f"{_RUN}/note", Right.EDIT)
@page(f"{TASK}/note", Right.EDIT)
def note_form(call: Call) -> Response:
    task_id, map_index = _subject(call)
    note = notes.in_runs(call.tx, [call.run.id]).get((call.run.id, task_id, map_index))
    return render(call, "note", run=call.run, task_id=task_id, map_index=map_index, note=note, longest=LONGEST_NOTE)


@action(f"{_RUN}/note", Right.EDIT)
@action(f"{TASK}/note", Right.EDIT)
def save_note(call: Call) -> Response:
    set_note(call.site, call.run.dag_id, call.run.run_id, call.field("text"), [_subject(call)])
    return done(_("Note saved") if call.field("text").strip() else _("Note removed"))


def _subject(call: Call) -> TaskKey:
    return task_of(call).key if "task_id" in call.path else notes.OF_RUN
