"""The time between two moments, which each database writes in its own way."""

from typing import Any

from sqlalchemy import Double
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_FORMS = {
    "sqlite": "round((julianday({end}) - julianday({start})) * 86400, 3)",
    "postgresql": "extract(epoch FROM {end} - {start})",
    "mysql": "(timestampdiff(MICROSECOND, {start}, {end}) * 1e-6)",
}


class SecondsBetween(FunctionElement[float]):
    """Takes the start and the end."""

    type = Double()
    inherit_cache = True


@compiles(SecondsBetween)
def _in_sql(element: SecondsBetween, compiler: SQLCompiler, **options: Any) -> str:
    start, end = (compiler.process(each, **options) for each in element.clauses)
    return _FORMS.get(compiler.dialect.name, _FORMS["sqlite"]).format(start=start, end=end)
