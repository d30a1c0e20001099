"""`slipstream check`."""

import json
from pathlib import Path

SENSOR = "from airflow.sensors.external_task import ExternalTaskSensor\n"
FIXED = "start_date=datetime(2024, 1, 1), catchup=False"
FILES = {
    "fine.py": f"""
        Variable.set("written", "x")
        with DAG("fine", schedule="0 6 * * *", {FIXED}, default_args={{"retries": 1}}):
            BashOperator(task_id="t", bash_command='echo "$X" {{{{ dag_run.conf["n"] | int }}}} {{{{ var.value.bucket }}}}',
                         env={{"X": "{{{{ dag_run.conf['x'] }}}} {{{{ conn.warehouse.host }}}}"}})
        def later(): return Variable.get("level", "1")
    """,
    "moving.py": 'DAG("moving", schedule="@daily", start_date=datetime.now())',
    "misplaced.py": 'DAG("misplaced", schedule=None, default_args={"catchup": False, "owner": "data"})',
    "backlog.py": 'DAG("backlog", schedule="@hourly", start_date=datetime(2020, 1, 1), end_date=datetime(2021, 1, 1))',
    "shell.py": """BashOperator(task_id="t", bash_command="rm {{ dag_run.conf.get('path') }}", dag=(dag := DAG("shell", **MANUAL)))""",
    "early.py": f'{SENSOR}ExternalTaskSensor(task_id="s", external_dag_id="fine", dag=(dag := DAG("early", schedule="0 7 * * *", {FIXED})))',
    "aligned.py": f'{SENSOR}ExternalTaskSensor(task_id="s", external_dag_id="fine", execution_delta=timedelta(hours=1), dag=(dag := DAG("aligned", schedule="0 7 * * *", {FIXED})))',
    "providers.py": "from airflow.providers.vertica.hooks.vertica import VerticaHook\nimport airflow.providers.apache.kylin.hooks.kylin",
    "needs.py": 'DAG(Variable.get("name"), **MANUAL)',
    "twice.py": 'DAG("fine", **MANUAL)',
}


def test_it_finds_each_trap_and_leaves_nothing_behind(home):
    for name, body in FILES.items():
        home.write(name, body if "dag :=" in body or name in ("fine.py", "providers.py") else f"dag = {body}")

    report = json.loads(home.cli("check", "-o", "json", status=1).stdout)

    files = {Path(each["file"]).name: each for each in report["files"]}
    assert {name: [each["code"] for each in file["findings"]] for name, file in files.items() if file["findings"]} == {
        "moving.py": ["moving-start-date", "never-due"],
        "misplaced.py": ["dag-setting-in-default-args"],
        "backlog.py": ["long-catchup"],
        "shell.py": ["conf-in-shell"],
        "early.py": ["sensor-never-scheduled"],
        "twice.py": ["duplicate-dag"],
    }
    assert "8,785 runs" in files["backlog.py"]["findings"][0]["message"]
    assert {name for name, file in files.items() if not file["loads"]} == {"providers.py", "needs.py"}
    assert files["providers.py"]["providers"] == ["apache.kylin", "vertica"]
    assert files["needs.py"]["variables"] == [{"name": "name", "required": True, "is_set": False}]
    assert [(each["name"], each["required"]) for each in files["fine.py"]["variables"]] == [
        ("bucket", True),
        ("level", False),
    ]
    assert [each["name"] for each in files["fine.py"]["connections"]] == ["warehouse"]
    assert [each.name for each in home.path.iterdir()] == ["dags"]


def test_variables_from_a_file_and_the_strict_exit_status(home):
    file = home.write("needs.py", 'dag = DAG(Variable.get("name"), **MANUAL)')
    (home.path / "given.json").write_bytes(b'\xef\xbb\xbf{"name": "orders"}\r\n')
    assert "orders: 0 tasks" in home.cli("check", file, "--variables", "given.json", "--slow", 600).stdout
    assert "slow-top-level" in home.cli("check", "--variables", "given.json", "--slow", 0, "--strict", status=1).stdout
