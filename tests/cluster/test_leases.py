"""What a worker does with its jobs when their parent dies, or when its lease runs out."""

import signal

import psutil
import pytest

from support import is_alive

SLOW_TO_LOAD = """
if (HOME / "load.gate").exists():
    wait_at("load")
with DAG("d", **MANUAL):
    @task(retries=int(os.environ["RETRIES"]), retry_delay=0)
    def only(ti):
        note("ran", ti.try_number)
    only()
"""


@pytest.fixture
def loading(machine, redis):
    def make(retries, **settings):
        """A scheduler's home, a worker's home, a run, and the process that is loading the file for its first try."""
        settings |= {"core__executor": "CeleryExecutor", "celery__broker_url": redis.url}
        head, hand = (machine(SLOW_TO_LOAD, **settings) for _ in range(2))
        head.env["RETRIES"] = hand.env["RETRIES"] = str(retries)
        hand.gate("load")
        hand.start("celery", "worker")
        head.start()
        return head, hand, head.trigger("d"), psutil.Process(hand.reached("load"))

    return make


def kill_with_parent(process):
    process.suspend()
    parent = process.parent()
    parent.suspend()  # so that it cannot report its child's end
    process.kill()
    parent.kill()


def test_a_try_that_goes_down_with_its_parent_before_it_began_is_not_used_up(loading):
    head, hand, run, process = loading(retries=0)
    (hand.path / "load.gate").unlink()
    kill_with_parent(process)
    assert head.finished(run).state == "success"
    assert hand.notes("ran") == ["1"]


def test_a_worker_that_wakes_after_its_lease_starts_nothing_that_was_written_off(loading):
    head, hand, run, process = loading(retries=9, slipstream__worker_lease=5)
    [worker] = hand.processes
    worker.send_signal(signal.SIGSTOP)
    head.wait(lambda: head.attempts(run, "only")[0].state == "failed")
    assert not is_alive(process.pid)
    (hand.path / "load.gate").unlink()
    worker.send_signal(signal.SIGCONT)
    assert head.finished(run).state == "success"
    worker.terminate()
    assert worker.wait() == 0
    assert "1" not in hand.notes("ran")


LONG_WAITS = """
from airflow.sensors.filesystem import FileSensor
with DAG("calls_back", on_success_callback=lambda _: (wait_at("callback"), note("called")), **MANUAL):
    EmptyOperator(task_id="t")
with DAG("defers", **MANUAL):
    FileSensor(task_id="t", filepath=str(HOME / "awaited"), deferrable=True, poke_interval=0.1)
"""


@pytest.fixture
def calling_back(machine):
    home = machine(LONG_WAITS, slipstream__worker_lease=5)
    home.gate("callback")
    home.start()
    home.trigger("calls_back")
    return home


def test_a_callback_and_a_trigger_outlast_any_number_of_lapsed_leases(calling_back):
    home = calling_back
    run = home.trigger("defers")
    home.wait(lambda: (task := home.task(run, "t")) and task.state == "deferred")
    for times in (1, 2, 3):
        pid = home.reached("callback", times)
        with home.site.db.write():  # so that the worker cannot renew its lease
            home.wait(lambda pid=pid: not is_alive(pid))
    home.open("callback")
    (home.path / "awaited").touch()
    home.wait(lambda: home.notes("called"))
    assert home.finished(run).state == "success"


def test_a_guard_that_is_late_is_ended_before_anything_starts_again(calling_back, postgres):
    home = calling_back
    callback = psutil.Process(home.reached("callback"))
    others = [each for each in callback.parent().children() if each != callback]  # the guard among them
    for process in others:
        process.suspend()
    with postgres.frozen():
        home.wait(lambda: "Nothing is lost; trying again" in home.output)
    assert home.reached("callback", 2) != callback.pid
    assert not any(is_alive(each.pid) for each in (callback, *others))


def test_a_parse_that_goes_down_with_its_parent_is_no_import_error(home):
    home.env["RETRIES"] = "0"
    home.gate("load")
    home.write("d.py", SLOW_TO_LOAD)
    home.start()
    process = psutil.Process(home.reached("load"))
    (home.path / "load.gate").unlink()
    kill_with_parent(process)
    assert home.run("d").state == "success"
    assert "Import error" not in home.output
