"""Comparing what tasks wrote down with what Slipstream recorded."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

from sqlalchemy import select

from slipstream.actions.cluster import why_queued
from slipstream.actions.status import Status
from slipstream.model.states import FINISHED, RunState, TaskState
from slipstream.store import dags, runs, schema, secrets

from faults import hostile
from faults.rig import LIMITS, TASKS_PER_RUN, TICK

_OUR_TRACEBACK = re.compile(r'File ".*/slipstream/(scheduler|worker|engine|store|actions|web|cli)/')


def _rows_by_key(tx, table, *conditions):
    run, found = schema.run, defaultdict(list)
    query = select(table, run.c.dag_id.label("of_dag"), run.c.run_id).join(run, run.c.id == table.c.run)
    for row in tx.execute(query.where(run.c.dag_id.in_(("flow", "ticks")), *conditions)):
        found[f"{row.of_dag} {row.run_id} {row.task_id} {row.map_index}"].append(row)
    return found


def recorded_successes(rig):
    found = rig.read(_rows_by_key, schema.attempt, schema.attempt.c.state == TaskState.SUCCESS)
    return {(key, row.try_number) for key, rows in found.items() for row in rows}


# After each fault


def check_services_live(rig):
    ended = [(each.words, each.process.returncode) for each in rig.services if each.process.poll() is not None]
    assert not ended, f"{ended} after {rig.doing}: {rig.output}"
    for path in ("/", "/dags/flow", "/import-errors"):
        assert (status := rig.browser.get(path).status_code) == 200, f"{path} gave {status} after {rig.doing}"


def check_waiting_is_explained(rig):
    def reasons_of_blocked():
        with rig.site.db.read() as tx:
            status, reasons = Status(rig.site, tx), {}
            for run in runs.unfinished(tx):
                dag = dags.get(tx, run.dag_id)
                assert status.of_dag(dag), dag
                assert run.state is RunState.RUNNING or status.of_run(dag, run), run
                for task, reason in status.of_tasks(dag, run):
                    assert reason or task.state in FINISHED or task.state is TaskState.RUNNING, task
                    reasons[run.dag_id, task.task_id] = reason
            unserved = not rig.database or "No worker serves its queue" in why_queued(tx, "unserved")
        return unserved and "'closed'" in reasons["blocked", "pool"]

    rig.wait(reasons_of_blocked)


# At the end


def check_each_attempt_had_its_own_process(rig):
    starts = rig.ledger["start"]
    assert not (shared := _repeated(each["process"] for each in starts)), f"processes were reused: {shared}"
    assert not (stained := [each for each in starts if each["stained"]]), f"memory was carried over: {stained}"


def check_one_run_per_tick(rig):
    dates = sorted(run.logical_date for run in rig.read(runs.find, "ticks"))
    assert dates == [rig.first_tick + number * TICK for number in range(len(dates))], dates
    assert dates[-1] >= rig.last_tick
    assert rig.ledger.done_in("ticks") == len(dates)


def check_no_trigger_was_lost(rig):
    stored = {run.run_id: run.state for run in rig.read(runs.find, "flow")}
    assert not (lost := [run.run_id for run in rig.acknowledged if run.run_id not in stored]), f"lost: {lost}"
    assert set(stored.values()) == {RunState.SUCCESS}, stored
    assert rig.ledger.done_in("flow") == TASKS_PER_RUN * len(stored)
    rig.wait(lambda: {each["key"] for each in rig.ledger["callback"]} == stored.keys())


def check_no_success_ran_again(rig, seen_on_the_way):
    successes = recorded_successes(rig)
    assert not (forgotten := seen_on_the_way - successes), f"successes were forgotten: {forgotten}"
    starts = [(each["key"], each["try_number"]) for each in rig.ledger["start"]]
    assert not (twice := _repeated(starts)), f"one try ran twice: {twice}"
    last_try = dict(sorted(starts))
    again = Counter(key for key, number in successes if number < last_try[key])
    assert not (uncleared := again - rig.cleared), f"ran after a success, and was not cleared: {uncleared}"


def check_records_match_effects(rig):
    attempts = rig.read(_rows_by_key, schema.attempt)
    results = rig.read(_rows_by_key, schema.xcom, schema.xcom.c.key == "return_value")
    ends = {(each["key"], each["try_number"]): each["process"] for each in rig.ledger["end"]}
    recorded = {(key, row.try_number) for key, rows in attempts.items() for row in rows}
    unknown = [each for each in rig.ledger["start"] if (each["key"], each["try_number"]) not in recorded]
    assert not unknown, f"ran without a record: {unknown}"
    assert not (empty := recorded_successes(rig) - ends.keys()), f"recorded as successes, and never ended: {empty}"
    for key, rows in attempts.items():
        last = max(rows, key=lambda row: row.try_number)
        assert last.state is TaskState.SUCCESS, last
        assert json.loads(results[key][0].value) == ends[key, last.try_number], f"{key} has another try's result"
        assert all(row.ended_at and (row.reason or row.state is TaskState.SUCCESS) for row in rows), rows


def check_one_live_attempt(rig):
    assert not (overlaps := [each for each in rig.ledger["start"] if each["rivals"]]), f"not alone: {overlaps}"
    latest = {}
    for each in rig.ledger["start"]:
        assert each["try_number"] > latest.get(each["key"], 0), f"began after a later try: {each}"
        latest[each["key"]] = each["try_number"]


def check_stale_writes_were_refused(rig):
    writes = rig.ledger["stale write"]
    assert writes and all("no longer counts" in each["refusal"] for each in writes), writes
    assert rig.read(secrets.get, "variable", "stale") is None


def most_at_once(rig):
    return {name: 1 + max(each["seats"].get(name, -1) for each in rig.ledger["start"]) for name in LIMITS}


def check_limits_held(rig):
    most = most_at_once(rig)
    assert all(most[name] <= LIMITS[name] for name in LIMITS), most
    assert all(most[name] == LIMITS[name] for name in ("parallelism", "max_active_tasks")), f"not reached: {most}"


def check_hostile_files_harmed_only_themselves(rig):
    rig.wait(lambda: hostile.BROKEN.keys() <= {Path(file.fileloc).name for file in rig.read(dags.broken_files)})
    hung = {each["key"] for each in rig.ledger["hanging"]}
    assert hung == hostile.HANGING.keys(), hung
    for text in rig.output:
        assert not (found := _OUR_TRACEBACK.search(text)), text[max(found.start() - 500, 0) : found.start() + 5000]


def check_airflows_things_are_untouched(rig):
    assert rig.airflows() == rig.airflows_at_start


def figures(rig):
    attempts = [row for rows in rig.read(_rows_by_key, schema.attempt).values() for row in rows]
    planned = {(each["key"], 1) for each in rig.ledger["end"] if " flaky " in each["key"]}
    unrecorded = {(each["key"], each["try_number"]) for each in rig.ledger["end"]} - recorded_successes(rig) - planned
    return {
        "task instances": rig.ledger.done,
        "attempts": len(attempts),
        "tries that failed on purpose": sum("on purpose" in (row.reason or "") for row in attempts),
        "tries that faults ended": sum(
            row.state is TaskState.FAILED and "on purpose" not in row.reason for row in attempts
        ),
        "of those, with their work done": len(unrecorded),
        "acknowledged triggers": len(rig.acknowledged),
        "ticks": rig.ledger.done_in("ticks"),
        "stale writes refused": len(rig.ledger["stale write"]),
        "most at once": most_at_once(rig),
        "faults": sum(rig.struck.values()),
        "by kind": dict(rig.struck),
    }


def _repeated(items):
    return [item for item, count in Counter(items).items() if count > 1]
