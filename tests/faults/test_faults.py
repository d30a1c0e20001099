"""The promises, checked while things break. FAULTS_TASKS and FAULTS_SEED set the size and the order of the faults."""

import os
import random
import sys
import tempfile
import time
from contextlib import ExitStack, closing

import pytest

from faults import promises, strikes
from faults.disk import own_disk
from faults.rig import Rig
from servers import PostgreSQL, Redis

TASKS = int(os.environ.get("FAULTS_TASKS", "0"))  # at least; none means that each fault strikes once
SEED = int(os.environ.get("FAULTS_SEED", "0"))
TASKS_PER_FAULT = 250

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="The tasks read /proc."),
    pytest.mark.timeout(0),  # each wait has a limit of its own
]


@pytest.fixture
def disk(monkeypatch, tmp_path):
    """It asks for `tmp_path` so that pytest has made its own folder by now, and not on this disk."""
    with own_disk(mebibytes=192 + TASKS // 40) as folder:
        monkeypatch.setattr(tempfile, "tempdir", str(folder))  # which is where servers keep their data
        yield folder


def test_sqlite_with_one_scheduler(disk, tmp_path):
    with closing(Rig(disk, tmp_path, random.Random(SEED))) as rig:
        put_through(rig, strikes.ANYWHERE)


def test_postgresql_with_two_schedulers_and_two_celery_workers(disk, tmp_path):
    with ExitStack() as stack:
        database = stack.enter_context(PostgreSQL("-c", "max_wal_size=48MB", "-c", "min_wal_size=32MB"))
        broker = stack.enter_context(Redis())
        rig = stack.enter_context(closing(Rig(disk, tmp_path, random.Random(SEED), database, broker)))
        put_through(rig, strikes.ANYWHERE + strikes.IN_A_CLUSTER)


def put_through(rig, kinds):
    kinds = [kind for kind in kinds if kind is not strikes.fill_disk or rig.disk.is_mount()]
    rounds = max(round(TASKS / TASKS_PER_FAULT / len(kinds)), 1)
    plan = [kind for _ in range(rounds) for kind in rig.random.sample(kinds, len(kinds))]
    goals = sorted(rig.random.randint(0, TASKS) for _ in plan)
    successes, began = set(), time.monotonic()

    with rig.ledger.closed("hostile"):
        rig.start()
        for strike, goal in zip(plan, goals, strict=True):
            rig.advance(goal - rig.ledger.done)
            successes |= promises.recorded_successes(rig)
            rig.doing = strike.__name__.replace("_", " ")
            print(f"{time.monotonic() - began:6.1f} s, {rig.ledger.done} tasks: {rig.doing}", flush=True)
            with rig.holding_a_task() as held:
                strike(rig, held)
            rig.struck[rig.doing] += 1
            rig.advance(5)
            promises.check_waiting_is_explained(rig)
            promises.check_services_live(rig)
        rig.advance(TASKS - rig.ledger.done)
        rig.run_dry()

        promises.check_each_attempt_had_its_own_process(rig)
        promises.check_one_run_per_tick(rig)
        promises.check_no_trigger_was_lost(rig)
        promises.check_no_success_ran_again(rig, successes)
        promises.check_records_match_effects(rig)
        promises.check_one_live_attempt(rig)
        promises.check_stale_writes_were_refused(rig)
        promises.check_limits_held(rig)
        promises.check_hostile_files_harmed_only_themselves(rig)
        promises.check_airflows_things_are_untouched(rig)
    print(*(f"{name}: {value}" for name, value in promises.figures(rig).items()), sep="\n")

    rig.doing = "stopping"
    for service in rig.services:
        service.process.terminate()
    rig.wait(lambda: not rig.processes())
    if strikes.fill_disk not in kinds:
        pytest.skip("The other faults passed. Filling a disk needs the right to make a mount namespace.")
