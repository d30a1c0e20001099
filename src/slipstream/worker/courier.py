"""Delivering the outbox of alerts: at least once, one message per rule and quiet period, away from the scheduler."""

import json
import logging
import re
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from urllib.parse import quote, unquote

from slipstream.actions.alerts import find_rule, sweep
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.masking import Masker
from slipstream.store import alerts
from slipstream.store.alerts import Alert, Rule

log = logging.getLogger(__name__)

_SEND_SECONDS = 60
_LONGEST_PAUSE = 900.0  # between tries, which never stop
_MOST_AT_ONCE = 10_000
_MOST_LISTED = 10
_LONGEST_BODY = 1800  # bytes; WeCom takes 2,048
_WORDS = {"failed": "failed", "late": "is late", "never_started": "has not started", "import_error": "does not load"}


@contextmanager
def running(site: Site) -> Iterator[threading.Event]:
    """Watch and deliver in a thread. Setting the event delivers now. Several couriers may share a database."""
    wake, stop = threading.Event(), threading.Event()
    threading.Thread(target=_serve, args=(site, wake, stop), name="alerts", daemon=True).start()
    try:
        yield wake
    finally:
        stop.set()
        wake.set()


def send_test(site: Site, name: str) -> None:
    with site.db.read() as tx:
        rule = find_rule(tx, name)
    _send(site, rule, "Slipstream: a test", f"This is how the alerts of the rule {name} arrive.")


def deliver(site: Site, now: datetime) -> list[threading.Thread]:
    """Each rule that has a message due gets a thread, so that a service that hangs delays no other."""
    with site.db.read() as tx:
        names = [rule.name for rule in alerts.rules(tx) if _may_send(rule, now) and alerts.due(tx, rule.name, now, 1)]
    threads = [threading.Thread(target=_deliver_rule, args=(site, name, now), daemon=True) for name in names]
    for thread in threads:
        thread.start()
    return threads


def _serve(site: Site, wake: threading.Event, stop: threading.Event) -> None:
    interval = max(site.settings.number("slipstream", "alert_check_interval"), 0.1)
    woken = False
    swept_at = utcnow()
    while not stop.is_set():
        with _logged():
            now = utcnow()
            if not woken or abs((now - swept_at).total_seconds()) >= interval:
                sweep(site, swept_at := now)
            deliver(site, now)
        woken = wake.wait(interval)
        wake.clear()


@contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        log.error("Alerts are held up, and none is lost: %s", error)
    except Exception:
        log.exception("Alerts are held up, and none is lost.")


def _may_send(rule: Rule, now: datetime) -> bool:
    return rule.next_message_at is None or rule.next_message_at <= now


def _deliver_rule(site: Site, name: str, now: datetime) -> None:
    with _logged():
        with site.db.write() as tx:
            rule, batch = alerts.rule(tx, name), alerts.due(tx, name, now, _MOST_AT_ONCE)
            if not (rule and batch and _may_send(rule, now)):
                return
            # A lease: no other courier sends these meanwhile, and if this one dies they are sent when it runs out.
            rule.next_message_at = now + timedelta(seconds=1.5 * _SEND_SECONDS)
            alerts.put_rule(tx, rule)
        problem = None
        try:
            _send(site, rule, *_message(site, batch))
        except UserError as error:
            log.warning("Alert rule %s: %s It will be tried again.", name, problem := str(error))
        _settle(site, name, batch, problem, max(now, utcnow()))


def _settle(site: Site, name: str, batch: list[Alert], problem: str | None, now: datetime) -> None:
    with site.db.write() as tx:
        if rule := alerts.rule(tx, name):
            first_pause = site.settings.number("slipstream", "alert_check_interval")
            pause = min(first_pause * 2 ** min(rule.failures, 20), _LONGEST_PAUSE) if problem else rule.quiet_for
            rule.failures, rule.error = rule.failures + 1 if problem else 0, problem
            rule.next_message_at = now + timedelta(seconds=pause)
            alerts.put_rule(tx, rule)
            if not problem:
                alerts.mark_sent(tx, [each.id for each in batch], now)


def _message(site: Site, batch: list[Alert]) -> tuple[str, str]:
    """Alerts of one kind about one DAG are told once, by the newest and a count."""
    counts = Counter((each.event, each.subject) for each in batch)
    newest = list({(each.event, each.subject): each for each in batch}.values())
    base = site.settings.text("webserver", "base_url").rstrip("/")
    parts: list[str] = []
    for alert in newest[:_MOST_LISTED]:
        times = counts[alert.event, alert.subject]
        page = ["import-errors"] if alert.event == "import_error" else ["dags", alert.subject]
        page += ["runs", alert.run_id] if alert.run_id else []
        which = (f" ({times:,} times)" if times > 1 else "") + (f": {alert.run_id}" if alert.run_id else "")
        link = "/".join([base, *(quote(each, safe="") for each in page)])
        part = f"{alert.subject} {_WORDS[alert.event]}{which}\n{alert.text}\n{link}"
        if parts and len("\n\n".join([*parts, part]).encode()) > _LONGEST_BODY:
            break
        parts.append(part)
    if rest := len(newest) - len(parts):
        parts.append(f"… and {rest:,} more: {base}/alerts")
    title = f"{newest[0].subject} {_WORDS[newest[0].event]}" if len(newest) == 1 else f"{len(batch):,} alerts"
    return f"Slipstream: {' '.join(title.split())}", "\n\n".join(parts)


def _send(site: Site, rule: Rule, title: str, body: str) -> None:
    url = site.cipher.open(rule.sealed_url, f"The URL of alert rule {rule.name!r}")
    command = [sys.executable, "-P", "-m", "slipstream.worker.send_alert"]
    try:
        done = subprocess.run(
            command, input=json.dumps([url, title, body]).encode(), capture_output=True, timeout=_SEND_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"{rule.service} did not answer within {_SEND_SECONDS} s.") from None
    if done.returncode:
        # Any part of the URL may be its secret, and Apprise's messages can quote it.
        pieces = [each for each in re.split(r"[/:@?&=]", url.partition("://")[2]) if len(each) > 3]
        said = Masker([*pieces, *map(unquote, pieces)]).hide(done.stderr).decode(errors="replace")
        raise UserError(f"{rule.service} did not take the message. {' '.join(said.split())[-500:]}".strip())
