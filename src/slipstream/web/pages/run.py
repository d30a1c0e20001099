"""Lists of runs, and a run's pages."""

import json
from collections import Counter
from datetime import UTC
from typing import Any

from starlette.responses import Response

from slipstream.actions import history as actions
from slipstream.actions.access import Right
from slipstream.model.dates import parse_date
from slipstream.model.records import RunRecord
from slipstream.store import assets, history, notes, overview
from slipstream.store.filters import Pattern
from slipstream.store.history import RunFilter
from slipstream.web import outline
from slipstream.web.call import Call
from slipstream.web.pages.base import Pager, action, done, page, paging_of, render
from slipstream.web.pages.charts import axis, graph_values, latest_runs
from slipstream.web.pages.dag import render_dag, state_filter
from slipstream.web.routing import Open
from slipstream.web.viewer import gettext as _

_GANTT_ROWS = 200


@page("/runs", Open.TO_USERS)
def every_run(call: Call) -> Response:
    visible = None if call.may(Right.READ) else [entry.dag_id for entry in call.dag_entries()]
    return render(call, "runs", **_list_values(call, visible, "-id"))


@page("/dags/{dag_id}/runs", Right.READ)
def runs_of_dag(call: Call) -> Response:
    return render_dag(call, "dag_runs", **_list_values(call, [call.dag.dag_id], "-run_after"))


@page("/dags/{dag_id}/gantt", Right.READ)
def latest_gantt(call: Call) -> Response:
    run = next(iter(latest_runs(call, 1)), None)
    return render_dag(call, "dag_gantt", run=run, **(_gantt_values(call, run) if run else {}))


@page("/dags/{dag_id}/runs/{dag_run_id}", Right.READ)
def gantt(call: Call) -> Response:
    return _render(call, "run_gantt", **_gantt_values(call, call.run))


@page("/dags/{dag_id}/runs/{dag_run_id}/graph", Right.READ)
def graph(call: Call) -> Response:
    return _render(call, "run_graph", **graph_values(call, call.run, as_it_ran=True))


@page("/dags/{dag_id}/runs/{dag_run_id}/details", Right.READ)
def details(call: Call) -> Response:
    causes = assets.of_run(call.tx, call.run.id) if call.may(Right.READ_SITE) else []
    return _render(call, "run_details", conf=call.shared.sensitivity.hide(json.loads(call.run.conf)), causes=causes)


@page("/dags/{dag_id}/runs/{dag_run_id}/delete", Right.DELETE_RUN)
def delete_form(call: Call) -> Response:
    return render(call, "run_delete", run=call.run)


@action("/dags/{dag_id}/runs/{dag_run_id}/delete", Right.DELETE_RUN)
def delete(call: Call) -> Response:
    dag_id, run_id = call.path["dag_id"], call.path["dag_run_id"]
    actions.delete_run(call.site, dag_id, run_id)
    return done(_("Deleted {name}", name=run_id), call.url("dags", dag_id))


def _render(call: Call, template: str, **values: Any) -> Response:
    why, failure = call.status.of_run(call.dag, call.run), overview.first_failure(call.tx, call.run.id)
    note = notes.of_runs(call.tx, [call.run.id]).get(call.run.id)
    return render(call, template, dag=call.dag, run=call.run, why=why, failure=failure, note=note, **values)


def _list_values(call: Call, dag_ids: list[str] | None, order: str) -> dict[str, Any]:
    bounds = {}
    if day := call.field("day"):
        bounds = {"date_gte": parse_date(day, UTC), "date_lte": parse_date(f"{day}T23:59:59.999999", UTC)}
    paging = paging_of(call, order)
    wanted = RunFilter(dag_ids, states=state_filter(call), run_id_like=Pattern(call.field("q")), bounds=bounds)
    runs, total = history.search_runs(call.tx, wanted, paging)
    return {"runs": runs, "notes": notes.of_runs(call.tx, [run.id for run in runs]), "pager": Pager(paging, total)}


def _gantt_values(call: Call, run: RunRecord) -> dict[str, Any]:
    tasks = call.status.of_tasks(call.dag, run)
    order = {task_id: place for place, task_id in enumerate(outline.outline(call.graph(run)).task_ids)}
    tasks.sort(key=lambda each: (order.get(each[0].task_id, len(order)), each[0].map_index))
    begun = [task for task, _why in tasks if task.started_at]
    origin = min((task.started_at for task in begun if task.started_at), default=call.now)
    end = max((task.ended_at or call.now for task in begun), default=call.now)
    counts = Counter(str(task.state or "none") for task, _why in tasks)
    if state := call.field("state"):
        tasks = [each for each in tasks if (each[0].state or "none") == state]
    if group := call.field("group"):
        specs = call.graph(run).tasks
        tasks = [each for each in tasks if each[0].task_id in specs and group in specs[each[0].task_id].groups]
    paging = paging_of(call, size=_GANTT_ROWS)
    return {
        "tasks": paging.of_list(tasks),
        "pager": Pager(paging, len(tasks)),
        "notes": notes.in_runs(call.tx, [run.id]),
        "origin": origin,
        "marks": axis(max(0, (end - origin).total_seconds())),
        "counts": {state: counts[state] for state in outline.STATES if state in counts},
    }
