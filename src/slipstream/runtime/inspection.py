"""Looking through a loaded file, and its source, for what it needs and for the classic mistakes."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes

from slipstream.model.dag_folder import archived_sources, is_archive
from slipstream.model.errors import UserError
from slipstream.model.inspection import Awaited, Finding, Inspection
from slipstream.model.jobs import Footprint
from slipstream.runtime.loading import LoadedFile, summary
from slipstream.sdk.baseoperator import BaseOperator, as_list
from slipstream.sdk.dag import DAG
from slipstream.sdk.mapped import parameters_of

_INSTALL_HINT = re.compile(r"slipstream providers install ([\w.-]*\w)")
_CLOCK_CALLS = frozenset({"now", "utcnow", "today", "days_ago"})
_SHELL_FIELDS = {"BashOperator": "bash_command", "SSHOperator": "command"}
_HARMLESS_FILTERS = frozenset({"int", "float", "length", "quote", "urlencode"})
_SAFE_PARAM_TYPES = ("integer", "number", "boolean")


def inspect_file(loaded: LoadedFile, footprint: Footprint, seconds: float) -> Inspection:
    seen = _Seen()
    for error in loaded.errors:
        seen.providers += _INSTALL_HINT.findall(summary(error))
    for path, tree in _syntax_trees(loaded.fileloc, footprint):
        seen.read_source(tree, own=path == loaded.fileloc)
    for dag in loaded.dags.values():
        seen.read_dag(dag)
    return Inspection(
        seconds,
        tuple(sorted(set(seen.providers))),
        seen.variables,
        tuple(sorted(seen.connections)),
        tuple(seen.awaited),
        tuple(dict.fromkeys(seen.findings)),
    )


class _Seen:
    def __init__(self) -> None:
        self.providers: list[str] = []
        self.variables: dict[str, bool] = {}
        self.connections: set[str] = set()
        self.awaited: list[Awaited] = []
        self.findings: list[Finding] = []

    def read_source(self, tree: ast.AST, *, own: bool) -> None:
        """The source also shows what lies past the line at which loading failed, and inside tasks' functions."""
        for node in ast.walk(tree):
            match node:
                case ast.ImportFrom(module=str(module), level=0):
                    self._try_import(module, [each.name for each in node.names])
                case ast.Import():
                    for each in node.names:
                        self._try_import(each.name, [])
                case ast.Call(ast.Attribute(ast.Name("Variable") | ast.Attribute(attr="Variable"), "get")):
                    named = {each.arg: each.value for each in node.keywords}
                    if key := _literal(node.args[0] if node.args else named.get("key")):
                        self._need_variable(key, len(node.args) < 2 and not named.keys() & {"default", "default_var"})
                case ast.Call(ast.Attribute(attr="get_connection" | "get_hook"), [ast.Constant(str(conn_id))]):
                    self._need_connection(conn_id)
                case ast.keyword(str(name), ast.Constant(str(conn_id))) if name.endswith("conn_id"):
                    self._need_connection(conn_id)
                case ast.keyword("start_date", value):
                    self._check_start_date(value, own=own)
                case ast.Dict():
                    for name_node, item in zip(node.keys, node.values, strict=True):
                        if _literal(name_node) == "start_date":
                            self._check_start_date(item, own=own)

    def read_dag(self, dag: DAG) -> None:
        kinds = {getattr(task, "operator_class", type(task)) for task in dag.tasks}
        misplaced = dag.default_args.keys() & inspect.signature(DAG.__init__).parameters.keys()
        for name in sorted(misplaced.difference(parameters_of(BaseOperator), *map(parameters_of, kinds))):
            message = f"`{name}` in default_args does nothing: it is a setting of the DAG. Pass it to DAG(...)."
            self.findings.append(Finding("dag-setting-in-default-args", "warning", message, dag.dag_id))
        for task in dag.tasks:
            self._read_task(dag, task)

    def _read_task(self, dag: DAG, task: BaseOperator) -> None:
        kind = getattr(task, "operator_class", type(task))
        families = {each.__name__ for each in kind.__mro__}
        fields = {**vars(task), **getattr(task, "partial_kwargs", {})}
        for name, value in fields.items():
            if name.endswith("conn_id") and isinstance(value, str):
                self._need_connection(value)
        if "ExternalTaskSensor" in families and _is_plain(other := fields.get("external_dag_id")):
            delta = fields.get("execution_delta")
            back = None if fields.get("execution_date_fn") else delta.total_seconds() if delta else 0.0
            task_ids = tuple(filter(_is_plain, as_list(fields.get("external_task_ids"))))
            self.awaited.append(Awaited(dag.dag_id, task.task_id, str(other), task_ids, back))
        for name in as_list(kind.template_fields):
            for template in _templates(dag, fields.get(name), tuple(kind.template_ext)):
                self._read_template(template)
                if any(_SHELL_FIELDS.get(each) == name for each in families) and (given := _typed_in(template, task)):
                    message = (
                        f"Task {task.task_id!r} puts {given} into a shell command, so whoever triggers a run can run "
                        'any command. Pass it through env={"NAME": "{{ ... }}"} and write "$NAME".'
                    )
                    self.findings.append(Finding("conf-in-shell", "warning", message, dag.dag_id))

    def _read_template(self, template: nodes.Template) -> None:
        for node in template.find_all((nodes.Getattr, nodes.Getitem, nodes.Call)):
            match _path(node):
                case ["var", "value" | "json", key] if key != "get":
                    self._need_variable(key, True)
                case ["var", "value" | "json", "get", key] if isinstance(node, nodes.Call):
                    self._need_variable(key, len(node.args) + len(node.kwargs) < 2)
                case ["conn", conn_id] | ["conn", "get", conn_id] if conn_id != "get":
                    self._need_connection(conn_id)

    def _need_variable(self, key: str, required: bool) -> None:
        self.variables[key] = required or self.variables.get(key, False)

    def _need_connection(self, conn_id: str) -> None:
        if _is_plain(conn_id):
            self.connections.add(conn_id)

    def _try_import(self, module: str, names: list[str]) -> None:
        """Importing is the one test that also covers the old paths that lead to providers."""
        if module.startswith("airflow.") and not all(name in _names_in(module) for name in names or ["__name__"]):
            try:
                imported = __import__(module, fromlist=names or ["__name__"])
                for name in names:
                    getattr(imported, name, None)
            except Exception as error:
                self.providers += _INSTALL_HINT.findall(summary(error))

    def _check_start_date(self, value: ast.expr, *, own: bool) -> None:
        calls = (each.func for each in ast.walk(value) if isinstance(each, ast.Call))
        if any(getattr(each, "attr", getattr(each, "id", "")) in _CLOCK_CALLS for each in calls):
            message = (
                f"start_date is `{ast.unparse(value)}`, which moves each time the file is read: runs are skipped "
                "after a pause, and older ones lose their tasks. Give it a fixed date."
            )
            self.findings.append(Finding("moving-start-date", "warning", message, line=value.lineno if own else None))


def _syntax_trees(fileloc: str, footprint: Footprint) -> Iterator[tuple[str, ast.AST]]:
    """Of the file and of the local modules that it imported. One that cannot be read has an import error to say so."""
    sources: dict[str, bytes] = {}
    for path in dict.fromkeys((fileloc, *(each.name for each in footprint.inputs if each.name.endswith(".py")))):
        with suppress(OSError, UserError):
            sources |= archived_sources(path) if is_archive(path) else {path: Path(path).read_bytes()}
    for path, source in sources.items():
        with suppress(SyntaxError, ValueError, RecursionError):
            yield path, ast.parse(source)


def _names_in(module: str) -> Mapping[str, Any]:
    return getattr(sys.modules.get(module), "__dict__", {})


def _literal(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _is_plain(value: object) -> bool:
    return isinstance(value, str) and bool(value) and "{{" not in value


def _templates(dag: DAG, value: object, extensions: tuple[str, ...], depth: int = 8) -> Iterator[nodes.Template]:
    if isinstance(value, dict | list | tuple) and depth:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _templates(dag, item, extensions, depth - 1)
    elif isinstance(value, str) and ("{{" in value or "{%" in value or value.endswith(extensions)):
        environment = _environment_of(dag)
        with suppress(jinja2.TemplateError, OSError, ValueError):
            if value.endswith(extensions) and environment.loader:
                value = environment.loader.get_source(environment, value)[0]
        with suppress(jinja2.TemplateError):
            yield environment.parse(value)


@cache
def _environment_of(dag: DAG) -> jinja2.Environment:
    return dag.get_template_env()


def _path(node: nodes.Node) -> list[str]:
    """`a.b["c"].get("d")` is a, b, c, get, d. It is empty if the expression is anything else."""
    match node:
        case nodes.Name(name=name):
            return [name]
        case (
            nodes.Getattr(node=owner, attr=step)
            | nodes.Getitem(node=owner, arg=nodes.Const(value=str(step)))
            | nodes.Call(node=owner, args=[nodes.Const(value=str(step)), *_])
        ) if start := _path(owner):
            return [*start, step]
    return []


def _typed_in(template: nodes.Template, task: BaseOperator) -> str | None:
    """The first thing printed by the template that the person who triggers a run can choose freely."""
    pending: list[nodes.Node] = [each for output in template.find_all(nodes.Output) for each in output.nodes]
    while pending:
        node = pending.pop(0)
        match [step for step in _path(node) if step != "get"]:
            case ["dag_run", "conf", *_] as path:
                return ".".join(path)
            case ["params", name, *_] if _takes_any_text(task, name):
                return f"params.{name}, which a run's conf overrides,"
            case [] if isinstance(node, nodes.CondExpr):
                pending += filter(None, (node.expr1, node.expr2))
            case [] if not (isinstance(node, nodes.Filter) and node.name in _HARMLESS_FILTERS):
                pending += node.iter_child_nodes()
    return None


def _takes_any_text(task: BaseOperator, name: str) -> bool:
    """Only params of the DAG count: those that a task sets are constants to nearly everyone who writes them."""
    spec = task.dag.params.specs().get(name) if hasattr(task.dag.params, "specs") else None
    if spec is None:
        return False
    return not (spec.schema.get("type") in _SAFE_PARAM_TYPES or spec.schema.keys() & {"enum", "pattern", "const"})
