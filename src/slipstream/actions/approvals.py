"""Tasks that wait for a person's answer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.lookup import find_run, find_task
from slipstream.actions.site import Site
from slipstream.engine.new_runs import checked_conf
from slipstream.model.clock import utcnow
from slipstream.model.dag import DagSpec
from slipstream.model.errors import ConflictError, NotFoundError, UserError
from slipstream.model.notices import RunChanged
from slipstream.model.records import UNMAPPED, RunRecord, TaskRecord
from slipstream.model.states import RunState
from slipstream.model.waits import Approval, Wakening
from slipstream.store import answers, history, inbox, runs, tasks
from slipstream.store.answers import Answer
from slipstream.store.history import RunFilter


@dataclass(frozen=True)
class Question:
    run: RunRecord
    task: TaskRecord
    approval: Approval
    answer: Answer | None = None


def open_approval(task: TaskRecord) -> Approval | None:
    return task.wait.approval if task.wait and not task.wait.ended else None


def open_questions(tx: Connection, dag_id: str | None = None) -> list[Question]:
    running = (run for run in runs.unfinished(tx, dag_id) if run.state is RunState.RUNNING)
    return [
        Question(run, task, approval)
        for run in running
        for task in tasks.deferred(tx, run.id)
        if (approval := open_approval(task))
    ]


def answered_questions(tx: Connection, wanted: RunFilter) -> list[Question]:
    """Of each task, only that of its latest try."""
    found = answers.of_latest_tries(tx, wanted)
    owners = history.runs_numbered(tx, {task.run for task, _ in found})
    return [Question(owners[task.run], task, answer.approval, answer) for task, answer in found]


def respond(
    site: Site,
    dag_id: str,
    run_id: str,
    task_id: str,
    chosen: Sequence[str],
    *,
    user: str,
    params: Mapping[str, Any] | None = None,
    map_index: int = UNMAPPED,
) -> Answer:
    """The first answer counts, and a second is refused."""
    with site.action() as tx:
        run = find_run(tx, dag_id, run_id)
        task = find_task(tx, run, task_id, map_index)
        approval = open_approval(task)
        if not (approval and task.wait):
            raise ConflictError(f"Task {task_id!r} is not waiting for an answer.")
        _check(approval, chosen, user)
        defaults = {name: param.default for name, param in approval.params.items()}
        if unknown := (params or {}).keys() - defaults.keys():
            raise NotFoundError("param of this task named", min(unknown), defaults)
        given = defaults | json.loads(checked_conf(DagSpec(dag_id, params=approval.params), params))
        record = Answer(*task.address, task.try_number, approval, tuple(chosen), given, user, utcnow())
        answers.put(tx, record)
        answer = {
            "chosen_options": list(chosen),
            "params_input": given,
            "responded_at": record.at.isoformat(),
            "responded_by_user": {"id": user, "name": user},
        }
        # Text within text, so that nothing in an answer can pass for a typed XCom.
        task.wait.ended = Wakening(json.dumps(json.dumps(answer)))
        tasks.save(tx, [task])
        inbox.post(tx, RunChanged(dag_id, run.id))
        audit.record(tx, "respond", dag_id, run_id, f"{task_id}: {', '.join(chosen)}")
    return record


def _check(approval: Approval, chosen: Sequence[str], user: str) -> None:
    if approval.assigned_users and user not in approval.assigned_users:
        raise UserError(f"Only {', '.join(approval.assigned_users)} may answer this, and you are {user}.")
    for option in chosen:
        if option not in approval.options:
            raise NotFoundError("option", option, approval.options, hint=f"There are: {', '.join(approval.options)}.")
    if not chosen or (len(chosen) > 1 and not approval.multiple):
        raise UserError(
            f"Choose {'at least' if approval.multiple else 'exactly'} one of: {', '.join(approval.options)}."
        )
