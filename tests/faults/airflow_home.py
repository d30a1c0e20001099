"""What an Airflow would have left in the same home folder and database."""

import sqlite3
from contextlib import closing

_TABLES = ("alembic_version", "dag", "dag_run", "task_instance", "xcom")
_STATEMENTS = [
    statement
    for table in _TABLES
    for statement in (f"CREATE TABLE {table} (dag_id TEXT)", f"INSERT INTO {table} VALUES ('flow')")
]


def plant_files(home):
    (home / "airflow.cfg").write_text("[core]\nload_examples = False\n\n[webserver]\nexpose_config = False\n")
    log = home / "logs/dag_id=flow/run_id=run_0/task_id=plain/attempt=1.log"
    log.parent.mkdir(parents=True)
    log.write_text("Airflow wrote this.\n")
    with closing(sqlite3.connect(home / "airflow.db")) as database:
        database.executescript(";".join(_STATEMENTS))


def plant_tables(tx):
    for statement in _STATEMENTS:
        tx.exec_driver_sql(statement)


def files(home):
    paths = [home / "airflow.cfg", *home.glob("airflow.db*"), home / "logs", *(home / "logs").rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def tables(tx):
    """On PostgreSQL, where `xmin` changes even if a row is written back as it was."""
    return {table: tx.exec_driver_sql(f"SELECT xmin, * FROM {table}").all() for table in _TABLES}
