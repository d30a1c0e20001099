"""Why, plan, Variable previews and history, resuming, and waiting for a run."""

import pytest

from slipstream.actions import pools, secrets, variable_history
from slipstream.actions.rerun import mark_run
from slipstream.actions.resume import resume
from slipstream.actions.status import Status
from slipstream.actions.why import explain
from slipstream.model.errors import UserError
from slipstream.model.records import PoolRecord, TaskRecord, VariableRecord
from slipstream.model.states import RunState, TaskState
from slipstream.store import runs, tasks
from slipstream.store import variable_history as stored_history


def reasons(home, *subject, **options):
    return home.read(lambda tx: explain(tx, Status(home.site, tx), *subject, **options))


def test_why_follows_a_wait_to_its_cause(home):
    home.gate("hold")
    home.write(
        "dags.py",
        """
        with DAG("hog", **MANUAL): PythonOperator(task_id="big", python_callable=lambda: wait_at("hold"), pool="one")
        with DAG("meek", max_active_runs=1, **MANUAL):
            BashOperator(task_id="a", bash_command="false", pool="one", retries=1, retry_delay=timedelta(hours=1)) >> EmptyOperator(task_id="b")
        """,
    )
    pools.set_pools(home.site, [PoolRecord("one", 1)])
    assert "No scheduler is running" in home.cli("why", "meek").stdout
    home.start()
    home.trigger("hog")
    home.reached("hold")
    first, _ = home.trigger("meek", run_id="first"), home.trigger("meek", run_id="second")
    home.wait(lambda: (blocker := home.task(first, "a").blocker) and blocker.pool == "one")

    own, cause = reasons(home, "meek", "first", "b")
    assert own.reason == "Waits for a." and "Held by: hog.big" in cause.reason and "pools set one" in cause.remedy
    assert "hog" not in reasons(home, "meek", "first", "a", may_see=lambda _: False)[0].reason
    assert "Running: first." in reasons(home, "meek", "second")[0].reason

    home.open("hold")
    home.wait(lambda: home.task(first, "a").retry_at)
    assert "The next try is at" in reasons(home, "meek")[-1].reason


def test_why_says_that_no_worker_serves_a_queue(home):
    home.write("dags.py", 'with DAG("gpu", **MANUAL): BashOperator(task_id="t", bash_command="true", queue="big")')
    home.cli("dags", "trigger", "gpu", "-r", "one")
    with home.site.db.write() as tx:
        tasks.add(tx, [TaskRecord(runs.by_run_id(tx, "gpu", "one").id, "t", TaskState.QUEUED)])
    assert "celery worker --queues big" in reasons(home, "gpu", "one", "t")[0].reason


def test_plan_marks_clock_changes_and_finds_the_busy_hour(home):
    home.write(
        "dags.py",
        """
        import pendulum
        with DAG("berlin", schedule="0 6 * * *", start_date=pendulum.datetime(2024, 1, 1, tz="Europe/Berlin")):
            [EmptyOperator(task_id=name) for name in "abc"]
        with DAG("often", schedule=timedelta(minutes=30), start_date=datetime(2024, 1, 1, 0, 10)): EmptyOperator(task_id="a")
        """,
    )
    rows = home.rows("plan", "berlin", "--from", "2040-03-24", "--to", "2040-03-27")
    assert [(row["starts_at"], row["ds"], row["clock_change"]) for row in rows] == [
        ("2040-03-24T06:00:00+01:00", "2040-03-23", None),
        ("2040-03-25T06:00:00+02:00", "2040-03-24", "Clocks go forward 1 h in Europe/Berlin: the interval is 23 h."),
        ("2040-03-26T06:00:00+02:00", "2040-03-25", None),
    ]
    hours = home.rows("plan", "--from", "2040-01-01T04:00", "--to", "2040-01-01T06:00")
    assert [(hour["runs"], hour["tasks"], hour["dag_ids"]) for hour in hours] == [
        (2, 2, ["often"]),
        (3, 5, ["berlin", "often"]),
    ]


def test_a_variable_is_previewed_without_a_trace(home):
    home.write(
        "shaped.py",
        """
        shape = Variable.get("shape", deserialize_json=True)
        if "new" in shape: Variable.set("side_effect", "1")
        for name, (schedule, task_ids) in shape.items():
            with DAG(name, schedule=schedule, start_date=datetime(2024, 1, 1)): [EmptyOperator(task_id=each) for each in task_ids]
        """,
    )
    value = '{"kept": ["@daily", "ab"], "gone": [null, "a"], "same": [null, "a"]}'
    secrets.set_variables(home.site, [VariableRecord("shape", value)])
    proposed = '{"kept": ["0 1 * * *", "bc"], "new": [null, "a"], "same": [null, "a"]}'
    said = home.cli("variables", "set", "shape", proposed, "--dry-run").stdout
    assert all(each in said for each in ("gone vanishes", "new appears", "-> 0 1 * * *", "added: c", "removed: a"))
    assert "same" not in said
    broken = home.cli("variables", "set", "shape", "{", "--dry-run", status=1).stdout
    assert "kept breaks" in broken and "not valid JSON" in broken
    assert secrets.list_variables(home.site) == [VariableRecord("shape", value)] and home.dag("gone").status == "active"


def test_history_is_sealed_and_survives_deletion_and_a_new_key(home):
    site = home.site
    for value in ("first-secret", "second-secret", "second-secret"):
        secrets.set_variables(site, [VariableRecord("api_token", value)])
    assert [(each.version, each.value) for each in variable_history.history(site, "api_token")] == [
        (2, "***"),
        (1, "***"),
    ]
    assert "-secret" not in repr(home.read(stored_history.of, "api_token"))
    secrets.rotate_key(site)
    site.cipher.key_file.write_text(site.cipher.key_file.read_text().split()[0])
    assert variable_history.restore(site, "api_token") == 1
    secrets.delete(site, "variable", "api_token")
    variable_history.restore(site, "api_token")
    assert secrets.get_variable(site, "api_token").value == "first-secret"
    assert variable_history.forget(site, "api_token") == 4
    with pytest.raises(UserError, match="no earlier value"):
        variable_history.restore(site, "api_token")


def test_resuming_repeats_tasks_that_were_cut_off_but_not_one_that_chose_to_skip(home):
    home.write(
        "dags.py",
        """
        from airflow.exceptions import AirflowSkipException
        def decline(): raise AirflowSkipException("The run has nothing to load.")
        with DAG("etl", **MANUAL):
            PythonOperator(task_id="declines", python_callable=decline)
            PythonOperator(task_id="waits", python_callable=print, pool="closed")
        """,
    )
    pools.set_pools(home.site, [PoolRecord("closed", 0)])
    home.start()
    run = home.trigger("etl")
    home.wait(lambda: (task := home.task(run, "declines")) and task.state is TaskState.SKIPPED)
    mark_run(home.site, "etl", run.run_id, RunState.FAILED)
    assert [each.task_id for each in resume(home.site, ["etl"], preview=True)] == ["waits"]


def test_waiting_gives_the_result_and_resuming_repeats_only_what_it_must(home):
    home.write(
        "dags.py",
        """
        def step(task_id, **options):
            def run():
                note(task_id)
                assert task_id != "load" or (HOME / "mended").exists()
            return PythonOperator(task_id=task_id, python_callable=run, **options)
        with DAG("etl", **MANUAL):
            load, up = step("load"), step("up")
            step("extract") >> load >> step("report")
            up >> load >> step("down").as_teardown(setups=up)
        """,
    )
    home.start()
    said = home.cli("dags", "trigger", "etl", "-r", "one", "--wait", status=1).stderr
    assert "upstream_failed report" in said and "slipstream dags resume etl one" in said
    second = home.run("etl", run_id="two")
    preview = resume(home.site, ["etl"], preview=True)
    assert {(each.run_id, each.task_id) for each in preview} == {
        (run, task) for run in ("one", "two") for task in ("up", "load", "report", "down")
    }
    assert home.finished(second).state == "failed"

    (home.path / "mended").touch()
    assert resume(home.site, ["etl"]) == preview
    assert home.finished(second).state == "success" and len(home.notes("extract")) == 2
    assert home.rows("dags", "trigger", "etl", "--wait")[0]["state"] == "success"
