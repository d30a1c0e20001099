"""Schedules that need users' code or other DAGs: assets, timetables, deadlines and sub-DAGs."""

from slipstream.store import runs

from support import HEADER

ASSETS = (
    HEADER
    + "from airflow.sdk import Asset, AssetAlias, AssetWatcher, asset\nON = dict(is_paused_upon_creation=False)\n"
)

TIMETABLE = """
import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
class OddDays(Timetable):
    def infer_manual_data_interval(self, run_after):
        return DataInterval(run_after.subtract(days=2), run_after)
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        if (HOME / "hang").exists():
            wait_at("timetable")
        start = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        start = start.add(days=1 - start.day % 2)
        if restriction.latest is None or start <= restriction.latest:
            return DagRunInfo.interval(start, start.add(days=2))
with DAG("d", schedule=OddDays(), start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 8),
         catchup=True, is_paused_upon_creation=False):
    BashOperator(task_id="t", bash_command="echo {{ ds }} {{ data_interval_end | ds }} >> $AIRFLOW_HOME/days")
"""


def ended(home, dag_id, count):
    return home.wait(lambda: len(found := home.read(runs.newest, dag_id, 99)) == count and [*map(home.finished, found)])


def test_a_condition_on_assets_waits_for_all_that_it_needs(home):
    home.write(
        "dag.py",
        """
        a, b, c = Asset("s3://a"), Asset("s3://b"), Asset("s3://c")
        with DAG("makes_a", **MANUAL):
            @task(outlets=[a])
            def make(outlet_events): outlet_events[a].extra = {"rows": 3}
            make()
        with DAG("fails_at_b", **MANUAL):
            BashOperator(task_id="t", bash_command="false", outlets=[b])
        with DAG("reads", schedule=a & (b | c), **ON):
            @task
            def read(triggering_asset_events): return [event.extra for event in triggering_asset_events[a]]
            read()
        """,
        ASSETS,
    )
    home.start()
    home.run("makes_a"), home.run("makes_a"), home.run("fails_at_b")
    assert home.read(runs.newest, "reads", 1) == []
    home.cli("assets", "update", "s3://c")
    (run,) = ended(home, "reads", 1)
    assert (run.logical_date, home.result(run, "read")) == (None, [{"rows": 3}] * 2)


def test_aliases_and_asset_functions(home):
    home.configure(core__dags_are_paused_at_creation=False)
    home.write(
        "dag.py",
        """
        @asset(schedule=None)
        def raw(): return 1
        @asset(schedule=raw)
        def clean(raw): note("cleaned", raw.name)
        with DAG("resolves", schedule=[clean]):
            @task(outlets=[AssetAlias("files")])
            def make(outlet_events): outlet_events[AssetAlias("files")].add(Asset("s3://made/later"))
            make()
        with DAG("last", schedule=[AssetAlias("files")]):
            EmptyOperator(task_id="t")
        """,
        ASSETS,
    )
    home.start()
    home.dag("last")
    home.cli("assets", "materialize", "--name", "raw")
    assert ended(home, "last", 1)[0].state == "success"
    assert home.notes("cleaned") == ["raw"]


def test_a_watcher_updates_its_asset(home):
    (home.path / "arrived").touch()
    home.write(
        "dag.py",
        """
        from airflow.providers.standard.triggers.file import FileDeleteTrigger
        watcher = AssetWatcher(name="w", trigger=FileDeleteTrigger(filepath=str(HOME / "arrived"), poke_interval=0.05))
        with DAG("d", schedule=[Asset("inbox", watchers=[watcher])], **ON):
            EmptyOperator(task_id="t")
        """,
        ASSETS,
    )
    home.start()
    ended(home, "d", 1)
    (home.path / "arrived").touch()
    assert [run.state for run in ended(home, "d", 2)] == ["success"] * 2


def test_a_users_timetable_catches_up(home):
    home.write("dag.py", TIMETABLE)
    home.start()
    ended(home, "d", 4)
    assert sorted(home.notes("days")) == [f"2024-01-0{day} 2024-01-0{day + 2}" for day in (1, 3, 5, 7)]


def test_a_users_timetable_is_backfilled(home):
    home.write("dag.py", TIMETABLE.replace("creation=False", "creation=True"))
    home.cli("dags", "backfill", "d", "-s", "2024-01-02", "-e", "2024-01-05")
    assert sorted(home.notes("days")) == ["2024-01-03 2024-01-05", "2024-01-05 2024-01-07"]


def test_a_timetable_that_hangs_stalls_nothing_else(home):
    home.gate("timetable")
    (home.path / "hang").touch()
    home.write("dag.py", TIMETABLE)
    home.write("other.py", "with DAG('other', **MANUAL): BashOperator(task_id='t', bash_command='true')")
    home.start()
    home.reached("timetable")
    assert home.run("other").state == "success"


def test_a_missed_sla_or_deadline_is_reported_once_and_a_kept_one_never(home):
    home.gate("slow")
    home.write("alarms.py", "async def late(context, name): note('late', name)")
    home.write(
        "dag.py",
        """
        from airflow.sdk.definitions.deadline import AsyncCallback, DeadlineAlert, DeadlineReference
        from alarms import late
        for name, limit in (("missed", timedelta(seconds=0.2)), ("kept", timedelta(hours=1))):
            deadline = DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, limit, AsyncCallback(late, {"name": name}))
            with DAG(name, deadline=deadline, **MANUAL):
                PythonOperator(task_id="t", python_callable=lambda name: name == "kept" or wait_at("slow"), op_args=[name])
        """,
    )
    home.write(
        "sla.py",
        """
        def on_miss(dag, task_list, blocking_task_list, slas, blocking_tis): note("late", slas[0].task_id)
        with DAG("sla", schedule_interval="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 1),
                 sla_miss_callback=on_miss, is_paused_upon_creation=False):
            PythonOperator(task_id="tardy", python_callable=lambda: wait_at("slow"), sla=timedelta(hours=1))
        """,
    )
    home.start()
    home.run("kept")
    run = home.trigger("missed")
    home.reached("slow", times=2)
    home.wait(lambda: len(home.notes("late")) >= 2)
    home.open("slow")
    home.finished(run), ended(home, "sla", 1)
    assert sorted(home.notes("late")) == ["missed", "tardy"]


def test_a_teardown_runs_after_a_failure_and_does_not_decide_the_run(home):
    home.write(
        "dag.py",
        """
        def step(name, command="true"): return BashOperator(task_id=name, bash_command=command)
        for name, work, tidy in (("work_fails", "false", "true"), ("tidy_fails", "true", "false")):
            with DAG(name, **MANUAL):
                (up := step("up")) >> step("work", work) >> step("down", tidy).as_teardown(setups=up)
        """,
    )
    home.start()
    run = home.run("work_fails")
    assert (run.state, home.task(run, "down").state) == ("failed", "success")
    assert home.run("tidy_fails").state == "success"
    home.cli("tasks", "clear", "work_fails", "-t", "work", "-d", "-y")
    home.finished(run)
    assert [len(home.attempts(run, name)) for name in ("up", "work", "down")] == [2, 2, 2]


def test_a_sub_dag_runs_for_its_parents_date_and_passes_on_its_failure(home):
    home.write(
        "dag.py",
        """
        from airflow.operators.subdag_operator import SubDagOperator
        WHEN = dict(schedule_interval="@once", start_date=datetime(2024, 1, 1))
        with DAG("d", **WHEN, is_paused_upon_creation=False) as dag:
            for name, command in (("good", "echo {{ ds }} > $AIRFLOW_HOME/day"), ("bad", "false")):
                inner = DAG(f"d.{name}", **WHEN)
                BashOperator(task_id="t", bash_command=command, dag=inner)
                SubDagOperator(task_id=name, subdag=inner)
        """,
    )
    home.start()
    (run,) = ended(home, "d", 1)
    assert (home.states(run), home.notes("day")) == ({"good": "success", "bad": "failed"}, ["2024-01-01"])
