"""What is summed up across DAGs: their tags, their numbers of runs, and their warnings."""

from datetime import datetime
from operator import attrgetter
from typing import Any, ClassVar

from slipstream.model.states import DagStatus, RunState
from slipstream.store import overview
from slipstream.web.api.base import Like, Paged, endpoint, pattern_of
from slipstream.web.api.shaping import V2, Listing, Shape
from slipstream.web.call import Call
from slipstream.web.routing import Open


class Tags(Shape, kw_only=True):
    tags: list[str]
    total_entries: int


class DagStats(Shape, kw_only=True):
    plural: ClassVar = "dags"
    dag_id: str
    dag_display_name: V2[str]
    stats: list[dict[str, Any]]


class DagWarning(Shape, kw_only=True):
    plural: ClassVar = "dag_warnings"
    dag_id: str
    dag_display_name: V2[str]
    warning_type: str = "dag definition"
    message: str
    timestamp: datetime


class TagQuery(Paged, kw_only=True):
    tag_name_pattern: Like = None
    tag_name_prefix_pattern: Like = None


class StatsQuery(Paged, kw_only=True):
    dag_ids: list[str] = []


class WarningQuery(Paged, kw_only=True):
    dag_id: str | None = None


@endpoint("GET", "/dagTags", Open.TO_USERS, only=2)
def list_tags(call: Call, query: TagQuery) -> Tags:
    """List the tags of the DAGs that you may see."""
    tags = sorted({tag for entry in call.dag_entries() for tag in entry.labels.tags})
    found, total = query.page_of(filter(pattern_of(query, "tag_name").matches, tags), {"name": str})
    return Tags(tags=list(found), total_entries=total)


@endpoint("GET", "/dagStats", Open.TO_USERS)
def list_stats(call: Call, query: StatsQuery) -> Listing[DagStats]:
    """Count the runs of DAGs by state."""
    named = set(query.dag_ids)
    matching = (entry for entry in call.dag_entries() if not named or entry.dag_id in named)
    found, total = query.page_of(matching, {"dag_id": attrgetter("dag_id")})
    counts = overview.run_counts_by_dag(call.tx, [entry.dag_id for entry in found])
    described = [
        DagStats(
            dag_id=entry.dag_id,
            dag_display_name=entry.name,
            stats=[{"state": state, "count": counts[entry.dag_id].get(state, 0)} for state in RunState],
        )
        for entry in found
    ]
    return Listing(described, total)


@endpoint("GET", "/dagWarnings", Open.TO_USERS)
def list_warnings(call: Call, query: WarningQuery) -> Listing[DagWarning]:
    """List what parsing found doubtful in DAGs that load."""
    warnings = (
        DagWarning(dag_id=entry.dag_id, dag_display_name=entry.name, message=message, timestamp=call.now)
        for entry in call.dag_entries()
        if query.dag_id in (None, entry.dag_id) and entry.status is not DagStatus.RETIRED
        for message in entry.labels.warnings
    )
    found, total = query.page_of(warnings, {name: attrgetter(name) for name in ("dag_id", "message")})
    return Listing(list(found), total)
