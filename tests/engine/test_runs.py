from datetime import timedelta
from itertools import permutations

import pytest

from slipstream.actions import backfill, dags, rerun
from slipstream.actions.backfill import Reprocess
from slipstream.actions.history import pause_backfill
from slipstream.actions.plan import PlanMemory, plan
from slipstream.actions.rerun import Selection
from slipstream.engine.retries import retry_delay
from slipstream.model.dag import Cron, Every, Named, Window
from slipstream.model.errors import ConflictError, UserError
from slipstream.model.records import BackfillOptions
from slipstream.model.rules import era_mismatch
from slipstream.model.states import RunState, TaskState, TriggerRule
from slipstream.store import dags as stored
from slipstream.store.dags import every as every_dag
from slipstream.store.history import get_backfill

from simulation import task, utc

DAILY = Cron("@daily")


def days(sim):
    return [f"{run.logical_date:%m-%d}" for run in sim.runs()]


def test_a_days_run_starts_when_the_day_ends_in_airflow_2_and_when_it_begins_in_3(simulate, era):
    sim = simulate("2024-01-01 23:59:59")
    sim.define(task("t"), era=era, schedule=DAILY, window=Window(utc("2024-01-01")))
    sim.drain()
    assert days(sim) == {2: [], 3: ["01-01"]}[era]
    sim.advance(seconds=1)
    assert days(sim) == {2: ["01-01"], 3: ["01-01", "01-02"]}[era]
    assert sim.runs()[-1].interval_end == utc("2024-01-02")


@pytest.mark.parametrize(("era", "count"), [(2, 10), (3, 0)])
def test_what_is_omitted_follows_the_era(simulate, era, count):
    sim = simulate("2024-01-11")
    sim.define(task("t", does_nothing=True), era=era, schedule=Named("omitted"), window=Window(utc("2024-01-01")))
    sim.settle()
    assert len(sim.runs()) == count


def test_an_hourly_dag_that_becomes_daily_goes_on_at_the_next_unused_date(simulate, era):
    sim = simulate("2024-01-01 01:00" if era == 2 else "2024-01-01 00:30")
    settings = {"era": era, "window": Window(utc("2024-01-01")), "catchup": True}
    sim.define(task("t"), schedule=Cron("@hourly"), **settings)
    sim.drain()
    sim.define(task("t"), schedule=DAILY, **settings)
    sim.advance(days=2)
    assert [run.logical_date for run in sim.runs()][:2] == [utc("2024-01-01"), utc("2024-01-02")]


@pytest.mark.parametrize("schedule", [Cron("0 * * * *"), Every(3600.0)])
def test_a_late_scheduler_starts_the_run_late_and_keeps_to_the_ticks(simulate, era, schedule):
    sim = simulate("2024-01-01 10:00")
    sim.define(
        task("t", does_nothing=True), era=era, schedule=schedule, window=Window(utc("2024-01-01")), catchup=False
    )
    sim.settle()
    sim.restart()
    sim.advance(hours=1, minutes=4)
    assert [run.run_after for run in sim.runs()] == [utc("2024-01-01 10:00"), utc("2024-01-01 11:00")]


def test_a_start_date_that_moves_with_the_clock_is_named_as_the_reason(sim):
    sim.define(task("t"), schedule=DAILY, window=Window(sim.now + timedelta(hours=1)), start_moves=True)
    sim.settle()
    assert "never come due" in sim.why()
    run = sim.trigger()
    sim.drain()
    assert sim.states(run) == {"t": "success"}


def test_a_manual_run_on_a_ticks_date_takes_the_place_of_that_ticks_run(simulate):
    sim = simulate("2024-01-04")
    sim.define(task("t"), schedule=DAILY, window=Window(utc("2024-01-01")), max_active_runs=1)
    sim.trigger(logical_date=utc("2024-01-02"))
    sim.drain()
    assert [run.run_type for run in sim.runs()] == ["scheduled", "manual", "scheduled"]
    with pytest.raises(ConflictError, match="already has a run for 2024-01-03"):
        sim.trigger(logical_date=utc("2024-01-03"))


def test_a_paused_dag_finishes_what_runs_and_starts_nothing(sim):
    sim.define(task("a", "b"), task("b"))
    run = sim.trigger()
    sim.settle()
    dags.set_paused(sim.site, ["d"], paused=True)
    queued = sim.trigger()
    sim.finish("a")
    assert sim.states(run) == {"a": "success", "b": None}
    assert "dags unpause d" in sim.why(run, "b") == sim.why(queued)
    dags.set_paused(sim.site, ["d"], paused=False)
    sim.drain()
    assert [each.state for each in sim.runs()] == ["success", "success"]


def test_a_run_dated_in_the_future_waits_for_its_date(sim, era):
    sim.define(task("t"), era=era)
    run = sim.trigger(logical_date=sim.now + timedelta(days=1))
    sim.settle()
    assert not sim.live
    assert "not due until" in sim.why(run)
    sim.advance(days=1)
    assert sim.running == ["t"]


@pytest.mark.parametrize("order", list(permutations(["skipped", "failed"])))
def test_a_skipped_parent_never_hides_a_failed_one(sim, era, order):
    sim.define(task("skipped", "join"), task("failed", "join"), task("join"), era=era)
    run = sim.trigger()
    sim.settle()
    for name in order:
        sim.finish(name, name)
    assert (sim.run(run).state, sim.states(run)["join"]) == ("failed", "upstream_failed")


def test_a_run_marked_failed_stays_failed_until_it_is_cleared(sim, era):
    sim.define(task("work", "tidy"), task("tidy", trigger_rule=TriggerRule.ALL_DONE), era=era)
    run = sim.trigger()
    sim.settle()
    rerun.mark_run(sim.site, "d", run.run_id, RunState.FAILED, now=sim.now)
    sim.finish("work")
    sim.restart()
    sim.advance(hours=1)
    assert (sim.run(run).state, sim.states(run)) == ("failed", {"work": "failed", "tidy": "skipped"})
    rerun.clear(sim.site, Selection("d"), now=sim.now)
    sim.drain()
    assert sim.run(run).state == "success"


def test_marking_a_failed_task_a_success_lets_the_rest_run(sim):
    sim.define(task("a", "b"), task("b"))
    run = sim.trigger()
    sim.drain(lambda job: "failed")
    selection = Selection("d", ["a"], run_id=run.run_id)
    preview = rerun.mark_tasks(sim.site, selection, TaskState.SUCCESS, preview=True)
    assert sim.states(run) == {"a": "failed", "b": "upstream_failed"}
    assert rerun.mark_tasks(sim.site, selection, TaskState.SUCCESS) == preview
    sim.drain()
    assert [job.task.task_id for job in sim.started] == ["a", "b"]
    assert sim.run(run).state == "success"


def test_a_branch_not_taken_stays_skipped_when_only_it_is_cleared(sim):
    sim.define(task("choose", "left", "right"), task("left"), task("right"))
    run = sim.trigger()
    sim.settle()
    sim.finish("choose", skips=frozenset({"right"}))
    rerun.clear(sim.site, Selection("d", ["right"]))
    sim.drain()
    assert sim.states(run) == {"choose": "success", "left": "success", "right": "skipped"}


@pytest.mark.parametrize(("delay", "last"), [(60.0, 3600), (0.0, 0)])
def test_backoff_is_capped_and_a_zero_delay_means_at_once(delay, last):
    spec = task("t", retries=1000, retry_delay=delay, backoff=2.0, max_retry_delay=3600.0)
    delays = [retry_delay(spec, number, seed="r", ceiling=86400).total_seconds() for number in range(1, 2000)]
    assert delays == sorted(delays)
    assert delay <= delays[0] <= 2 * delay
    assert delays[-1] == last


def test_a_retry_waits_out_its_delay_across_a_restart(sim, era):
    sim.define(task("t", retries=1, retry_delay=60.0), era=era)
    run = sim.trigger()
    sim.drain(lambda job: "failed")
    sim.restart()
    sim.advance(seconds=59)
    assert "The next try is at 2024-06-01T00:01:00" in sim.why(run, "t")
    sim.advance(seconds=1)
    assert sim.running == ["t"]


def test_dagrun_timeout_stops_the_running_task_and_says_why(sim, era):
    sim.define(task("slow", "next"), task("next"), era=era, run_timeout=60.0, has_failure_callback=True)
    run = sim.trigger()
    sim.settle()
    sim.advance(seconds=60)
    assert (sim.run(run).state, sim.states(run)) == ("failed", {"slow": "skipped", "next": "skipped"})
    assert "dagrun_timeout" in sim.why(run, "slow")
    assert list(sim.stops) == list(sim.live)
    assert [each.reason for each in sim.callbacks] == ["timed_out"]


def test_fail_fast_ends_the_other_tasks(sim):
    sim.define(task("bad"), task("slow", "next"), task("next"), fail_fast=True)
    run = sim.trigger()
    sim.settle()
    sim.finish("bad", "failed")
    assert sim.states(run) == {"bad": "failed", "slow": "failed", "next": "skipped"}
    assert (sim.run(run).state, list(sim.stops)) == ("failed", list(sim.live))


def test_a_dag_that_keeps_failing_pauses_itself(simulate):
    sim = simulate("2024-02-01")
    sim.define(
        task("t"), schedule=DAILY, window=Window(utc("2024-01-01")), max_active_runs=1, max_consecutive_failures=3
    )
    sim.drain(lambda job: "failed")
    assert len(sim.runs()) == 3
    assert "paused" in sim.why()


def test_wait_for_downstream_waits_for_the_children_in_the_previous_run(simulate):
    sim = simulate("2024-01-03")
    first = task("first", "second", depends_on_past=True, wait_for_downstream=True)
    sim.define(first, task("second"), schedule=DAILY, window=Window(utc("2024-01-01")))
    sim.settle()
    sim.finish("first")
    assert sim.running == ["second"]
    assert sim.why(sim.runs()[1], "first").startswith("wait_for_downstream: in the previous run")
    sim.finish("second")
    assert sim.running == ["first"]


def test_a_run_gives_up_its_place_to_the_cleared_run_that_it_waits_for(simulate):
    sim = simulate("2024-01-03")
    sim.define(task("t", depends_on_past=True), schedule=DAILY, window=Window(utc("2024-01-01")), max_active_runs=1)
    sim.drain(lambda job: "failed")
    rerun.clear(sim.site, Selection("d", states=[TaskState.FAILED]))
    sim.drain()
    assert [run.state for run in sim.runs()] == ["success", "success"]


def test_a_running_run_follows_an_edit_and_a_finished_one_does_not(sim):
    sim.define(task("a", "old"), task("old"))
    finished = sim.trigger()
    sim.drain()
    run = sim.trigger()
    sim.settle()
    sim.define(task("a", "new"), task("new"))
    sim.drain()
    assert sim.states(run) == {"a": "success", "new": "success", "old": "removed"}
    assert sim.states(finished) == {"a": "success", "old": "success"}


def test_an_edit_does_not_flip_the_rules_of_a_dag_that_has_run(sim):
    sim.define(task("t"), era=2)
    sim.trigger()
    sim.define(task("t"), era=3)
    with sim.site.db.read() as tx:
        dag = stored.get(tx, "d")
    assert dag.rules.era == 2
    assert "[slipstream] airflow3_dags" in era_mismatch(dag.spec, dag.rules)


def test_an_attempt_committed_but_never_sent_is_sent_and_costs_no_try(sim):
    sim.define(task("t"))
    run = sim.trigger()
    assert sim.step(deliver=False).jobs
    sim.drain()
    assert [(each.state, each.try_number) for each in sim.tasks(run)] == [("success", 1)]


def test_a_lost_attempt_is_a_failed_try_that_owes_its_callback(sim):
    sim.define(task("t", retries=1, retry_delay=0.0, has_failure_callbacks=True))
    run = sim.trigger()
    for _ in range(2):
        sim.settle()
        sim.kill_workers()
    sim.settle()
    assert "worker process that ran it died" in sim.why(run, "t")
    assert [each.event for each in sim.callbacks] == ["retry", "failure"]


def test_a_backfill_makes_the_runs_that_its_preview_names(sim, era):
    sim.define(task("t"), era=era, schedule=DAILY, window=Window(utc("2024-05-31")), catchup=False, max_active_runs=2)
    sim.drain()
    span = (sim.site, "d", utc("2024-04-01"), utc("2024-04-04"))
    preview = backfill.backfill(*span, preview=True, now=sim.now)
    assert backfill.backfill(*span, now=sim.now).plan == preview.plan
    sim.settle()
    assert len(sim.live) == 2
    sim.drain(lambda job: "failed" if job.run.logical_date.day == 2 else "success")
    assert days(sim)[:4] == ["04-01", "04-02", "04-03", "04-04"]

    again = backfill.backfill(*span, reprocess=Reprocess.FAILED, now=sim.now)
    assert [each.action for each in again.plan] == ["keep", "rerun", "keep", "keep"]
    sim.drain()
    assert {run.state for run in sim.runs()} == {"success"}


def test_a_paused_backfill_ends_the_runs_that_have_started_and_starts_no_more(sim):
    sim.define(task("a", "b"), task("b"), schedule=DAILY, paused_at_creation=True)
    options = BackfillOptions(1, runs_while_paused=True)
    made = backfill.backfill(sim.site, "d", utc("2024-04-01"), utc("2024-04-02"), options, now=sim.now)
    sim.settle()
    with sim.site.db.read() as tx:
        record = get_backfill(tx, made.id)
    pause_backfill(sim.site, record, paused=True)
    sim.drain()
    sim.restart()
    sim.drain()
    first, second = sorted(sim.runs(), key=lambda run: run.date)
    assert (first.state, second.state, sim.why(second)) == ("success", "queued", "Its backfill is paused.")
    pause_backfill(sim.site, record, paused=False)
    sim.drain()
    assert {run.state for run in sim.runs()} == {"success"}
    with pytest.raises(UserError, match="has ended"):
        pause_backfill(sim.site, record, paused=True)


def test_a_remembered_plan_is_the_one_that_would_be_worked_out_afresh(sim):
    memory = PlanMemory()
    for dag_id, cron in (("d", "0 0 * * *"), ("e", "30 */5 * * *")):
        sim.define(
            task("t"), dag_id=dag_id, schedule=Cron(cron), window=Window(utc("2024-05-30")), catchup=dag_id == "d"
        )
    for step in range(40):
        sim.now += timedelta(minutes=70)
        if step % 9 == 8:
            sim.drain()
        with sim.site.db.read() as tx:
            asked = (tx, every_dag(tx), None, None, sim.now)
            assert plan(*asked, memory=memory) == plan(*asked)


def test_a_backfill_can_go_backwards_over_some_tasks_of_a_paused_dag(sim):
    sim.define(task("a", "b"), task("b"), schedule=DAILY, paused_at_creation=True)
    options = BackfillOptions(1, backwards=True, runs_while_paused=True, only_tasks=frozenset({"b"}))
    backfill.backfill(sim.site, "d", utc("2024-04-01"), utc("2024-04-03"), options, now=sim.now)
    sim.drain()
    assert [(job.run.logical_date.day, job.task.task_id) for job in sim.started] == [(3, "b"), (2, "b"), (1, "b")]


@pytest.mark.parametrize(
    ("schedule", "start", "end", "message"),
    [
        (DAILY, "2024-04-02", "2024-04-01", "before it starts"),
        (DAILY, "2030-01-01", "2030-02-01", "no run that is due"),
        (Named("never"), "2024-04-01", "2024-04-02", "no schedule to backfill"),
        (Every(1.0), "2020-01-01", "2024-01-01", "more than 50,000 runs"),
    ],
)
def test_a_backfill_that_makes_no_sense_is_refused(sim, schedule, start, end, message):
    sim.define(task("t"), schedule=schedule)
    with pytest.raises(UserError, match=message):
        backfill.backfill(sim.site, "d", utc(start), utc(end), now=sim.now)


@pytest.mark.parametrize("restart", [False, True])
def test_a_retired_dag_leaves_memory_and_comes_back_with_its_runs(sim, restart):
    runs = {}
    for dag_id in ("done", "busy"):
        sim.define(task("a"), dag_id=dag_id, has_success_callback=True)
        sim.drain()
        runs[dag_id] = sim.trigger(dag_id)
    sim.settle()
    [busy] = sim.live.values()
    for dag_id in runs:
        sim.delete_file(dag_id)
    if restart:
        sim.restart()
    sim.settle()
    assert sim.dags_in_memory == {"busy"}

    sim.finish(busy)
    assert [callback.dag_id for callback in sim.callbacks] == ["done", "busy"]
    sim.define(task("a"), dag_id="done")
    rerun.clear(sim.site, Selection("done", run_id=runs["done"].run_id))
    sim.drain()
    assert sim.dags_in_memory == {"done"}
    assert [job.run.dag_id for job in sim.started] == ["done", "busy", "done"]


def test_with_use_job_schedule_off_only_triggers_start_runs(simulate):
    sim = simulate(scheduler__use_job_schedule=False)
    sim.define(task("a"), schedule=DAILY, window=Window(utc("2024-05-01")), catchup=True)
    sim.drain()
    assert sim.runs() == []
    run = sim.trigger()
    sim.drain()
    assert [(each.run_id, each.state) for each in sim.runs()] == [(run.run_id, RunState.SUCCESS)]
    assert "use_job_schedule is False" in sim.why()
