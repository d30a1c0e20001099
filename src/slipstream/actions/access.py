"""Who may do what. Whatever is not granted here is denied."""

from collections.abc import Collection, Mapping
from enum import Enum

AccessControl = Mapping[str, Collection[str]] | None


class Right(Enum):
    READ = "see this DAG"
    TRIGGER = "trigger this DAG"
    EDIT = "pause, clear, mark or backfill this DAG"
    DELETE_RUN = "delete runs of this DAG"
    DELETE = "delete this DAG"
    READ_SITE = "see assets, pools and import errors"
    ANNOUNCE = "record updates of assets"
    CONFIGURE = "manage Variables, Connections and pools"
    ADMINISTER = "manage users or read the audit log"


_VIEWER = frozenset({Right.READ, Right.READ_SITE})
_USER = _VIEWER | {Right.TRIGGER, Right.EDIT, Right.DELETE_RUN, Right.DELETE, Right.ANNOUNCE}
_OP = _USER | {Right.CONFIGURE}

ADMIN = "Admin"
ROLES: dict[str, frozenset[Right]] = {"Viewer": _VIEWER, "User": _USER, "Op": _OP, ADMIN: _OP | {Right.ADMINISTER}}

_GRANTS: dict[str, set[Right]] = {
    "can_read": {Right.READ},
    "can_edit": {Right.READ, Right.TRIGGER, Right.EDIT},
    "can_delete": {Right.READ, Right.DELETE, Right.DELETE_RUN},
    "can_create_run": {Right.READ, Right.TRIGGER},
    "can_delete_run": {Right.READ, Right.DELETE_RUN},
}


def allows(roles: Collection[str], right: Right, access_control: AccessControl = None) -> bool:
    """As in Airflow, the built-in roles reach every DAG, and a DAG's access_control adds to what a role may do."""
    if any(right in ROLES.get(role, ()) for role in roles):
        return True
    granted = (grant for role in roles for grant in (access_control or {}).get(role, ()))
    return any(right in _GRANTS.get(grant, ()) for grant in granted)
