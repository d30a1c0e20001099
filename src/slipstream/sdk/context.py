"""The context of a task. Each value is computed when it is first read."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from slipstream.model.states import RunState, RunType
from slipstream.sdk import macros, policies, port
from slipstream.sdk.assets import InletEvents, OutletEvents, TriggeringEvents
from slipstream.sdk.configuration import conf
from slipstream.sdk.connection import Connection
from slipstream.sdk.exceptions import AirflowException, AirflowNotFoundException
from slipstream.sdk.notset import NOTSET
from slipstream.sdk.params import ParamsDict
from slipstream.sdk.templates import DATE_FORMATS
from slipstream.sdk.variable import Variable

if TYPE_CHECKING:
    from slipstream.sdk.taskinstance import TaskInstance

Recipes = Mapping[str, Callable[["Context"], Any]]


class Context(MutableMapping[str, Any]):
    """Under Airflow 3 rules the keys that 3 removed are not listed, but whoever names one still gets it."""

    def __init__(self, context: Mapping[str, Any] | None = None, **values: Any) -> None:
        self._values = {**(context or {}), **values}
        self._listed: Recipes = {}
        self._recipes: Recipes = {}

    @property
    def with_every_key(self) -> "Context":
        view = Context()
        view._values, view._listed, view._recipes = self._values, self._recipes, self._recipes
        return view

    def arguments(self) -> dict[str, Any]:
        """What a function that takes **kwargs is called with."""
        return {key: self[key] for key in self.with_every_key if key not in _UNLISTED or key in self}

    def offers(self, name: str) -> bool:
        """Whether a function's parameter of this name is filled in."""
        return name in self or (name in self._recipes and name not in _UNLISTED)

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            self._values[key] = self._recipes[key](self)
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = value
        if key in self._recipes and key not in self._listed:
            self._listed = {**self._listed, key: self._recipes[key]}

    def __delitem__(self, key: str) -> None:
        self._values.pop(key, None)
        self._listed, self._recipes = (
            {k: v for k, v in each.items() if k != key} for each in (self._listed, self._recipes)
        )

    def __contains__(self, key: object) -> bool:
        return key in self._listed or (key in self._values and key not in self._recipes)

    def __iter__(self) -> Iterator[str]:
        return iter([*(key for key in self._values if key not in self._recipes), *self._listed])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def copy(self) -> "Context":
        duplicate = Context(self._values)
        duplicate._listed, duplicate._recipes = self._listed, self._recipes
        return duplicate

    __copy__ = copy


class _Variables:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json

    def __getattr__(self, key: str) -> Any:
        if key.startswith(("__", "jinja_")):  # probes of copy, pickle and Jinja
            raise AttributeError(key)
        return self.get(key)

    def get(self, key: str, default: Any = NOTSET) -> Any:
        return Variable.get(key, default, self._as_json)


class _Connections:
    def __getattr__(self, conn_id: str) -> Connection:
        if conn_id.startswith(("__", "jinja_")):
            raise AttributeError(conn_id)
        return Connection.get(conn_id)

    def get(self, conn_id: str, default_conn: Any = None) -> Any:
        try:
            return Connection.get(conn_id)
        except AirflowNotFoundException:
            return default_conn


def _formatted(source: Callable[[Context], Any], form: str) -> Callable[[Context], str | None]:
    return lambda context: (date := source(context)) and DATE_FORMATS[form](date)


def _days(prefix: str, source: Callable[[Context], Any]) -> Recipes:
    return {f"{prefix}_{form}": _formatted(source, form) for form in ("ds", "ds_nodash")}


def _of_last_success(field: str) -> Callable[[Context], Any]:
    def read(context: Context) -> Any:
        ti = context["ti"]
        if "_last_success" not in vars(ti):
            ti._last_success = ti.get_previous_dagrun(RunState.SUCCESS)
        return getattr(ti._last_success, field, None)

    return read


def _triggering_events(context: Context, *, by_uri: bool) -> TriggeringEvents:
    run = context["dag_run"]
    by_assets = run.run_type in (RunType.ASSET_TRIGGERED, RunType.DATASET_TRIGGERED)
    return TriggeringEvents(run.id if by_assets else None, by_uri=by_uri)


def _next_date(context: Context) -> Any:
    run, dag = context["dag_run"], context["dag"]
    if run.external_trigger or run.run_type in (RunType.DATASET_TRIGGERED, RunType.ASSET_TRIGGERED):
        return run.logical_date
    following = dag.next_dagrun_info(dag.get_run_data_interval(run), restricted=False)
    return following.logical_date if following else None


def _previous_date(context: Context) -> Any:
    run = context["dag_run"]
    return run.logical_date if run.external_trigger else context["dag"].previous_schedule(run.logical_date)


_ALWAYS: Recipes = {
    "macros": lambda _: macros,
    "var": lambda _: {"value": _Variables(as_json=False), "json": _Variables(as_json=True)},
    "conn": lambda _: _Connections(),
    "inlets": lambda context: getattr(context["task"], "inlets", []),
    "outlets": lambda context: getattr(context["task"], "outlets", []),
    "map_index_template": lambda context: getattr(context["task"], "map_index_template", None),
    "expanded_ti_count": lambda context: context["ti"].expanded_count(context),
    "task_reschedule_count": lambda context: context["ti"].record.leg,
    "outlet_events": lambda context: OutletEvents(context["outlets"]),
    "inlet_events": lambda context: InletEvents(context["inlets"]),
    "triggering_asset_events": lambda context: _triggering_events(context, by_uri=False),
    "test_mode": lambda context: context["ti"].test_mode,
    "prev_start_date_success": _of_last_success("start_date"),
    "prev_end_date_success": _of_last_success("end_date"),
    "prev_data_interval_start_success": _of_last_success("data_interval_start"),
    "prev_data_interval_end_success": _of_last_success("data_interval_end"),
}
_DATED: Recipes = {
    "logical_date": lambda context: context["dag_run"].logical_date,
    "data_interval_start": lambda context: context["dag_run"].data_interval_start,
    "data_interval_end": lambda context: context["dag_run"].data_interval_end,
    "task_instance_key_str": lambda context: f"{context['ti'].dag_id}__{context['ti'].task_id}__{context['ds_nodash']}",
    **{form: _formatted(lambda context: context["logical_date"], form) for form in DATE_FORMATS},
}
_OLD: Recipes = {
    "triggering_dataset_events": lambda context: _triggering_events(context, by_uri=True),
    "conf": lambda _: conf,
    "tables": lambda context: context["params"].get("tables"),
}
_OLD_DATED: Recipes = {
    "execution_date": lambda context: context["logical_date"],
    "next_execution_date": _next_date,
    "prev_execution_date": _previous_date,
    "prev_execution_date_success": _of_last_success("logical_date"),
    "END_DATE": lambda context: context["ds"],
    "end_date": lambda context: context["ds"],
    "latest_date": lambda context: context["ds"],
    **_days("next", lambda context: context["next_execution_date"]),
    **_days("prev", lambda context: context["prev_execution_date"]),
    **_days("yesterday", lambda context: context["logical_date"] - timedelta(days=1)),
    **_days("tomorrow", lambda context: context["logical_date"] + timedelta(days=1)),
}
# Airflow 2 dropped these of 1.10's. They are never listed, since they would fill in parameters of the same name.
_UNLISTED = ("tables", "END_DATE", "end_date", "latest_date")
_CURRENT = {True: {**_ALWAYS, **_DATED}, False: _ALWAYS}  # by whether the run has a logical date
_EVERY = {True: {**_CURRENT[True], **_OLD, **_OLD_DATED}, False: {**_ALWAYS, **_OLD}}
_OF_AIRFLOW_2 = {dated: {key: keys[key] for key in keys if key not in _UNLISTED} for dated, keys in _EVERY.items()}

KNOWN_CONTEXT_KEYS = frozenset(
    {*_OF_AIRFLOW_2[True], "dag", "dag_run", "run_id", "task", "ti", "task_instance", "params", "templates_dict"}
)


def context_for(ti: "TaskInstance", *, check_params: bool) -> Context:
    run, task = ti.dag_run, ti.task
    dag = run.dag
    assert dag
    params = ParamsDict(dag.params, suppress_exception=not check_params)
    if own := getattr(task, "params", None):
        params.update(own)
    if run.record.conf != "{}" and port.settings().boolean("core", "dag_run_conf_overrides_params"):
        params.update(run.conf)
    context = Context(
        dag=dag, dag_run=run, run_id=run.run_id, task=task, ti=ti, task_instance=ti, params=params.validate()
    )
    dated = run.record.logical_date is not None
    context._recipes = _EVERY[dated]
    context._listed = (_OF_AIRFLOW_2 if dag.rules.lists_old_context_keys else _CURRENT)[dated]
    return context


def context_merge(context: MutableMapping[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def context_to_airflow_vars(context: Mapping[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    ti, task = context.get("task_instance"), context.get("task")
    run = context.get("dag_run")
    date = getattr(getattr(run, "record", run), "logical_date", None)
    email = getattr(task, "email", None)
    facts = {
        **policies.context_vars(context),
        "dag_email": ",".join(email) if isinstance(email, list | tuple) else email,
        "dag_owner": getattr(task, "owner", None),
        "dag_id": getattr(ti, "dag_id", None),
        "task_id": getattr(ti, "task_id", None),
        "dag_run_id": getattr(ti, "run_id", None),
        "try_number": getattr(ti, "try_number", None),
        **dict.fromkeys(("execution_date", "logical_date"), date and date.isoformat()),
    }
    return {
        f"AIRFLOW_CTX_{name.upper()}" if in_env_var_format else f"airflow.ctx.{name}": str(value)
        for name, value in facts.items()
        if value
    }


_current: list[Context] = []


@contextmanager
def set_current_context(context: Context) -> Iterator[Context]:
    _current.append(context)
    try:
        yield context
    finally:
        _current.pop()


def get_current_context() -> Context:
    if not _current:
        raise AirflowException("get_current_context works only while a task is running.")
    return _current[-1]
