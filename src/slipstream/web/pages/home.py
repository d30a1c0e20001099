"""The list of DAGs, import errors, the quick-jump box, and the signal that keeps pages live."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup, escape
from starlette.responses import PlainTextResponse, Response

from slipstream.actions.access import Right
from slipstream.model.records import DagRecord, Interval
from slipstream.model.states import DagStatus, RunState
from slipstream.store import dags, overview, secrets
from slipstream.store.overview import DagEntry, RunMark
from slipstream.web import facts, wording
from slipstream.web.call import Call, segment
from slipstream.web.pages.base import Pager, page, paging_of, render
from slipstream.web.routing import Open

_STRIP_LENGTH = 12
_MOST_JUMPS = 12
_FILTERS: dict[str, Callable[[DagEntry], bool]] = {
    "": lambda entry: True,
    "active": lambda entry: not entry.paused,
    "paused": lambda entry: entry.paused,
    "running": lambda entry: entry.last_state in (RunState.RUNNING, RunState.QUEUED),
    "failed": lambda entry: entry.last_state == RunState.FAILED,
}


@dataclass(frozen=True)
class Row:
    dag: DagRecord
    last: RunMark | None
    strip: Markup
    next_run: Interval | None
    failure: tuple[str, int] | None  # the task to blame, if the last run failed


@page("/", Open.TO_USERS)
def dag_list(call: Call) -> Response:
    entries = call.dag_entries()
    words, tags, show = call.field("q").casefold().split(), set(call.query.getlist("tag")) - {""}, call.field("show")
    matching = [each for each in entries if tags.issubset(each.labels.tags) and (not words or _matches(each, words))]
    present = [each for each in matching if each.status is not DagStatus.RETIRED]
    by_filter = {name: list(filter(test, present)) for name, test in _FILTERS.items()}
    by_filter["retired"] = [each for each in matching if each.status is DagStatus.RETIRED]
    chosen, paging = by_filter.get(show, present), paging_of(call)
    dag_ids = [entry.dag_id for entry in paging.of_list(chosen)]
    records = overview.dags_named(call.tx, dag_ids)
    return render(
        call,
        "dags",
        rows=[_row(call, records[dag_id]) for dag_id in dag_ids],
        pager=Pager(paging, len(chosen)),
        counts={name: len(found) for name, found in by_filter.items()},
        all_tags=sorted(Counter(tag for entry in entries for tag in entry.labels.tags).items()),
        any_dags=bool(entries),
        broken_files=len(dags.broken_files(call.tx)) if call.may(Right.READ_SITE) else 0,
    )


@page("/import-errors", Right.READ_SITE)
def import_errors(call: Call) -> Response:
    files, folder, paging = dags.broken_files(call.tx), call.site.dags_folder, paging_of(call)
    shown = [(facts.relative_path(file.fileloc, folder), file) for file in paging.of_list(files)]
    return render(call, "import_errors", files=shown, pager=Pager(paging, len(files)))


@page("/jump", Open.TO_USERS)
def jump(call: Call) -> Response:
    words = call.field("q").casefold().split()
    found = [
        ("dag", entry.dag_id, call.url("dags", entry.dag_id)) for entry in call.dag_entries() if _matches(entry, words)
    ]
    if words and call.may(Right.CONFIGURE):
        found += [
            (kind, name, call.url(f"{kind}s", "edit", name=name))
            for kind in ("variable", "connection")
            for name in secrets.names(call.tx, kind)
            if all(word in name.casefold() for word in words)
        ]
    if words:
        found.sort(key=lambda each: (not each[1].casefold().startswith(words[0]), len(each[1])))
    return render(call, "jump", found=found[:_MOST_JUMPS], words=words)


@page("/pulse", Open.TO_USERS)
def pulse(call: Call) -> Response:
    return PlainTextResponse(call.pulse)


def _matches(entry: DagEntry, words: list[str]) -> bool:
    labels = entry.labels
    text = " ".join((entry.dag_id, labels.display_name or "", *labels.tags, *labels.owners)).casefold()
    return all(word in text for word in words)


def _row(call: Call, dag: DagRecord) -> Row:
    marks = overview.recent_marks(call.tx, dag.dag_id, _STRIP_LENGTH)
    failed = marks and marks[-1].state is RunState.FAILED
    failure = overview.first_failure(call.tx, marks[-1].id) if failed else None
    coming = None if dag.paused else facts.next_run(dag, call.now)
    return Row(dag, marks[-1] if marks else None, _strip(call.url("dags", dag.dag_id, "runs"), marks), coming, failure)


def _strip(runs_url: str, marks: list[RunMark]) -> Markup:
    """A template is slow over a page's 600 marks. Ids are quoted, and the rest is not the user's text."""
    base, names = str(escape(runs_url)), {state: wording.state_name(state) for state in RunState}
    dots = (
        f'<a class="dot is-{mark.state}" tabindex="-1" href="{base}/{segment(mark.run_id)}" '
        f'title="{names[mark.state]} · {wording.local(mark.run_after)}"></a>'
        for mark in marks
    )
    return Markup("".join(dots))
