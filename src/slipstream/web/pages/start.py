"""Making runs: pausing and unpausing, triggering, and backfilling."""

import json
from typing import Any

from starlette.responses import Response

from slipstream.actions import backfill as backfills
from slipstream.actions import catchup, dags, lookup, trigger
from slipstream.actions.access import Right
from slipstream.model.dates import parse_date
from slipstream.model.errors import UserError
from slipstream.model.records import BackfillOptions
from slipstream.timetables.ticks import to_tzinfo
from slipstream.web import viewer
from slipstream.web.call import Call
from slipstream.web.pages import params, previews
from slipstream.web.pages.base import action, done, page, render
from slipstream.web.routing import json_response
from slipstream.web.viewer import gettext as _
from slipstream.web.viewer import ngettext

_MOST_COUNTED = 5_000


@action("/dags/{dag_id}/pause", Right.EDIT)
def pause(call: Call) -> Response:
    dags.set_paused(call.site, [call.path["dag_id"]], paused=True)
    return done(_("Paused {name}", name=call.path["dag_id"]))


@page("/dags/{dag_id}/unpause", Right.EDIT)
def unpause_form(call: Call) -> Response:
    missed = catchup.missed_runs(call.dag, call.now, _MOST_COUNTED + 1)
    return render(call, "unpause", dag=call.dag, missed=missed, most=_MOST_COUNTED)


@action("/dags/{dag_id}/unpause", Right.EDIT)
def unpause(call: Call) -> Response:
    dag_id, choice = call.dag.dag_id, call.field("missed")
    if not choice and catchup.missed_runs(call.dag, call.now, 1):
        return json_response({"dialog": call.url("dags", dag_id, "unpause")})
    if choice == "skip":
        catchup.unpause_from_now(call.site, dag_id)
    else:
        dags.set_paused(call.site, [dag_id], paused=False)
    return done(_("Unpaused {name}", name=dag_id))


@page("/dags/{dag_id}/trigger", Right.TRIGGER)
def trigger_form(call: Call) -> Response:
    dag, conf = call.dag, _earlier_conf(call)
    return render(
        call,
        "trigger",
        dag=dag,
        fields=params.fields_of(dag.spec.params, conf),
        conf={name: value for name, value in conf.items() if name not in dag.spec.params},
        has_missed=dag.paused and bool(catchup.missed_runs(dag, call.now, 1)),
    )


@action("/dags/{dag_id}/trigger", Right.TRIGGER)
def trigger_run(call: Call) -> Response:
    dag_id, date = call.dag.dag_id, call.field("logical_date")
    if call.field("unpause"):
        call.require(Right.EDIT, dag_id)
    run = trigger.trigger(
        call.site,
        dag_id,
        run_id=call.field("run_id").strip() or None,
        logical_date=parse_date(date, viewer.current.get().zone) if date else None,
        conf=params.conf_from(call, params.fields_of(call.dag.spec.params, _earlier_conf(call))),
    )
    if call.field("unpause"):
        catchup.unpause_from_now(call.site, dag_id)
    return done(_("Triggered {name}", name=dag_id), call.url("dags", dag_id, "runs", run.run_id))


@page("/dags/{dag_id}/backfill", Right.EDIT)
def backfill_form(call: Call) -> Response:
    dag, plan, problem = call.dag, [], ""
    if call.field("start") and call.field("end"):
        try:
            plan = _backfill(call, preview=True)
        except UserError as error:
            problem = str(error)
    return render(
        call,
        "backfill",
        dag=dag,
        zone=to_tzinfo(dag.spec.timezone),
        plan=plan[: previews.MOST_SHOWN],
        total=len(plan),
        count=sum(each.action != "keep" for each in plan),
        problem=problem,
        previewed=_digest(plan),
    )


@action("/dags/{dag_id}/backfill", Right.EDIT)
def backfill(call: Call) -> Response:
    previews.check_previewed(call, _digest(_backfill(call, preview=True)))
    count = sum(each.action != "keep" for each in _backfill(call, preview=False))
    return done(ngettext("Queued {n} run", "Queued {n} runs", count), call.url("dags", call.dag.dag_id))


def _earlier_conf(call: Call) -> dict[str, Any]:
    run_id = call.field("like")
    return dict(json.loads(lookup.find_run(call.tx, call.dag.dag_id, run_id).conf)) if run_id else {}


def _backfill(call: Call, *, preview: bool) -> list[backfills.Planned]:
    """Dates are read in the DAG's time zone, so they name the same runs wherever the browser is."""
    zone = to_tzinfo(call.dag.spec.timezone)
    start = parse_date(f"{call.field('start')}T{call.field('start_time') or '00:00'}", zone)
    end = parse_date(f"{call.field('end')}T{call.field('end_time') or '23:59'}:59.999999", zone)
    options = BackfillOptions(
        max_active_runs=call.number("max_active_runs", 0) or None,
        backwards=bool(call.field("backwards")),
        runs_while_paused=True,
    )
    reprocess = {str(each): each for each in backfills.Reprocess}.get(call.field("reprocess"), backfills.Reprocess.NONE)
    return backfills.backfill(
        call.site, call.dag.dag_id, start, end, options, reprocess=reprocess, preview=preview, now=call.now
    ).plan


def _digest(plan: list[backfills.Planned]) -> str:
    return previews.digest((each.interval.start.timestamp(), each.action) for each in plan)
