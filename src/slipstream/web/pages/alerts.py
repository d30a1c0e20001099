"""Alert rules, and the alerts that they have raised."""

from starlette.responses import Response

from slipstream.actions import alerts
from slipstream.actions.access import Right
from slipstream.store import alerts as stored
from slipstream.web.call import Call
from slipstream.web.pages.base import PAGE_SIZE, FieldError, action, done, page, render
from slipstream.web.viewer import gettext as _
from slipstream.worker import courier

_MINUTES = {
    "late_minutes": alerts.LATE_MINUTES,
    "start_minutes": alerts.START_MINUTES,
    "quiet_minutes": alerts.QUIET_MINUTES,
}


@page("/alerts", Right.CONFIGURE)
def rules(call: Call) -> Response:
    described = [alerts.describe(*each) for each in alerts.list_rules(call.tx)]
    return render(call, "alerts", rules=described, recent=stored.newest(call.tx, PAGE_SIZE), events=_event_names())


@page("/alerts/edit", Right.CONFIGURE)
def edit_form(call: Call) -> Response:
    found = stored.rule(call.tx, call.field("name"))
    new = {"name": "", "service": "", "events": alerts.EVENTS, "dags": (), "tags": (), **_MINUTES}
    return render(call, "alert_rule", rule=alerts.describe(found, 0) if found else new, events=_event_names())


@action("/alerts/edit", Right.CONFIGURE)
def save(call: Call) -> Response:
    name = call.field("name").strip()
    if not call.field("exists") and stored.rule(call.tx, name):
        raise FieldError(_("A rule of that name exists."), "name")
    alerts.set_rule(
        call.site,
        name,
        call.field("url"),
        events=[event for event in alerts.EVENTS if call.field(event)],
        dag_patterns=call.field("dags").replace(",", " ").split(),
        tags=[tag for each in call.field("tags").split(",") if (tag := each.strip())],
        **{field: _minutes(call, field) for field in _MINUTES},
    )
    return done(_("Saved {name}", name=name))


@action("/alerts/delete", Right.CONFIGURE)
def delete(call: Call) -> Response:
    alerts.delete_rule(call.site, call.field("name"))
    return done(_("Deleted {name}", name=call.field("name")))


@action("/alerts/test", Right.CONFIGURE)
def send_test(call: Call) -> Response:
    courier.send_test(call.site, call.field("name"))
    return done(_("Sent"))


def _minutes(call: Call, field: str) -> float:
    try:
        return float(call.field(field) or _MINUTES[field])
    except ValueError:
        raise FieldError(_("Give a number of minutes."), field) from None


def _event_names() -> dict[str, str]:
    return dict(zip(alerts.EVENTS, (_("Failed"), _("Late"), _("Never started"), _("Import error")), strict=True))
