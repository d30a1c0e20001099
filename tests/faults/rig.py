"""An installation under load, with handles on its processes."""

import itertools
import json
import re
import select
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import httpx
import psutil
from cryptography.fernet import Fernet

from slipstream.actions import accounts, pools, trigger
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.records import PoolRecord
from slipstream.store import cluster, dags, runs
from slipstream.store.database import StorageError

from faults import airflow_home, hostile
from faults.ledger import Ledger
from support import PATIENCE, Home

LIMITS = {"parallelism": 7, "pool": 3, "max_active_tasks": 6, "max_active_tis_per_dag": 2, "max_active_runs": 2}
TASKS_PER_RUN = 19
TICK = timedelta(seconds=2)
_RUNS_AHEAD = 3
_SETTINGS = {
    "core__parallelism": LIMITS["parallelism"],
    "core__dagbag_import_timeout": 86_400,  # so that any progress is made while the hostile files still hang
    "slipstream__callback_timeout": 86_400,
    "slipstream__worker_lease": 6,
    "webserver__web_server_port": 0,
}


@dataclass
class Service:
    home: Home
    words: tuple[str, ...]
    process: subprocess.Popen | None = None

    def start(self):
        with (self.home.path / "service.log").open("ab") as log:
            command = [sys.executable, "-m", "slipstream", *self.words]
            self.process = subprocess.Popen(
                command, env=self.home.env, cwd=self.home.path, stdout=log, stderr=log, start_new_session=True
            )
        self.home.processes.append(self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()


@dataclass
class Held:
    """A task in the middle of its work."""

    key: str
    try_number: int
    process: psutil.Process
    home: str
    release: Callable[[], None]


class Rig:
    def __init__(self, disk, notes, random, database=None, broker=None):
        """Slipstream keeps everything on `disk`. The ledger and the services' output go to `notes`."""
        self.disk, self.notes, self.random, self.database, self.broker = disk, notes, random, database, broker
        self.ledger = Ledger(notes / "ledger")
        self.acknowledged, self.cleared, self.struck = [], Counter(), Counter()
        self.first_tick = utcnow().replace(microsecond=0) - 6 * TICK
        self.doing = "starting"
        self._user = ThreadPoolExecutor(1)  # a frozen writer makes others wait, and the test must go on to thaw it
        self._request, self._numbers = self._user.submit(int), itertools.count()
        settings = {**_SETTINGS, "core__dags_folder": disk / "dags", "core__fernet_key": Fernet.generate_key().decode()}
        if database:
            settings |= {"database__sql_alchemy_conn": database.url, "celery__broker_url": broker.url}
            # The task on the queue that nobody serves holds a place for good.
            settings |= {"core__executor": "CeleryExecutor", "core__parallelism": LIMITS["parallelism"] + 1}
        self.homes = [self._make_home(f"machine{number}", settings) for number in range(4 if database else 1)]
        self.home = self.homes[0]
        self.schedulers = [Service(home, ("scheduler",)) for home in self.homes[:2]]
        self.workers = [Service(home, ("celery", "worker", "-c", "6")) for home in self.homes[2:]]
        self.web = Service(self.home, ("webserver",))
        self.services = [*self.schedulers, *self.workers, self.web]
        self.browser = httpx.Client(trust_env=False, timeout=PATIENCE)

    def _make_home(self, name, settings):
        home = Home(self.disk / name)
        home.configure(**settings)
        home.env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many restarts may compile every library again
        home.env["FAULTS_LEDGER"] = str(self.ledger.folder)
        (home.path / "service.log").symlink_to(self.notes / f"{name}.log")
        airflow_home.plant_files(home.path)
        return home

    def start(self):
        shutil.copytree(Path(__file__).with_name("dags"), self.disk / "dags")
        hostile.plant(self.disk / "dags")
        self.set_last_tick(None)
        if self.database:
            with self.site.db.write() as tx:
                airflow_home.plant_tables(tx)
        self.airflows_at_start = self.airflows()
        pools.set_pools(self.site, [PoolRecord("narrow", LIMITS["pool"]), PoolRecord("closed", 0)])
        password = accounts.ensure_first_user(self.site)
        for service in self.services:
            service.start()
        self.browser.base_url = self.wait(lambda: re.search(r"The web UI is at (\S+)", self.home.output))[1]
        self.browser.post("/login", data={"username": "admin", "password": password})
        self.wait(lambda: self.read(dags.get, "blocked"))
        self.blocked = trigger.trigger(self.site, "blocked")

    def close(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._user.shutdown()
        self.browser.close()
        for home in self.homes:
            home.close()

    # Looking

    @property
    def site(self):
        return self.home.site

    @property
    def output(self):
        logs = [log for home in self.homes for log in home.path.glob("*.run/worker.log")]
        return [*(home.output for home in self.homes), *(log.read_text() for log in logs)]

    def read(self, query, *arguments):
        return self.home.read(query, *arguments)

    def airflows(self):
        return [airflow_home.files(home.path) for home in self.homes], self.database and self.read(airflow_home.tables)

    def processes(self):
        """All that this rig has started, orphans too."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("FAULTS_LEDGER") == str(self.ledger.folder):
                    found.append(process)
        return found

    def leader(self):
        def look():
            member = self.read(cluster.get, cluster.LEADER)
            return member and next((each for each in self.schedulers if each.process.pid == member.pid), None)

        return self.wait(look) if self.database else self.schedulers[0]

    def wait(self, look, *, feeding=False):
        """Patience starts anew whenever a task is done, up to a point: a busy machine is slow, but it moves."""
        done, began = self.ledger.done, time.monotonic()
        moved = began
        while True:
            with suppress(StorageError):
                if found := look():
                    return found
            if feeding and self._request.done() and self._runs_ahead() < _RUNS_AHEAD:
                self.trigger()
            if self.ledger.done > done:
                done, moved = self.ledger.done, time.monotonic()
            assert time.monotonic() < min(moved + PATIENCE, began + 4 * PATIENCE), self._stuck()
            select.select([], [], [], 0.03)

    def _runs_ahead(self):
        return len(self.acknowledged) - self.ledger.done_in("flow") / TASKS_PER_RUN

    def _stuck(self):
        return "\n----\n".join([f"Stuck while {self.doing}.", *(text[-2000:] for text in self.output)])

    # Acting as a user

    def trigger(self):
        def ask(run_id):
            with suppress(UserError):  # not acknowledged, so nothing is promised
                self.acknowledged.append(trigger.trigger(self.site, "flow", run_id=run_id))

        if self._request.done():
            self._request.result()
            self._request = self._user.submit(ask, f"run_{next(self._numbers)}")

    def trigger_now(self):
        self.acknowledged.append(run := trigger.trigger(self.site, "flow", run_id=f"run_{next(self._numbers)}"))
        return run

    def advance(self, tasks):
        """Keep it busy until so many more tasks of triggered runs are done."""
        goal = self.ledger.done_in("flow") + tasks
        while (now := self.ledger.done_in("flow")) < goal:
            self.wait(lambda now=now: self.ledger.done_in("flow") > now, feeding=True)

    @contextmanager
    def holding_a_task(self):
        """One task stays alive, so that a fault is sure to find one; the others flow on."""
        before = len(self.ledger["held"])
        with self.ledger.closed("held") as release:
            process = None
            while process is None:
                (self.ledger.folder / "hold-one").touch()
                [entry] = self.wait(lambda before=before: self.ledger["held"][before:], feeding=True)
                before += 1
                with suppress(psutil.NoSuchProcess):  # the fault before was still having its effect
                    process = psutil.Process(entry["pid"])
            yield Held(entry["key"], entry["try_number"], process, entry["home"], release)

    def set_last_tick(self, last):
        ticks = {
            "seconds": TICK.total_seconds(),
            "start": self.first_tick.isoformat(),
            "end": last and last.isoformat(),
        }
        draft = self.ledger.folder / "draft"
        draft.write_text(json.dumps(ticks))
        draft.replace(self.ledger.folder / "ticks.json")

    def run_dry(self):
        """End the schedule, and wait for every run but the one that is blocked on purpose."""
        self.doing = "finishing"
        self._request.result()
        self.last_tick = self.first_tick + ((utcnow() - self.first_tick) // TICK + 1) * TICK
        self.set_last_tick(self.last_tick)
        self.wait(lambda: self.read(dags.get, "ticks").spec.window.end)
        self.wait(lambda: self.read(runs.by_date, "ticks", self.last_tick))
        self.wait(lambda: {run.dag_id for run in self.read(runs.unfinished)} == {"blocked"})
