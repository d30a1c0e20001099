"""Unpausing from now on, and the next run that lists show."""

from datetime import UTC, datetime, timedelta

import pytest

from slipstream.actions import catalog, catchup
from slipstream.engine.new_runs import upcoming
from slipstream.model.dag import Cron, DagSpec, Every, ParsedDag, Window
from slipstream.model.jobs import ParseResult
from slipstream.web import facts

START = datetime(2020, 1, 1, 6, tzinfo=UTC)
NOW = datetime(2024, 3, 10, 12, tzinfo=UTC)


def store(home, schedule, era, *, catches_up=True):
    spec = DagSpec("d", schedule, window=Window(START), catchup=catches_up, looks_like=era)
    with home.site.db.write() as tx:
        catalog.record_parse(tx, home.site.settings, ParseResult("", "d.py", (ParsedDag(spec, "v", ()),)), NOW)
    return home.dag("d")


@pytest.mark.parametrize("era", [2, 3])
@pytest.mark.parametrize("schedule", [Cron("0 6 * * 1"), Every(86400.0 * 5), Every({"months": 1})], ids=str)
def test_from_now_on_goes_on_with_the_run_that_catching_up_would_reach(home, schedule, era):
    expected = next(run for run in upcoming(store(home, schedule, era), NOW) if run.end > NOW)
    catchup.unpause_from_now(home.site, "d", NOW)
    dag = home.dag("d")
    assert not dag.paused and next(upcoming(dag, NOW)) == expected


@pytest.mark.parametrize("era", [2, 3])
@pytest.mark.parametrize("catches_up", [True, False])
def test_the_remembered_next_run_is_never_stale(home, era, catches_up):
    for expression in ("0 6 * * *", "0 * * * *"):
        dag = store(home, Cron(expression), era, catches_up=catches_up)
        for now in (START - timedelta(days=1), START, NOW, NOW + timedelta(hours=1), NOW + timedelta(days=3)):
            assert facts.next_run(dag, now) == next(upcoming(dag, now))
