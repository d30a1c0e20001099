"""Clearing and marking, each after a preview."""

from starlette.responses import Response

from slipstream.actions import rerun
from slipstream.actions.access import Right
from slipstream.actions.rerun import Selection, Touched
from slipstream.model.errors import UserError
from slipstream.model.states import FAILED, RunState, TaskState
from slipstream.web import selections
from slipstream.web.call import Call
from slipstream.web.pages import previews
from slipstream.web.pages.base import action, done, page, render
from slipstream.web.viewer import gettext as _
from slipstream.web.viewer import ngettext

_RUN = "/dags/{dag_id}/runs/{dag_run_id}"


@page(f"{_RUN}/clear", Right.EDIT)
def clear_form(call: Call) -> Response:
    return _form(call, None, selections.clear(call, _selection(call), preview=True))


@action(f"{_RUN}/clear", Right.EDIT)
def clear(call: Call) -> Response:
    previews.check_previewed(call, _digest(selections.clear(call, _selection(call), preview=True)))
    return done(
        ngettext("Cleared {n} task", "Cleared {n} tasks", len(selections.clear(call, _selection(call), preview=False)))
    )


@page(f"{_RUN}/mark", Right.EDIT)
def mark_form(call: Call) -> Response:
    return _form(call, _new_state(call), _mark(call, preview=True))


@action(f"{_RUN}/mark", Right.EDIT)
def mark(call: Call) -> Response:
    previews.check_previewed(call, _digest(_mark(call, preview=True)))
    _mark(call, preview=False)
    return done(_("Marked"))


def _form(call: Call, state: str | None, touched: list[Touched]) -> Response:
    return render(
        call,
        "rerun",
        run=call.run,
        state=state,
        touched=touched[: previews.MOST_SHOWN],
        total=len(touched),
        run_count=len({(each.dag_id, each.run_id) for each in touched}),
        previewed=_digest(touched),
    )


def _selection(call: Call) -> Selection:
    task_id = call.field("task")
    selection = Selection(
        call.run.dag_id,
        [task_id] if task_id else None,
        run_id=call.run.run_id,
        states=FAILED if call.field("failed_only") else None,
        upstream=bool(call.field("upstream")),
        downstream=bool(call.field("downstream")),
        past=bool(call.field("past")),
        future=bool(call.field("future")),
    )
    return selections.at_index(selection, call.number("map_index", -1, -1))


def _new_state(call: Call) -> str:
    state, allowed = call.field("state", "success"), ("success", "failed", *(["skipped"] if call.field("task") else []))
    if state not in allowed:
        raise UserError(f"The state must be one of: {', '.join(allowed)}.")
    return state


def _mark(call: Call, *, preview: bool) -> list[Touched]:
    if call.field("task"):
        return rerun.mark_tasks(call.site, _selection(call), TaskState(_new_state(call)), preview=preview)
    return rerun.mark_run(call.site, call.run.dag_id, call.run.run_id, RunState(_new_state(call)), preview=preview)


def _digest(touched: list[Touched]) -> str:
    return previews.digest((each.dag_id, each.run_id, each.task_id, each.map_index) for each in touched)
