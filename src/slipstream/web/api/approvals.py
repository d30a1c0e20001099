"""Questions that tasks ask people, and their answers, which only version 2 has."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from slipstream.actions import approvals as actions
from slipstream.actions.access import Right
from slipstream.actions.approvals import Question
from slipstream.model.states import TaskState
from slipstream.store import answers
from slipstream.store.filters import COMPARISONS, Pattern
from slipstream.store.history import RunFilter
from slipstream.web import facts
from slipstream.web.api.base import ALL, Date, Index, Like, Paged, bounds_of, endpoint, pattern_of
from slipstream.web.api.dags import described_params
from slipstream.web.api.runs import RUN, dag_in_path, readable
from slipstream.web.api.shaping import Listing, Shape
from slipstream.web.api.tasks import MAPPED, TaskInstance, as_tried, described, find_instance, find_try
from slipstream.web.call import Call
from slipstream.web.routing import Open


class Asked(Shape, kw_only=True):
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
    response_received: bool
    chosen_options: list[str] | None
    params_input: dict[str, Any]
    responded_at: datetime | None
    responded_by_user: dict[str, str] | None


class Answered(Shape, kw_only=True):
    chosen_options: list[str]
    params_input: dict[str, Any]
    responded_at: datetime
    responded_by: dict[str, str]


class QuestionQuery(Paged, kw_only=True):
    task_id: str | None = None
    task_id_pattern: Like = None
    task_id_prefix_pattern: Like = None
    dag_id_pattern: Like = None
    dag_id_prefix_pattern: Like = None
    map_index: Index | None = None
    state: list[TaskState] = []
    response_received: bool | None = None
    responded_by_user_id: list[str] = []
    responded_by_user_name: list[str] = []
    subject_search: Like = None
    body_search: Like = None
    created_at_gte: Date | None = None
    created_at_gt: Date | None = None
    created_at_lte: Date | None = None
    created_at_lt: Date | None = None


class Answer(Struct):
    chosen_options: list[str]
    params_input: dict[str, Any] = {}


@endpoint("GET", f"{RUN}/hitlDetails", Right.READ, only=2)
@endpoint("GET", "/dags/~/dagRuns/~/hitlDetails", Open.TO_USERS, only=2)
def list_questions(call: Call, query: QuestionQuery) -> Listing[Asked]:
    """List the questions that tasks have asked in their latest tries, open or answered."""
    dag_id, every_run = dag_in_path(call), call.path.get("dag_run_id", ALL) == ALL
    asked = [] if query.response_received else facts.visible_questions(call, None if dag_id == ALL else dag_id)
    if query.response_received is not False:
        runs = RunFilter(readable(call, [dag_id]), [] if every_run else [call.run.run_id])
        asked += actions.answered_questions(call.tx, runs)
    patterns = (
        pattern_of(query, "dag_id"),
        pattern_of(query, "task_id"),
        *map(Pattern, (query.subject_search, query.body_search)),
    )
    bounds = [(COMPARISONS[name.rpartition("_")[2]], bound) for name, bound in bounds_of(call, query).items()]

    def is_wanted(question: Question) -> bool:
        run, task, author = question.run, question.task, question.answer and question.answer.author
        texts = run.dag_id, task.task_id, question.approval.subject, question.approval.body or ""
        among = (task.state, query.state), (author, query.responded_by_user_id), (author, query.responded_by_user_name)
        return (
            (every_run or run.id == call.run.id)
            and query.task_id in (None, task.task_id)
            and query.map_index in (None, task.map_index)
            and all(map(Pattern.matches, patterns, texts))
            and all(not allowed or value in allowed for value, allowed in among)
            and all(compare(_asked_at(question), bound) for compare, bound in bounds)
        )

    orders = {"created_at": _asked_at, "responded_at": lambda each: each.answer.at if each.answer else call.now}
    found, total = query.page_of(sorted(filter(is_wanted, asked), key=_asked_at), orders)
    return Listing(_described(call, found), total)


@endpoint("GET", f"{MAPPED}/hitlDetails/tries/{{try_number}}", Right.READ, only=2)
@endpoint("GET", f"{MAPPED}/hitlDetails", Right.READ, only=2)
def get_question(call: Call) -> Asked:
    """Get the question of a task's latest try, or of another, with its answer if it has one."""
    task = find_instance(call)
    if "try_number" in call.path and (attempt := find_try(call, task)).try_number != task.try_number:
        task = replace(as_tried(task, attempt), wait=None)
    given = None if actions.open_approval(task) else answers.of_try(call.tx, task)
    approval = given.approval if given else facts.awaited_approval(task)
    return _described(call, [Question(call.run, task, approval, given)])[0]


@endpoint("PATCH", f"{MAPPED}/hitlDetails", Right.EDIT, only=2)
def answer(call: Call, body: Answer) -> Answered:
    """Answer it. The first answer counts."""
    task, user, chosen, given = find_instance(call), call.user.username, body.chosen_options, body.params_input
    run = call.run
    at = actions.respond(
        call.site, run.dag_id, run.run_id, task.task_id, chosen, user=user, params=given, map_index=task.map_index
    ).at
    return Answered(chosen_options=chosen, params_input=given, responded_at=at, responded_by=_person(user))


def _asked_at(question: Question) -> datetime:
    return question.task.started_at or question.run.queued_at


def _person(name: str) -> dict[str, str]:
    return {"id": name, "name": name}


def _described(call: Call, questions: Sequence[Question]) -> list[Asked]:
    instances = described(call, [(question.run, question.task) for question in questions])
    return [
        Asked(
            task_instance=instance,
            subject=approval.subject,
            body=approval.body,
            options=list(approval.options),
            defaults=list(approval.defaults),
            multiple=approval.multiple,
            params=described_params(call, approval.params),
            assigned_users=[_person(name) for name in approval.assigned_users],
            created_at=_asked_at(question),
            response_received=given is not None,
            chosen_options=list(given.chosen) if given else None,
            params_input=call.shared.sensitivity.hide(given.params) if given else {},
            responded_at=given.at if given else None,
            responded_by_user=_person(given.author) if given else None,
        )
        for question, instance in zip(questions, instances, strict=True)
        for approval, given in [(question.approval, question.answer)]
    ]
