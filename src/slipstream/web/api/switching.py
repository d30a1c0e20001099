"""What Airflow's API lacks: reasons, plans, resuming, Variable previews and history, alerts, checking, importing."""

from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from slipstream.actions import alerts, variable_history
from slipstream.actions.access import Right
from slipstream.actions.resume import resume
from slipstream.store import alerts as stored_alerts
from slipstream.web import inquiries
from slipstream.web.api.base import Date, Index, date_of, endpoint
from slipstream.web.call import Call
from slipstream.web.routing import Open
from slipstream.worker import courier
from slipstream.worker.check import check
from slipstream.worker.import_child import import_own_airflow
from slipstream.worker.variable_preview import preview_variable

Document = dict[str, Any]

_endpoint = partial(endpoint, only=2)
_RULE = "/alertRules/{name}"
_MOST_ALERTS = 1000


class WhyQuery(Struct):
    dag_run_id: str | None = None
    task_id: str | None = None
    map_index: Index | None = None


class PlanQuery(Struct):
    dag_id: str | None = None
    from_date: Date | None = None
    to_date: Date | None = None


class Resumption(Struct):
    dag_run_ids: list[str] | None = None
    start_date: Date | None = None
    end_date: Date | None = None
    dry_run: bool = True


class ProposedValue(Struct):
    key: str
    value: str | None


class VariableKey(Struct):
    key: str


class Restoration(Struct):
    key: str
    version: int | None = None


class AlertRule(Struct):
    url: str | None = None
    events: list[str] = msgspec.field(default_factory=lambda: list(alerts.EVENTS))
    dags: list[str] = []
    tags: list[str] = []
    late_minutes: float = alerts.LATE_MINUTES
    start_minutes: float = alerts.START_MINUTES
    quiet_minutes: float = alerts.QUIET_MINUTES


class AirflowImport(Struct):
    dags: list[str] = []
    dry_run: bool = True
    start: bool = False


def _document(**parts: object) -> Document:
    return dict(msgspec.to_builtins(parts))


@_endpoint("GET", "/dags/{dag_id}/why", Right.READ)
def get_reasons(call: Call, query: WhyQuery) -> Document:
    """Say what a DAG, a run or a task waits for, or why it failed, with remedies."""
    return _document(reasons=inquiries.reasons(call, query.dag_run_id, query.task_id, query.map_index))


@_endpoint("GET", "/plan", Open.TO_USERS)
def get_plan(call: Call, query: PlanQuery) -> Document:
    """List the runs that would happen if nothing were paused, and the busy hours."""
    planned = inquiries.planned(call, query.dag_id, date_of(call, query.from_date), date_of(call, query.to_date))
    return _document(**msgspec.structs.asdict(planned))


@_endpoint("POST", "/dags/{dag_id}/resume", Right.EDIT)
def resume_runs(call: Call, body: Resumption) -> Document:
    """Run again what failed in the named runs, or in every failed run. It only previews unless dry_run is false."""
    start, end = date_of(call, body.start_date), date_of(call, body.end_date)
    touched = resume(call.site, [call.path["dag_id"]], body.dag_run_ids, start=start, end=end, preview=body.dry_run)
    return _document(task_instances=touched, total_entries=len(touched))


@_endpoint("POST", "/variablePreview", Right.CONFIGURE, body_limit=inquiries.VARIABLE_BODY)
def preview_value(call: Call, body: ProposedValue) -> Document:
    """See what a Variable's new value, or with null its deletion, would do to DAGs. Nothing is stored."""
    return _document(**msgspec.structs.asdict(preview_variable(call.site, body.key, body.value)))


@_endpoint("GET", "/variableHistory", Right.CONFIGURE)
def get_versions(call: Call, query: VariableKey) -> Document:
    """List the values that a Variable has had, with secrets hidden."""
    return _document(versions=variable_history.history(call.site, query.key))


@_endpoint("POST", "/variableHistory/restore", Right.CONFIGURE)
def restore_version(call: Call, body: Restoration) -> Document:
    """Go back to a version of a Variable; by default, undo its last change."""
    return _document(restored=variable_history.restore(call.site, body.key, body.version))


@_endpoint("GET", "/alertRules", Right.CONFIGURE)
def list_alert_rules(call: Call) -> Document:
    """List the alert rules. Their URLs are never returned."""
    return _document(alert_rules=[alerts.describe(*each) for each in alerts.list_rules(call.tx)])


@_endpoint("PUT", _RULE, Right.CONFIGURE)
def put_alert_rule(call: Call, body: AlertRule) -> None:
    """Add an alert rule, or replace it. Without a URL, it keeps the one that it has."""
    settings = msgspec.structs.asdict(body)
    alerts.set_rule(call.site, call.path["name"], settings.pop("url"), dag_patterns=settings.pop("dags"), **settings)


@_endpoint("DELETE", _RULE, Right.CONFIGURE)
def delete_alert_rule(call: Call) -> None:
    """Delete an alert rule."""
    alerts.delete_rule(call.site, call.path["name"])


@_endpoint("POST", f"{_RULE}/test", Right.CONFIGURE)
def try_alert_rule(call: Call) -> None:
    """Send a test message."""
    courier.send_test(call.site, call.path["name"])


@_endpoint("GET", "/alerts", Right.CONFIGURE)
def list_alerts(call: Call) -> Document:
    """List the newest alerts, sent or not."""
    return _document(alerts=stored_alerts.newest(call.tx, _MOST_ALERTS))


@_endpoint("POST", "/check", Right.CONFIGURE)
def check_folder(call: Call) -> Document:
    """Load the DAG folder, and report what each file needs and what is wrong with it."""
    checked = check(call.site, call.site.dags_folder)
    return _document(ok=not any(each.has_errors for each in checked), files=checked)


@_endpoint("POST", "/airflowImport", Right.ADMINISTER)
def import_from_airflow(call: Call, body: AirflowImport) -> Document:
    """Import the Airflow in this installation's home folder. It only previews unless dry_run is false."""
    return _document(**msgspec.structs.asdict(import_own_airflow(body.dags, dry_run=body.dry_run, start=body.start)))
