import sqlite3
from contextlib import closing

import pytest

from slipstream.actions import secrets
from slipstream.actions.site import Site
from slipstream.model.errors import UserError
from slipstream.model.records import VariableRecord
from slipstream.model.settings import Settings
from slipstream.store import migrate
from slipstream.store.backends.sqlite import Sqlite


def layout(path):
    with closing(sqlite3.connect(path)) as raw:
        found = {}
        for name, without_rowid in raw.execute("SELECT name, wr FROM pragma_table_list WHERE name LIKE 'slipstream%'"):
            indexes = {
                (unique, partial, *(row[2] for row in raw.execute(f"PRAGMA index_info('{index}')")))
                for _, index, unique, _, partial in raw.execute(f"PRAGMA index_list('{name}')").fetchall()
            }
            columns = {row[1:] for row in raw.execute(f"PRAGMA table_info('{name}')")}
            keys = {row[2:] for row in raw.execute(f"PRAGMA foreign_key_list('{name}')")}
            found[name] = without_rowid, columns, indexes, keys
        return found


def test_replaying_the_migrations_gives_the_schema_of_a_fresh_install(home, tmp_path):
    replayed = Sqlite(tmp_path / "replayed.db")
    replayed.prepare()
    with replayed.write() as tx:
        migrate.replay_migrations(tx)
    assert migrate.is_current(replayed)
    replayed.close()
    assert layout(replayed.path) == layout(home.site.db.path)


def test_a_database_of_a_newer_release_is_refused(home):
    with home.site.db.write() as tx:
        tx.exec_driver_sql("UPDATE slipstream_version SET version_num = '9999'")
    assert "newer Slipstream" in home.cli("pools", "list", status=1).stderr


def test_commits_are_durable(home):
    with home.site.db.read() as tx:
        assert [tx.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("journal_mode", "synchronous")] == ["wal", 2]


def test_a_file_that_is_no_database_is_named(home):
    (home.path / "slipstream.db").write_text("not a database, " * 100)
    assert "slipstream.db: file is not a database" in home.cli("dags", "list", status=1).stderr


def test_airflows_own_files_are_left_untouched(home):
    with closing(sqlite3.connect(home.path / "airflow.db")) as raw:
        raw.execute("CREATE TABLE dag (dag_id)")
    (home.path / "airflow.cfg").write_text(f"[database]\nsql_alchemy_conn = sqlite:///{home.path}/airflow.db\n")
    before = {name: (home.path / name).read_bytes() for name in ("airflow.db", "airflow.cfg")}
    home.cli("variables", "set", "a", "b")
    home.cli("db", "reset", "--yes")
    assert {name: (home.path / name).read_bytes() for name in before} == before


def test_secrets_are_encrypted_at_rest_under_a_private_key(home):
    home.cli("variables", "set", "plain_name", "marker-one")
    home.cli("connections", "add", "db", "--conn-uri", "postgres://ann:marker-two@host/db?token=marker-three")
    stored = b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())
    assert b"marker" not in stored
    assert (home.path / "slipstream.key").stat().st_mode & 0o077 == 0


def test_a_lost_key_is_explained(home):
    secrets.set_variables(home.site, [VariableRecord("a", "1")])
    (home.path / "slipstream.key").unlink()
    site = Site.open(Settings(home.env))
    with pytest.raises(UserError, match="Variable 'a' cannot be decrypted"):
        secrets.get_variable(site, "a")
    site.db.close()
