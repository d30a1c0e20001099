"""Functions that run in another interpreter. Nothing here reaches a package index."""

import sys
import zipfile
from datetime import UTC, datetime

import pytest
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import ExternalPythonOperator, PythonVirtualenvOperator

DAY = datetime(2024, 2, 29, tzinfo=UTC)


def outcomes(dag, **options):
    run = dag.test(DAY, **options)
    return {ti.task_id: (ti.state, ti.xcom_pull(ti.task_id)) for ti in run.get_task_instances()}


def test_requirements_are_installed_once_into_a_cached_environment(dag, home):
    with zipfile.ZipFile(home.path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    (home.dags / "needs.txt").write_text("tiny==1")

    @task.virtualenv(
        requirements="needs.txt",
        system_site_packages=False,
        index_urls=[],
        pip_install_options=["--find-links", str(home.path)],
        venv_cache_path=str(home.path / "venvs"),
    )
    def use(extra, **context):
        import importlib.util
        import sys

        import tiny

        assert not importlib.util.find_spec("pendulum")
        return tiny.ANSWER + extra, context["logical_date"].day, context["dag_run"].conf, sys.prefix

    use(1)
    state, (*values, prefix) = outcomes(dag, run_conf={"a": 1})["use"]
    assert (state, values) == ("success", [43, 29, {"a": 1}])
    (home.path / "tiny-1-py3-none-any.whl").unlink()
    assert outcomes(dag)["use"][1][-1] == prefix


def test_by_default_the_installations_packages_are_there(dag):
    def describe(logical_date, macros, ds, params):
        return logical_date.add(days=1).to_date_string(), macros.ds_add(ds, 2), params, virtualenv_string_args  # noqa: F821

    PythonVirtualenvOperator(task_id="t", python_callable=describe, string_args=["a", 1], params={"p": 1})
    assert outcomes(dag)["t"] == ("success", ("2024-03-01", "2024-03-02", {"p": 1}, ["a", "1"]))


def test_dill_needs_no_installing(dag):
    def apply(function):
        return function(20)

    successor = eval("lambda number: number + 1", {})  # so that it does not bring this module along
    options = {"python": sys.executable, "serializer": "dill", "op_args": [successor]}
    ExternalPythonOperator(task_id="t", python_callable=apply, **options)
    assert outcomes(dag)["t"] == ("success", 21)


def test_skips_failures_and_branches(dag, caplog):
    def leave(status):
        raise SystemExit(status) if status else KeyError("the cause")

    for name, status in {"skips": 7, "fails": 0}.items():
        ExternalPythonOperator(
            task_id=name, python=sys.executable, python_callable=leave, op_args=[status], skip_on_exit_code=7
        )

    @task.branch_external_python(python=sys.executable, env_vars={"WAY": "left"}, inherit_env=False)
    def choose():
        import os

        return os.environ.get("AIRFLOW_HOME", os.environ["WAY"])

    choose() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    states = {task_id: state for task_id, (state, _) in outcomes(dag).items()}
    assert states == {"skips": "skipped", "fails": "failed", "choose": "success", "left": "success", "right": "skipped"}
    assert "It raised KeyError('the cause')" in caplog.text


def test_a_lambda_is_refused(dag):
    with pytest.raises(ValueError, match="written with def"):
        PythonVirtualenvOperator(task_id="t", python_callable=lambda: 1)


def test_a_secret_that_the_function_reads_by_itself_is_hidden(home):
    home.cli("variables", "set", "api_token", "marker-of-a-secret")
    home.write(
        "dag.py",
        """
        with DAG("d", **MANUAL):
            @task.external_python(python=sys.executable)
            def leaks():
                from airflow.models import Variable
                print("It is", end=" ")
                print(token := Variable.get("api_token"), len(token))
                raise ValueError(token)
            leaks()
        """,
    )
    home.start()
    run = home.run("d")
    log = home.log(run, "leaks")
    assert "*** 18" in log
    assert "marker-of" not in log + home.task(run, "leaks").reason
