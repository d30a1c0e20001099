"""One request, as a handler sees it."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from sqlalchemy import Connection
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request

from slipstream.actions import lookup
from slipstream.actions.access import Right, allows
from slipstream.actions.site import Site
from slipstream.actions.status import Status
from slipstream.engine.graph import Graph
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.masking import Sensitivity
from slipstream.model.records import DagRecord, RunRecord
from slipstream.model.sizes import MAX_COUNT
from slipstream.store import dags, overview
from slipstream.store.accounts import User
from slipstream.web.gate import Gate
from slipstream.web.oidc import configured_provider

_MOST_CACHED_TASKS, _MOST_CACHED_VERSIONS = 20_000, 200


class Shared:
    """What lasts from one request to the next."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.gate = Gate(site)
        self.provider = configured_provider(site.settings)
        self.sensitivity = Sensitivity(site.settings)
        self.base_url = urlsplit(site.settings.text("webserver", "base_url"))
        self.prefix = self.base_url.path.rstrip("/")
        self._graphs: dict[str, Graph] = {}

    def pulse(self) -> str:
        """It differs from before whenever a page might."""
        return f"{self.site.db.pulse()}-{self.site.scheduler_alive:d}"

    def graph(self, tx: Connection, dag_id: str, version: str) -> Graph:
        """A version is a digest of its tasks, so what is kept never goes stale."""
        if (graph := self._graphs.get(version)) is None:
            sizes = [len(each.tasks) for each in list(self._graphs.values())]
            if sum(sizes) > _MOST_CACHED_TASKS or len(sizes) > _MOST_CACHED_VERSIONS:
                self._graphs.clear()
            graph = self._graphs[version] = Graph(dags.version_tasks(tx, dag_id, version))
        return graph


class Call:
    def __init__(self, shared: Shared, request: Request, version: int = 0) -> None:
        self.shared, self.site, self.request = shared, shared.site, request
        self.version = version  # of the REST API; 0 for a page
        self.path = {name: unquote(value) for name, value in request.path_params.items()}
        self.query = request.query_params
        self.form = FormData()
        self.body = b""
        self.user = User("")
        self.now = utcnow()
        self.pulse = ""
        self._reading = ExitStack()

    @cached_property
    def tx(self) -> Connection:
        """One view of the database, from its first use until `look_again`."""
        return self._reading.enter_context(self.site.db.read())

    def look_again(self) -> None:
        """Call it after an action, to see what that has changed."""
        self._reading.close()
        for name in ("tx", "dag", "run", "status"):
            self.__dict__.pop(name, None)

    @cached_property
    def dag(self) -> DagRecord:
        return self.dag_named(self.path["dag_id"])

    @cached_property
    def run(self) -> RunRecord:
        return lookup.find_run(self.tx, self.path["dag_id"], self.path["dag_run_id"])

    @cached_property
    def status(self) -> Status:
        return Status(self.site, self.tx, self.now)

    def dag_named(self, dag_id: str) -> DagRecord:
        return lookup.find_dag(self.tx, dag_id)

    def graph(self, subject: DagRecord | RunRecord) -> Graph:
        return self.shared.graph(self.tx, subject.dag_id, subject.version)

    def may(self, right: Right, dag: DagRecord | None = None) -> bool:
        return allows(self.user.roles, right, dag.spec.access_control if dag else None)

    def require(self, right: Right, dag_id: str | None = None) -> None:
        """The refusal is the same whether or not the DAG exists."""
        if not (self.may(right) or (dag_id and self.may(right, dags.get(self.tx, dag_id)))):
            raise HTTPException(403, f"Your role does not let you {right.value}.")

    def dag_entries(self, right: Right = Right.READ) -> list[overview.DagEntry]:
        """The DAGs on which the user has that right."""
        entries = overview.dag_entries(self.tx)
        if self.may(right):
            return entries
        return [entry for entry in entries if allows(self.user.roles, right, entry.labels.access_control)]

    def field(self, name: str, default: str = "") -> str:
        """From the form if one was posted, and otherwise from the query."""
        value = (self.form if self.request.method == "POST" else self.query).get(name, default)
        return value if isinstance(value, str) else default

    def number(self, name: str, default: int, least: int = 0, most: int = MAX_COUNT) -> int:
        return whole_number(self.field(name) or str(default), name, least, most)

    def url(self, *segments: object, **query: Any) -> str:
        """Each segment is quoted whole. Parameters that are None or empty are left out."""
        path = "/".join(map(segment, segments))
        return f"{self.shared.prefix}/{path}{query_string(query) if query else ''}"

    def here(self, **changes: Any) -> str:
        """This URL, with some parameters changed."""
        kept = {name: self.query.getlist(name) for name in self.query}
        return f"{self.shared.prefix}{self.request.scope['path']}{query_string(kept | changes)}"


@lru_cache(maxsize=4096, typed=True)
def segment(value: object) -> str:
    """As one part of a URL's path."""
    return quote(str(value), safe="")


def query_string(parameters: Mapping[str, Any]) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "", [])}
    return f"?{urlencode(given, doseq=True)}" if given else ""


def whole_number(text: str, name: str, least: int = 0, most: int = MAX_COUNT) -> int:
    try:
        if least <= (number := int(text)) <= most:
            return number
    except ValueError:
        pass
    raise UserError(f"{name} must be a whole number from {least} to {most}, not {text[:40]!r}.")
