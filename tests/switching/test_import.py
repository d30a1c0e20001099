"""Importing from databases that Airflow 2.11 and 3.4 wrote."""

import json
import pickle
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from slipstream.actions import secrets
from slipstream.actions.logs import log_file, remove_log
from slipstream.actions.pools import get_pool
from slipstream.engine.new_runs import upcoming
from slipstream.importing import values
from slipstream.model.records import VariableRecord
from slipstream.sdk import xcom_codec
from slipstream.store import runs, tasks, xcoms

HOMES = Path(__file__).with_name("airflow_homes")


def install(home, version):
    source = HOMES / version
    shutil.copy(source / "airflow.cfg", home.path)
    shutil.copy(source / "sales.py.txt", home.dags / "sales.py")
    change(home, (source / "airflow.sql").read_text(encoding="utf-8"))


def change(home, script):
    with closing(sqlite3.connect(home.path / "airflow.db")) as database:
        database.executescript(script)


def imported(home, *words):
    return json.loads(home.cli("import-airflow", "-o", "json", *words).stdout)


@pytest.mark.parametrize(("version", "last_day", "last_try"), [("2.11", 1, 1), ("3.4", 2, 2)])
def test_everything_comes_over_and_a_failed_run_resumes(home, version, last_day, last_try):
    install(home, version)
    old_log = home.path / f"logs/dag_id=flaky/run_id=by_hand/task_id=double/map_index=1/attempt={last_try}.log"
    old_log.parent.mkdir(parents=True)
    old_log.write_text("doubled")
    before = (home.path / "airflow.db").read_bytes()

    report = imported(home)

    assert [dag["problem"] for dag in report["dags"]] == [None] * 3
    assert secrets.get_variable(home.site, "marker") == VariableRecord("marker", "marker", "Where the flag is")
    connection = secrets.get_connection(home.site, "warehouse")
    assert (connection.password, json.loads(connection.extra)) == ("s3cret", {"sslmode": "require"})
    assert get_pool(home.site, "warehouse").slots == 2
    sales = home.dag("sales")
    assert sales.paused and sales.pinned_era == int(version[0])
    following = next(upcoming(sales, datetime(2030, 1, 1, tzinfo=UTC)))
    assert (following.start, following.due) == (
        datetime(2027, 1, last_day + 1, 6, tzinfo=UTC),
        datetime(2027, 1, 3, 6, tzinfo=UTC),
    )
    result = home.read(xcoms.of_task, home.read(runs.find, "sales")[0].id, "extract")["return_value"]
    assert xcom_codec.loads(result) == {"rows": 3, "at": datetime(2026, 1, 1, tzinfo=UTC)}
    run = home.read(runs.by_run_id, "flaky", "by_hand")
    assert json.loads(run.conf) == {"who": "上海"}
    assert home.states(run) == {
        "double[0]": "success",
        "double[1]": "success",
        "send": "failed",
        "report": "upstream_failed",
    }
    assert [each.try_number for each in home.attempts(run, "send")] == [1, 2]
    attempt = home.read(tasks.attempts_of, run.id, "double", 1)[-1]
    assert log_file(home.site, attempt.id) == old_log
    remove_log(home.site, attempt.id)
    assert old_log.read_text() == "doubled" and (home.path / "airflow.db").read_bytes() == before

    secrets.set_variables(home.site, [VariableRecord("marker", str(home.path))])
    home.start()
    assert "Resumed 2 task" in home.cli("dags", "resume", "flaky", "-y").stdout
    report = imported(home, "--dag", "flaky", "--start")
    assert home.finished(run).state == "success"
    assert [each.try_number for each in home.attempts(run, "send")] == [1, 2, 3]
    assert home.dag("sales").paused and "'marker' was changed here" in report["notes"][0]


def test_repeating_takes_what_airflow_did_since_and_keeps_what_changed_here(home):
    install(home, "2.11")
    change(home, "UPDATE dag_run SET state='running', end_date=NULL WHERE execution_date LIKE '2027-01-01%'")
    assert imported(home, "--dry-run")["counts"]["runs"] == 4 and not (home.path / "slipstream.db").exists()
    assert imported(home, "--dag", "sal*")["counts"]["unfinished_runs"] == 1
    assert home.read(runs.find, "flaky") == [] and home.dag("flaky").paused
    newest, middle, _ = home.read(runs.find, "sales")
    home.cli("dags", "mark", "sales", middle.run_id, "failed", "-y")
    change(
        home,
        "UPDATE dag_run SET state='success', end_date='2027-01-02 15:00:00'; "
        "UPDATE variable SET val='moved on', is_encrypted=0; UPDATE slot_pool SET slots=7",
    )

    counts = imported(home, "--dag", "sales")["counts"]

    assert (counts["runs"], counts["kept_runs"]) == (2, 1)
    assert [(run.id, run.state) for run in home.read(runs.find, "sales")[:2]] == [
        (newest.id, "success"),
        (middle.id, "failed"),
    ]
    assert secrets.get_variable(home.site, "marker").value == "moved on"
    assert get_pool(home.site, "warehouse").slots == 7


def test_a_file_that_loads_only_later_still_starts_paused_where_airflow_left_off(home):
    install(home, "2.11")
    home.configure(core__dags_are_paused_at_creation=False)
    source = (home.dags / "sales.py").rename(home.path / "aside")
    assert "No file that loads" in imported(home)["dags"][2]["problem"]
    source.rename(home.dags / "sales.py")
    first = home.rows("plan", "sales", "--to", "2027-01-04")[0]
    assert (first["ds"], first["paused"]) == ("2027-01-02", True)


def test_refusals_name_the_cause_and_store_nothing(home):
    assert "no Airflow database" in home.cli("import-airflow", status=1).stderr
    install(home, "3.4")
    change(home, f"UPDATE job SET state='running', latest_heartbeat='{datetime.now(UTC).replace(year=2999)}'")
    assert "every run would happen twice" in home.cli("import-airflow", "--start", status=1).stderr
    (home.path / "airflow.cfg").unlink()
    assert "Variable 'marker' is encrypted" in home.cli("import-airflow", status=1).stderr
    assert not (home.path / "slipstream.db").exists()


def test_a_pickle_gives_plain_data_and_never_an_object():
    assert values.read(pickle.dumps({"a": [1, (2, None)]})) == {"a": [1, (2, None)]}
    with pytest.raises(values.UnreadableError, match="pathlib"):
        values.read(pickle.dumps(Path("x")))
