"""Checking the DAG folder, and importing from Airflow."""

from starlette.responses import Response

from slipstream.actions.access import Right
from slipstream.web.call import Call
from slipstream.web.pages import previews, reviews
from slipstream.web.pages.base import action, done, page, render
from slipstream.web.viewer import ngettext
from slipstream.worker.check import check
from slipstream.worker.import_child import import_own_airflow


@page("/check", Right.CONFIGURE)
def check_form(call: Call) -> Response:
    return render(call, "check")


@action("/check", Right.CONFIGURE)
def run_check(call: Call) -> Response:
    folder = call.site.dags_folder
    checked = sorted(check(call.site, folder), key=lambda file: (not file.has_errors, not file.findings))
    return reviews.shown(call, "_check_report", files=checked, folder=f"{folder}/")


@page("/import-airflow", Right.ADMINISTER)
def import_form(call: Call) -> Response:
    return render(call, "import_airflow")


@action("/import-airflow", Right.ADMINISTER)
def run_import(call: Call) -> Response:
    patterns, start = call.field("dags").replace(",", " ").split(), bool(call.field("start"))
    reviewed = previews.digest([patterns, start])
    report = import_own_airflow(patterns, dry_run=call.field("reviewed") != reviewed, start=start)
    if report.dry_run or report.notes or any(dag.problem for dag in report.dags):
        return reviews.shown(call, "_import_report", reviewed if report.dry_run else "", report=report)
    return done(ngettext("Imported {n} run", "Imported {n} runs", report.counts.get("runs", 0)))
