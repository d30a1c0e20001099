"""The port for code that no worker supervises.

Variables and Connections are the installation's. The run and its XComs live in memory, so that a test can neither take
a scheduled run's date nor change what a real run stored.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from slipstream.model import requests
from slipstream.model.connection import ConnectionRecord
from slipstream.model.masking import Masker
from slipstream.model.records import TaskRecord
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
        self.tasks: dict[str, TaskRecord] = {}
        self.xcoms: dict[tuple[str, str], str] = {}  # by task id and key, oldest first
        self._site: Site | None = None

    def ask(self, request: requests.Request[Any]) -> Any:
        match request:
            case requests.Mask(secrets):
                self.masker.add(secrets)
            case requests.WhyStopped():
                pass
            case requests.GetVariable(key) if key in self.variables:
                return self.variables[key]
            case requests.GetConnection(conn_id) if conn_id in self.connections:
                return self.connections[conn_id]
            case requests.PushXCom(_, task_id, key, value):
                self.push(task_id, key, value)
            case requests.GetTasks(run) if run == UNSTORED_RUN:
                return list(self.tasks.values())
            case requests.PullXComs():
                return self._pull(request)
            case _:
                return self._ask_installation(request)
        return None

    def push(self, task_id: str, key: str, value: str) -> None:
        self.xcoms.pop((task_id, key), None)
        self.xcoms[task_id, key] = value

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

    def _pull(self, request: requests.PullXComs) -> dict[str, str]:
        found: dict[str, str] = {}
        if self.run in (None, (request.dag_id, request.run_id)):
            for (task_id, key), value in reversed(self.xcoms.items()):
                if request.key in (None, key) and (request.task_ids is None or task_id in request.task_ids):
                    found.setdefault(task_id, value)
        if found and (request.task_ids is None or len(found) == len(request.task_ids)):
            return found
        stored: dict[str, str] = self._ask_installation(request) or {}
        return stored | found

    def _ask_installation(self, request: requests.Request[Any]) -> Any:
        """Reading creates no database: under pytest there may be no home folder, and none should appear."""
        from slipstream.actions.answers import Answers
        from slipstream.actions.site import Site
        from slipstream.store.database import database_path

        if self._site is None:
            if not isinstance(request, requests.SetVariable) and not database_path(self.settings).exists():
                return None
            self._site = Site.open(self.settings)
        return Answers(self._site)(request)
