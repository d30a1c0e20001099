"""What the first release stored opens whole."""

from datetime import datetime

from sqlalchemy import MetaData, insert, select

from slipstream.store import migrate, tasks

from simulation import utc

AT = datetime(2024, 1, 1)
RUN = {"dag_id": "d", "run_id": "r", "run_type": "manual", "state": "running", "run_after": AT, "queued_at": AT}
TRY = {"run": 1, "task_id": "任务", "map_index": -1, "try_number": 1, "leg": 0, "state": "failed", "started_at": AT}
ROWS = {
    "dag": {
        "dag_id": "d",
        "fileloc": "/d.py",
        "spec": "{}",
        "version": "v",
        "rules": "{}",
        "status": "active",
        "paused": False,
    },
    "run": {**RUN, "id": 1, "version": "v", "conf": "{}", "clear_number": 0, "missed": "[]"},
    "task": {**TRY, "max_tries": 0, "reason": "It broke."},
    "attempt": {**TRY, "id": "a", "dag_id": "d", "pool": "p", "pool_slots": 1, "worker": "w", "rendered": '{"a": "b"}'},
}


def test_a_database_of_the_first_schema_keeps_every_row(empty):
    first = MetaData()
    with empty.write() as tx:
        migrate.replay_migrations(tx, "0001")
        first.reflect(tx)
        stored = [first.tables[f"slipstream_{name}"] for name in ROWS]
        for table, row in zip(stored, ROWS.values(), strict=True):
            tx.execute(insert(table), row)
        before = [tx.execute(select(table)).all() for table in stored]
    for _ in range(2):  # the second time as after a migration that was cut short, on a server that commits each step
        with empty.write() as tx:
            tx.exec_driver_sql("UPDATE slipstream_version SET version_num = '0001'")
            migrate.migrate(tx)
        assert migrate.is_current(empty)
    with empty.read() as tx:
        assert [tx.execute(select(table)).all() for table in stored] == before
        (task,), (attempt,) = tasks.of_run(tx, 1), tasks.attempts_of(tx, 1, "任务")
    assert (task.reason, task.started_at, task.blocker) == ("It broke.", utc("2024-01-01"), None)
    assert (attempt.rendered, attempt.links) == ({"a": "b"}, None)
