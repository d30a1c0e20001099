"""The graph, the calendar, and the trend of durations."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from statistics import median
from typing import Any

from starlette.responses import Response

from slipstream.actions.access import Right
from slipstream.model.records import RunRecord
from slipstream.store import history, overview
from slipstream.store.history import RunFilter
from slipstream.store.paging import Paging
from slipstream.web import facts, layout, outline
from slipstream.web.call import Call
from slipstream.web.pages.base import page
from slipstream.web.pages.dag import render_dag, state_of, states_in, toggle_url

_TREND_RUNS = 100
_AXIS_STEPS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200)


def latest_runs(call: Call, count: int) -> list[RunRecord]:
    """Newest first."""
    return history.search_runs(call.tx, RunFilter([call.dag.dag_id]), Paging(count, 0, ["-run_after"]))[0]


def graph_values(call: Call, run: RunRecord | None, *, as_it_ran: bool) -> dict[str, Any]:
    """What _graph.html needs."""
    graph = call.graph(run if run and as_it_ran else call.dag)
    opened = outline.open_groups(outline.outline(graph), call.query.getlist("toggle"))
    drawing, states = layout.draw(graph, opened), states_in(call, run) if run else {}
    any_mapped = any(task.length for task in graph.tasks.values())
    return {
        "graph": graph,
        "drawing": drawing,
        "nodes": [(box, box.item, state_of(box.item, states)) for box in drawing.boxes if box.item],
        "instances": Counter(chain(*overview.tasks_by_state(call.tx, run.id).values())) if run and any_mapped else {},
        "cut_short": len(drawing.arrows) == layout.MOST_EDGES,
        "toggle_url": toggle_url,
    }


def axis(seconds: float) -> list[float]:
    """Round marks from zero to at least `seconds`."""
    step = next((step for step in _AXIS_STEPS if step * 5 >= seconds), 86400 * (seconds // 432000 + 1))
    return [step * number for number in range(int(seconds // step) + 2)]


@page("/dags/{dag_id}/graph", Right.READ)
def graph(call: Call) -> Response:
    run = next(iter(latest_runs(call, 1)), None)
    return render_dag(call, "dag_graph", run=run, **graph_values(call, run, as_it_ran=False))


@page("/dags/{dag_id}/calendar", Right.READ)
def calendar(call: Call) -> Response:
    newest = next((run.date for run in latest_runs(call, 1)), call.now)
    year = call.number("year", newest.year, 1, 9998)
    start = datetime(year, 1, 1, tzinfo=UTC)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for day, state, count in overview.daily_states(call.tx, call.dag.dag_id, start, start.replace(year + 1)):
        counts[day][state] = count
    months: dict[int, list[tuple[date, str, Counter[str]]]] = defaultdict(list)
    for each in (start.date() + timedelta(days) for days in range((start.replace(year + 1) - start).days)):
        states = counts[each.isoformat()]
        months[each.month].append((each, outline.summary(states), states))
    busy = [month for month, days in months.items() if any(state for _day, state, _counts in days)]
    shown = {month: days for month, days in months.items() if busy and busy[0] <= month <= busy[-1]}
    return render_dag(call, "calendar", year=year, months=shown)


@page("/dags/{dag_id}/durations", Right.READ)
def durations(call: Call) -> Response:
    runs, task_id = latest_runs(call, _TREND_RUNS)[::-1], call.field("task")
    points: list[tuple[RunRecord, str, float]] = []
    if task_id:
        instances = defaultdict(list)
        for task in history.instances_of(call.tx, [run.id for run in runs], task_id):
            instances[task.run].append(task)
        for run in runs:
            if spans := [facts.duration(task, call.now) or 0 for task in instances[run.id] if task.started_at]:
                points.append((run, outline.summary(task.state for task in instances[run.id]), max(spans)))
    else:
        points = [(run, run.state, facts.duration(run, call.now) or 0) for run in runs if run.started_at]
    seconds = [point[2] for point in points] or [0]
    return render_dag(
        call,
        "durations",
        points=points,
        marks=axis(max(seconds)),
        typical=median(seconds),
        longest=max(seconds),
        task_ids=sorted(call.graph(call.dag).tasks),
    )
