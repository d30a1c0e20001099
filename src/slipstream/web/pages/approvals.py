"""Tasks that wait for a person's answer."""

from starlette.responses import Response

from slipstream.actions import approvals as actions
from slipstream.actions.access import Right
from slipstream.web import facts
from slipstream.web.call import Call
from slipstream.web.pages import params
from slipstream.web.pages.base import Pager, action, done, page, paging_of, render
from slipstream.web.pages.task import TASK, task_of
from slipstream.web.routing import Open
from slipstream.web.viewer import gettext as _


@page("/approvals", Open.TO_USERS)
def approvals(call: Call) -> Response:
    questions, paging = facts.visible_questions(call), paging_of(call)
    return render(call, "approvals", questions=paging.of_list(questions), pager=Pager(paging, len(questions)))


@page(f"{TASK}/respond", Right.EDIT)
def respond_form(call: Call) -> Response:
    task = task_of(call)
    approval = facts.awaited_approval(task)
    return render(
        call, "respond", run=call.run, task=task, approval=approval, fields=params.fields_of(approval.params, {})
    )


@action(f"{TASK}/respond", Right.EDIT)
def respond(call: Call) -> Response:
    task = task_of(call)
    actions.respond(
        call.site,
        call.run.dag_id,
        call.run.run_id,
        task.task_id,
        [str(option) for option in call.form.getlist("option")],
        user=call.user.username,
        params=params.conf_from(call, params.fields_of(facts.awaited_approval(task).params, {})),
        map_index=task.map_index,
    )
    return done(_("Answer sent"))
