"""Rendering an operator's template fields."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, cast

import jinja2
from jinja2.nativetypes import NativeEnvironment
from jinja2.sandbox import SandboxedEnvironment, is_internal_attribute

from slipstream.sdk.template_pieces import Pieces, is_plain_text


class Resolvable:
    """A value that is known only when the task runs."""

    def resolve(self, context: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class LiteralValue(Resolvable):
    def __init__(self, value: Any) -> None:
        self.value = value

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return self.value


def literal(value: Any) -> LiteralValue:
    """Keep a value from being rendered, or taken for the name of a template file."""
    return LiteralValue(value)


def _date_filter(write: Callable[[datetime], str]) -> Callable[[datetime | None], str | None]:
    return lambda value: None if value is None else write(value)


DATE_FORMATS: dict[str, Callable[[datetime], str]] = {
    "ds": lambda value: value.strftime("%Y-%m-%d"),
    "ds_nodash": lambda value: value.strftime("%Y%m%d"),
    "ts": lambda value: value.isoformat(),
    "ts_nodash": lambda value: value.strftime("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda value: value.isoformat().replace("-", "").replace(":", ""),
}
_FILTERS = {name: _date_filter(write) for name, write in DATE_FORMATS.items()}


class _TextEnvironment(SandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return not is_internal_attribute(obj, attr)  # as in Airflow, `_private` names may be read


class _NativeEnvironment(_TextEnvironment, NativeEnvironment):
    pass


def make_environment(
    searchpath: Iterable[str] = (),
    *,
    native: bool = False,
    macros: Mapping[str, Any] | None = None,
    filters: Mapping[str, Any] | None = None,
    **options: Any,
) -> jinja2.Environment:
    defaults = {
        "loader": jinja2.FileSystemLoader(list(searchpath), encoding="utf-8-sig"),
        "undefined": jinja2.StrictUndefined,
        "extensions": ["jinja2.ext.do"],
        "cache_size": 0,
    }
    environment = (_NativeEnvironment if native else _TextEnvironment)(**(defaults | options))
    environment.filters |= {**_FILTERS, **(filters or {})}
    environment.globals.update(macros or {})
    return environment


class Renderer:
    def __init__(
        self,
        context: Mapping[str, Any],
        environment: Callable[[], jinja2.Environment],
        extensions: Collection[str] = (),
        *,
        plain_syntax: bool = False,
        is_text: Callable[[str], bool] = lambda value: False,
        verbatim: Collection[int] = (),
        pieces: Pieces | None = None,
    ) -> None:
        """`plain_syntax` promises Jinja's default syntax and text results, so that most strings can bypass it.

        `is_text` is asked about a string that ends like a template file, when there is no such file.
        """
        self._context, self._make_environment = context, environment
        self._extensions, self._plain_syntax, self._is_text = tuple(extensions), plain_syntax, is_text
        self._verbatim, self._pieces = verbatim, pieces
        self._seen: set[int] = set()

    @cached_property
    def _environment(self) -> jinja2.Environment:
        return self._make_environment()

    def render_fields(self, owner: Any, fields: Iterable[str]) -> None:
        self._seen.add(id(owner))
        for name in [fields] if isinstance(fields, str) else fields:
            if not hasattr(owner, name):
                raise AttributeError(
                    f"{type(owner).__name__} lists {name!r} in template_fields, but has no such attribute."
                )
            value = getattr(owner, name)
            if (rendered := self.render(value)) is not value:
                setattr(owner, name, rendered)

    def render(self, value: Any) -> Any:
        if value is None or id(value) in self._verbatim:
            return value
        match value:
            case str():
                return self._render_text(value)
            case Resolvable():
                return value.resolve(self._context)
            case list() | set() | dict() | tuple() if not value:
                return value
            case dict():
                return {key: self.render(item) for key, item in value.items()}
            case list():
                return [self.render(item) for item in value]
            case set():
                return {self.render(item) for item in value}
            case tuple():
                items = (self.render(item) for item in value)
                return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if id(value) not in self._seen and (fields := _nested_fields(value)):
            self.render_fields(value, fields)
        return value

    def _render_text(self, text: str) -> Any:
        if text.endswith(self._extensions):
            try:
                return self._run(self._environment.get_template(text))
            except jinja2.TemplateNotFound as error:
                if error.name != text:
                    raise
                if not self._is_text(text):
                    hint = "It ends like the name of a template file. If it is not one, add a space at its end."
                    raise jinja2.TemplateNotFound(text, f"{error.message}. {hint}") from None
        if self._plain_syntax:
            if is_plain_text(text):
                return text.removesuffix("\n")
            if self._pieces and (rendered := self._pieces.render(text, self._run)) is not None:
                return rendered
        return self._run(self._environment.from_string(text)) if text else text

    def _run(self, template: jinja2.Template) -> Any:
        # Template.render would copy the context, and so compute every value in it.
        names = ChainMap(cast(dict[str, Any], self._context), template.globals)
        environment = template.environment
        try:
            result = environment.concat(template.root_render_func(template.new_context(cast(Any, names), shared=True)))
        except Exception:
            environment.handle_exception()
        if isinstance(result, jinja2.StrictUndefined):  # a native result is not turned into text, which would raise
            str(result)
        return result


def _nested_fields(value: object) -> Iterable[str]:
    fields = getattr(value, "template_fields", ())
    return fields if isinstance(fields, list | tuple | set | frozenset) and not isinstance(value, type) else ()
