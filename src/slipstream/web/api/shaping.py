"""Structs that are written once and take a shape for each version of the API: in JSON, and in its schema."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Struct

T = TypeVar("T")


@dataclass(frozen=True)
class Called:
    """A field's names in versions 1 and 2. None: that version lacks it. Empty: as in the struct."""

    v1: str | None = ""
    v2: str | None = ""

    def in_version(self, version: int) -> str | None:
        return (self.v1, self.v2)[version - 1]


V1 = Annotated[T, Called(v2=None)]
V2 = Annotated[T, Called(v1=None)]


class Shape(Struct, kw_only=True):
    """Something that the API returns."""


S = TypeVar("S", bound=Shape)


class Listing(Struct, Generic[S]):
    """A page of them. Its key is the `plural` of their class: a name, or one for each version."""

    items: list[S]
    total: int


class Field(NamedTuple):
    attribute: str
    name: str
    type: Any
    info: msgspec.structs.FieldInfo


@cache
def fields_of(struct: type[Struct], version: int) -> list[Field]:
    hints, found = get_type_hints(struct, include_extras=True), []
    for info in msgspec.structs.fields(struct):
        hint = hints[info.name]
        called = next((each for each in get_args(hint) if isinstance(each, Called)), Called())
        if (name := called.in_version(version)) is not None:
            found.append(Field(info.name, name or info.name, hint, info))
    return found


def shaped(value: Any, version: int, plural: str = "", only: Collection[str] = ()) -> Any:
    """`only` names the fields to keep, of the value or of each that it lists."""
    if isinstance(value, Listing):
        return {plural: shaped(value.items, version, only=only), "total_entries": value.total}
    if isinstance(value, Shape):
        kept = (field for field in fields_of(type(value), version) if not only or field.name in only)
        fields = ((field.name, getattr(value, field.attribute)) for field in kept)
        return {name: shaped(item, version) if isinstance(item, Shape | list) else item for name, item in fields}
    return [shaped(item, version, only=only) for item in value] if isinstance(value, list) else value


def read(given: Mapping[str, Any], struct: type[T], version: int) -> T:
    """A field that we lack is refused, unless it asks for nothing: ignoring a filter would widen what is touched."""
    assert issubclass(struct, Struct)
    attributes = {field.name: field.attribute for field in fields_of(struct, version)}
    for name, value in given.items():
        if name not in attributes and value not in (None, False, "", [], {}):
            raise msgspec.ValidationError(f"`{name}` is not supported here. These are: {', '.join(attributes)}")
    clearable = {field.name for field in fields_of(struct, version) if type(None) in get_args(field.type)}
    known = {
        attributes[name]: value
        for name, value in given.items()
        if name in attributes and (value is not None or name in clearable)  # clients send null for "not given"
    }
    return msgspec.convert(known, struct, strict=False)


def is_list(hint: Any) -> bool:
    return get_origin(hint) is list or (get_origin(hint) is not dict and any(map(is_list, get_args(hint))))
