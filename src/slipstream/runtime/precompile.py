"""Compiling a file's templates in its parent, once for all the attempts that share it."""

import time
from collections.abc import Iterable
from contextlib import suppress

from slipstream.sdk.dag import DAG
from slipstream.sdk.template_pieces import Pieces


def compile_templates(dags: Iterable[DAG], seconds: float) -> None:
    """As many as there is time for, since attempts are waiting. A task compiles the rest of its own."""
    deadline = time.monotonic() + seconds
    for dag in filter(_has_usual_templates, dags):
        dag.template_pieces = pieces = Pieces(dag.get_template_env)
        for task in dag.task_dict.values():
            if time.monotonic() > deadline:
                return
            fields = vars(task).get("partial_kwargs") or vars(task)  # not getattr: a property is the task's to run
            with suppress(Exception):  # whatever it is, the task meets it too
                pieces.add([fields.get(name) for name in getattr(task, "operator_class", task).template_fields])


def _has_usual_templates(dag: DAG) -> bool:
    """Jinja calls a filter of a constant as it compiles, and the DAG's own must be called by each task."""
    customised = dag.jinja_environment_kwargs or dag.render_template_as_native_obj or dag.user_defined_filters
    return not customised and type(dag).get_template_env is DAG.get_template_env
