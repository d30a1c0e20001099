"""A DAG's pages: the grid of runs and tasks, the coming runs, its code, docs and details."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from starlette.responses import Response

from slipstream.actions import dags as actions
from slipstream.actions.access import Right
from slipstream.engine.new_runs import upcoming
from slipstream.model.records import RunRecord
from slipstream.model.states import DagStatus, RunState
from slipstream.store import dags, history, notes, overview
from slipstream.store.history import RunFilter
from slipstream.timetables.timetable import schedule_text
from slipstream.web import facts, markup, outline
from slipstream.web.call import Call
from slipstream.web.outline import Item
from slipstream.web.pages.base import Pager, action, done, page, paging_of, render
from slipstream.web.viewer import gettext as _

_MOST_GRID_RUNS = 100
_COMING_RUNS = 10


@dataclass(frozen=True)
class GridRow:
    item: Item
    cells: str  # a character for each run: the place of its state in outline.STATES, as a letter; a dot for none


def render_dag(call: Call, template: str, **values: Any) -> Response:
    """For templates that extend dag.html."""
    dag = call.dag
    file = dags.get_file(call.tx, dag.fileloc) if dag.status is DagStatus.BROKEN else None
    return render(
        call,
        template,
        dag=dag,
        next_run=facts.next_run(dag, call.now),
        warnings=call.status.warnings(dag),
        import_error=file.error if file and call.may(Right.READ_SITE) else None,
        **values,
    )


def states_in(call: Call, run: RunRecord) -> dict[str, str]:
    """By task; for a mapped one, the state of its instances that most needs attention."""
    by_state = {str(state or "none"): ids for state, ids in overview.tasks_by_state(call.tx, run.id).items()}
    states = dict.fromkeys(call.graph(run).tasks, "none") if run.state is RunState.QUEUED and not by_state else {}
    for state in sorted(by_state, key=outline.URGENCY.__getitem__, reverse=True):
        states |= dict.fromkeys(by_state[state], state)
    return states


def state_of(item: Item, states: Mapping[str, str]) -> str:
    return outline.summary(states[task_id] for task_id in item.task_ids if task_id in states)


def toggle_url(call: Call, group_id: str) -> str:
    return call.here(toggle=sorted(set(call.query.getlist("toggle")) ^ {group_id}))


def state_filter(call: Call) -> list[RunState]:
    return [state for state in RunState if state == call.field("state")]


@page("/dags/{dag_id}", Right.READ)
@page("/dags/{dag_id}/grid", Right.READ)
def grid(call: Call) -> Response:
    paging = paging_of(call, "-run_after", size=call.number("runs", 25, 1, _MOST_GRID_RUNS))
    runs, total = history.search_runs(call.tx, RunFilter([call.dag.dag_id], states=state_filter(call)), paging)
    runs.reverse()
    columns = [states_in(call, run) for run in runs]
    graph = call.graph(call.dag)
    root = outline.outline(graph)
    opened = outline.open_groups(root, call.query.getlist("toggle"))
    gone = sorted(set().union(*columns).difference(graph.tasks))
    items = [*outline.walk(root, opened), *(Item(task_id, task_id, 0, [task_id]) for task_id in gone)]
    if words := call.field("q").casefold():
        items = [item for item in (*outline.walk(root), *items[len(items) - len(gone) :]) if not item.children]
        items = [Item(item.id, item.id, 0, [item.id]) for item in items if words in item.id.casefold()]
    durations = [facts.duration(run, call.now) or 0 for run in runs]
    return render_dag(
        call,
        "grid",
        runs=runs,
        notes=notes.of_runs(call.tx, [run.id for run in runs]),
        durations=durations,
        longest=max(durations, default=0),
        rows=[GridRow(item, _cells(item, columns)) for item in items],
        opened=opened,
        mapped={task.task_id for task in graph.tasks.values() if task.length},
        toggle_url=toggle_url,
        states=outline.STATES,
        pager=Pager(paging, total),
        why=call.status.of_dag(call.dag),
    )


@page("/dags/{dag_id}/upcoming", Right.READ)
def coming_runs(call: Call) -> Response:
    coming = list(islice(upcoming(call.dag, call.now), _COMING_RUNS))
    return render_dag(call, "upcoming", coming=coming, why=call.status.of_dag(call.dag))


@page("/dags/{dag_id}/code", Right.READ)
def code(call: Call) -> Response:
    return render_dag(call, "code", lines=markup.python_lines(facts.source_of(call, call.dag)))


@page("/dags/{dag_id}/docs", Right.READ)
def docs(call: Call) -> Response:
    return render_dag(call, "docs")


@page("/dags/{dag_id}/details", Right.READ)
def details(call: Call) -> Response:
    dag = call.dag
    file = dags.get_file(call.tx, dag.fileloc)
    return render_dag(
        call,
        "dag_details",
        schedule=schedule_text(dag.spec.schedule, dag.rules, dag.spec.assets),
        task_count=len(call.graph(dag).tasks),
        run_counts=overview.run_counts(call.tx, dag.dag_id),
        variables=[each.name for each in file.footprint.inputs if each.kind == "variable"] if file else [],
        params=call.shared.sensitivity.hide({name: param.default for name, param in dag.spec.params.items()}),
    )


@page("/dags/{dag_id}/delete", Right.DELETE)
def delete_form(call: Call) -> Response:
    return render(call, "dag_delete", dag=call.dag, runs=sum(overview.run_counts(call.tx, call.dag.dag_id).values()))


@action("/dags/{dag_id}/delete", Right.DELETE)
def delete(call: Call) -> Response:
    actions.delete_dag(call.site, call.path["dag_id"])
    return done(_("Deleted {name}", name=call.path["dag_id"]), call.url())


_LETTERS = {"": ".", **{state: chr(ord("a") + rank) for state, rank in outline.URGENCY.items()}}


def _cells(item: Item, columns: list[dict[str, str]]) -> str:
    if item.children:
        return "".join([_LETTERS[state_of(item, states)] for states in columns])
    task_id = item.id
    return "".join([_LETTERS[states.get(task_id, "")] for states in columns])
