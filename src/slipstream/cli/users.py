"""`slipstream users`."""

import click

from slipstream.actions import accounts as actions
from slipstream.actions.access import ROLES
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import note, show
from slipstream.model.errors import ConflictError, NotFoundError, UserError, did_you_mean
from slipstream.store import accounts
from slipstream.store.accounts import User

_username = click.option("-u", "--username", help="The user's name.")
_email = click.option("-e", "--email", help="The user's address, in place of the name.")
_role = click.option("-r", "--role", required=True, help="Viewer, User, Op, Admin, or a role that DAGs name.")
_password = click.option("-p", "--password", help="It is asked for if not given.")
_random = click.option("--use-random-password", "random", is_flag=True, help="Make up a password, and show it.")


@click.group()
def users() -> None:
    """Manage who may log in to the web UI and the REST API."""


@users.command("list")
@options.output
def list_users(form: str) -> None:
    """List the users."""
    with Site.open().db.read() as tx:
        found = accounts.every(tx)
    columns = ("username", "email", "first_name", "last_name", "roles", "last_login")
    show([{name: getattr(user, name) for name in columns} for user in found], form)


@users.command()
@click.option("-u", "--username", required=True)
@_role
@click.option("-f", "--firstname", default="")
@click.option("-l", "--lastname", default="")
@click.option("-e", "--email", default="")
@_password
@_random
def create(
    username: str, role: str, firstname: str, lastname: str, email: str, password: str | None, random: bool
) -> None:
    """Add a user. One that exists already is left as it is."""
    password = _choose_password(password, random)
    try:
        actions.create_user(Site.open(), User(username, "", (role,), firstname, lastname, email), password)
    except ConflictError as error:  # start-up scripts run this at every start, and Airflow lets them
        note(f"{error} Nothing was changed. To set its password, use `slipstream users reset-password`.")
        return
    click.echo(f'User "{username}" created with role "{role}"' + (f" and password {password}" if random else ""))
    _explain_role(role)


@users.command()
@_username
@_email
def delete(username: str | None, email: str | None) -> None:
    """Delete a user."""
    site, user = _find(username, email)
    actions.delete_user(site, user.username)
    click.echo(f'User "{user.username}" deleted')


@users.command("add-role")
@_username
@_email
@_role
def add_role(username: str | None, email: str | None, role: str) -> None:
    """Give a user a role."""
    site, user = _find(username, email)
    actions.update_user(site, user.username, (*user.roles, role))
    click.echo(f'User "{user.username}" added to role "{role}"')
    _explain_role(role)


@users.command("remove-role")
@_username
@_email
@_role
def remove_role(username: str | None, email: str | None, role: str) -> None:
    """Take a role from a user."""
    site, user = _find(username, email)
    if role not in user.roles:
        raise NotFoundError(f"role of {user.username} named", role, user.roles)
    actions.update_user(site, user.username, (each for each in user.roles if each != role))
    click.echo(f'User "{user.username}" removed from role "{role}"')


@users.command("reset-password")
@_username
@_email
@_password
@_random
def reset_password(username: str | None, email: str | None, password: str | None, random: bool) -> None:
    """Set a user's password, and end the user's sessions and tokens."""
    site, user = _find(username, email)
    password = _choose_password(password, random)
    actions.set_password(site, user.username, password)
    click.echo(f'User "{user.username}" password reset' + (f" to {password}" if random else ""))


@users.command("end-sessions")
@_username
@_email
def end_sessions(username: str | None, email: str | None) -> None:
    """Log a user out everywhere, and revoke the user's tokens."""
    site, user = _find(username, email)
    actions.revoke_sessions(site, user.username)
    click.echo(f'User "{user.username}" logged out')


def _find(username: str | None, email: str | None) -> tuple[Site, User]:
    if bool(username) == bool(email):
        raise UserError("Name the user with either --username or --email.")
    site = Site.open()
    with site.db.read() as tx:
        if username:
            return site, actions.find_user(tx, username)
        found = [user for user in accounts.every(tx) if user.email == email]
    if len(found) != 1:
        raise UserError(f"{len(found)} users have the address {email!r}. Name one with --username.")
    return site, found[0]


def _choose_password(given: str | None, random: bool) -> str:
    if random and given is not None:
        raise UserError("Give either --password or --use-random-password.")
    if random:
        return actions.random_password()
    return given if given is not None else str(click.prompt("Password", hide_input=True, confirmation_prompt=True))


def _explain_role(role: str) -> None:
    if role.title() not in ROLES:
        note(f"{role!r} may do only what a DAG's access_control grants it.{did_you_mean(role, ROLES)}")
