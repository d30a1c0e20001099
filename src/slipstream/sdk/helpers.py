"""Small functions from `airflow.utils`."""

import functools
import importlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from slipstream.model.sizes import MAX_ID_LENGTH
from slipstream.sdk.exceptions import AirflowException
from slipstream.sdk.notset import is_arg_set

T = TypeVar("T")
S = TypeVar("S")

_KEY = re.compile(r"[\w.-]+")


def validate_key(k: str, max_length: int = MAX_ID_LENGTH) -> None:
    if not isinstance(k, str):
        raise TypeError(f"An id must be a string, not {k!r}.")
    if len(k) > max_length:
        raise AirflowException(f"The id {k[:40]!r}… has {len(k):,} characters; the limit is {max_length}.")
    if not _KEY.fullmatch(k):
        raise AirflowException(f"The id {k!r} may hold only letters, digits, dashes, dots and underscores.")


def apply_defaults(func: T) -> T:
    """Does nothing: every operator's __init__ gets default_args anyway."""
    return func


def import_string(dotted_path: str) -> Any:
    module, _, name = dotted_path.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (AttributeError, ValueError) as error:
        raise ImportError(f"Cannot import {dotted_path!r}: {error}") from None


def qualname(o: Any) -> str:
    named = o if hasattr(o, "__qualname__") else type(o)
    return str(named.__name__ if named.__module__ == "__main__" else f"{named.__module__}.{named.__qualname__}")


def is_container(obj: object) -> bool:
    return hasattr(obj, "__iter__") and not isinstance(obj, str)


def as_tuple(obj: Any) -> tuple[Any, ...]:
    return tuple(obj) if is_container(obj) else (obj,)


def as_flattened_list(iterable: Iterable[Iterable[T]]) -> list[T]:
    return [item for inner in iterable for item in inner]


def chunks(items: Sequence[T], chunk_size: int) -> Iterator[Sequence[T]]:
    if chunk_size <= 0:
        raise ValueError("chunk_size must be positive.")
    for start in range(0, len(items), chunk_size):
        yield items[start : start + chunk_size]


def reduce_in_chunks(
    fn: Callable[[S, Sequence[T]], S], iterable: Sequence[T], initializer: S, chunk_size: int = 0
) -> S:
    return functools.reduce(fn, chunks(iterable, chunk_size or len(iterable) or 1), initializer)


def partition(pred: Callable[[T], bool], iterable: Iterable[T]) -> tuple[list[T], list[T]]:
    """Those for which `pred` is false, then those for which it is true."""
    sides: tuple[list[T], list[T]] = ([], [])
    for item in iterable:
        sides[bool(pred(item))].append(item)
    return sides


def merge_dicts(dict1: dict[Any, Any], dict2: dict[Any, Any]) -> dict[Any, Any]:
    merged = dict(dict1)
    for key, value in dict2.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge_dicts(merged[key], value) if nested else value
    return merged


def prune_dict(val: Any, mode: str = "strict") -> Any:
    """Without the items that are None, or in `truthy` mode false, at any depth."""
    if mode not in ("strict", "truthy"):
        raise ValueError("mode must be 'strict' or 'truthy'.")

    def kept(item: object) -> bool:
        return item is not None if mode == "strict" else bool(item)

    if isinstance(val, dict):
        return {key: pruned for key, item in val.items() if kept(pruned := prune_dict(item, mode))}
    if isinstance(val, list):
        return [pruned for item in val if kept(pruned := prune_dict(item, mode))]
    return val


def exactly_one(*args: object) -> bool:
    return sum(map(bool, args)) == 1


def at_most_one(*args: object) -> bool:
    return sum(is_arg_set(arg) and bool(arg) for arg in args) <= 1


def convert_camel_to_snake(camel_str: str) -> str:
    return re.sub(r"(?<!^)([A-Z]+)", r"_\1", camel_str).lower()


def to_boolean(astring: str | None) -> bool:
    return astring is not None and astring.strip().lower() in ("true", "t", "y", "yes", "1")
