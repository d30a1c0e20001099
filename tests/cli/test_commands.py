import json
import os

import pytest
import yaml

PIPELINE = """
with DAG("sales", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 9), description="销售"):
    load = BashOperator(task_id="load", bash_command="echo {{ ds }} {{ params.mode }}", params={"mode": "full"})
    check = PythonOperator(task_id="check", python_callable=lambda ds: 1 / (ds != "2024-01-02" or Variable.get("ok", 0) != 0))
    load >> check
"""


@pytest.fixture
def sales(home):
    home.write("sales.py", PIPELINE)
    return home


def test_looking_at_dags_needs_no_set_up_and_no_scheduler(sales):
    listed = sales.cli("dags", "list")
    assert "sales" in listed.stdout
    assert "dags unpause" in listed.stderr
    assert yaml.safe_load(sales.cli("dags", "list", "-o", "yaml").stdout) == sales.rows("dags", "list")
    assert sales.cli("dags", "list", "-o", "PLAIN", "--columns", "dag_id,description").stdout.split()[2:] == [
        "sales",
        "销售",
    ]
    [details] = sales.rows("dags", "details", "sales")
    assert (details["rules"], details["next_dagrun"]) == (2, "2024-01-01T00:00:00+00:00")
    assert sales.cli("dags", "next-execution", "sales", "-n", "2").stdout.split()[1] == "2024-01-02T00:00:00+00:00"
    assert '"load" -> "check"' in sales.cli("dags", "show", "sales").stdout
    assert sales.cli("tasks", "list", "sales").stdout == "check\nload\n"
    assert "    <Task(PythonOperator): check>" in sales.cli("tasks", "list", "sales", "--tree").stdout


def test_import_errors_exit_1_and_another_folder_is_read_without_being_stored(sales, tmp_path):
    (tmp_path / "other.py").write_text("from airflow import DAG\ndag = DAG('other')\nbad = DAG('bad', schedule='x')")
    assert sales.rows("dags", "list-import-errors") == []
    assert [row["dag_id"] for row in sales.rows("dags", "list", "-S", tmp_path / "other.py")] == ["other"]
    assert "line 3" in sales.rows("dags", "list-import-errors", "-S", tmp_path / "other.py", status=1)[0]["error"]
    assert [row["dag_id"] for row in sales.rows("dags", "list", "--include-retired")] == ["sales"]


def test_a_trigger_is_kept_until_a_scheduler_runs_it(sales):
    queued = sales.cli(
        "dags", "trigger", "sales", "-r", "第一 run", "-e", "2024/1/5 12:00", "-c", '{"mode": "[red]快"}'
    )
    assert "The DAG is paused" in queued.stderr
    assert sales.cli("dags", "state", "sales", "2024-01-05T12:00").stdout.startswith("queued, {")
    assert "9 runs to catch up on" in sales.cli("dags", "unpause", "sales").stderr
    assert "No scheduler is running" in sales.rows("dags", "list-runs", "-d", "sales")[0]["reason"]
    sales.start()
    sales.wait(lambda: "第一 run ended as success" in sales.output)
    assert "2024-01-05 [red]快" in sales.cli("tasks", "logs", "sales", "load", "第一 run", "--follow").stdout


def test_backfill_clear_and_mark(sales):
    span = ("sales", "-s", "2024-01-01", "-e", "2024-01-03")
    assert "2 runs succeeded, 1 failed" in sales.cli("dags", "backfill", *span, status=1).stdout
    assert sales.cli("tasks", "state", "sales", "check", "2024-01-02").stdout == "failed\n"
    assert "ZeroDivisionError" in sales.rows("tasks", "states-for-dag-run", "sales", "2024-01-02")[1]["reason"]
    sales.cli("variables", "set", "ok", "1")
    assert "1 run succeeded" in sales.cli("dags", "backfill", *span, "--rerun-failed-tasks").stdout

    assert "Pass --yes" in sales.cli("tasks", "clear", *span, status=1).stderr
    assert "Cleared 3 task instances" in sales.cli("tasks", "clear", *span, "-t", "check", stdin="y\n").stdout
    sales.cli("tasks", "mark", "sales", "check", "2024-01-01", "failed", "--future", "-y")
    assert sales.cli("tasks", "state", "sales", "check", "2024-01-03").stdout == "failed\n"

    create = ("backfill", "create", "--dag-id", "sales", "--from-date", "2024-01-03", "--to-date", "2024-01-04")
    assert [row["action"] for row in sales.rows(*create, "--dry-run")] == ["keep", "create"]
    assert len(sales.rows("dags", "list-runs", "sales")) == 3


def test_trying_things_out_stores_nothing(sales):
    assert "echo 2024-01-05 full" in sales.cli("tasks", "render", "sales", "load", "2024-01-05").stdout
    assert (
        "2024-01-05 quick"
        in sales.cli("tasks", "test", "sales", "load", "2024-01-05", "-t", '{"mode": "quick"}').stdout
    )
    assert "ZeroDivisionError" in sales.cli("dags", "test", "sales", "2024-01-02", status=1).stdout
    sales.cli("dags", "test", "sales", "2024-01-02", "--mark-success-pattern", "check")
    assert sales.rows("dags", "list-runs", "sales") == []


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("dag list", 2, "Did you mean 'dags'"),
        ("dags trigger Sale", 1, "Did you mean 'sales'"),
        ("tasks test sales lod", 1, "Did you mean 'load'"),
        ("tasks clear sales -t chekc", 1, "Did you mean 'check'"),
        ("tasks clear sales -t (", 2, "not a valid regular expression"),
        ("tasks logs sales load", 1, "has no runs yet"),
        ("dags trigger sales -c [1]", 2, "must be a JSON object"),
        ("dags trigger sales -e 01/02/2024", 1, "is not a date"),
        ("dags trigger sales -r scheduled__x", 1, "Choose another"),
        ("dags backfill sales", 1, "--start-date"),
        ("pools get default", 1, "Did you mean 'default_pool'"),
        ("pools delete default_pool", 1, "cannot be deleted"),
        ("pools set p -5", 1, "Use -1 for no limit"),
        ("variables get nothing", 1, "There is no Variable 'nothing'"),
        ("variables export /no/such/folder/file", 1, "No such file or directory"),
        ("config get-value core paralelism", 1, "Did you mean 'parallelism'"),
        ("standalone /no/such/folder", 2, "does not exist"),
    ],
)
def test_a_mistake_gets_a_sentence(sales, words, status, message):
    assert message in sales.cli(*words.split(), status=status).stderr


def test_variables_survive_export_and_import_exactly(home, tmp_path):
    texts = ['{"value": 1, "x": 2}', '{"value": 1, "description": "d"}', '"quoted"', "007", "中文", "", "-1", " a\r\n"]
    (file := tmp_path / "in.json").write_text(json.dumps({f"k{number}": text for number, text in enumerate(texts)}))
    home.cli("variables", "import", file)
    home.cli("variables", "set", "k6", "-1", "--description", "negative")
    before = home.rows("variables", "list", "--show-values")
    assert [row["val"] for row in before] == texts

    home.cli("variables", "export", out := tmp_path / "out.json")
    assert out.stat().st_mode & 0o077 == 0
    home.cli("db", "reset", "--yes")
    home.cli("variables", "import", out)
    assert home.rows("variables", "list", "--show-values") == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_imported_object_reads_back_as_that_object(home, tmp_path, encoding):
    value = {"value": {"城市": [1, None]}, "x": 2}
    (file := tmp_path / "v.JSON").write_text(
        json.dumps({"k": value}, indent=1, ensure_ascii=False), encoding, newline="\r\n"
    )
    home.cli("variables", "import", file)
    assert json.loads(home.cli("variables", "get", "k").stdout) == value


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"x" * 300: 1}, "the limit is 250"),
        ({"big": "x" * (2**24 + 1)}, "the limit is 16 MiB"),
        ({"old": 2}, "already exists"),
    ],
    ids=["long key", "large value", "existing key"],
)
def test_an_import_that_fails_stores_nothing(home, tmp_path, entries, message):
    home.cli("variables", "set", "old", "1")
    (file := tmp_path / "v.json").write_text(json.dumps({"fine": 1, **entries}))
    assert message in home.cli("variables", "import", file, "-a", "fail", status=1).stderr
    assert home.rows("variables", "list") == [{"key": "old"}]


def test_pools_round_trip(home, tmp_path):
    home.cli("pools", "set", "数据库", "-1", "no limit", "--include-deferred")
    before = home.rows("pools", "list")
    home.cli("pools", "export", tmp_path / "pools.json")
    home.cli("pools", "delete", "数据库")
    home.cli("pools", "import", tmp_path / "pools.json")
    assert home.rows("pools", "list") == before


def test_config_list_hides_secrets(home):
    home.configure(core__fernet_key="marker", mail__smtp_password="marker", celery__broker_url="redis://u:marker@h/0")
    listed = home.cli("config", "list", "--include-sources").stdout
    assert "marker" not in listed
    assert "# Source: environment\nbroker_url = redis://u:***@h/0" in listed


def test_alias_leaves_a_real_airflow_command_alone(home, tmp_path):
    home.env["PATH"] = f"{tmp_path}{os.pathsep}/usr/bin"
    (real := tmp_path / "airflow").write_text("#!/bin/sh\necho real")
    assert "belongs to another program" in home.cli("alias", "--folder", tmp_path, status=1).stderr
    assert real.read_text().endswith("real")
    real.unlink()
    for _ in range(2):
        home.cli("alias", "--folder", tmp_path)
    home.cli("alias", "--folder", tmp_path, "--remove")
    assert not real.exists()
