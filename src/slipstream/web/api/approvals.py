"""Tasks that wait for a person's answer, which only version 2 has."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from msgspec import Struct

from slipstream.actions import approvals as actions
from slipstream.actions.access import Right
from slipstream.actions.approvals import Question
from slipstream.web import facts
from slipstream.web.api.base import ALL, Paged, endpoint
from slipstream.web.api.dags import described_params
from slipstream.web.api.runs import RUN, dag_in_path
from slipstream.web.api.shaping import Listing, Shape
from slipstream.web.api.tasks import MAPPED, TaskInstance, described, find_instance
from slipstream.web.call import Call
from slipstream.web.routing import Open


class OpenQuestion(Shape, kw_only=True):
    plural: ClassVar = "hitl_details"
    task_instance: TaskInstance
    subject: str
    body: str | None
    options: list[str]
    defaults: list[str]
    multiple: bool
    params: dict[str, Any]
    assigned_users: list[dict[str, str]]
    created_at: datetime
    response_received: bool = False


class Answered(Shape, kw_only=True):
    chosen_options: list[str]
    params_input: dict[str, Any]
    responded_at: datetime
    responded_by: dict[str, str]


class QuestionQuery(Paged, kw_only=True):
    task_id: str | None = None
    response_received: Literal["false", "False"] = "false"  # an answer is kept only as its task's XCom


class Answer(Struct):
    chosen_options: list[str]
    params_input: dict[str, Any] = {}


@endpoint("GET", f"{RUN}/hitlDetails", Right.READ, only=2)
@endpoint("GET", "/dags/~/dagRuns/~/hitlDetails", Open.TO_USERS, only=2)
def list_questions(call: Call, query: QuestionQuery) -> Listing[OpenQuestion]:
    """List the questions that wait for an answer."""
    dag_id, every_run = dag_in_path(call), call.path.get("dag_run_id", ALL) == ALL
    matching = (
        question
        for question in facts.visible_questions(call, None if dag_id == ALL else dag_id)
        if (every_run or question.run.id == call.run.id) and query.task_id in (None, question.task.task_id)
    )
    found, total = query.page_of(matching, {"created_at": _asked_at})
    return Listing([_question(call, question) for question in found], total)


@endpoint("GET", f"{MAPPED}/hitlDetails", Right.READ, only=2)
def get_question(call: Call) -> OpenQuestion:
    """Get the question that a task waits on."""
    task = find_instance(call)
    return _question(call, Question(call.run, task, facts.awaited_approval(task)))


@endpoint("PATCH", f"{MAPPED}/hitlDetails", Right.EDIT, only=2)
def answer(call: Call, body: Answer) -> Answered:
    """Answer it. The first answer counts."""
    task, user, chosen, given = find_instance(call), call.user.username, body.chosen_options, body.params_input
    run = call.run
    actions.respond(
        call.site, run.dag_id, run.run_id, task.task_id, chosen, user=user, params=given, map_index=task.map_index
    )
    return Answered(chosen_options=chosen, params_input=given, responded_at=call.now, responded_by=_person(user))


def _asked_at(question: Question) -> datetime:
    return question.task.started_at or question.run.queued_at


def _person(name: str) -> dict[str, str]:
    return {"id": name, "name": name}


def _question(call: Call, question: Question) -> OpenQuestion:
    approval = question.approval
    return OpenQuestion(
        task_instance=described(call, [(question.run, question.task)])[0],
        subject=approval.subject,
        body=approval.body,
        options=list(approval.options),
        defaults=list(approval.defaults),
        multiple=approval.multiple,
        params=described_params(call, approval.params),
        assigned_users=[_person(name) for name in approval.assigned_users],
        created_at=_asked_at(question),
    )
