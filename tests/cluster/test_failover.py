"""Several schedulers on one database."""

import signal

import psutil
import pytest

from slipstream.store import runs

from support import is_alive

TWO_STEPS = """
with DAG("steps", **MANUAL):
    @task(retries=1, retry_delay=0)
    def first():
        note("ran", "first")
        print("at the gate")
        wait_at("first")
        return 7
    @task
    def second(value):
        note("ran", "second")
        return value + 1
    second(first())
"""


def stand_by(home):
    process = home.start()
    home.wait(lambda: "Standing by" in home.output)
    return process


def begin(home):
    home.gate("first")
    scheduler, run = home.start(), home.trigger("steps")
    return scheduler, run, home.reached("first")


@pytest.mark.parametrize("same_machine", [True, False])
def test_a_standby_adopts_the_tasks_of_a_crashed_leader(machine, same_machine):
    a = machine(TWO_STEPS)
    b = a if same_machine else machine(TWO_STEPS)
    leader, run, _ = begin(a)
    stand_by(b)
    leader.kill()
    b.wait(lambda: b.output.count("This scheduler leads") == 1 + same_machine)
    a.open("first")
    assert b.finished(run).state == "success"
    assert b.result(run, "second") == 8
    assert a.notes("ran") + b.notes("ran")[: not same_machine] == ["first", "second"]


def test_a_frozen_leader_that_wakes_changes_nothing(machine):
    a, b = machine(TWO_STEPS), machine(TWO_STEPS)
    leader, run, _ = begin(a)
    stand_by(b)
    leader.send_signal(signal.SIGSTOP)
    a.open("first")  # the outcome now waits in the frozen leader's socket
    assert b.finished(run).state == "success"
    leader.send_signal(signal.SIGCONT)
    a.wait(lambda: "Another scheduler has taken over" in a.output and "Standing by" in a.output)
    assert (a.notes("ran"), b.notes("ran")) == (["first"], ["second"])
    assert [len(b.attempts(run, name)) for name in ("first", "second")] == [1, 1]


def test_the_task_of_a_silent_machine_is_killed_before_it_is_tried_again(machine):
    a, b = (machine(TWO_STEPS, slipstream__worker_lease=5) for _ in range(2))
    b.gate("first")
    leader, run, task = begin(a)
    stand_by(b)
    for process in (leader, *psutil.Process(leader.pid).children()):
        process.send_signal(signal.SIGSTOP)
    b.reached("first")
    assert not is_alive(task)
    b.open("first")
    assert b.finished(run).state == "success"
    assert "lost its lease" in b.attempts(run, "first")[0].reason
    leader.kill()


def test_an_action_on_another_machine_reaches_the_leader(machine):
    a, b = machine(TWO_STEPS), machine()
    a.gate("first")
    a.start()
    b.dag("steps")
    b.cli("dags", "trigger", "steps")
    task = a.reached("first")
    assert "is running" in b.cli("db", "reset", "-y", status=1).stderr
    b.cli("tasks", "clear", "steps", "-y")
    assert a.reached("first", times=2) != task
    assert not is_alive(task)


def test_logs_reach_another_machine_if_they_are_shipped(machine):
    a, b = machine(TWO_STEPS, slipstream__ship_logs=True), machine()
    _, run, _ = begin(a)
    b.wait(lambda: "at the gate" in b.log_so_far(run, "first"))
    a.open("first")
    assert b.log(run, "first").count("at the gate") == 1


def test_tasks_outlast_a_restart_of_the_database(machine, postgres):
    a = machine(TWO_STEPS)
    _, run, _ = begin(a)
    postgres.stop()
    a.open("first")
    a.wait(lambda: "Nothing is lost" in a.output)
    postgres.start()
    a.site.db.close()
    assert a.finished(run).state == "success"
    assert a.notes("ran") == ["first", "second"]


def test_draining_waits_for_running_tasks_and_starts_no_more(machine):
    a = machine(TWO_STEPS, slipstream__drain_timeout=600)
    leader, run, _ = begin(a)
    leader.terminate()
    a.wait(lambda: "Starting nothing more" in a.output)
    a.open("first")
    assert leader.wait() == 0
    assert (a.task(run, "first").state, a.notes("ran")) == ("success", ["first"])
    assert a.read(runs.get, run.id).state == "running"
    a.start()
    assert a.finished(run).state == "success"
