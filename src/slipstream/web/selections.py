"""What the pages and the REST API add to clearing and marking."""

from dataclasses import replace

from slipstream.actions import rerun
from slipstream.actions.access import Right
from slipstream.actions.rerun import Selection, Touched
from slipstream.model.records import UNMAPPED
from slipstream.web.call import Call


def at_index(selection: Selection, map_index: int) -> Selection:
    """With no index, every instance."""
    return selection if map_index == UNMAPPED else replace(selection, map_indexes=[map_index])


def clear(call: Call, selection: Selection, *, preview: bool) -> list[Touched]:
    """Clearing can reach other DAGs, through SubDAGs and ExternalTaskMarkers. The user needs the right to each."""
    if not call.may(Right.EDIT):
        for dag_id in {each.dag_id for each in rerun.clear(call.site, selection, preview=True)}:
            call.require(Right.EDIT, dag_id)
    return rerun.clear(call.site, selection, preview=preview)
