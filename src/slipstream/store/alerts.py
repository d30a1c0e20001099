"""Alert rules, and their outbox."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, delete, func, insert, select, update

from slipstream.store.rows import Rows
from slipstream.store.switching_schema import alert, alert_rule


class Rule(Struct):
    name: str
    sealed_url: str
    service: str  # as Apprise calls it; the URL itself is never shown
    events: tuple[str, ...]
    dags: tuple[str, ...]
    tags: tuple[str, ...]
    late_after: float
    start_within: float
    quiet_for: float
    next_message_at: datetime | None = None
    failures: int = 0  # in a row
    error: str | None = None


class Alert(Struct):
    id: int
    rule: str
    event: str
    subject: str  # a DAG's id, or a file
    run_id: str | None
    text: str
    raised_at: datetime
    send_after: datetime
    lasting: bool = False  # about a condition that still holds, and so is not raised again
    sent_at: datetime | None = None


_rules = Rows(alert_rule, Rule)
_alerts = Rows(alert, Alert)
_unsent = alert.c.sent_at.is_(None)

put_rule = _rules.put
save = _alerts.update


def rules(tx: Connection) -> list[Rule]:
    return _rules.all(tx, _rules.select.order_by(alert_rule.c.name))


def rule(tx: Connection, name: str) -> Rule | None:
    return _rules.first(tx, _rules.select.where(alert_rule.c.name == name))


def remove_rule(tx: Connection, name: str) -> None:
    tx.execute(delete(alert_rule).where(alert_rule.c.name == name))


def add(tx: Connection, alerts: Iterable[Alert]) -> None:
    if rows := [{name: value for name, value in asdict(each).items() if name != "id"} for each in alerts]:
        tx.execute(insert(alert), rows)


def lasting(tx: Connection) -> list[Alert]:
    return _alerts.all(tx, _alerts.select.where(alert.c.lasting))


def end(tx: Connection, ended: Alert, *, withdraw: bool) -> None:
    change = delete(alert) if withdraw else update(alert).values(lasting=False)
    tx.execute(change.where(alert.c.id == ended.id))


def due(tx: Connection, rule_name: str, now: datetime, limit: int) -> list[Alert]:
    query = _alerts.select.where(alert.c.rule == rule_name, _unsent, alert.c.send_after <= now)
    return _alerts.all(tx, query.order_by(alert.c.id).limit(limit))


def mark_sent(tx: Connection, ids: list[int], now: datetime) -> None:
    tx.execute(update(alert).where(alert.c.id.in_(ids)).values(sent_at=now))


def unsent_counts(tx: Connection) -> dict[str, int]:
    return dict(tx.execute(select(alert.c.rule, func.count()).where(_unsent).group_by(alert.c.rule)).all())


def newest(tx: Connection, limit: int) -> list[Alert]:
    return _alerts.all(tx, _alerts.select.order_by(alert.c.id.desc()).limit(limit))


def forget_sent(tx: Connection, before: datetime) -> None:
    tx.execute(delete(alert).where(alert.c.sent_at < before, ~alert.c.lasting))
