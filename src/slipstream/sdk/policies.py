"""Cluster policies: functions of the installation that check or change every DAG and task.

They are in `airflow_local_settings`, or in packages that name a module in the entry point group `airflow.policy`.
"""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from slipstream.model.settings import Settings
from slipstream.sdk import plugins, port
from slipstream.sdk.exceptions import (
    AirflowClusterPolicyError,
    AirflowClusterPolicySkipDag,
    AirflowClusterPolicyViolation,
)

if TYPE_CHECKING:
    from slipstream.sdk.dag import DAG

Policy = Callable[[Any], Any]

_MODULE = "airflow_local_settings"
_GROUP = "airflow.policy"
INSTANCE_HOOK = "task_instance_mutation_hook"
_NAMES = (
    "dag_policy", "task_policy", "pod_mutation_hook", "get_airflow_context_vars", "get_dagbag_import_timeout",
    INSTANCE_HOOK,
)  # fmt: skip


def apply(dag: "DAG") -> bool:
    """False if a policy wants the DAG left out."""
    for_dag, for_task = _named("dag_policy"), _named("task_policy")
    try:
        for policy in for_dag:
            policy(dag)
        for policy in for_task:
            for task in dag.tasks:
                policy(task)
    except AirflowClusterPolicySkipDag:
        return False
    except AirflowClusterPolicyViolation:
        raise
    except Exception as error:
        raise AirflowClusterPolicyError(f"A cluster policy failed on DAG {dag.dag_id!r}: {error!r}") from error
    return True


def instance_hooks() -> list[Policy]:
    return _named(INSTANCE_HOOK)


def import_timeout(fileloc: str) -> float:
    """In seconds; 0 is no limit."""
    seconds = _first_answer("get_dagbag_import_timeout", fileloc)
    return port.settings().number("core", "dagbag_import_timeout") if seconds is None else max(float(seconds), 0)


def context_vars(context: Mapping[str, Any]) -> dict[str, str]:
    """More names for the `AIRFLOW_CTX_*` environment variables."""
    extra = _first_answer("get_airflow_context_vars", context) or {}
    return {name.removeprefix("airflow.ctx.").removeprefix("AIRFLOW_CTX_"): value for name, value in extra.items()}


def pod_mutation_hook(pod: Any) -> None:
    """KubernetesPodOperator hands over each pod before it starts it."""
    for policy in _named("pod_mutation_hook"):
        policy(pod)


def local_settings() -> ModuleType | None:
    settings = port.settings()
    # One stat tells of a file that was put in the usual place since; searching the path would cost every task more.
    possible = has_local_settings(settings) or (settings.home / "config" / f"{_MODULE}.py").exists()
    return importlib.import_module(_MODULE) if possible and importlib.util.find_spec(_MODULE) else None


@cache
def has_local_settings(settings: Settings) -> bool:
    return importlib.util.find_spec(_MODULE) is not None


def survey(settings: Settings) -> None:
    """Find the policies without running any, for a process that will fork."""
    has_local_settings(settings)
    plugins.installed(_GROUP)


def _named(name: str) -> list[Policy]:
    return _policies(port.settings()).get(name, []) if plugins.allowed else []


def _first_answer(name: str, argument: object) -> Any:
    answers = (policy(argument) for policy in _named(name))
    return next((answer for answer in answers if answer is not None), None)


@cache
def _policies(settings: Settings) -> dict[str, list[Policy]]:
    """As in Airflow, those of the local settings come first."""
    found: dict[str, list[Policy]] = {}
    if module := local_settings():
        own = {name: getattr(module, name) for name in getattr(module, "__all__", None) or vars(module)}
        own.setdefault("task_policy", own.get("policy"))  # its name in Airflow 1.10
        found = {name: [own[name]] for name in _NAMES if callable(own.get(name))}
    if points := plugins.installed(_GROUP):
        from pluggy import PluginManager

        manager = PluginManager(_GROUP)
        for point in points:
            manager.register(point.load())
        for name, caller in vars(manager.hook).items():
            found.setdefault(name, []).extend(each.function for each in reversed(caller.get_hookimpls()))
    return found


def __getattr__(name: str) -> Any:
    if name != "hookimpl":
        raise AttributeError(name)
    from pluggy import HookimplMarker

    return HookimplMarker(_GROUP)
