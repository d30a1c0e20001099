"""Which driver PostgresHook uses.

The provider takes psycopg 3 wherever it finds SQLAlchemy 2, which Airflow 2 never had. The drivers differ: psycopg 3
rejects `IN %(ids)s` with a tuple, and returns the first result of several statements where psycopg2 returns the last.
"""

from types import ModuleType

from slipstream.sdk.context import get_current_context
from slipstream.sdk.exceptions import AirflowException


class _UnderAirflow3Rules:
    def __bool__(self) -> bool:
        try:
            return bool(get_current_context()["dag"].rules.era == 3)
        except (AirflowException, RuntimeError):  # no task is running
            return False


def choose_by_rules(hook_module: ModuleType) -> None:
    """The hook reads its flag at each call, so one warm parent can serve DAGs of both eras."""
    names = vars(hook_module)
    if names.get("USE_PSYCOPG3") and names.get("ppg2_connect"):
        names["USE_PSYCOPG3"] = _UnderAirflow3Rules()
