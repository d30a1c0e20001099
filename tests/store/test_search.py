"""The short cuts of searching task instances give what filtering and sorting them all would."""

import random
from datetime import timedelta

from slipstream.model.records import TaskRecord
from slipstream.model.states import TaskState
from slipstream.store import history, task_search, tasks
from slipstream.store.filters import Pattern
from slipstream.store.history import RunFilter
from slipstream.store.paging import Paging
from slipstream.store.task_search import TaskFilter, Trait

from simulation import task, utc

ODD = "100% 'odd' :池\\"
POOLS = {"d": {"a": ODD, "b": "default_pool"}, "e": {"a": "default_pool", "b": ODD}, "f": {"a": ODD, "b": ODD}}
POOLS |= {"g": {"a": "default_pool", "b": "default_pool"}, "h": {"a": ODD, "b": ODD}}
NOON = utc("2024-01-01T12:00")


def seconds(each):
    return (each.ended_at - each.started_at).total_seconds() if each.started_at and each.ended_at else None


FILTERS = [
    (TaskFilter(), lambda run, each: True),
    (TaskFilter(states=[TaskState.SUCCESS]), lambda run, each: each.state == "success"),
    (TaskFilter(states=[None, TaskState.FAILED]), lambda run, each: each.state in (None, "failed")),
    (TaskFilter(bounds={"start_date_gte": NOON}), lambda run, each: each.started_at and each.started_at >= NOON),
    (TaskFilter(bounds={"logical_date_lt": NOON}), lambda run, each: run.logical_date and run.logical_date < NOON),
    (TaskFilter(bounds={"updated_at_gt": NOON}), lambda run, each: (each.ended_at or each.started_at or NOON) > NOON),
    (TaskFilter(bounds={"duration_gte": 50.25}), lambda run, each: (seconds(each) or 0) >= 50.25),
    (TaskFilter(label=Pattern("1", "-")), lambda run, each: True),
    (TaskFilter(traits={"pool": Trait(["default_pool"])}), lambda run, each: POOLS[run.dag_id][each.task_id] != ODD),
    (
        TaskFilter(states=[TaskState.SUCCESS, None], traits={"pool": Trait([ODD])}),
        lambda run, each: POOLS[run.dag_id][each.task_id] == ODD and each.state in ("success", None),
    ),
]
ORDERS = {
    "start_date": lambda run, each: each.started_at,
    "logical_date": lambda run, each: run.logical_date,
    "duration": lambda run, each: seconds(each),
}


def test_every_filter_with_every_order(sim, monkeypatch):
    monkeypatch.setattr(task_search, "_FEW", 0)
    chance, every = random.Random(1), []
    for dag_id, pools in POOLS.items():
        sim.define(*(task(name, pool=pool) for name, pool in pools.items()), dag_id=dag_id, era=3)
        for hour in (None, *chance.sample(range(24), 3)):
            run = sim.trigger(dag_id, logical_date=None if hour is None else NOON.replace(hour=hour))
            for name in pools:
                each = TaskRecord(
                    run.id, name, chance.choice([None, *map(TaskState, ("success", "failed", "running"))])
                )
                each.started_at = each.state and NOON + timedelta(minutes=chance.randrange(-5, 5))
                if each.state in ("success", "failed"):
                    each.ended_at = each.started_at + timedelta(seconds=chance.randrange(200) / 2)
                every.append((run, each))
    with sim.site.db.write() as tx:
        tasks.add(tx, [each for _, each in every])
        for wanted, fits in FILTERS:
            fitting = [pair for pair in every if fits(*pair)]
            assert task_search.search_tasks(tx, RunFilter(), wanted, Paging()) == (fitting, len(fitting))
            for name, key in ORDERS.items():
                for sign, offset in (("", 0), ("-", 2), ("-", len(fitting) - 2)):
                    values = [key(*pair) for pair in fitting]
                    known = sorted((each for each in values if each is not None), reverse=bool(sign))
                    found, _ = task_search.search_tasks(tx, RunFilter(), wanted, Paging(4, offset, [sign + name]))
                    assert [key(*pair) for pair in found] == (known + [None] * values.count(None))[offset : offset + 4]
        assert history.search_runs(tx, RunFilter(run_id_like=Pattern("!|\\")), Paging()) == ([], 0)
