"""Listeners: plugins' functions that are told when a task or a run changes its state."""

import logging
from contextlib import nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from slipstream.model.settings import Settings
from slipstream.sdk import plugins, port

if TYPE_CHECKING:
    from pluggy import HookCaller, PluginManager

log = logging.getLogger("airflow.task")

EVENTS = frozenset(
    {
        *(f"on_task_instance_{state}" for state in ("running", "success", "failed", "skipped")),
        *(f"on_dag_run_{state}" for state in ("running", "success", "failed")),
    }
)
_PROJECT = "airflow"
_WORD = "listeners"


def listens_to(event_name: str) -> bool:
    return bool(_callers(event_name))


def notify(event_name: str, **arguments: Any) -> None:
    """A listener that fails changes nothing, and does not keep the others from being told."""
    for caller in _callers(event_name):
        wants_session = any("session" in each.argnames for each in caller.get_hookimpls())
        try:
            with _session() if wants_session else nullcontext() as session:
                caller(**{"session": session, **arguments})
        except (Exception, SystemExit):
            log.exception("A listener's %s failed.", event_name)


def events_of(listener: object) -> list[str]:
    return sorted(vars(_manager_of(listener).hook))


@cache
def may_have_listeners(settings: Settings) -> bool:
    """Runs no plugin. A parent asks before it forks, so that without listeners a task pays nothing."""
    return any(origin.may_mention(_WORD) for origin in plugins.origins())


def _callers(event_name: str) -> list["HookCaller"]:
    managers = _managers(port.settings()) if plugins.allowed else []
    return [caller for manager in managers if (caller := getattr(manager.hook, event_name, None))]


@cache
def _managers(settings: Settings) -> list["PluginManager"]:
    """One for each listener, so that each fails alone."""
    if not may_have_listeners(settings):
        return []
    managers: list[PluginManager] = []
    for plugin in plugins.each_plugin(mentioning=_WORD):
        try:
            managers += map(_manager_of, plugin.listeners)
        except Exception:
            log.exception("The listeners of the plugin %s cannot be used.", plugin.name)
    if failures := plugins.failures():
        log.warning("Listeners may be missing.%s", failures)
    return managers


def _manager_of(listener: object) -> "PluginManager":
    from pluggy import PluginManager

    manager = PluginManager(_PROJECT)
    manager.register(listener)
    return manager


def _session() -> Any:
    from slipstream.sdk.session import create_session

    return create_session()


def __getattr__(name: str) -> Any:
    if name != "hookimpl":
        raise AttributeError(name)
    from pluggy import HookimplMarker

    return HookimplMarker(_PROJECT)
