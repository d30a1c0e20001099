"""Times, spans, sizes, states and reasons, as people read them."""

import re
from datetime import datetime

from markupsafe import Markup, escape

from slipstream.model.assets import in_words
from slipstream.model.dag import Cron, Every, Named
from slipstream.model.records import DagRecord
from slipstream.timetables.ticks import PRESETS, to_tzinfo
from slipstream.timetables.timetable import effective_schedule, schedule_text
from slipstream.web import viewer
from slipstream.web.facts import cron_in_words
from slipstream.web.viewer import gettext as _
from slipstream.web.viewer import translate_sentence

_ISO_MOMENT = re.compile(r"(?<!\w)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?[+-]\d\d:\d\d")


def local(moment: datetime, pattern: str = "") -> str:
    try:
        moment = moment.astimezone(viewer.current.get().zone)
        return moment.strftime(pattern) if pattern else moment.isoformat(" ", "seconds")[:19]
    except OverflowError:  # within hours of year 1 or year 9999
        return moment.isoformat()


def when(moment: datetime | None, *, relative: bool = False) -> Markup:
    """The browser keeps a `relative` one up to date, as "3 minutes ago"."""
    if moment is None:
        return Markup("—")
    text = local(moment)
    attributes = Markup(' data-relative title="{}"').format(text) if relative else ""
    shown = text if moment.microsecond else text.removesuffix(":00")  # a schedule's ticks need no seconds
    return Markup('<time datetime="{}"{}>{}</time>').format(moment.isoformat(), attributes, shown)


def span(seconds: float | None, units: int = 2) -> str:
    if seconds is None:
        return "—"
    if seconds < 1:
        return _("{n} ms", n=round(max(seconds, 0) * 1000))
    if seconds < 59.95:
        return _("{n}s", n=format(round(seconds, 1), "g"))
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = ((days, _("{n}d")), (hours, _("{n}h")), (minutes, _("{n}m")), (rest, _("{n}s")))
    return " ".join([unit.format(n=number) for number, unit in parts if number][:units])


def size(count: int | None) -> str:
    if count is None:
        return "—"
    power = min(3, max(0, count.bit_length() - 1) // 10)
    return f"{count / 1024**power:.{min(power, 1)}f} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def state_name(state: str | None) -> str:
    return _(state.replace("_", " ").capitalize()) if state and state != "none" else _("Not started")


def reason(text: str | None) -> Markup:
    """A sentence from the engine or an action, with its times in the viewer's zone and its `commands` set as code."""
    localised = _ISO_MOMENT.sub(_local_match, translate_sentence(text or ""))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(localised))))


def remedy(text: str) -> Markup:
    """Advice that may end in a command, which is left as it is and set as code."""
    advice, program, words = translate_sentence(text).partition("slipstream ")
    return Markup("{}<code>{}</code>").format(advice, program + words) if program else escape(advice)


def schedule_in_words(dag: DagRecord) -> str:
    if not dag.spec.assets:
        return _times_in_words(dag)
    on_assets = _("On updates of {assets}", assets=in_words(dag.spec.assets))
    return on_assets if dag.spec.schedule == Named("never") else f"{_times_in_words(dag)} · {on_assets}"


def _times_in_words(dag: DagRecord) -> str:
    match schedule := effective_schedule(dag.spec.schedule, dag.rules):
        case Cron():
            words = "; ".join(_cron(PRESETS.get(each.lower(), each)) for each in (schedule.expression, *schedule.also))
            zone = to_tzinfo(schedule.timezone)
            return words if str(zone) == str(viewer.current.get().zone) else f"{words} ({zone})"
        case Every(delta=float() | int() as seconds):
            return _("Every {span}", span=span(seconds, units=4))
        case Named("never"):
            return _("When triggered")
        case Named("once"):
            return _("Once")
        case Named("continuous"):
            return _("Continuously")
    return schedule_text(schedule, dag.rules)


def _cron(expression: str) -> str:
    if daily := re.fullmatch(r"(\d+) (\d+) \* \* \*", expression):  # the library would say only "At 06:00"
        return _("Daily at {time}", time=f"{daily[2]:0>2}:{daily[1]:0>2}")
    return cron_in_words(expression, viewer.current.get().language)


def _local_match(match: re.Match[str]) -> str:
    try:
        return local(datetime.fromisoformat(match[0]))
    except ValueError:
        return match[0]
