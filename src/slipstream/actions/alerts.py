"""Alert rules, and raising alerts. Raising only writes to an outbox: worker.courier delivers it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.site import Site
from slipstream.actions.status import Status
from slipstream.actions.why import explain
from slipstream.engine.new_runs import upcoming
from slipstream.model.dag import Named
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.records import DagRecord, RunRecord
from slipstream.model.sizes import check_name
from slipstream.model.states import DagStatus, RunState, TaskState
from slipstream.store import alerts, dags, runs, tasks
from slipstream.store.alerts import Alert, Rule

EVENTS = ("failed", "late", "never_started", "import_error")
LATE_MINUTES, START_MINUTES, QUIET_MINUTES = 60.0, 15.0, 5.0
_MOST_MINUTES = 366 * 24 * 60
_LONGEST_URL = 4000
_LONGEST_TEXT = 500
_KEPT_FOR = timedelta(days=30)


class _Condition(NamedTuple):
    rule: str
    event: str
    subject: str
    run_id: str | None = None


def set_rule(
    site: Site,
    name: str,
    url: str | None,
    *,
    events: Sequence[str] = EVENTS,
    dag_patterns: Sequence[str] = (),
    tags: Sequence[str] = (),
    late_minutes: float = LATE_MINUTES,
    start_minutes: float = START_MINUTES,
    quiet_minutes: float = QUIET_MINUTES,
) -> Rule:
    """Add a rule or replace it. Without `url`, it keeps the one that it has."""
    check_name("name of an alert rule", name)
    for event in events:
        if event not in EVENTS:
            raise NotFoundError("event", event, EVENTS, hint=f"There are: {', '.join(EVENTS)}.")
    if not events:
        raise UserError("Choose at least one event.")
    for word in (*dag_patterns, *tags):
        check_name("pattern or tag", word)
    minutes = late_minutes, start_minutes, quiet_minutes
    if not all(0 <= each <= _MOST_MINUTES for each in minutes):
        raise UserError(f"Each time must be from 0 to {_MOST_MINUTES:,} minutes.")
    target = (site.cipher.seal(url.strip()), _service_of(url.strip())) if url else None
    with site.db.write() as tx:
        if target is None and (old := alerts.rule(tx, name)):
            target = old.sealed_url, old.service
        if target is None:
            raise UserError("A new rule needs the URL to send to.")
        late, start, quiet = (60.0 * each for each in minutes)
        rule = Rule(name, *target, tuple(events), tuple(dag_patterns), tuple(tags), late, start, quiet)
        alerts.put_rule(tx, rule)
        audit.record(tx, "set alert rule", detail=name)
    return rule


def find_rule(tx: Connection, name: str) -> Rule:
    if rule := alerts.rule(tx, name):
        return rule
    raise NotFoundError("alert rule", name, (each.name for each in alerts.rules(tx)))


def list_rules(tx: Connection) -> list[tuple[Rule, int]]:
    """Each with the number of its alerts that have not been sent yet."""
    unsent = alerts.unsent_counts(tx)
    return [(rule, unsent.get(rule.name, 0)) for rule in alerts.rules(tx)]


def describe(rule: Rule, unsent: int) -> dict[str, Any]:
    """All that may be shown of it."""
    return {
        **{name: getattr(rule, name) for name in ("name", "service", "events", "dags", "tags")},
        "late_minutes": rule.late_after / 60,
        "start_minutes": rule.start_within / 60,
        "quiet_minutes": rule.quiet_for / 60,
        "unsent": unsent,
        "error": rule.error,
    }


def delete_rule(site: Site, name: str) -> None:
    with site.db.write() as tx:
        alerts.remove_rule(tx, find_rule(tx, name).name)
        audit.record(tx, "delete alert rule", detail=name)


def covers(rule: Rule, dag: DagRecord) -> bool:
    by_id = any(fnmatchcase(dag.dag_id, pattern) for pattern in rule.dags)
    return by_id or not (rule.dags or rule.tags) or not set(rule.tags).isdisjoint(dag.spec.tags)


def raise_for_ended(tx: Connection, ended: Iterable[RunRecord], now: datetime) -> bool:
    """In the transaction that ends the runs, so that no failure goes untold. Returns whether any was raised."""
    failed = [run for run in ended if run.state is RunState.FAILED]
    rules = [rule for rule in alerts.rules(tx) if "failed" in rule.events] if failed else []
    raised = []
    for run in failed if rules else ():
        dag = dags.get(tx, run.dag_id)
        if names := [rule.name for rule in rules if dag and covers(rule, dag)]:
            first = next((task for task in tasks.of_run(tx, run.id) if task.state is TaskState.FAILED), None)
            text = _short(f"{first.task_id}: {first.reason}" if first and first.reason else run.reason or "")
            raised += [Alert(0, name, "failed", run.dag_id, run.run_id, text, now, now) for name in names]
    alerts.add(tx, raised)
    return bool(raised)


def sweep(site: Site, now: datetime) -> None:
    """Raise one alert for each condition that has begun to hold. One that passes within a check is withdrawn."""
    with site.db.read() as tx:
        if not (rules := alerts.rules(tx)):
            return
        holding = set(_conditions(tx, rules, now))
        known = _lasting(tx).keys()
        status = Status(site, tx, now)
        texts = {each: _short(_describe(tx, status, each)) for each in holding - known}
        if holding == known and now.minute:  # the clean-up of old alerts needs no more than one minute in an hour
            return
    confirmed = now + timedelta(seconds=site.settings.number("slipstream", "alert_check_interval"))
    with site.db.write() as tx:
        lasting, names = _lasting(tx), {rule.name for rule in alerts.rules(tx)}
        for condition, alert in lasting.items():
            if condition not in holding:
                alerts.end(tx, alert, withdraw=alert.sent_at is None and now < 2 * (confirmed - now) + alert.raised_at)
        new = [each for each in texts if each not in lasting and each.rule in names]
        alerts.add(tx, (Alert(0, *each, texts[each], now, confirmed, lasting=True) for each in new))
        alerts.forget_sent(tx, now - _KEPT_FOR)


def _lasting(tx: Connection) -> dict[_Condition, Alert]:
    return {_Condition(each.rule, each.event, each.subject, each.run_id): each for each in alerts.lasting(tx)}


def _conditions(tx: Connection, rules: list[Rule], now: datetime) -> Iterator[_Condition]:
    every = [dag for dag in dags.every(tx) if dag.status is not DagStatus.RETIRED]
    broken = dags.broken_files(tx)
    unfinished: dict[str, list[RunRecord]] = {}
    for run in runs.unfinished(tx):
        unfinished.setdefault(run.dag_id, []).append(run)
    for rule in rules:
        covered = [dag for dag in every if covers(rule, dag)]
        if "import_error" in rule.events:
            files = {dag.fileloc for dag in covered}
            for file in broken:
                if file.fileloc in files or not (rule.dags or rule.tags):
                    yield _Condition(rule.name, "import_error", file.fileloc)
        for dag in covered:
            active = unfinished.get(dag.dag_id, [])
            if "late" in rule.events and not dag.paused:
                late = (run for run in active if _is_late(run, now - timedelta(seconds=rule.late_after)))
                yield from (_Condition(rule.name, "late", dag.dag_id, run.run_id) for run in late)
            if "never_started" in rule.events and _is_stalled(dag, active, now - timedelta(seconds=rule.start_within)):
                yield _Condition(rule.name, "never_started", dag.dag_id)


def _is_late(run: RunRecord, limit: datetime) -> bool:
    """A backfill's runs wait their turn by design, so each counts from its own start."""
    since = (run.started_at if run.backfill_id else None) or max(run.earliest_start, run.queued_at)
    return run.state is RunState.RUNNING and (bool(run.missed) or since <= limit)


def _is_stalled(dag: DagRecord, active: list[RunRecord], limit: datetime) -> bool:
    """A run was due by `limit` and has not started. A DAG that is working through a backlog is not stalled."""
    if dag.paused or any(run.started_at and run.started_at > limit for run in active):
        return False
    if any(run.state is RunState.QUEUED and max(run.earliest_start, run.queued_at) <= limit for run in active):
        return True
    following = next(upcoming(dag, limit), None)
    return bool(following and following.due <= limit and dag.spec.schedule != Named("continuous"))


def _describe(tx: Connection, status: Status, condition: _Condition) -> str:
    if condition.event == "import_error":
        file = dags.get_file(tx, condition.subject)
        return str(file and file.error).partition("\n")[0].removeprefix(condition.subject).lstrip(",: ")
    found = explain(tx, status, condition.subject, condition.run_id)
    return " ".join(f"{each.task_id}: {each.reason}" if each.task_id else each.reason for each in found[:3])


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _service_of(url: str) -> str:
    """Errors never quote the URL, which holds a password or a token."""
    from apprise import Apprise

    if len(url) > _LONGEST_URL:
        raise UserError(f"The URL has {len(url):,} characters; the limit is {_LONGEST_URL:,}.")
    if (target := Apprise.instantiate(url)) is None:
        raise UserError(
            "That is not a URL that alerts can be sent to. Write mailtos://user:password@host?to=…, slack://…, "
            "dingtalk://…, wecombot://…, feishu://…, or for a webhook jsons://host/path."
        )
    return str(target.service_name)
