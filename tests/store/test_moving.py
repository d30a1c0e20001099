import os
import shutil
from contextlib import closing, nullcontext

import pytest
from sqlalchemy import select

from slipstream.actions import assets, moving, secrets
from slipstream.model.assets import AssetUpdate
from slipstream.model.errors import ConflictError
from slipstream.model.records import VariableRecord
from slipstream.model.sizes import MIB
from slipstream.store import copying, facts, xcoms
from slipstream.store.database import StorageError, database_at

from simulation import Simulation, task
from support import Home


@pytest.fixture
def source(home):
    sim = Simulation(home.path)
    sim.define(task("t"), *(task(f"Wide 数据 {number}", does_nothing=True) for number in range(600)))
    sim.pool("default_pool", 7)
    for _ in range(2):
        sim.trigger()
        sim.settle()
        sim.finish("t", xcoms={"return_value": '"é🙂"'})
    with sim.site.db.write() as tx:
        assets.record_updates(tx, [AssetUpdate("s3://a", "a", "{}", ("alias",))], sim.now)
    secrets.set_variables(sim.site, [VariableRecord("token", "marker")])
    yield sim
    sim.site.db.close()


def contents(db):
    with db.read() as tx:
        return {each.name: set(tx.execute(select(copying.as_stored(each)))) for each in copying.tables()}


def copy(site, url):
    with closing(database_at(url, site.settings.home, "The target")) as target:
        return moving.copy_to_server(site, target, lambda total: nullcontext(lambda *_: None))


def test_a_copy_is_whole_and_scheduling_goes_on_from_it(source, home, server, server_url):
    said = home.cli("db", "copy", "-", stdin=f"{server_url}\n").stdout
    assert "slipstream.key" in said and server.password not in said
    moved = Simulation(home.path, "2024-06-02", database__sql_alchemy_conn=server_url)
    with closing(moved.site.db):
        assert contents(moved.site.db) == contents(source.site.db)
        assert secrets.get_variable(moved.site, "token").value == "marker"
        moved.files = source.files
        run = moved.trigger()
        moved.drain()
        assert (run.id, moved.run(run).state) == (3, "success")
        before = contents(moved.site.db)
        with pytest.raises(ConflictError, match="already holds"):
            copy(source.site, server_url)
        assert contents(moved.site.db) == before


def test_a_copy_is_refused_while_a_scheduler_or_a_task_runs(source, postgresql):
    url, role = postgresql.new_database(), source.site.claim_role("scheduler")
    with pytest.raises(ConflictError, match="already running"):
        copy(source.site, url)
    os.close(role)
    source.trigger()
    source.settle()
    with pytest.raises(ConflictError, match="recorded as running"):
        copy(source.site, url)


def test_a_copy_that_fails_leaves_no_rows_and_can_be_repeated(source, mariadb):
    url, place = mariadb.new_database(), (source.runs()[0].id, "t", -1)
    with source.site.db.write() as tx:
        xcoms.put(tx, {place: {"large": "1" * 17 * MIB}}, source.now)
    with pytest.raises(StorageError, match="max_allowed_packet"):
        copy(source.site, url)
    with source.site.db.write() as tx:
        xcoms.clear(tx, [place])
    assert copy(source.site, url) == sum(map(len, contents(source.site.db).values()))


def test_a_backup_made_during_a_write_restores_what_was_committed_and_its_secrets(source, home, tmp_path):
    with source.site.db.write() as tx:
        facts.put(tx, "dags_folder", "not yet committed")
        before = contents(source.site.db)
        home.cli("db", "backup", tmp_path / "backup")
    files = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / "backup").iterdir()}
    assert files == {"slipstream.db": 0o600, "slipstream.key": 0o600}
    assert "already exists" in home.cli("db", "backup", tmp_path / "backup", status=1).stderr

    with closing(Home(tmp_path / "restored")) as restored:
        shutil.copytree(tmp_path / "backup", restored.path, dirs_exist_ok=True)
        assert contents(restored.site.db) == before
        assert secrets.get_variable(restored.site, "token").value == "marker"
        assert restored.read(lambda tx: tx.exec_driver_sql("PRAGMA journal_mode").scalar()) == "wal"
