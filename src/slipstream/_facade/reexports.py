"""Names that a module of Airflow's has only because it imports them. Editors offer such paths, so DAGs use them."""

from functools import cache
from pathlib import Path


def home_of(module: str, name: str) -> str | None:
    return None if name.startswith("_") else _table().get((module, name))


@cache
def _table() -> dict[tuple[str, str], str]:
    lines = Path(__file__).with_name("reexports.txt").read_text(encoding="utf-8").splitlines()
    rows = (line.split() for line in lines if line and not line.startswith("#"))
    return {(f"airflow.{path}", name): home for name, home, *paths in rows for path in paths}
