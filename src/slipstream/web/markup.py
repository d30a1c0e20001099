"""Markdown, source code and icons as HTML. Each library is imported when a page first needs it."""

import textwrap
from functools import cache, lru_cache

from markupsafe import Markup, escape

_LONGEST_HIGHLIGHTED = 300_000  # colouring more would keep the reader waiting for seconds


def markdown(text: str) -> Markup:
    """HTML in it stays text, and images become links: the content policy would block them."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default").disable("image")
    tokens = parser.parse(textwrap.dedent(text))
    for token in tokens:
        if alignment := token.attrs.pop("style", None):
            token.attrs["class"] = str(alignment).replace("text-align:", "align-")
    return Markup(parser.renderer.render(tokens, parser.options, {}))


@lru_cache(maxsize=4)
def python_lines(source: str) -> list[Markup]:
    if len(source) > _LONGEST_HIGHLIGHTED:
        return [escape(line) for line in source.split("\n")]
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers.python import PythonLexer

    coloured = highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in coloured.removesuffix("\n").split("\n")]


@cache
def icon(name: str) -> Markup:
    from heroicons.jinja import heroicon_micro

    return Markup(heroicon_micro(name, size=16, **{"class": "icon"}))
