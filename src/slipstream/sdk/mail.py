"""Mail about a task that failed, or will be retried."""

import logging
from html import escape
from typing import TYPE_CHECKING, Any

from slipstream.model.states import TaskState
from slipstream.sdk import port
from slipstream.sdk.log import redact
from slipstream.sdk.templates import make_environment

if TYPE_CHECKING:
    from slipstream.sdk.baseoperator import BaseOperator
    from slipstream.sdk.taskinstance import TaskInstance

log = logging.getLogger("airflow.task")

_SUBJECT = "Airflow alert: {{ ti }}"  # as it has always been, for people's mail filters
_BODY = """\
<p>Task <b>{{ ti.task_id | e }}</b> of <b>{{ ti.dag_id | e }}</b> failed in run {{ ti.run_id | e }},
on try {{ try_number }} of {{ max_tries + 1 }}.
{% if ti.state == "up_for_retry" %} It will be tried again.{% endif %}</p>
<p><code>{{ exception_html }}</code></p>
<p><a href="{{ ti.log_url | e }}">Its log</a>, from {{ ti.hostname | e }}</p>
"""


def wants_mail(task: "BaseOperator", state: TaskState | None) -> bool:
    if state is TaskState.FAILED:
        return bool(task.email and task.email_on_failure)
    return bool(state is TaskState.UP_FOR_RETRY and task.email and task.email_on_retry)


def mail_about(ti: "TaskInstance", context: Any, state: TaskState | None) -> None:
    """The error is `context["exception"]`. Mail that cannot be sent is logged, and changes nothing."""
    from slipstream.sdk.smtp import send_email

    if not wants_mail(ti.task, state):
        return
    try:
        # Hidden before it is escaped, which would change how a secret looks.
        error = redact(str(context.get("exception") or ""))
        context.update(
            exception_html=escape(error).replace("\n", "<br>"), try_number=ti.try_number, max_tries=ti.max_tries
        )
        subject = _render(ti, context, "subject_template", _SUBJECT)
        send_email(ti.task.email, subject, _render(ti, context, "html_content_template", _BODY))
    except Exception as problem:
        log.error("The mail about this try could not be sent: %s", problem)


def _render(ti: "TaskInstance", context: Any, setting: str, usual: str) -> str:
    environment, settings = ti.task.dag.get_template_env(native=False), port.settings()
    if settings.text("email", setting):
        try:
            own = settings.path("email", setting).read_text(encoding="utf-8-sig")
            return str(redact(ti.task.render_template(f"{own} ", context, environment)))
        except Exception as problem:  # the alert matters more than its looks
            log.warning("[email] %s cannot be used, so the usual text is sent: %s", setting, problem)
    return str(ti.task.render_template(usual, context, make_environment()))
