"""The port for code that no worker supervises.

Variables and Connections are the installation's. The run and its XComs live in memory, so that a test can neither take
a scheduled run's date nor change what a real run stored.
"""

import json
import os
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from slipstream.model import requests
from slipstream.model.connection import ConnectionRecord
from slipstream.model.masking import SECRETS_LISTENER, SECRETS_MARK, Masker
from slipstream.model.records import TaskKey, TaskRecord
from slipstream.model.requests import Pulled
from slipstream.model.settings import Settings

if TYPE_CHECKING:
    from slipstream.actions.site import Site
    from slipstream.sdk.dag import DAG
    from slipstream.sdk.dagrun import DagRun

UNSTORED_RUN = 0


class LocalPort:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.masker = Masker()
        self.variables: dict[str, str] = {}  # these two take precedence over the stored ones
        self.connections: dict[str, ConnectionRecord] = {}
        self.run: tuple[str, str] | None = None  # the DAG id and run id of the run in memory
        self.tasks: dict[TaskKey, TaskRecord] = {}
        self.xcoms: dict[tuple[TaskKey, str], str] = {}  # by task and key, oldest first
        self._site: Site | None = None

    def ask(self, request: requests.Request[Any]) -> Any:
        match request:
            case requests.Mask(secrets):
                self.masker.add(secrets)
                if os.environ.get(SECRETS_LISTENER) == str(os.getppid()):
                    os.write(1, f"{SECRETS_MARK}{json.dumps(secrets)}\n".encode())
            case requests.WhyStopped():
                pass
            case requests.GetVariable(key) if key in self.variables:
                return self.variables[key]
            case requests.GetConnection(conn_id) if conn_id in self.connections:
                return self.connections[conn_id]
            case requests.PushXCom(_, task_id, key, value, map_index):
                self.push((task_id, map_index), key, value)
            case requests.GetTasks(run) if run == UNSTORED_RUN:
                return list(self.tasks.values())
            case requests.PullXComs():
                return self._pull(request)
            case requests.PullItem(run) if run == UNSTORED_RUN:
                pass
            case requests.AwaitMove(_, seconds):  # no scheduler tells this process, so it looks again and again
                time.sleep(seconds)
                return True
            case _:
                return self._ask_installation(request)
        return None

    def push(self, task: TaskKey, key: str, value: str) -> None:
        self.xcoms.pop((task, key), None)
        self.xcoms[task, key] = value

    def close(self) -> None:
        if self._site:
            self._site.db.close()

    def own_group(self, group: int, *, alive: bool) -> None:
        """Nothing outlives this process that could end the group."""

    def test_dag(self, dag: "DAG", **options: Any) -> "DagRun":
        from slipstream.local.rehearsal import rehearse

        return rehearse(self, dag, **options)

    def load_secrets(self, variables_file: str | None, connections_file: str | None) -> None:
        from slipstream.actions import files

        if variables_file:
            self.variables |= {each.key: each.value for each in files.read_variables(Path(variables_file))}
        if connections_file:
            self.connections |= {each.conn_id: each for each in files.read_connections(Path(connections_file))}

    def _pull(self, request: requests.PullXComs) -> list[Pulled]:
        in_memory = self.run in (None, (request.dag_id, request.run_id))
        found = [
            Pulled(*task, value)
            for (task, key), value in reversed(self.xcoms.items() if in_memory else {}.items())
            if request.key in (None, key) and (request.map_indexes is None or task[1] in request.map_indexes)
        ]
        if request.task_ids is None:
            return found[:1] or self._ask_installation(request) or []
        here = {each.task_id for each in found}
        if missing := [task_id for task_id in request.task_ids if task_id not in here]:
            found += self._ask_installation(replace(request, task_ids=missing)) or []
        found.sort(key=lambda each: each.map_index)
        return [each for task_id in request.task_ids for each in found if each.task_id == task_id]

    def _ask_installation(self, request: requests.Request[Any]) -> Any:
        """Reading creates no database: under pytest there may be no home folder, and none should appear."""
        from slipstream.actions.answers import Answers
        from slipstream.actions.site import Site

        if self._site is None:
            if not isinstance(request, requests.SetVariable) and not self._has_installation():
                return None
            self._site = Site.open(self.settings)
        return Answers(self._site)(request)

    def _has_installation(self) -> bool:
        from slipstream.store.database import database_of

        with closing(database_of(self.settings)) as db:
            return db.exists()
