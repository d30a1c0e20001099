"""What a DAG file's own text proves about the Airflow that it was written for."""

import ast
import linecache
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from slipstream.model.dag import Era

_ONLY_IN_3 = re.compile(r"airflow\.sdk\b")
_FROM_1_10 = re.compile(
    r"airflow\.(contrib\b|(operators|hooks|sensors)\.(\w+_(operator|hook|sensor)\b|[A-Z]\w+$)|utils\.decorators\.apply_defaults)"
)
_REMOVED_IN_3 = re.compile(r"airflow\.(operators\.(dummy|subdag)\b|utils\.dates\.days_ago|datasets\b|Dataset$)")


class Proof(NamedTuple):
    era: Era | None = None
    reason: str = ""
    from_1_10: bool = False


def prove_era(paths: Iterable[str]) -> Proof:
    """The first file that proves anything decides."""
    for path in paths:
        names = list(_imports(path))
        oldest = any(map(_FROM_1_10.match, names))
        if name := next(filter(_ONLY_IN_3.match, names), None):
            return Proof(3, f"it imports {name}", oldest)
        if name := next((name for name in names if _FROM_1_10.match(name) or _REMOVED_IN_3.match(name)), None):
            return Proof(2, f"it imports {name}, which Airflow 3 removed", oldest)
    return Proof()


def _imports(path: str) -> Iterator[str]:
    """Only those at the top level: one under `try` or `if` is how a file serves several versions."""
    try:
        module = ast.parse("".join(linecache.getlines(path)) if ".zip/" in path.lower() else Path(path).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for statement in module.body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and not statement.level:
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)
