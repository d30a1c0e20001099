"""Tasks that wait without a process: deferred, rescheduled, for another DAG, or for a person."""

import pytest

from slipstream.store import runs

from support import HEADER

IMPORTS = (
    HEADER
    + """
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sensors.external_task import ExternalTaskSensor
from airflow.sensors.filesystem import FileSensor
from airflow.sensors.python import PythonSensor
"""
)

OWN_TRIGGER = """
import asyncio, os
from pathlib import Path
from airflow.triggers.base import BaseTrigger, TriggerEvent
class Appears(BaseTrigger):
    def __init__(self, path):
        super().__init__()
        self.path = path
    def serialize(self):
        return "triggers.Appears", {"path": self.path}
    async def run(self):
        with open(self.path + ".watchers", "a") as file: print(os.getpid(), file=file)
        while not Path(self.path).exists():
            await asyncio.sleep(0.02)
        if Path(self.path).read_text() == "crash":
            raise OSError("the trigger broke")
        yield TriggerEvent({"text": Path(self.path).read_text()})
"""

DEFERS = """
from triggers import Appears
class Waits(BaseOperator):
    def execute(self, context):
        note("executed")
        self.defer(trigger=Appears(str(HOME / "signal")), method_name="resume", kwargs={"since": datetime(2024, 1, 2)})
    def resume(self, context, event, since):
        return f"{event['text']} {since:%d} try {context['ti'].try_number}"
with DAG("d", **MANUAL):
    Waits(task_id="waits", pool="one")
with DAG("other", **MANUAL):
    BashOperator(task_id="t", bash_command="true", pool="one")
"""


def defer(home):
    home.cli("pools", "set", "one", "1", "")
    home.write("triggers.py", OWN_TRIGGER, header="")
    home.write("dag.py", DEFERS)
    scheduler, run = home.start(), home.trigger("d")
    home.wait(lambda: home.notes("signal.watchers"))
    return scheduler, run


def send(home, text):
    (home.path / "draft").write_text(text)
    (home.path / "draft").replace(home.path / "signal")


def test_a_deferred_task_holds_no_slot_and_outlasts_a_crash(home):
    scheduler, run = defer(home)
    assert home.task(run, "waits").state == "deferred"
    assert home.run("other").state == "success"
    scheduler.kill()
    scheduler.wait()
    home.start()
    send(home, "hello")
    home.finished(run)
    assert (home.result(run, "waits"), len(home.notes("executed"))) == ("hello 02 try 1", 1)


def test_a_trigger_that_raises_fails_its_task(home):
    _, run = defer(home)
    send(home, "crash")
    assert home.finished(run).state == "failed"
    assert "the trigger broke" in home.log(run, "waits")


def test_a_triggerer_takes_the_triggers_and_the_scheduler_takes_them_back(home):
    triggerer = home.start("triggerer")
    home.wait(lambda: any(home.site.run_folder.glob("triggerer*")))
    _, run = defer(home)
    triggerer.terminate()
    assert triggerer.wait() == 0
    home.wait(lambda: len(home.notes("signal.watchers")) == 2)
    send(home, "hello")
    assert home.finished(run).state == "success"


@pytest.mark.parametrize("how", ["mode='poke'", "mode='reschedule'", "deferrable=True"])
def test_a_soft_failing_sensor_that_times_out_is_skipped(home, era, how):
    home.configure(slipstream__rules=era)
    sensor = (
        f"FileSensor(task_id='s', filepath=str(HOME / 'no'), soft_fail=True, timeout=0.3, poke_interval=0.1, {how})"
    )
    home.write("dag.py", f"with DAG('d', **MANUAL): {sensor}", IMPORTS)
    home.start()
    assert home.states(home.run("d")) == {"s": "skipped"}


def test_rescheduling_uses_no_try(home):
    home.write(
        "dag.py",
        """
        def third_time():
            note("pokes", os.getpid())
            return len((HOME / "pokes").read_text().split()) == 3
        with DAG("d", **MANUAL):
            PythonSensor(task_id="s", python_callable=third_time, mode="reschedule", poke_interval=0.05)
        """,
        IMPORTS,
    )
    home.start()
    run = home.run("d")
    assert (run.state, home.task(run, "s").try_number, len(set(home.notes("pokes")))) == ("success", 1, 3)


@pytest.mark.parametrize("how", ["mode='poke'", "mode='reschedule'", "deferrable=True"])
def test_a_wait_for_another_dag_ends_with_the_event_and_not_the_next_poke(home, how):
    home.gate("work")
    home.write(
        "dag.py",
        f"""
        ONCE = dict(schedule="@once", start_date=datetime(2024, 1, 1), is_paused_upon_creation=False)
        with DAG("first", **ONCE):
            PythonOperator(task_id="work", python_callable=lambda: wait_at("work"))
        with DAG("second", **ONCE):
            ExternalTaskSensor(task_id="s", external_dag_id="first", external_task_id="work", poke_interval=3600, {how})
        """,
        IMPORTS,
    )
    home.start()
    (run,) = home.wait(lambda: home.read(runs.newest, "second", 1))
    home.wait(lambda: home.attempts(run, "s") and "first" in home.log_so_far(run, "s"))
    home.open("work")
    assert home.finished(run).state == "success"


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_triggered_run_is_waited_for_and_its_failure_is_passed_on(home, deferrable):
    home.write(
        "dag.py",
        f"""
        with DAG("child", **MANUAL):
            BashOperator(task_id="t", bash_command="exit {{{{ dag_run.conf.status }}}}")
        with DAG("d", **MANUAL):
            for status in (0, 1):
                TriggerDagRunOperator(
                    task_id=f"t{{status}}", trigger_dag_id="child", conf={{"status": status}},
                    wait_for_completion=True, poke_interval=3600, deferrable={deferrable},
                )
        """,
        IMPORTS,
    )
    home.start()
    assert home.states(home.run("d")) == {"t0": "success", "t1": "failed"}


@pytest.mark.parametrize(("answer", "after"), [("Approve", "success"), ("Reject", "skipped")])
def test_an_approval(home, answer, after):
    body = "ApprovalOperator(task_id='ask', subject='Ship {{ dag.dag_id }}?') >> EmptyOperator(task_id='ship')"
    home.write("dag.py", f"with DAG('d', **MANUAL): {body}", IMPORTS)
    home.start()
    run = home.trigger("d")
    (asked,) = home.wait(lambda: home.rows("approvals", "list"))
    assert asked["subject"] == "Ship d?"
    assert "Approve" in home.cli("approvals", "answer", "d", "ask", run.run_id, "Maybe", status=1).stderr
    home.cli("approvals", "answer", "d", "ask", run.run_id, answer, "--user", "operator")
    home.finished(run)
    assert home.states(run) == {"ask": "success", "ship": after}
    assert home.result(run, "ask")["chosen_options"] == [answer]
