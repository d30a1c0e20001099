"""Calling a user's function with those values of the context that it asks for."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from types import FunctionType
from typing import Any

from slipstream.sdk.context import Context


def determine_kwargs(func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    positional, keyword_only, takes_any = _parameters(func)
    context = kwargs if isinstance(kwargs, Context) else Context(kwargs)
    if takes_any:
        return {name: value for name, value in context.arguments().items() if name not in positional[: len(args)]}
    return {name: context[name] for name in (*positional[len(args) :], *keyword_only) if context.offers(name)}


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: func(*args, **determine_kwargs(func, args, kwargs))


def _parameters(func: Callable[..., Any]) -> tuple[Sequence[str], Sequence[str], bool]:
    """The names of its positional and its keyword-only parameters, and whether it takes **kwargs."""
    if isinstance(func, FunctionType) and not func.__dict__:  # in a fresh process, much quicker than a signature
        code = func.__code__
        names, split = code.co_varnames, code.co_argcount
        return (
            names[:split],
            names[split : split + code.co_kwonlyargcount],
            bool(code.co_flags & inspect.CO_VARKEYWORDS),
        )
    try:
        parameters = inspect.signature(func).parameters.values()
    except ValueError:  # a built-in that does not say
        return (), (), False
    return (
        [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD],
        [each.name for each in parameters if each.kind is each.KEYWORD_ONLY],
        any(each.kind is each.VAR_KEYWORD for each in parameters),
    )
