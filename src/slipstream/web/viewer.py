"""How the person at the browser wants things shown: language, time zone and theme."""

import re
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cache
from pathlib import Path
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from slipstream.model.dates import default_zone
from slipstream.web.call import Call

LANGUAGES = {"en": "English", "zh-CN": "简体中文"}
THEMES = ("system", "light", "dark")
_LONGEST_TRANSLATED = 1000
_SAID_BY_CORE = "sentence"  # the flag of entries that are matched as patterns
_OUR_WORDS = frozenset({"why", "what", "rest", "state", "act"})  # placeholders whose text is translated in turn


@dataclass(frozen=True)
class Viewer:
    call: Call
    language: str
    zone: tzinfo
    theme: str


current: ContextVar[Viewer] = ContextVar("viewer")


def viewer_of(call: Call) -> Viewer:
    cookies = call.request.cookies
    language, theme = cookies.get("slipstream_language", ""), cookies.get("slipstream_theme", "")
    if language not in LANGUAGES:
        language = "zh-CN" if call.request.headers.get("accept-language", "").startswith("zh") else "en"
    try:
        zone: tzinfo = ZoneInfo(unquote(cookies["slipstream_zone"]))
    except (KeyError, ValueError, OSError):
        zone = default_zone(call.site.settings) or UTC
    return Viewer(call, language, zone, theme if theme in THEMES else "system")


def gettext(message: str, /, **values: object) -> str:
    translated = _catalogue(current.get().language).get(message, message)
    return translated.format(**values) if values else translated


def ngettext(singular: str, plural: str, number: int, /, **values: object) -> str:
    """The number is `{n}`. Chinese has one form, which is filed under the singular."""
    translated = _catalogue(current.get().language).get(singular) or (singular if number == 1 else plural)
    return translated.format(n=f"{number:,}", **values)


def translate_sentence(sentence: str) -> str:
    """For what the engine, the actions and other processes say, which arrives, or is stored, as finished English."""
    return in_language(sentence, current.get().language) if len(sentence) <= _LONGEST_TRANSLATED else sentence


def in_language(text: str, language: str, depth: int = 12) -> str:
    for pattern, translation in _sentence_patterns(language) if depth else ():
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            parts |= {name: in_language(parts[name], language, depth - 1) for name in _OUR_WORDS & parts.keys()}
            return translation.format(**parts)
    return text


@cache
def _catalogue(language: str) -> dict[str, str]:
    return {message: translation for message, translation, _ in _entries(language)}


@cache
def _entries(language: str) -> list[tuple[str, str, set[str]]]:
    if language == "en":
        return []
    from babel.messages.pofile import read_po

    with (Path(__file__).with_name("locales") / f"{language}.po").open("rb") as file:
        return [(_first(each.id), _first(each.string), each.flags) for each in read_po(file) if each.id and each.string]


@cache
def _sentence_patterns(language: str) -> list[tuple[re.Pattern[str], str]]:
    """Those that add to another sentence are tried first, and then the most specific."""
    said = [(message, translation) for message, translation, flags in _entries(language) if _SAID_BY_CORE in flags]
    said.sort(key=lambda each: (not each[0].startswith("{why} "), -len(re.sub(r"{\w+}", "", each[0]))))
    return [
        (re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+?)", re.escape(message))), translation)
        for message, translation in said
    ]


def _first(forms: str | tuple[str, ...] | list[str]) -> str:
    return forms if isinstance(forms, str) else forms[0]
