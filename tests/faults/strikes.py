"""The faults. Each is given a task that is being held, and lasts until a signal shows that it has been felt."""

import signal
from contextlib import contextmanager, suppress

import psutil

from slipstream.actions import rerun, trigger
from slipstream.actions.status import Status
from slipstream.engine.waiting import NO_SCHEDULER
from slipstream.model.states import RunState
from slipstream.store import cluster, dags, runs

from faults.disk import filled
from faults.rig import LIMITS
from support import is_alive


@contextmanager
def _frozen(pid):
    process = psutil.Process(pid)
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


def _send(process, number):
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)


def _let_finish(rig, held):
    """The held task reaches its end, with nobody there to hear of it."""
    rig.trigger()
    held.release()
    attempt = (held.key, held.try_number)
    ended = lambda: any((end["key"], end["try_number"]) == attempt for end in reversed(rig.ledger["end"]))  # noqa: E731
    rig.wait(lambda: ended() or not is_alive(held.process.pid))


def _await_next_try(rig, held):
    def started():
        return any(each["key"] == held.key and each["try_number"] > held.try_number for each in rig.ledger["start"])

    rig.wait(started, feeding=True)


def _own_worker(rig):
    def look():
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(rig.leader().process.pid).children()
            return next((child for child in children if "slipstream.worker" in child.cmdline()), None)

    return rig.wait(look)


def _celery_worker(rig, held):
    return next(worker for worker in rig.workers if str(worker.home.path) == held.home)


def _why_blocked(rig):
    with rig.site.db.read() as tx:
        return Status(rig.site, tx).of_run(dags.get(tx, "blocked"), runs.get(tx, rig.blocked.id))


def kill_scheduler(rig, held):
    leader = rig.leader()
    leader.kill()
    if not rig.database:
        assert _why_blocked(rig) == NO_SCHEDULER
    rig.trigger()
    if rig.random.random() < 0.5:
        _let_finish(rig, held)
    leader.start()
    rig.advance(10)


def stop_scheduler(rig, held):
    leader = rig.leader()
    leader.process.terminate()
    rig.trigger()
    assert rig.wait(lambda: leader.process.poll() is not None) and leader.process.returncode == 0, rig.output
    leader.start()
    rig.advance(10)


def freeze_scheduler(rig, held):
    leader = rig.leader()
    with _frozen(leader.process.pid):
        _let_finish(rig, held)
        if rig.database:
            rig.wait(lambda: rig.read(cluster.get, cluster.LEADER).pid != leader.process.pid)
            rig.advance(rig.random.randrange(10))


def kill_schedulers_worker(rig, held):
    _send(_own_worker(rig), signal.SIGKILL)


def freeze_schedulers_worker(rig, held):
    worker = _own_worker(rig)
    with _frozen(worker.pid):
        _let_finish(rig, held)
        if rig.database:
            rig.wait(lambda: not is_alive(worker.pid), feeding=True)


def kill_celery_worker(rig, held):
    worker = _celery_worker(rig, held)
    worker.kill()
    worker.start()
    _await_next_try(rig, held)


def freeze_celery_worker(rig, held):
    with _frozen(_celery_worker(rig, held).process.pid):
        _await_next_try(rig, held)


def kill_warm_parent(rig, held):
    with suppress(psutil.NoSuchProcess):
        parent = held.process.parent()
        if parent in rig.processes():
            parent.kill()
    rig.advance(5)


def kill_task(rig, held):
    _send(held.process, rig.random.choice((signal.SIGKILL, signal.SIGTERM)))
    _await_next_try(rig, held)


def freeze_task(rig, held):
    with suppress(psutil.NoSuchProcess), _frozen(held.process.pid):
        held.release()
        rig.advance(10)


def kill_everything(rig, held):
    """As in a power cut, except that the disk keeps what it was given. The web server is on another machine."""
    while doomed := [each for each in rig.processes() if each.pid != rig.web.process.pid]:
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in doomed:
                _send(process, number)
    for server in filter(None, (rig.database, rig.broker)):
        server.kill()
        server.start()
    for service in (*rig.schedulers, *rig.workers):
        service.process.wait()
        service.start()


def restart_database(rig, held):
    rig.trigger()
    rig.database.stop()
    _let_finish(rig, held)
    rig.database.start()


def kill_database(rig, held):
    rig.trigger()
    rig.database.kill()
    _let_finish(rig, held)
    rig.database.start()


def freeze_database(rig, held):
    """For so long that the workers' guards end their tasks."""
    with rig.database.frozen():
        rig.trigger()
        rig.wait(lambda: not is_alive(held.process.pid))


def restart_broker(rig, held):
    rig.broker.kill()
    rig.advance(5)
    rig.broker.start()


def freeze_broker(rig, held):
    with rig.broker.frozen():
        rig.advance(5)


def fill_disk(rig, held):
    """Until a scheduler has failed to commit."""

    def complaints():
        return sum(each.home.output.count("Nothing is lost; trying again") for each in rig.schedulers)

    before = complaints()
    with filled(rig.disk) as top_up:
        held.release()
        rig.wait(lambda: top_up() or complaints() > before, feeding=True)
        rig.trigger()
    if rig.database:  # PostgreSQL exits if it cannot write its log
        rig.wait(lambda: rig.database.process.poll() is not None or rig.database.is_ready())
        if rig.database.process.poll() is not None:
            rig.database.start()


def _clear(rig, key):
    dag_id, run_id, task_id, index = key.split()
    indexes = None if index == "-1" else [int(index)]
    assert rerun.clear(rig.site, rerun.Selection(dag_id, [task_id], run_id=run_id, map_indexes=indexes))
    rig.cleared[key] += 1


def clear_running_task(rig, held):
    _clear(rig, held.key)
    _await_next_try(rig, held)


def kill_scheduler_at_the_limits(rig, held):
    """Tasks pile up at gates until limits stop them, and the next scheduler must count those that it finds."""

    def reach(limit):
        def is_full():
            live = [each for each in rig.ledger["start"][-100:] if limit in each["seats"] and is_alive(each["pid"])]
            return len(live) >= LIMITS[limit]

        rig.wait(is_full)

    with rig.ledger.closed("flow"):
        held.release()
        for _ in range(LIMITS["parallelism"]):
            rig.trigger_now()
        reach("max_active_tasks")
        with rig.ledger.closed("ticks"):
            reach("parallelism")
            leader = rig.leader()
            leader.kill()
            leader.start()
            run = rig.trigger_now()
            rig.wait(lambda: rig.read(runs.get, run.id).state is RunState.RUNNING)


def clear_finished_task(rig, held):
    [run] = rig.wait(lambda: rig.read(lambda tx: runs.find(tx, "flow", state=RunState.SUCCESS, limit=1)), feeding=True)
    key = f"flow {run.run_id} pooled {rig.random.randrange(7)}"
    last = max(each["try_number"] for each in rig.ledger["end"] if each["key"] == key)
    _clear(rig, key)
    held.release()
    rig.wait(lambda: any(each["key"] == key and each["try_number"] > last for each in rig.ledger["end"]))


def clear_stubborn_task(rig, held):
    """It ignores SIGTERM, and tries to write."""
    held.release()
    with rig.ledger.closed("stubborn"):
        run_id = trigger.trigger(rig.site, "stubborn", run_id=f"run_{sum(rig.struck.values())}").run_id
        rig.wait(lambda: any(each["key"] == run_id for each in rig.ledger["stubborn"]))
        rerun.clear(rig.site, rerun.Selection("stubborn", run_id=run_id))
        (rig.ledger.folder / f"{run_id}.cleared").touch()
    pids = [each["pid"] for each in rig.ledger["stubborn"] if each["key"] == run_id]
    rig.wait(lambda: not any(map(is_alive, pids)))


ANYWHERE = (
    *(kill_scheduler, stop_scheduler, freeze_scheduler, kill_schedulers_worker, freeze_schedulers_worker),
    *(kill_warm_parent, kill_task, freeze_task, kill_everything, fill_disk),
    *(kill_scheduler_at_the_limits, clear_running_task, clear_finished_task, clear_stubborn_task),
)
IN_A_CLUSTER = (
    *(kill_celery_worker, freeze_celery_worker, restart_database, kill_database, freeze_database),
    *(restart_broker, freeze_broker),
)
