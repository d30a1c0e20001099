"""Killing the scheduler, the worker and the parents of running tasks."""

import os
import random
import signal
from collections import Counter

import psutil
import pytest

from support import is_alive

GATED = """
with DAG("d", **MANUAL):
    @task(retries=1, retry_delay=0, on_retry_callback=lambda context: note("retried", context["exception"]))
    def first(ti):
        wait_at("go")
        ti.xcom_push("side", Variable.get("colour", "none"))
        return 41
    @task
    def second(number):
        return number + 1
    second(first())
"""


@pytest.fixture
def waiting(home):
    """A scheduler, and a run whose first task is waiting at a gate."""
    home.gate("go")
    home.write("d.py", GATED)
    scheduler, run = home.start(), home.trigger("d")
    return scheduler, run, home.reached("go")


def kill(process):
    process.kill()
    process.wait()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_running_task_outlives_the_scheduler_and_is_adopted(home, waiting, how):
    scheduler, run, _ = waiting
    scheduler.send_signal(how)
    scheduler.wait()
    home.start()
    home.open("go")
    assert home.finished(run).state == "success"
    assert (home.result(run, "second"), len(home.notes("go.reached"))) == (42, 1)


def test_a_task_that_ends_while_no_scheduler_runs_is_recorded_and_its_worker_exits(home, waiting):
    scheduler, run, _ = waiting
    [worker] = psutil.Process(scheduler.pid).children()
    kill(scheduler)
    home.cli("variables", "set", "colour", "teal")
    home.open("go")
    home.wait(lambda: not is_alive(worker.pid))
    later = home.trigger("d")

    home.start()
    assert home.finished(run).state == "success"
    assert (home.result(run, "first", "side"), home.task(run, "first").try_number) == ("teal", 1)
    home.reached("go", 2)
    assert home.states(later)["first"] == "running"


def test_the_next_scheduler_can_stop_a_task_that_it_adopted(home, waiting):
    scheduler, run, pid = waiting
    kill(scheduler)
    home.cli("dags", "mark", "d", run.run_id, "failed", "--yes")
    home.start()
    home.wait(lambda: not is_alive(pid))
    assert home.wait(lambda: home.attempts(run, "first")[0].reason) == "Stopped. The run was marked failed."


@pytest.mark.parametrize("with_scheduler", [False, True])
def test_when_the_worker_dies_its_tasks_are_ended_before_they_are_retried(home, waiting, with_scheduler):
    scheduler, run, pid = waiting
    [worker] = psutil.Process(scheduler.pid).children()
    for process in worker.children(recursive=True):
        if process.pid != pid:
            process.suspend()  # so that no parent can clear up
    if with_scheduler:
        kill(scheduler)
    worker.kill()
    if with_scheduler:
        home.start()
    home.reached("go", 2)
    assert not is_alive(pid)
    home.open("go")
    assert home.finished(run).state == "success"
    assert "worker process that ran it died" in home.wait(lambda: home.notes("retried"))[0]


def test_a_task_finishes_although_its_parent_is_killed(home, waiting):
    _, run, pid = waiting
    os.kill(psutil.Process(pid).ppid(), signal.SIGKILL)
    home.open("go")
    assert home.finished(run).state == "success"
    assert home.task(run, "first").try_number == 1


def test_killing_the_scheduler_again_and_again_loses_and_repeats_nothing(home):
    home.write(
        "d.py",
        """
        with DAG("d", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 2, 9),
                 is_paused_upon_creation=False, on_success_callback=lambda context: note("callbacks", context["ds"])):
            @task
            def step(before, ds, ti):
                note("effects", f"{ds} {ti.task_id}")
                return sum(before) + 1
            step([step([step([])]) for _ in range(4)])
        """,
    )
    rng, total = random.Random(1), 40 * 9
    for goal in sorted(rng.sample(range(total), 7)):
        scheduler = home.start()
        home.wait(lambda goal=goal: len(home.notes("effects")) > goal)
        kill(scheduler)
    home.start()
    home.wait(lambda: len(home.notes("callbacks")) >= 40)
    assert [row["state"] for row in home.rows("dags", "list-runs", "d")] == ["success"] * 40
    assert Counter(Counter(home.notes("effects")).values()) == {1: total}
    assert len(set(home.notes("callbacks"))) == len(home.notes("callbacks"))


def test_a_second_scheduler_refuses(home):
    first = home.start()
    assert f"A scheduler (process {first.pid}) is already running" in home.cli("scheduler", status=1).stderr
    assert "already running" in home.cli("db", "reset", "--yes", status=1).stderr


def test_a_stopped_scheduler_leaves_no_process_behind(home):
    home.write("d.py", "with DAG('d', **MANUAL): BashOperator(task_id='t', bash_command='true')")
    scheduler = home.start()
    home.run("d")
    family = psutil.Process(scheduler.pid).children(recursive=True)
    scheduler.terminate()
    assert scheduler.wait() == 0
    assert home.wait(lambda: not any(is_alive(process.pid) for process in family))


def test_a_commit_that_fails_is_made_again(home, waiting):
    _, run, _ = waiting
    refuse = "CREATE TRIGGER refuse BEFORE INSERT ON slipstream_attempt BEGIN SELECT abs(-9223372036854775808); END"
    with home.site.db.write() as tx:
        tx.exec_driver_sql(refuse)
    home.open("go")
    home.wait(lambda: "trying again" in home.output)
    with home.site.db.write() as tx:
        tx.exec_driver_sql("DROP TRIGGER refuse")
    assert home.finished(run).state == "success"
    assert (home.result(run, "second"), len(home.notes("go.reached"))) == (42, 1)
