"""DAGs that ask the metadata database, against runs that a real scheduler has made."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from airflow import settings
from airflow.api.client.local_client import Client
from airflow.api.common.trigger_dag import trigger_dag
from airflow.exceptions import AirflowException, DagNotFound, DagRunAlreadyExists
from airflow.jobs.job import Job
from airflow.models import Connection, DagBag, DagModel, DagRun, DagTag, Log, Pool, TaskFail, TaskInstance, Variable
from airflow.models.xcom import BaseXCom as XCom
from airflow.utils.session import NEW_SESSION, create_session, provide_session
from airflow.utils.state import State
from sqlalchemy import delete, func, select, text, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import aliased, load_only

from slipstream.actions import pools, secrets
from slipstream.orm.site import site
from slipstream.store import runs

from support import Home

DAYS = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
ETL = """
with DAG("etl", tags=["a", "b"], default_args={"owner": "data"}, **MANUAL) as dag:
    def load(ds):
        assert ds != "2024-01-02"
    extract = PythonOperator(task_id="extract", python_callable=lambda ds: {"day": ds, "rows": (1, 2)})
    extract >> PythonOperator(task_id="load", python_callable=load, priority_weight=7)
"""


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    made = Home(tmp_path_factory.mktemp("history"))
    made.write("etl.py", ETL)
    made.start()
    for day in DAYS:
        made.run("etl", logical_date=day, run_id=f"day{day.day}", conf={"n": day.day})
    made.close()
    return made.site.db.name


@pytest.fixture
def stored(history, home, here):
    """Three runs of `etl`, of which the second failed. No scheduler is running."""
    with closing(sqlite3.connect(history)) as source, closing(sqlite3.connect(home.path / "slipstream.db")) as copy:
        source.backup(copy)
    yield home
    settings.Session.remove()
    site().db.close()


@pytest.fixture
def session(stored):
    with create_session() as made:
        yield made


@pytest.fixture
def dag(stored):
    return DagBag(read_dags_from_db=True).get_dag("etl")


def test_runs_are_found_oldest_first(stored):
    assert [run.run_id for run in DagRun.find(dag_id="etl")] == ["day1", "day2", "day3"]
    assert [run.run_id for run in DagRun.find("etl", execution_start_date=DAYS[1], state=State.SUCCESS)] == ["day3"]
    (run,) = DagRun.find(dag_id=["etl"], state="failed")
    assert isinstance(run, DagRun)
    assert (run.execution_date, run.conf, run.external_trigger) == (DAYS[1], {"n": 2}, True)
    assert {ti.task_id: ti.state for ti in run.get_task_instances()} == {"extract": "success", "load": "failed"}
    assert run.get_task_instance("load").xcom_pull("extract") == {"day": "2024-01-02", "rows": (1, 2)}
    assert run.get_previous_dagrun().run_id == "day1"


def test_a_dag_knows_its_runs(dag):
    assert dag.get_last_dagrun() is None
    assert dag.get_last_dagrun(include_externally_triggered=True).run_id == "day3"
    assert dag.get_dagrun(DAYS[0]).run_id == "day1"
    assert [(ti.run_id, ti.task_id) for ti in dag.get_task_instances(DAYS[0], state="failed")] == [("day2", "load")]
    assert (dag.get_active_runs(), dag.get_is_paused()) == ([], False)
    ti = TaskInstance(dag.get_task("load"), DAYS[1])
    assert ti.current_state() == "failed"
    ti.refresh_from_db()
    assert (ti.state, ti.run_id, ti.try_number) == ("failed", "day2", 1)


def test_the_classes_of_a_context_are_columns_too(session):
    failed = (
        session.query(TaskInstance).join(DagRun).filter(DagRun.state == State.FAILED, TaskInstance.state != "success")
    )
    ti = failed.one()
    assert (ti.task_id, ti.operator, ti.priority_weight, ti.pool) == ("load", "PythonOperator", 7, "default_pool")
    assert ti.dag_run.run_id == "day2"
    assert ti.log_url.endswith("/dags/etl/runs/day2/tasks/load")
    assert ti.duration == pytest.approx((ti.end_date - ti.start_date).total_seconds(), abs=0.002)
    assert session.scalar(select(func.max(DagRun.execution_date))) == DAYS[2]
    assert session.scalars(select(DagRun).where(DagRun.execution_date > "2024-01-02")).one().run_id == "day3"
    assert session.query(DagRun.state, func.count()).group_by(DagRun.state).all() == [("failed", 1), ("success", 2)]
    earlier = aliased(DagRun)
    assert session.query(DagRun).join(earlier, earlier.execution_date < DagRun.execution_date).count() == 3
    assert session.query(XCom.value).filter_by(run_id="day1").scalar() == {"day": "2024-01-01", "rows": (1, 2)}
    assert session.query(TaskFail.task_id).all() == [("load",)]
    assert session.query(Log).filter(Log.event == "trigger").count() == 3
    assert session.query(DagRun).filter(DagRun.dag_id.like("ETL")).count() == 0


def test_dags_and_their_tags(session):
    model = session.query(DagModel).filter(DagModel.tags.any(DagTag.name.in_(["b"])), DagModel.is_active).one()
    assert (model.dag_id, model.owners, model.is_subdag, [tag.name for tag in model.tags]) == (
        "etl", "data", False, ["a", "b"]
    )  # fmt: skip
    assert model.last_parsed_time > datetime.now(UTC) - timedelta(minutes=1)


def test_plain_sql_sees_airflows_tables(session):
    assert session.execute("select run_id from dag_run where state = 'failed'").all() == [("day2",)]
    session.execute(text("update dag set is_paused = true where dag_id = :id"), {"id": "etl"})
    session.commit()
    assert DagModel.get_dagmodel("etl").is_paused


def test_connections_variables_and_pools_are_written_at_the_commit(stored):
    session = settings.Session()
    added = Connection(conn_id="db", conn_type="postgres", host="h", port=5432, password="hunter2-long")
    session.add(added)
    added.set_extra(json.dumps({"ssl": True}))
    session.add_all([Variable(key="colour", val="red"), Pool(pool="etl", slots=3)])
    session.flush()
    assert session.query(Connection).filter(Connection.host == "h").one().extra_dejson == {"ssl": True}
    assert secrets.get_connection(stored.site, "db") is None
    session.commit()
    assert Connection.get("db").get_uri().startswith("postgres://:hunter2-long@h:5432")
    assert (Variable.get("colour"), pools.get_pool(stored.site, "etl").slots) == ("red", 3)

    session.query(Variable).filter(Variable.key == "colour").one().val = "blue"
    session.delete(Connection.get("db"))
    session.commit()
    assert (Variable.get("colour"), secrets.get_connection(stored.site, "db")) == ("blue", None)


def test_secrets_that_a_query_reads_are_masked(stored, session, here):
    stored.cli("connections", "add", "db", "--conn-uri", "postgres://me:from-a-query@h")
    assert session.query(Connection.password).scalar() == "from-a-query"
    assert "from-a-query" not in here.masker.hide_text("it is from-a-query")


def test_a_second_row_of_one_name_is_refused(session):
    Variable.set("colour", "red")
    session.add(Variable(key="colour", val="blue"))
    with pytest.raises(IntegrityError, match="needs a key that no other has"):
        session.commit()
    session.rollback()
    assert Variable.get("colour") == "red"


def test_uncommitted_writes_are_seen_by_their_session_alone_and_block_nobody(session):
    assert session.query(XCom).filter(XCom.run_id != "day3").delete() == 2
    assert session.query(XCom).count() == 1
    Variable.set("meanwhile", "written")
    with create_session() as other:
        assert other.query(XCom).count() == 3
    session.rollback()
    assert session.query(XCom).count() == 3


def test_a_commit_is_all_or_nothing(session):
    session.query(XCom).delete()
    session.query(Pool).delete()
    with pytest.raises(AirflowException, match="default_pool cannot be deleted"):
        session.commit()
    session.rollback()
    assert session.query(XCom).count() == 3


def test_a_maintenance_dag_deletes_old_rows(stored, session):
    for model, column in [
        (Job, Job.latest_heartbeat),
        (TaskFail, TaskFail.execution_date),
        (DagRun, DagRun.execution_date),
    ]:
        query = session.query(model).options(load_only(column)).filter(column <= DAYS[1])
        assert len(query.all()) == query.delete(synchronize_session=False)
        session.commit()
    assert [run.run_id for run in stored.read(runs.find, "etl")] == ["day3"]
    assert (session.query(TaskInstance).count(), session.query(XCom).count()) == (2, 1)


def test_a_run_that_has_not_ended_is_not_deleted(session):
    trigger_dag("etl", run_id="waiting")
    session.execute(delete(DagRun))
    with pytest.raises(AirflowException, match="'waiting' of DAG 'etl' has not ended"):
        session.commit()
    session.rollback()
    assert len(DagRun.find("etl")) == 4


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        (lambda: update(DagRun).values(run_id="other"), "changing dag_run.run_id"),
        (lambda: delete(DagModel), "deleting rows of dag "),
        (lambda: "insert into log (event) values ('x')", "adding rows to log"),
        (lambda: "create table mine (x)", "create table mine"),
        (lambda: "delete from slipstream_run", "delete from slipstream_run"),
        (lambda: select(DagRun.end_date - DagRun.start_date), "arithmetic on dates"),
        (lambda: select(DagRun).where(DagRun.end_date > func.now() - timedelta(days=1)), "arithmetic on dates"),
    ],
)
def test_other_statements_are_refused_by_name(session, statement, named):
    with pytest.raises(AirflowException, match=named):
        session.execute(statement())


def test_setting_a_state_changes_nothing_else(stored):
    (run,) = DagRun.find(run_id="day2")
    assert run.get_task_instance("load").set_state(State.SKIPPED)
    run.refresh_from_db()
    assert (run.state, run.get_task_instance("load").state) == ("failed", "skipped")
    with pytest.raises(AirflowException, match="setting a task's state to 'up_for_retry'"):
        run.get_task_instance("load").set_state(State.UP_FOR_RETRY)


def test_other_changes_to_a_merged_object_are_refused(dag, session):
    ti = TaskInstance(dag.get_task("load"), DAYS[1])
    ti.max_tries = 9
    session.merge(ti)
    with pytest.raises(AirflowException, match=r"changing task_instance\.max_tries"):
        session.flush()
    session.rollback()


def test_clearing_queues_the_run_again(dag):
    assert [ti.run_id for ti in dag.clear(only_failed=True, dry_run=True)] == ["day2"]
    assert dag.partial_subset("^load$", include_upstream=False).clear(start_date=DAYS[2]) == 1
    (run,) = DagRun.find(state="queued")
    assert (run.run_id, [ti.state for ti in run.get_task_instances()]) == ("day3", ["success", None])


def test_triggering(dag):
    assert Client(None, None).trigger_dag("etl", run_id="mine", conf='{"a": 1}')["conf"] == {"a": 1}
    assert (
        dag.create_dagrun(run_id="made", execution_date=DAYS[0] - timedelta(days=1), state="running").state == "queued"
    )
    with pytest.raises(DagRunAlreadyExists):
        trigger_dag("etl", execution_date=DAYS[0])
    with pytest.raises(DagNotFound):
        trigger_dag("nothing")


def test_xcoms_of_other_runs(stored):
    XCom.set("note", {1, 2}, "load", "etl", run_id="day1")
    assert XCom.get_one(key="note", dag_id="etl", task_id="load", run_id="day1") == {1, 2}
    assert XCom.get_one(DAYS[2], "note", dag_id="etl", include_prior_dates=True) == {1, 2}
    earlier = XCom.get_many(run_id="day2", task_ids=["extract"], include_prior_dates=True)
    assert [each.value["day"] for each in earlier] == ["2024-01-02", "2024-01-01"]
    XCom.clear(dag_id="etl", task_id="load", run_id="day1")
    assert XCom.get_one(key="note", dag_id="etl", task_id="load", run_id="day1") is None


def test_provide_session_commits_unless_the_function_raises(stored):
    @provide_session
    def add(key, fail, session=NEW_SESSION):
        session.add(Variable(key=key, val="1"))
        session.flush()
        assert not fail

    add("kept", False)
    with pytest.raises(AssertionError):
        add("lost", True)
    assert secrets.names(stored.site, "variable") == ["kept"]


def test_in_real_tasks(home):
    home.write(
        "asks.py",
        """
        from airflow import settings
        from airflow.models import DagModel, DagRun, TaskInstance, XCom
        from airflow.utils.session import create_session, provide_session

        @provide_session
        def store_own_state(context, session=None):
            session.merge(context["ti"])

        def skip_next(dag_run):
            ti = dag_run.get_task_instance("skipped")
            ti.state = "skipped"
            with create_session() as session:
                session.merge(ti)
                return [run.run_id for run in session.query(DagRun).filter(DagRun.state == "running")]

        def write_too_late(ti):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            ti.set_state("failed")
            try:
                with create_session() as session:
                    session.add(Variable(key="late", val="1"))
            except Exception as error:
                note("refusal", error)

        with DAG("asks", **MANUAL):
            PythonOperator(task_id="light", python_callable=lambda: "sqlalchemy" in sys.modules)
            PythonOperator(task_id="stale", python_callable=write_too_late)
            first = PythonOperator(task_id="first", python_callable=skip_next, on_success_callback=store_own_state)
            first >> EmptyOperator(task_id="skipped")
        """,
    )
    home.start()
    run = home.run("asks", run_id="only")
    assert home.states(run) == {"light": "success", "first": "success", "skipped": "skipped", "stale": "failed"}
    assert (home.result(run, "light"), home.result(run, "first")) == (False, ["only"])
    assert "no longer counts" in home.wait(lambda: home.notes("refusal"))[0]
    assert secrets.names(home.site, "variable") == []
