"""Templates compiled ahead of need, by a process that will fork.

Compiling one costs a fresh process more than all the rest of a small task. Tasks that are made in a loop have templates
that differ in their text and share their expressions, so it is each `{{ expression }}` that is compiled.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import jinja2

# One that has no braces, no escapes and no whitespace control, so that its end is beyond doubt.
_EXPRESSION = re.compile(r"""(?<!\{)(\{\{(?![-+])(?:[^{}'"]|'[^'\\]*'|"[^"\\]*")*+(?<![-+])\}\})""")
_MARK = re.compile(r"\{[{%#]|\r")


def is_plain_text(text: str) -> bool:
    """Whether Jinja, in its default syntax, would do nothing but drop a last line break."""
    return not _MARK.search(text)


def _split(text: str) -> list[str]:
    """Plain text and templates by turns. What cannot be taken apart is one template."""
    parts = _EXPRESSION.split(text.removesuffix("\n"))
    if "\r" in text or not all(map(is_plain_text, parts[::2])):
        return ["", text, ""]
    breaks = ""
    for index, part in enumerate(parts):
        if index % 2 and breaks:
            parts[index] = f"{{#{breaks}#}}{part}"  # so that an error names its line in the whole
        breaks += "\n" * part.count("\n")
    return parts


class Pieces:
    def __init__(self, environment: Callable[[], jinja2.Environment]) -> None:
        """The environment must have the default syntax, and give text."""
        self._make_environment = environment
        self._environment: jinja2.Environment | None = None
        self._compiled: dict[str, jinja2.Template] = {}

    def add(self, value: object) -> None:
        for source in (source for text in _texts(value) for source in _split(text)[1::2]):
            if source not in self._compiled:
                self._environment = self._environment or self._make_environment()
                with suppress(jinja2.TemplateSyntaxError):  # its task reports it
                    self._compiled[source] = self._environment.from_string(source)

    def render(self, text: str, run: Callable[[jinja2.Template], str]) -> str | None:
        """None unless all its pieces have been compiled."""
        parts = _split(text)
        if not all(source in self._compiled for source in parts[1::2]):
            return None
        parts[1::2] = [run(self._compiled[source]) for source in parts[1::2]]
        return "".join(parts)


def _texts(value: object) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif type(value) is dict or type(value) is list or type(value) is tuple:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
