"""Where Airflow put a run's logs. Each run names the template that was in force when it was made."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from slipstream.model.records import UNMAPPED, RunRecord

# Templates compare these, so they are numbers until the path is made.
_INDEX, _TRY = 918273645001, 918273645002


def log_pattern(folder: Path, template: str | None, run: RunRecord, *, mapped: bool) -> str | None:
    """None if the template needs more than the names and dates, or leads out of the folder."""
    names = {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": "<task_id>", "try_number": _TRY}
    date = run.date.isoformat()
    with suppress(Exception):  # it is someone's template, and the history is worth having without its logs
        if template and "{{" in template:
            ti = SimpleNamespace(**names, map_index=_INDEX if mapped else UNMAPPED)
            path = _compiled(template).render(ti=ti, ts=date, try_number=_TRY, log_position="")
        else:
            path = (template or "").format(**names, execution_date=date, logical_date=date)
        if path and not path.startswith("/") and ".." not in path.split("/"):
            return f"{folder}/{path}".replace(str(_INDEX), "<map_index>").replace(str(_TRY), "<try_number>")
    return None


@cache
def _compiled(template: str) -> Template:
    return ImmutableSandboxedEnvironment(undefined=StrictUndefined).from_string(template)
