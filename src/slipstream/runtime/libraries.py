"""The libraries that a DAG file's tasks will import when they run, so that a warm parent can hold those too.

This only saves time. It names libraries that are known to be safe to import early and to fork with.
"""

import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from slipstream.runtime.sources import INSTALLED

_PROVIDER = "airflow.providers"
_SQL_HOOKS = ("postgres.hooks.postgres", "mysql.hooks.mysql", "sqlite.hooks.sqlite", "microsoft.mssql.hooks.mssql")
_IMPORT_IN_FUNCTION = re.compile(
    rb"^[ \t]+(?:from|import) +(pandas|numpy|requests|boto3|psycopg2|sqlalchemy"
    rb"|airflow\.providers\.(?:postgres|mysql|sqlite|common\.sql|http|amazon\.aws|ssh|sftp|slack)\.hooks\.\w+)\b",
    re.MULTILINE,
)
_SETS_ENVIRONMENT = re.compile(rb"environ(\[[^]]*\] *=[^=]|\.(update|setdefault))|putenv|sys\.path")


def imported_by_tasks(sources: Collection[bytes]) -> list[str]:
    if any(map(_SETS_ENVIRONMENT.search, sources)):  # a library may read it while being imported
        return []
    names = {name.decode() for source in sources for name in _IMPORT_IN_FUNCTION.findall(source)}
    return sorted(filter(_is_installed, names))


def needed_by_providers(libraries: Collection[str]) -> Iterator[str]:
    """The SQL operators find their hook only once they have read the Connection."""
    if any(name.startswith((_PROVIDER, "slipstream.sdk.providers.")) for name in libraries):
        yield "slipstream.sdk.providers.discovered"
    if {f"{_PROVIDER}.common.sql.operators.sql", f"{_PROVIDER}.common.sql.sensors.sql"} & sys.modules.keys():
        yield from filter(_is_installed, (f"{_PROVIDER}.{hook}" for hook in _SQL_HOOKS))


def _is_installed(module: str) -> bool:
    """Without importing it, or the packages above it."""
    places = (Path(folder, *module.split(".")) for folder in sys.path if f"{folder}/".startswith(INSTALLED))
    return any(place.is_dir() or place.with_suffix(".py").exists() for place in places)
