"""Extra links. They are the user's code, so they are worked out beside the task, and the web server gets only text."""

import inspect
from contextlib import suppress
from typing import Any

from slipstream.model.links import is_showable
from slipstream.runtime.callbacks import log
from slipstream.runtime.loading import summary
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.taskinstance import TaskInstance


def links_of(task: BaseOperator) -> dict[str, Any]:
    """By name. A property that gives them may need fields that only a rendered or unmapped task has."""
    with suppress(Exception):
        given = task.operator_extra_links or getattr(task, "operator_class", task).operator_extra_links
        return {str(link.name): link for link in given}
    return {}


def urls_of(ti: TaskInstance) -> dict[str, str] | None:
    """A link that fails is left out, and does not fail the task."""
    urls = {}
    for name, link in links_of(ti.task).items():
        try:
            url = _url(link, ti)
        except Exception as error:
            log.warning("The link %r is left out: %s", name, summary(error))
            continue
        if is_showable(url):
            urls[name] = url.encode(errors="replace").decode()
        elif url:
            log.warning("The link %r is left out: it is no http, https or mailto URL.", name)
    return urls or None


def _url(link: Any, ti: TaskInstance) -> Any:
    if "ti_key" in inspect.signature(link.get_link).parameters:
        return link.get_link(ti.task, ti_key=ti.key)
    return link.get_link(ti.task, ti.execution_date)  # as before Airflow 2.3
