"""Why something waits, what would run when, resuming from failure, and a Variable's history."""

from datetime import datetime

from starlette.responses import Response

from slipstream.actions import variable_history
from slipstream.actions.access import Right
from slipstream.actions.rerun import Touched
from slipstream.actions.resume import resume
from slipstream.model.dates import parse_date
from slipstream.store import dags
from slipstream.web import inquiries, viewer
from slipstream.web.call import Call
from slipstream.web.pages import previews, reviews
from slipstream.web.pages.base import Pager, action, done, page, paging_of, render
from slipstream.web.routing import Open
from slipstream.web.viewer import gettext as _
from slipstream.web.viewer import ngettext

_PER_PAGE = 200


@page("/dags/{dag_id}/why", Right.READ)
def why(call: Call) -> Response:
    index = call.number("map_index", -1, -1) if call.field("map_index") else None
    found = inquiries.reasons(call, call.field("run") or None, call.field("task") or None, index)
    return render(call, "why", reasons=found)


@page("/plan", Open.TO_USERS)
def plan(call: Call) -> Response:
    dag_id, paging = call.field("dag"), paging_of(call, size=_PER_PAGE)
    planned = inquiries.planned(call, dag_id, _date(call, "from"), _date(call, "to"), viewer.current.get().zone)
    return render(
        call,
        "plan",
        dag_ids=sorted(dags.ids(call.tx)) if call.may(Right.READ) else [entry.dag_id for entry in call.dag_entries()],
        notes=planned.notes,
        runs=paging.of_list(planned.runs) if dag_id else [],
        hours=[] if dag_id else paging.of_list(planned.hours),
        busiest=max((hour.tasks for hour in planned.hours), default=0) or 1,
        pager=Pager(paging, len(planned.runs) if dag_id else len(planned.hours)),
    )


@page("/dags/{dag_id}/resume", Right.EDIT)
def resume_form(call: Call) -> Response:
    touched = _resume(call, preview=True)
    return render(
        call,
        "resume",
        touched=touched[: previews.MOST_SHOWN],
        total=len(touched),
        run_count=len({each.run_id for each in touched}),
        previewed=previews.digest(touched),
    )


@action("/dags/{dag_id}/resume", Right.EDIT)
def resume_runs(call: Call) -> Response:
    previews.check_previewed(call, previews.digest(_resume(call, preview=True)))
    return done(ngettext("Resumed {n} task", "Resumed {n} tasks", len(_resume(call, preview=False))))


@page("/variables/history", Right.CONFIGURE)
def history(call: Call) -> Response:
    return render(call, "variable_history", changes=variable_history.history(call.site, call.field("name")))


@action("/variables/history", Right.CONFIGURE)
def restore(call: Call) -> Response:
    key = call.field("name")
    number, variable = variable_history.earlier(call.site, key, call.number("version", 0))
    if review := reviews.of_variable(call, key, variable.value):
        return review
    variable_history.restore(call.site, key, number)
    return done(_("Saved {name}", name=key))


def _resume(call: Call, *, preview: bool) -> list[Touched]:
    run_ids = [call.field("run")] if call.field("run") else None
    start, end = _date(call, "from"), _date(call, "to")
    return resume(call.site, [call.dag.dag_id], run_ids, start=start, end=end, preview=preview)


def _date(call: Call, name: str) -> datetime | None:
    return parse_date(text, viewer.current.get().zone) if (text := call.field(name)) else None
