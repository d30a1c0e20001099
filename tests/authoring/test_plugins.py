"""Plugins, listeners, cluster policies and zipped DAGs, in real processes."""

import textwrap
import zipfile

import pytest

from slipstream.actions import pools
from slipstream.model.records import PoolRecord
from slipstream.store import tasks

from support import HEADER

TOOLS = """
from airflow.hooks.base_hook import BaseHook
from airflow.models import BaseOperator
from airflow.plugins_manager import AirflowPlugin

class Greeter(BaseHook): ...
class Greet(BaseOperator):
    def execute(self, context): return "hello"
def shout(text): return text.upper()

class Tools(AirflowPlugin):
    name = "tools"
    operators, hooks, macros, flask_blueprints = [Greet], [Greeter], [shout], ["a page"]
"""
LISTENER = """
import os
from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

def note(*words):
    with open(os.environ["AIRFLOW_HOME"] + "/heard", "a") as file: print(*words, file=file)

class Deaf:
    @hookimpl
    def on_task_instance_failed(self): raise RuntimeError("deaf")
    @hookimpl
    def on_starting(self, component): ...
class Ears:
    @hookimpl
    def on_task_instance_failed(self, task_instance, error, session): note(task_instance.task_id, error)
    @hookimpl
    def on_dag_run_failed(self, dag_run): note(dag_run.dag_id, "failed")

class Listening(AirflowPlugin):
    name = "listening"
    listeners = [Deaf(), Ears()]
"""
BROKEN = "from airflow.plugins_manager import AirflowPlugin\nimport no_such_library\n"


def put(home, name, text):
    path = home.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))


def import_errors(home):
    return {
        row["filepath"].rpartition("/")[2]: row["error"] for row in home.rows("dags", "list-import-errors", status=1)
    }


def test_plugins_serve_their_users_and_a_broken_one_harms_only_its_own(home):
    put(home, "plugins/broken.py", BROKEN)
    put(home, "plugins/a_dependent.py", "from airflow.hooks import Greeter  # of another plugin\n")
    put(home, "plugins/nested/tools-plugin.py", TOOLS)
    home.write("needs_broken.py", "from airflow.operators.broken import Thing")
    home.write(
        "uses.py",
        """
        from airflow.hooks.tools import Greeter
        from airflow.operators import Greet
        with DAG("uses", **MANUAL):
            Greet(task_id="greet")
            BashOperator(task_id="macro", bash_command="echo {{ macros.tools.shout('hi') }}")
        """,
    )
    home.write(
        "plain.py",
        """
        with DAG("plain", **MANUAL):
            PythonOperator(task_id="t", python_callable=lambda: [m for m in sys.modules if "airflow_plugins." in m])
        """,
    )
    home.start()
    run = home.run("uses")
    assert (home.result(run, "greet"), home.result(run, "macro")) == ("hello", "HI")
    assert home.result(home.run("plain"), "t") == []
    assert "broken.py could not be loaded (ModuleNotFoundError" in home.wait(home.errors)["needs_broken.py"]


def test_the_command_says_what_is_not_used_and_what_is_broken(home):
    for name, text in {"tools": TOOLS, "ears": LISTENER, "broken": BROKEN}.items():
        put(home, f"plugins/{name}.py", text)
    rows = home.rows("plugins", status=1)
    assert {row["name"]: row["not_used"] for row in rows} == {
        "listening": ["on_starting"],
        "tools": ["flask_blueprints"],
    }
    assert "broken.py, line 2: ModuleNotFoundError" in home.cli("plugins", status=1).stderr


def test_listeners_hear_of_tasks_and_runs(home):
    put(home, "plugins/ears.py", LISTENER)
    home.write("d.py", 'with DAG("d", **MANUAL): PythonOperator(task_id="t", python_callable=lambda: 1 / 0)')
    home.start()
    run = home.run("d")
    assert home.wait(lambda: len(heard := home.notes("heard")) == 2 and heard) == ["t division by zero", "d failed"]
    assert "RuntimeError: deaf" in home.log(run, "t")


def test_policies_change_skip_and_refuse_dags(home):
    put(
        home,
        "config/airflow_local_settings.py",
        """
        from airflow.exceptions import AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation
        def dag_policy(dag):
            if "elsewhere" in dag.tags: raise AirflowClusterPolicySkipDag
            if not dag.tags: raise AirflowClusterPolicyViolation(f"{dag.dag_id} has no tags")
        def policy(task): task.retries = 4
        def get_airflow_context_vars(context): return {"team": "data"}
        """,
    )
    home.write(
        "d.py",
        """
        for name, tags in {"kept": ["here"], "skipped": ["elsewhere"], "refused": []}.items():
            with DAG(name, tags=tags, **MANUAL):
                BashOperator(task_id="t", bash_command="echo {{ task.retries }} $AIRFLOW_CTX_TEAM")
        """,
    )
    home.start()
    run = home.run("kept")
    assert (home.result(run, "t"), home.task(run, "t").max_tries) == ("4 data", 4)
    assert [row["dag_id"] for row in home.rows("dags", "list")] == ["kept"]
    assert "refused has no tags" in home.errors()["d.py"]


def test_a_mutation_hook_and_a_weight_strategy_place_each_try(home):
    put(
        home,
        "config/airflow_local_settings.py",
        """
        def task_instance_mutation_hook(task_instance):
            if task_instance.try_number >= 1: task_instance.queue, task_instance.pool = "patient", "retries"
        """,
    )
    home.write(
        "d.py",
        """
        from airflow.task.priority_strategy import PriorityWeightStrategy
        class Fading(PriorityWeightStrategy):
            def get_weight(self, ti): return max(3 - ti.try_number, 1)
        with DAG("d", **MANUAL):
            @task(retries=3, retry_delay=0, weight_rule=Fading())
            def flaky(ti=None):
                note("tries", f"{ti.queue} {ti.pool} {ti.priority_weight}")
                assert ti.try_number == 4
            flaky()
        """,
    )
    home.start()
    run = home.trigger("d")
    home.wait(lambda: any(each.blocker and each.blocker.pool == "retries" for each in home.read(tasks.of_run, run.id)))
    pools.set_pools(home.site, [PoolRecord("retries", 1)])
    assert home.finished(run).state == "success"
    assert home.notes("tries") == ["default default_pool 3", "patient retries 2", *["patient retries 1"] * 2]


@pytest.mark.parametrize(
    ("policy", "named"),
    [
        (
            "def task_instance_mutation_hook(ti):\n try: ti.pool = ti.dag_run.conf['pool']\n except Exception: pass",
            "task_instance_mutation_hook (in airflow_local_settings) reads task_instance.dag_run",
        ),
        ("def dag_policy(dag): 1 / 0", "A cluster policy failed on DAG 'd'"),
        ("import no_such_library", "no_such_library"),
    ],
)
def test_no_dag_gets_past_a_policy_that_cannot_be_applied(home, policy, named):
    put(home, "config/airflow_local_settings.py", policy)
    home.write("d.py", 'with DAG("d", **MANUAL): EmptyOperator(task_id="t")')
    assert named in import_errors(home)["d.py"]


def test_packages_bring_plugins_and_policies(home):
    put(home, "site/tools.py", TOOLS)
    put(
        home,
        "site/rules.py",
        "from airflow.policies import hookimpl\n@hookimpl\ndef task_policy(task): task.owner = 'it'",
    )
    put(home, "site/ours-1.dist-info/METADATA", "Name: ours\nVersion: 1\n")
    put(
        home,
        "site/ours-1.dist-info/entry_points.txt",
        "[airflow.plugins]\na = tools:Tools\n[airflow.policy]\nb = rules",
    )
    home.env["PYTHONPATH"] = str(home.path / "site")
    home.write(
        "d.py",
        'with DAG("d", **MANUAL): BashOperator(task_id="t", bash_command="{{ macros.tools.shout(task.owner) }}")',
    )
    assert "IT" in home.cli("tasks", "render", "d", "t", "2024-01-01").stdout


def test_a_zip_file_brings_its_packages_along(home):
    def publish(answer):
        with zipfile.ZipFile(home.path / "draft", "w") as archive:
            archive.writestr("lib/__init__.py", f"def answer(): return {answer}")
            archive.writestr("script.py", "raise SystemExit")
            body = 'import lib\nwith DAG("zipped", **MANUAL): PythonOperator(task_id="t", python_callable=lib.answer)'
            archive.writestr("main.py", HEADER + body)
        (home.path / "draft").replace(home.dags / "all.zip")

    publish(1)
    (home.dags / "torn.zip").write_bytes(b"PK")
    home.start()
    assert home.result(home.run("zipped"), "t") == 1
    publish(22)
    assert home.result(home.run("zipped"), "t") == 22
    assert "Cannot read the archive" in home.wait(home.errors)["torn.zip"]


def test_a_file_knows_which_task_it_is_loaded_for(home):
    home.write(
        "d.py",
        """
        from airflow.utils.dag_parsing_context import get_parsing_context
        wanted = get_parsing_context()
        with DAG("d", **MANUAL):
            for number in range(12):
                PythonOperator(task_id=f"t{number}", python_callable=lambda: list(wanted))
        """,
    )
    home.start()
    run = home.run("d")
    assert [home.result(run, f"t{number}") for number in range(12)] == [["d", f"t{number}"] for number in range(12)]
