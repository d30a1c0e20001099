"""What the rest of Slipstream relies on, on every database."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest
from engine import test_promises as promises
from sqlalchemy import inspect

from slipstream.actions import assets as asset_actions
from slipstream.actions import secrets
from slipstream.model.assets import AssetRef, AssetUpdate
from slipstream.model.jobs import Footprint
from slipstream.model.records import VariableRecord
from slipstream.model.sizes import MAX_ID_LENGTH, MAX_URI_LENGTH, MIB
from slipstream.store import assets, dags, facts, gauges, history, migrate, overview, runs, xcoms
from slipstream.store.filters import Pattern
from slipstream.store.paging import Paging

from simulation import task, utc


def stored(db):
    with db.read() as tx:
        return facts.get(tx, "dags_folder")


def test_a_reader_sees_one_moment_and_holds_up_no_writer(sim):
    db = sim.site.db
    with db.read() as reader:
        assert facts.get(reader, "dags_folder") is None
        with db.write() as writer:
            facts.put(writer, "dags_folder", "new")
        assert facts.get(reader, "dags_folder") is None
    assert stored(db) == "new"


def test_writers_take_turns_and_see_what_came_before(sim):
    db, start = sim.site.db, threading.Barrier(4)

    def count(_):
        start.wait()
        for _ in range(15):
            with db.write() as tx:
                facts.put(tx, "dags_folder", str(int(facts.get(tx, "dags_folder") or 0) + 1))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count, range(4)))
    assert stored(db) == "60"


def test_a_failed_write_and_a_draft_leave_nothing_and_give_up_their_turn(sim):
    db = sim.site.db
    with pytest.raises(KeyError), db.write() as tx:
        facts.put(tx, "dags_folder", "failed")
        raise KeyError
    with db.draft() as tx:
        assert facts.get(tx, "dags_folder") is None
        facts.put(tx, "dags_folder", "drafted")
    with db.read(), db.write() as tx:  # so that it is on another connection
        assert facts.get(tx, "dags_folder") is None


def test_ids_keep_their_case_accents_trailing_spaces_and_script(sim):
    names = ["a", "A", "á", "a ", "ß", "ss", "数据", "🙂", "🙃", "🙂" * MAX_ID_LENGTH, "100%_\\'"]
    secrets.set_variables(sim.site, [VariableRecord(name, name) for name in names])
    assert [secrets.get_variable(sim.site, name).value for name in names] == names
    sim.define(task("t"))
    for name in names:
        sim.trigger(run_id=name)
    with sim.site.db.read() as tx:
        found, _ = history.search_runs(tx, history.RunFilter(), Paging(order_by=["run_id"]))
    assert [run.run_id for run in found] == sorted(names)


def test_a_refused_duplicate_leaves_the_transaction_usable(sim):
    sim.define(task("t"))
    run = sim.trigger()
    with sim.site.db.write() as tx:
        assert not runs.add(tx, run)
        facts.put(tx, "dags_folder", "after")
    assert (len(sim.runs()), stored(sim.site.db)) == (1, "after")


@pytest.mark.parametrize("moment", ["1900-01-01T00:00:00.000001", "2100-12-31T23:59:59.999999"])
def test_times_keep_their_microseconds(sim, moment):
    sim.define(task("t"))
    assert sim.run(sim.trigger(logical_date=utc(moment))).logical_date == utc(moment)


def test_long_paths_and_uris_that_differ_only_at_the_end_stay_apart(sim):
    stem = "".join(chr(0x4E00 + byte) for byte in os.urandom(MAX_URI_LENGTH - 1))  # so that it does not compress
    with sim.site.db.write() as tx:
        for name in (f"{stem}a", f"{stem}b", f"{stem}a"):
            dags.put_file(tx, dags.FileRecord(name, None, Footprint(), sim.now))
            asset_actions.record_updates(tx, [AssetUpdate(name, name, "{}", (name,))], sim.now)
        assert [file.fileloc[-1] for file in dags.files(tx)] == ["a", "b"]
        assert assets.count_events(tx, AssetRef("uri", f"{stem}a")) == 2
        assert assets.count_events(tx, AssetRef("alias", f"{stem}b")) == 1


def test_large_results_and_awkward_reasons_are_committed(sim):
    sim.define(task("large"), task("awkward"))
    run = sim.trigger()
    sim.settle()
    value = json.dumps("\0é'\\" * (MIB // 4))
    sim.end("large", xcoms={"return_value": value}, peak_memory=2**40)
    sim.finish("awkward", "failed", reason="before\0after %s %(x)s :name")
    assert sim.states(run) == {"large": "success", "awkward": "failed"}
    [reason] = [each.reason for each in sim.tasks(run) if each.task_id == "awkward"]
    assert reason.replace("␀", "\0") == "before\0after %s %(x)s :name"
    with sim.site.db.write() as tx:
        assert xcoms.of_task(tx, run.id, "large") == {"return_value": value}
        xcoms.put(tx, {(run.id, "large", -1): {"return_value": '"é"'}}, sim.now)
        assert [entry.size for entry in history.xcom_entries(tx, run.id, "large", None)] == [3]


def test_summaries_have_the_same_values_and_types(sim):
    names = [f"task_{number:03}_{'x' * 20}" for number in range(60)]  # more than MySQL joins into one text by default
    sim.pool("narrow", 4)
    sim.define(*(task(name, pool="narrow", pool_slots=2) for name in names))
    run = sim.trigger()
    sim.settle()
    with sim.site.db.read() as tx:
        assert json.dumps(overview.running_slots(tx)) == '{"narrow": 4}'
        by_state = overview.tasks_by_state(tx, run.id)
        assert sorted(by_state["running"] + by_state["scheduled"]) == names
        assert list(overview.daily_states(tx, "d", utc("2024-01-01"), sim.now + timedelta(1))) == [
            ("2024-06-01", "running", 1)
        ]
        assert [entry.last_state for entry in overview.dag_entries(tx)] == ["running"]
        assert (gauges.unfinished_tasks(tx)["scheduled"], gauges.dags(tx)["active"]) == (58, 1)
        assert history.search_runs(tx, history.RunFilter(run_id_like=Pattern("MANUAL")), Paging())[1] == 1


def test_the_migrations_give_the_schema_of_a_fresh_install(empty):
    def layout(create):
        with empty.write() as tx:
            create(tx)
            found = inspect(tx)
            parts = (found.get_multi_columns, found.get_multi_indexes, found.get_multi_foreign_keys)
            described = [
                {table: sorted(repr(_plain(each)) for each in entries) for table, entries in part().items()}
                for part in (*parts, found.get_multi_unique_constraints)
            ]
        assert migrate.is_current(empty)
        with empty.write() as tx:
            migrate.drop_everything(tx)
        return described

    assert layout(migrate.replay_migrations) == layout(migrate.migrate)


def _plain(entry):
    return {**entry, "dialect_options": {key: str(value) for key, value in entry.get("dialect_options", {}).items()}}


def test_airflows_tables_in_the_same_database_survive_a_reset(empty, home, url):
    with empty.write() as tx:
        for name in ("dag_run", "alembic_version", "slipstreams"):
            tx.exec_driver_sql(f"CREATE TABLE {name} (id INTEGER)")
            tx.exec_driver_sql(f"INSERT INTO {name} VALUES (7)")
    home.configure(database__sql_alchemy_conn=url)
    secrets.set_variables(home.site, [VariableRecord("a", "b")])
    home.site.reset()
    with empty.read() as tx:
        left = {name: tx.exec_driver_sql(f"SELECT id FROM {name}").all() for name in inspect(tx).get_table_names()}
    assert left == {"dag_run": [(7,)], "alembic_version": [(7,)], "slipstreams": [(7,)]}


@pytest.mark.parametrize("seed", [100, 101])
def test_promises_hold_on_servers_too(simulate, server_url, seed):
    promises.test_promises_hold_whatever_happens(partial(simulate, database__sql_alchemy_conn=server_url), seed)
