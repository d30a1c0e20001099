"""A task instance's pages: its logs, rendered fields, XComs and attempts."""

import json
import re
from pathlib import Path
from typing import Any

from starlette.responses import FileResponse, Response, StreamingResponse

from slipstream.actions import lookup
from slipstream.actions.access import Right
from slipstream.actions.approvals import open_approval
from slipstream.actions.logs import log_file
from slipstream.model.errors import NotFoundError
from slipstream.model.records import AttemptRecord, TaskRecord
from slipstream.model.sizes import MIB
from slipstream.model.states import FINISHED
from slipstream.store import answers, history, notes, overview, tasks
from slipstream.web import logs, outline
from slipstream.web.call import Call
from slipstream.web.pages.base import Pager, page, paging_of, pretty_json, render
from slipstream.web.routing import json_response

TASK = "/dags/{dag_id}/runs/{dag_run_id}/tasks/{task_id}"
_STRIP_LENGTH = 14
_LONGEST_XCOM_SHOWN = MIB // 4
_FARTHEST = 2**62


@page(TASK, Right.READ)
def log(call: Call) -> Response:
    instances = history.instances_of(call.tx, [call.run.id], call.path["task_id"])
    if "map_index" not in call.query and any(task.map_index >= 0 for task in instances):
        return _mapped(call, instances)
    return _render(call, "task_log")


@page(f"{TASK}/fields", Right.READ)
def rendered_fields(call: Call) -> Response:
    return _render(call, "task_fields")


@page(f"{TASK}/attempts", Right.READ)
def attempts(call: Call) -> Response:
    return _render(call, "task_attempts")


@page(f"{TASK}/details", Right.READ)
def details(call: Call) -> Response:
    return _render(call, "task_details", upstream=call.graph(call.run).upstream.get(call.path["task_id"], []))


@page(f"{TASK}/xcoms", Right.READ)
def xcoms(call: Call) -> Response:
    task, paging = task_of(call), paging_of(call)
    entries = history.xcom_entries(call.tx, task.run, task.task_id, task.map_index)
    shown = [
        (entry, _xcom_text(call, task, entry.key) if entry.size <= _LONGEST_XCOM_SHOWN else None)
        for entry in paging.of_list(entries)
    ]
    return _render(call, "task_xcoms", xcoms=shown, pager=Pager(paging, len(entries)))


@page(f"{TASK}/xcom.json", Right.READ)
def download_xcom(call: Call) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="xcom.json"'}
    text = _xcom_text(call, task_of(call), call.field("key"))
    return Response(text.encode(errors="backslashreplace"), media_type="application/json", headers=headers)


@page(f"{TASK}/log/piece", Right.READ)
def log_piece(call: Call) -> Response:
    attempt, path = _log(call)
    if "from" in call.query:
        start = call.number("from", 0, most=_FARTHEST)
        return json_response(logs.read_from(path, start, growing=attempt.ended_at is None))
    return json_response(logs.read_before(path, call.number("before", _FARTHEST, most=_FARTHEST)))


@page(f"{TASK}/log/search", Right.READ)
def search_log(call: Call) -> Response:
    return json_response(logs.search(_log(call)[1], call.field("q"), call.number("from", 0, most=_FARTHEST)))


@page(f"{TASK}/log/download", Right.READ)
def download_log(call: Call) -> Response:
    attempt, path = _log(call)
    if not path.exists():
        raise NotFoundError("log file for the attempt", attempt.id)
    name = re.sub(r"[^\w.-]+", "_", f"{attempt.dag_id}-{attempt.task_id}-{attempt.try_number}.log", flags=re.ASCII)
    if "range" in call.request.headers:
        return FileResponse(path, filename=name, media_type="text/plain")
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Accept-Ranges": "bytes"}
    return StreamingResponse(logs.chunks(path), media_type="text/plain", headers=headers)  # it may still be growing


def task_of(call: Call) -> TaskRecord:
    return lookup.find_task(call.tx, call.run, call.path["task_id"], call.number("map_index", -1, -1))


def _reasons(call: Call) -> dict[int, str]:
    """By map index."""
    explained = call.status.of_tasks(call.dag, call.run)
    return {task.map_index: why for task, why in explained if task.task_id == call.path["task_id"]}


def _attempt(call: Call, task: TaskRecord) -> AttemptRecord:
    return lookup.find_attempt(call.tx, call.run, task.task_id, call.number("try", 0) or None, task.map_index)


def _log(call: Call) -> tuple[AttemptRecord, Path]:
    attempt = _attempt(call, task_of(call))
    return attempt, log_file(call.site, attempt.id)


def _xcom_text(call: Call, task: TaskRecord, key: str) -> str:
    text = history.xcom_value(call.tx, task, key)
    if text is None:
        raise NotFoundError("XCom", key)
    return pretty_json(call.shared.sensitivity.hide({key: json.loads(text)})[key])


def _mapped(call: Call, instances: list[TaskRecord]) -> Response:
    reasons, paging = _reasons(call), paging_of(call, size=200)
    return render(
        call,
        "task_mapped",
        dag=call.dag,
        run=call.run,
        task_id=call.path["task_id"],
        state=outline.summary(task.state for task in instances),
        instances=[(task, reasons.get(task.map_index)) for task in paging.of_list(instances)],
        notes=notes.in_runs(call.tx, [call.run.id]),
        pager=Pager(paging, len(instances)),
    )


def _render(call: Call, template: str, **values: Any) -> Response:
    task = task_of(call)
    tries = tasks.attempts_of(call.tx, task.run, task.task_id, task.map_index)
    marks = overview.recent_marks(call.tx, call.dag.dag_id, _STRIP_LENGTH)
    elsewhere = history.instances_of(call.tx, [mark.id for mark in marks], task.task_id)
    strip = [(mark, outline.summary(each.state for each in elsewhere if each.run == mark.id)) for mark in marks]
    return render(
        call,
        template,
        dag=call.dag,
        run=call.run,
        task=task,
        spec=call.graph(call.run).tasks.get(task.task_id),
        why=task.reason if task.state in FINISHED else _reasons(call).get(task.map_index),
        approval=open_approval(task),
        answer=answers.of_try(call.tx, task) if task.state else None,
        note=notes.in_runs(call.tx, [task.run]).get(task.address),
        tries=tries,
        attempt=_attempt(call, task) if tries else None,
        strip=[(mark, state) for mark, state in strip if state],
        index=task.map_index if task.map_index >= 0 else None,
        **values,
    )
