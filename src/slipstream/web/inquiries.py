"""Reasons and plans, narrowed to what the user may see, for pages and the API alike."""

from datetime import datetime, tzinfo
from functools import partial

from slipstream.actions.access import Right
from slipstream.actions.plan import Plan, PlanMemory, plan
from slipstream.actions.why import Reason, explain
from slipstream.model.dates import default_zone
from slipstream.model.errors import UserError
from slipstream.model.sizes import MAX_VARIABLE_BYTES, MIB
from slipstream.model.states import DagStatus
from slipstream.store import dags
from slipstream.store.overview import KnownDags
from slipstream.web.call import Call
from slipstream.worker.refresh import listed_runs

VARIABLE_BODY = 3 * MAX_VARIABLE_BYTES + MIB

_known_dags, _memory = KnownDags(), PlanMemory()


def reasons(call: Call, run_id: str | None, task_id: str | None, map_index: int | None) -> list[Reason]:
    def may_see(dag_id: str) -> bool:
        return call.may(Right.READ, dags.get(call.tx, dag_id))

    if task_id and not run_id:
        raise UserError("Name the task's run too.")
    return explain(call.tx, call.status, call.dag.dag_id, run_id, task_id, map_index, may_see=may_see)


def planned(
    call: Call, dag_id: str | None, start: datetime | None, end: datetime | None, zone: tzinfo | None = None
) -> Plan:
    if dag_id:
        call.require(Right.READ, dag_id)
        chosen = [call.dag_named(dag_id)]
    else:
        every, sees_all = _known_dags.every(call.tx), call.may(Right.READ)
        chosen = [
            dag for dag in every if dag.status is not DagStatus.RETIRED and (sees_all or call.may(Right.READ, dag))
        ]
    zone = zone or default_zone(call.site.settings)
    own_timetable = partial(listed_runs, call.site)
    return plan(call.tx, chosen, start, end, call.now, zone=zone, own_timetable=own_timetable, memory=_memory)
