import os
from datetime import timedelta

from slipstream.actions import assets as asset_actions
from slipstream.actions import backfill, dags, rerun
from slipstream.actions.cleaning import KINDS, Cleaning
from slipstream.actions.rerun import Selection
from slipstream.model.assets import AssetRef, AssetUpdate
from slipstream.model.dag import Cron, Window
from slipstream.model.jobs import log_path, new_job_id
from slipstream.model.records import BackfillOptions
from slipstream.store import assets, runs, xcoms
from slipstream.store.expiry import Scope

from simulation import Simulation, task, utc

DAILY = {"schedule": Cron("0 0 * * *"), "window": Window(utc("2024-05-25")), "catchup": True, "max_active_runs": 1}


def clean(sim, kinds=KINDS, scope=None, **options):
    cleaning = Cleaning(sim.site, scope or Scope(sim.now), sim.now, kinds, **options)
    steps = sum(1 for _ in cleaning.steps())
    return cleaning.counts, steps


def days(sim, dag_id="d"):
    return [run.logical_date.day for run in sim.runs(dag_id)]


def week(sim, failing=(), dag_id="d", **settings):
    """Runs for May 25 to 31, which ended an hour ago."""
    sim.define(task("t", **settings), dag_id=dag_id, **DAILY)
    sim.settle()
    while sim.live:
        job = next(iter(sim.live.values()))
        sim.finish(job, "failed" if job.run.logical_date.day in failing else "success", xcoms={"return_value": "1"})
    sim.advance(hours=1)


def write_log(sim, job_id):
    path = log_path(sim.site.log_folder, job_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("log")
    os.utime(path, (0, 0))
    return path


def test_old_runs_go_with_their_logs_and_nothing_is_caught_up_again(sim):
    week(sim, failing=(30, 31))
    logs = [write_log(sim, job.id) for job in sim.started]
    foreseen, _ = clean(sim, dry_run=True)
    assert (len(days(sim)), all(log.exists() for log in logs)) == (7, True)

    counts, steps = clean(sim, batch_size=2)
    assert counts == foreseen
    assert (counts["dag_run"], counts["task_instance"], counts["xcom"], steps) == (5, 5, 5, 5)
    assert days(sim) == [29, 31]  # the last success, and the last run
    assert [log.exists() for log in logs] == [False] * 4 + [True, False, True]
    sim.restart()
    sim.advance(days=1)
    assert days(sim) == [29, 31, 1]


def test_a_run_that_depends_on_a_failed_past_still_waits(sim):
    week(sim, failing=(28,), depends_on_past=True)
    clean(sim)
    assert days(sim) == [27, 28, 29]
    sim.restart()
    sim.settle()
    assert sim.running == []
    assert "depends_on_past" in sim.why(sim.runs()[-1], "t")


def test_a_run_that_is_cleared_while_cleaning_goes_on_is_kept(sim):
    week(sim)
    steps = Cleaning(sim.site, Scope(sim.now), sim.now, batch_size=1).steps()
    next(steps)
    rerun.clear(sim.site, Selection("d", ["t"], run_id=sim.runs()[1].run_id), now=sim.now)
    list(steps)
    assert days(sim) == [27, 31]


def test_backfilled_runs_that_the_schedule_has_yet_to_pass_are_kept(sim):
    sim.define(task("t"), **DAILY, paused_at_creation=True)
    options = BackfillOptions(runs_while_paused=True)
    backfill.backfill(sim.site, "d", utc("2024-05-26"), utc("2024-05-29"), options=options, now=sim.now)
    sim.drain()
    sim.advance(hours=1)
    clean(sim)
    dags.set_paused(sim.site, ["d"], paused=False)
    sim.drain()
    assert sorted(job.run.logical_date.day for job in sim.started) == list(range(25, 32))


def test_only_what_is_named_and_old_enough_is_cleaned(sim):
    week(sim, dag_id="a")
    week(sim, dag_id="b")
    assert clean(sim, scope=Scope(utc("2024-06-01")))[0].total() == 0
    assert clean(sim, ["xcom"], Scope(sim.now, only_dags=["a"]))[0] == {"xcom": 6}
    with sim.site.db.read() as tx:
        assert [bool(xcoms.of_task(tx, run.id, "t")) for run in runs.find(tx, "a")] == [True] + [False] * 6
    assert sim.states(sim.runs("a")[0]) == {"t": "success"}
    clean(sim, scope=Scope(sim.now, except_dags=["a"]))
    assert (len(days(sim, "a")), days(sim, "b")) == (7, [31])


def test_pending_events_each_assets_latest_and_versions_in_use_are_kept(sim):
    sim.define(task("unused"))
    sim.define(task("ran"))
    run = sim.trigger()
    sim.drain()
    sim.define(task("current"))
    with sim.site.db.write() as tx:
        assets.set_uses(tx, "d", [(None, AssetRef("uri", "awaited"))])
        asset_actions.record_updates(tx, [AssetUpdate(uri, uri, "{}") for uri in ["awaited", "other"] * 3], sim.now)
    sim.now += timedelta(hours=1)
    counts, _ = clean(sim, batch_size=1)
    assert (counts["asset_event"], counts["dag_version"], sim.states(run)) == (2, 1, {"ran": "success"})
    with sim.site.db.read() as tx:
        assert [event.uri for event in assets.events(tx)] == ["other", "awaited", "awaited", "awaited"]


def test_stray_logs_go_and_other_files_stay(simulate):
    week(sim := simulate())
    kept = write_log(sim, sim.started[-1].id)
    stray = write_log(sim, new_job_id(utc("2024-05-01")))
    recent = write_log(sim, new_job_id(utc("2024-05-02")))
    recent.touch()
    (foreign := kept.with_name("notes.log")).write_text("")
    os.utime(foreign, (0, 0))
    sim.now += timedelta(days=2)
    assert clean(sim, ["log_file"])[0] == {"log_file": 1}
    assert [path.exists() for path in (kept, stray.parent, recent, foreign)] == [True, False, True, True]


def history_in(home):
    week(sim := Simulation(home.path))
    dags.set_paused(sim.site, ["d"], paused=True)
    sim.site.db.close()


def test_the_command_takes_airflows_flags_and_refuses_slips(home):
    history_in(home)
    command = ("db", "clean", "--clean-before-timestamp", "2025-01-01 00:00:00+01:00")
    assert "Did you mean 'dag_run'" in home.cli(*command, "-y", "-t", "dag_runs", status=1).stderr
    assert "no DAG 'e'" in home.cli(*command, "-y", "--exclude-dag-ids", "e", status=1).stderr
    assert "names nothing" in home.cli(*command, "-y", "--dag-ids", "", status=2).stderr
    home.cli(*command, status=1)  # nobody confirms
    assert "dag_run 6" in home.cli(*command, "-y", "--skip-archive", "-t", "dag_run,job").stdout
    assert len(home.read(runs.find, "d")) == 1
    everything = ("db", "clean", "--clean-before-timestamp", "2999-01-01", "-y", "-t", "log")
    assert home.cli(*everything).stdout == "Deleted: log 2.\n"  # the pause, and the cleaning above


def test_the_scheduler_cleans_if_retention_is_set(home):
    history_in(home)
    home.configure(slipstream__retention_days=30)
    home.start()
    home.wait(lambda: "Deleted old history: dag_run 6" in home.output)
    assert [run.logical_date.day for run in home.read(runs.find, "d")] == [31]
