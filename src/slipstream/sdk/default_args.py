"""Handing default_args to each __init__ of an operator's classes, by the names that it takes."""

import functools
from abc import ABCMeta
from collections.abc import Callable, Mapping
from inspect import CO_VARKEYWORDS, unwrap
from typing import Any

from slipstream.sdk import scope
from slipstream.sdk.providers.old_arguments import translators_for


def merged_default_args(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A task's own beat its groups', which beat its DAG's."""
    group = kwargs.get("task_group")
    dag = kwargs.get("dag") or (group and group.dag) or scope.current_dag()
    group = group or scope.current_group(dag)
    inherited = {**group.dag.default_args, **group.default_args} if group else {}
    return inherited | own if (own := kwargs.get("default_args")) else inherited


def _with_default_args(init: Callable[..., None]) -> Callable[..., None]:
    code = unwrap(init).__code__
    positional = code.co_varnames[1 : code.co_argcount]
    names = frozenset(code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount])
    passes_on = "default_args" in names or code.co_flags & CO_VARKEYWORDS
    translators = translators_for(init, names) if str(init.__module__).startswith("airflow.providers.") else ()

    @functools.wraps(init)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if defaults := merged_default_args(kwargs):
            for name in names.intersection(defaults).difference(kwargs, positional[: len(args)], ("params",)):
                kwargs[name] = defaults[name]
            if passes_on:
                kwargs["default_args"] = defaults
        for translate in translators:
            translate(kwargs, defaults)
        outermost = "_constructing" not in self.__dict__
        self.__dict__["_constructing"] = True
        init(self, *args, **kwargs)
        if outermost:
            del self.__dict__["_constructing"]
            self._constructed()

    return __init__


class BaseOperatorMeta(ABCMeta):
    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> type:
        made: Any = super().__new__(cls, name, bases, namespace, **options)
        if "__init__" in namespace:
            made.__init__ = _with_default_args(namespace["__init__"])
        return made  # type: ignore[no-any-return]
