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
