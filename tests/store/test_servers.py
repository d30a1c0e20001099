"""Servers that restart or freeze, clients that freeze, and the ways to name a server."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url

from slipstream.actions.fitting import fitting_outcome, fitting_parse
from slipstream.model.clock import utcnow
from slipstream.model.dag import DagSpec, Named, ParsedDag
from slipstream.model.errors import UserError
from slipstream.model.jobs import Outcome, ParseResult
from slipstream.model.sizes import MAX_XCOM_BYTES, MIB
from slipstream.model.states import TaskState
from slipstream.store import facts, migrate
from slipstream.store.database import StorageError, database_at

from servers import free_port
from support import eventually

WRITER = """
import os, signal, sys
from pathlib import Path
from slipstream.store import facts
from slipstream.store.database import database_at

def freeze():
    print("has the turn", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)

def rows():
    yield from [()] * 5000
    freeze()

with database_at(sys.argv[1], Path(), "The URL").write() as tx:
    facts.put(tx, "dags_folder", sys.argv[2])
    if sys.argv[2] == "frozen in a statement":
        tx.connection.cursor().executemany("SELECT 1", rows())
    elif sys.argv[2] == "frozen":
        freeze()
    else:
        print("has the turn", flush=True)
        input()
"""


@contextmanager
def opened(url):
    with closing(database_at(url, Path("/nowhere"), "The URL")) as db:
        db.prepare()
        with db.write() as tx:
            migrate.migrate(tx)
        yield db


def replace_value(db, value):
    with db.write() as tx:
        before = facts.get(tx, "dags_folder")
        facts.put(tx, "dags_folder", value)
    return before


def test_a_frozen_writer_loses_its_turn_and_a_busy_one_keeps_it(postgresql, mariadb):
    """All at once, and the busy ones first: so they have been quiet for longer than those that lose their turns."""
    cases = [(server, how) for how in ("busy", "frozen") for server in (postgresql, mariadb)]
    with ThreadPoolExecutor(5) as threads, ExitStack() as stack:
        started = []
        for server, how in [*cases, (postgresql, "frozen in a statement")]:
            db = stack.enter_context(opened(url := server.new_database()))
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            writer = stack.enter_context(subprocess.Popen([sys.executable, "-c", WRITER, url, how], text=True, **pipes))
            stack.callback(writer.kill)
            assert writer.stdout.readline() == "has the turn\n", writer.stderr.read()
            started.append((db, writer, threads.submit(replace_value, db, "next")))
        for db, writer, waiter in started[2:]:
            assert waiter.result() is None
            writer.send_signal(signal.SIGCONT)
            assert writer.wait() == 1
            assert replace_value(db, "last") == "next"
        for _, writer, waiter in started[:2]:
            assert not waiter.done()
            assert writer.communicate("\n")[1] == ""
            assert waiter.result() == "busy"


def test_connections_recover_after_a_restart_and_no_message_holds_the_password(server, server_url):
    with opened(server_url) as db:
        replace_value(db, "kept")
        with pytest.raises(StorageError) as interrupted, db.write() as tx:
            facts.put(tx, "dags_folder", "lost")
            with db.read():  # leaves a second connection in the pool
                server.stop()
        try:
            with pytest.raises(StorageError) as down:
                db.exists()
        finally:
            server.start()
        assert replace_value(db, "first") == "kept"
        server.restart()
        assert replace_value(db, "second") == "first"  # with no error, though its connection was dead
    for error in (interrupted, down):
        assert db.name in str(error.value)
        assert server.password not in str(error.value)


def test_calls_to_a_frozen_server_fail_and_then_work_again(server, server_url):
    with opened(server_url) as connected, opened(server_url) as unconnected, ThreadPoolExecutor(2) as threads:
        unconnected.close()
        with server.frozen():
            calls = [threads.submit(replace_value, db, "lost") for db in (connected, unconnected)]
            eventually(lambda: all(call.done() for call in calls))
        assert [type(call.exception()) for call in calls] == [StorageError, StorageError]
        assert "does not answer" in str(calls[0].exception())
        assert replace_value(connected, "next") is None


def test_closing_leaves_no_thread_so_that_the_web_server_can_be_forked(postgresql):
    before = set(threading.enumerate())
    with opened(postgresql.new_database()) as db, db.read():
        [watchdog] = set(threading.enumerate()) - before
    assert not watchdog.is_alive()


def test_each_of_airflows_url_forms_reaches_the_same_database(server, server_url):
    schemes = {
        "postgresql": ["postgres", "postgresql+psycopg2", "postgresql+psycopg", "postgresql+asyncpg"],
        "mysql": ["mysql+mysqldb", "mysql+mysqlconnector", "mysql+pymysql", "mariadb"],
    }[server.scheme]
    with opened(server_url) as first:
        replace_value(first, "shared")
    for scheme in schemes:
        with opened(server_url.replace(server.scheme, scheme, 1)) as db:
            assert (replace_value(db, "shared"), db.name, db.run_folder) == ("shared", first.name, first.run_folder)
    with opened(server.new_database()) as other:
        assert other.run_folder != first.run_folder


def test_a_wrong_password_or_option_is_explained(server, server_url):
    wrong = make_url(server_url).set(password="wr@ng/marker").render_as_string(hide_password=False)
    for url, cause in ((wrong, "denied|authentication failed"), (f"{server_url}?ssl_mood=on", "ssl_mood")):
        with pytest.raises(UserError, match=cause) as refused, opened(url):
            pass
        assert "marker" not in str(refused.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://ann:mar@ker@127.0.0.1/db", "%40"),
        ("postgresql://ann:marker@127.0.0.1:port/db", "not a database URL"),
        ("ann:marker", "not a database URL"),
        ("mssql+pyodbc://ann:marker@127.0.0.1/db", "mssql"),
        ("mysql://ann:marker@127.0.0.1", "names no database"),
        ("mysql://ann:marker@127.0.0.1:1/db?connect_timeout=soon", "cannot be used"),
        ("sqlite://", "names no database"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url, cause):
    with pytest.raises(UserError, match=cause) as refused:
        database_at(url, Path(), "The URL")
    assert "ker" not in str(refused.value)


@pytest.mark.parametrize(("scheme", "driver"), [("postgresql", "psycopg"), ("mysql", "pymysql")])
def test_a_missing_driver_gets_the_command_that_installs_it(monkeypatch, scheme, driver):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(UserError, match=f"-m pip install '?{driver}"):
        database_at(f"{scheme}://127.0.0.1/db", Path(), "The URL")


def test_check_tries_again_and_then_names_the_server(home):
    home.configure(database__sql_alchemy_conn=f"postgresql://ann:marker@127.0.0.1:{free_port()}/db")
    said = home.cli("db", "check", "--retry", 2, "--retry-delay", 0, status=1).stderr
    assert said.count("Cannot use the database postgresql://ann@127.0.0.1") == 3
    assert "marker" not in said


def test_postgresql_takes_the_largest_xcom_and_refuses_an_encoding_that_lacks_scripts(postgresql):
    with opened(postgresql.new_database()) as db:
        replace_value(db, "x" * MAX_XCOM_BYTES)
        assert len(replace_value(db, "")) == MAX_XCOM_BYTES
    latin = postgresql.new_database("ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StorageError, match="its encoding is LATIN1"), opened(latin):
        pass


def test_what_exceeds_max_allowed_packet_fails_alone_and_says_so(mariadb):
    large = "x" * 17 * MIB
    with opened(mariadb.new_database()) as db:
        with pytest.raises(StorageError, match="max_allowed_packet is 16 MiB"):
            replace_value(db, large)
        assert replace_value(db, large[: 15 * MIB]) is None

        def result(text):
            return Outcome("id", TaskState.SUCCESS, utcnow(), xcoms={"return_value": json.dumps(text)})

        assert fitting_outcome(db, result(large[: 15 * MIB])).state == "success"
        for text in (large, "'" * 9 * MIB):  # which doubles when it is escaped
            refused = fitting_outcome(db, result(text))
            assert (refused.state, refused.xcoms, "max_allowed_packet" in refused.reason) == ("failed", {}, True)
        parsed = ParsedDag(DagSpec("d", schedule=Named("never"), description=large), "1", ())
        assert "DAG 'd' is too large" in fitting_parse(db, ParseResult("id", "/d.py", (parsed,))).error


def test_a_dag_runs_on_a_server_and_queries_it_through_a_session(home, server_url):
    home.configure(database__sql_alchemy_conn=server_url)
    home.write(
        "d.py",
        """
        with DAG("d", **MANUAL):
            @task
            def look(run_id=None):
                from airflow.models import DagRun, TaskInstance
                from airflow.utils.session import create_session
                from sqlalchemy import text
                with create_session() as session:
                    before = session.query(Variable).count()
                    Variable.set("first", "1")
                    session.add(Variable(key="second", val="2"))
                    session.flush()
                    keys = sorted(each.key for each in session.query(Variable))
                    run = session.query(DagRun).filter(DagRun.run_id == run_id).one()
                    found = [before, keys, run.execution_date.isoformat(), session.query(TaskInstance.state).scalar()]
                try:
                    with create_session() as session:
                        session.execute(text("DELETE FROM slipstream_run"))
                except Exception as error:
                    return [*found, Variable.get("second"), "does not support" in str(error)]
            look()
        """,
    )
    home.start()
    run = home.run("d")
    assert run.state == "success", home.log(run, "look")
    assert home.result(run, "look") == [0, ["first", "second"], run.logical_date.isoformat(), "running", "2", True]


def test_a_result_that_the_server_would_refuse_fails_its_task_and_no_other(home, mariadb):
    home.configure(database__sql_alchemy_conn=mariadb.new_database())
    home.write(
        "d.py",
        """
        with DAG("d", **MANUAL):
            large = PythonOperator(task_id="large", python_callable=lambda: "x" * 17 * 2**20, show_return_value_in_logs=False)
            large >> PythonOperator(task_id="after", python_callable=lambda: 1, trigger_rule="all_done")
        """,
    )
    home.start()
    run = home.run("d")
    assert home.states(run) == {"large": "failed", "after": "success"}
    assert "max_allowed_packet" in home.log(run, "large")
