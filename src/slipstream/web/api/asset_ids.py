"""The numbers by which the API knows assets and aliases. They are kept by URI or name, and have none of their own."""

import hashlib

from slipstream.actions.assets import Asset, list_assets
from slipstream.model.errors import NotFoundError
from slipstream.web.call import Call, whole_number


def id_of(uri: str) -> int:
    """Small enough for JavaScript."""
    return int.from_bytes(hashlib.sha256(uri.encode()).digest()[:6])


def id_in_path(call: Call, name: str) -> int:
    return whole_number(call.path[name], name, most=2**63)


def every_asset(call: Call) -> list[Asset]:
    return [each for each in list_assets(call.tx) if not each.is_alias]


def asset_by_id(call: Call, asset_id: int) -> Asset:
    if found := next((each for each in every_asset(call) if id_of(each.uri) == asset_id), None):
        return found
    raise NotFoundError("asset with the id", str(asset_id))
