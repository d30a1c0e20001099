"""Operators, templates, the context and XComs, through dag.test() as users call it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pendulum
import pytest
from airflow import DAG
from airflow.exceptions import AirflowFailException, AirflowSkipException
from airflow.hooks.base import BaseHook
from airflow.models import TaskInstance, Variable
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.latest_only import LatestOnlyOperator
from airflow.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator

from slipstream.model.errors import UserError
from slipstream.sdk import xcom_codec

DAY = datetime(2024, 2, 29, 6, 30, tzinfo=UTC)


@dataclass
class Point:
    x: int
    when: date


@pytest.fixture
def dag(here, era, home, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SLIPSTREAM__RULES", str(era))
    with DAG("d", schedule="30 6 * * *", start_date=datetime(2024, 1, 1), template_searchpath=str(home.dags)) as made:
        yield made


def states(run):
    return {ti.task_id: ti.state for ti in run.get_task_instances()}


def result(run, task_id):
    return run.get_task_instance(task_id).xcom_pull(task_id)


def test_the_names_of_every_era_work_in_templates_and_as_arguments(dag, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_SHAPE", '{"sides": 3}')
    monkeypatch.setenv("AIRFLOW_CONN_DB", "postgresql://ann:p%40ss@db.example:5432/sales?mode=ro")
    expected = {
        "ds": "2024-02-29",
        "ts_nodash": "20240229T063000",
        "execution_date | ds_nodash": "20240229",
        "tomorrow_ds": "2024-03-01",
        "macros.ds_add(ds, 1)": "2024-03-01",
        "logical_date + macros.dateutil.relativedelta.relativedelta(years=1)": "2025-02-28 06:30:00+00:00",
        "var.json.shape.sides": "3",
        "var.value.get('absent', 'else')": "else",
        "conn.db.password ~ conn.db.extra_dejson.mode": "p@ssro",
        "params.size ~ dag_run.conf.size": "99",
        "conf.get('core', 'parallelism')": "32",
    }
    PythonOperator(
        task_id="t",
        python_callable=lambda values, yesterday_ds, end_date="mine": [values, yesterday_ds, end_date],
        op_args=[{text: f"{{{{ {text} }}}}" for text in expected}],
        params={"size": 1},
    )
    assert result(dag.test(DAY, {"size": 9}), "t") == [expected, "2024-02-28", "mine"]


def test_a_runs_conf_is_data_and_is_never_rendered(dag):
    PythonOperator(task_id="t", python_callable=lambda text: text, op_args=["{{ dag_run.conf.text }}"])
    assert result(dag.test(DAY, {"text": "{{ 6 * 7 }}"}), "t") == "{{ 6 * 7 }}"


def test_a_bash_command_that_ends_in_sh(dag, home):
    (home.dags / "template.sh").write_bytes(b"\xef\xbb\xbfDAY={{ ds }}\r\necho $DAY\r\n")
    (script := home.path / "plain.sh").write_text("echo '{{ untouched }}'")
    script.chmod(0o755)
    commands = {
        "template": "template.sh",
        "path": str(script),
        "argument": f"bash {script}",
        "relative": f"cd {home.path} && bash plain.sh",
        "mistyped": "tempalte.sh",
    }
    for name, command in commands.items():
        BashOperator(task_id=name, bash_command=command)
    run = dag.test(DAY)
    assert [result(run, name) for name in commands] == ["2024-02-29", *["{{ untouched }}"] * 3, None]
    assert "add a space" in run.get_task_instance("mistyped").record.reason


def test_bash_exit_codes_environment_and_long_commands(dag):
    BashOperator(task_id="skips", bash_command="exit 99")
    BashOperator(task_id="fails", bash_command="exit 2")
    BashOperator(task_id="env", bash_command='echo "$DAY $AIRFLOW_CTX_TASK_ID 你好"', env={"DAY": "{{ ds }}"})
    BashOperator(task_id="long", bash_command=f": {'x' * 200_000}; echo done")
    run = dag.test(DAY)
    assert states(run) == {"skips": "skipped", "fails": "failed", "env": "success", "long": "success"}
    assert [result(run, "env"), result(run, "long")] == ["2024-02-29 env 你好", "done"]


def test_branches_and_short_circuits(dag, era):
    left, right, join, last = (EmptyOperator(task_id=name) for name in ("left", "right", "join", "last"))
    join.trigger_rule, last.trigger_rule = "none_failed", "all_done"
    BranchPythonOperator(task_id="branch", python_callable=lambda: "left") >> [left, right] >> join
    join >> ShortCircuitOperator(task_id="gate", python_callable=lambda: []) >> last
    LatestOnlyOperator(task_id="latest") >> EmptyOperator(task_id="after_latest")
    skipped = {name for name, state in states(dag.test(DAY)).items() if state != "success"}
    assert skipped == {"right", "last", *["after_latest"] * (era == 2)}  # to Airflow 2 a test run is not a manual one


def test_callbacks_around_each_kind_of_ending(dag):
    calls = []

    def body(ti):
        if ti.task_id == "skips":
            raise AirflowSkipException
        if ti.task_id == "gives_up":
            raise AirflowFailException
        return 1 / (ti.try_number - 1)

    def hook(event):
        return lambda context: calls.append((context["ti"].task_id, event, type(context.get("exception")).__name__))

    hooks = {
        f"on_{event}_callback": [lambda _: 1 / 0, hook(event)] for event in ("success", "failure", "retry", "skipped")
    }
    for name in ("recovers", "skips", "gives_up"):
        PythonOperator(task_id=name, python_callable=body, retries=1, **hooks)
    dag.on_failure_callback = hook("dag")
    assert dag.test(DAY).state == "failed"
    assert sorted(calls) == [
        ("gives_up", "dag", "NoneType"),
        ("gives_up", "failure", "AirflowFailException"),
        ("recovers", "retry", "ZeroDivisionError"),
        ("recovers", "success", "NoneType"),
        ("skips", "skipped", "NoneType"),
    ]


def test_xcom_pull_under_each_eras_rules(dag, era):
    def pull(ti):
        return [ti.xcom_pull(["silent", "push"]), ti.xcom_pull(key="colour"), ti.xcom_pull("push", key="no", default=7)]

    sources = [
        PythonOperator(task_id="push", python_callable=lambda ti: ti.xcom_push("colour", "red") or 1),
        PythonOperator(task_id="silent", python_callable=lambda: None),
    ]
    sources >> PythonOperator(task_id="pull", python_callable=pull)
    assert result(dag.test(DAY), "pull") == {2: [[1], "red", 7], 3: [[None, 1], None, 7]}[era]


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, 2.0, None, "数据", "\ud800"], "__type__": "tuple"},
        (1, {2, 3}, frozenset({(4,)})),
        [DAY, DAY.replace(tzinfo=None), DAY.date(), DAY.time(), timedelta(days=1, microseconds=1)],
        [Decimal("1.10"), UUID(int=1), b"\xff", 2**80, Point(1, DAY.date())],
        pendulum.datetime(2024, 11, 3, 1, 30, tz="America/New_York"),
    ],
)
def test_xcoms_come_back_as_they_went_in(here, value):
    back = xcom_codec.decode(xcom_codec.encode(value, "key"))
    assert (back, type(back)) == (value, type(value))


def test_an_xcom_that_cannot_be_stored_is_refused_by_name(here):
    with pytest.raises(TypeError, match=r"The XCom 'k' cannot be stored.*object"):
        xcom_codec.encode([object()], "k")
    with pytest.raises(UserError, match="the limit is 64 MiB"):
        xcom_codec.encode("x" * 2**26, "k")


def test_variables(here, home):
    assert Variable.get("absent", None) is Variable.get("absent", default=None) is None
    assert not list(home.path.glob("*.db")), "reading must not create a database"
    with pytest.raises(KeyError, match="absent"):
        Variable.get("absent")
    Variable.set("shape", {"名": 1}, serialize_json=True)
    assert Variable.setdefault("shape", {}, deserialize_json=True) == {"名": 1}
    Variable.set("shape", "{oops")
    with pytest.raises(ValueError, match="Variable shape is not valid JSON"):
        Variable.get("shape", deserialize_json=True)


def test_dag_test_takes_files_of_variables_and_connections(dag, tmp_path):
    (tmp_path / "v.yaml").write_text("code: 007")
    (tmp_path / "c.json").write_text('{"db": {"conn_type": "mysql", "port": "3306"}}')
    PythonOperator(task_id="t", python_callable=lambda: [Variable.get("code"), BaseHook.get_connection("db").port])
    run = dag.test(variable_file_path=tmp_path / "v.yaml", conn_file_path=tmp_path / "c.json")
    assert result(run, "t") == ["007", 3306]


def test_an_operator_can_be_tested_alone(here):
    operator = BashOperator(task_id="t", bash_command="echo {{ ds }}")
    ti = TaskInstance(operator, execution_date=DAY)
    assert ti.render_templates().execute(ti.get_template_context()) == "2024-02-29"
