"""Users and the audit log."""

from msgspec.structs import replace
from starlette.responses import Response

from slipstream.actions import accounts
from slipstream.actions.access import ADMIN, ROLES, Right
from slipstream.model.errors import ConflictError
from slipstream.store import accounts as stored
from slipstream.store import audit
from slipstream.store.accounts import User
from slipstream.web.call import Call
from slipstream.web.pages.base import Pager, action, done, page, paging_of, render
from slipstream.web.viewer import gettext as _


@page("/users", Right.ADMINISTER)
def users(call: Call) -> Response:
    return render(call, "users", users=stored.every(call.tx), sessions=stored.session_counts(call.tx, call.now))


@page("/users/edit", Right.ADMINISTER)
def edit_form(call: Call) -> Response:
    name = call.field("name")
    user = accounts.find_user(call.tx, name) if name else User("", roles=("Viewer",))
    return render(call, "user", user=user, built_in=list(ROLES))


@action("/users/edit", Right.ADMINISTER)
def save(call: Call) -> Response:
    name, password = call.field("name").strip(), call.field("password")
    roles = tuple(filter(None, map(str.strip, (call.field("role"), *call.field("other_roles").split(",")))))
    details = {each: call.field(each).strip() for each in ("first_name", "last_name", "email")}
    if not call.field("exists"):
        accounts.create_user(call.site, replace(User(name, roles=roles), **details), password)
        return done(_("Saved {name}", name=name))
    if ADMIN not in roles:
        _refuse_own(call, name)
    if password:
        accounts.set_password(call.site, name, password)
    accounts.update_user(call.site, name, roles, **details)
    return done(_("Saved {name}", name=name))


@action("/users/delete", Right.ADMINISTER)
def delete(call: Call) -> Response:
    _refuse_own(call, call.field("name"))
    accounts.delete_user(call.site, call.field("name"))
    return done(_("Deleted {name}", name=call.field("name")))


@action("/users/end-sessions", Right.ADMINISTER)
def end_sessions(call: Call) -> Response:
    accounts.revoke_sessions(call.site, call.field("name"))
    return done(_("Logged {name} out everywhere", name=call.field("name")))


@page("/audit", Right.ADMINISTER)
def audit_log(call: Call) -> Response:
    paging = paging_of(call, "-when")
    entries, total = audit.search(call.tx, {name: call.field(name) for name in ("dag_id", "actor", "event")}, paging)
    return render(call, "audit", entries=entries, pager=Pager(paging, total))


def _refuse_own(call: Call, username: str) -> None:
    if username == call.user.username:
        raise ConflictError("You cannot take away your own access. Ask another administrator.")
