"""Handing each instance of a mapped task its own item, so that n instances do not each read all n."""

from collections import OrderedDict

import msgspec
from sqlalchemy import Connection

from slipstream.model.records import RETURN_KEY
from slipstream.model.requests import PullItem
from slipstream.store import xcoms

_MOST_REMEMBERED = 8
_remembered: OrderedDict[object, list[msgspec.Raw] | list[int]] = OrderedDict()


def mapped_item(tx: Connection, wanted: PullItem) -> str | None:
    run, task_id = wanted.run, wanted.task_id
    key = (run, task_id, wanted.revision)
    if key not in _remembered:
        _remembered[key] = xcoms.indexes_with_result(tx, run, task_id) if wanted.of_mapped_task else _split(tx, wanted)
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.popitem(last=False)
    items = _remembered[key]
    if wanted.position >= len(items):
        return None
    item = items[wanted.position]
    return xcoms.of_task(tx, run, task_id, item).get(RETURN_KEY) if isinstance(item, int) else bytes(item).decode()


def _split(tx: Connection, wanted: PullItem) -> list[msgspec.Raw]:
    try:
        return msgspec.json.decode(xcoms.of_task(tx, wanted.run, wanted.task_id)[RETURN_KEY], type=list[msgspec.Raw])
    except (KeyError, msgspec.DecodeError):  # not a plain list
        return []
