from slipstream.actions import rerun
from slipstream.actions.rerun import Selection
from slipstream.engine.limits import Claim, Limits, Ticket
from slipstream.model.records import PoolRecord

from simulation import task


def test_a_saturated_pool_of_urgent_tasks_does_not_starve_another_pool(simulate, era):
    sim = simulate(core__parallelism=200)
    sim.pool("busy", 20)
    sim.pool("quiet", 100)
    urgent = [task(f"high{n}", pool="busy", priority=100) for n in range(1000)]
    sim.define(*urgent, *(task(f"low{n}", pool="quiet") for n in range(100)), era=era, max_active_tasks=5000)
    sim.trigger()
    sim.settle()
    assert [sum(job.pool == name for job in sim.live.values()) for name in ("busy", "quiet")] == [20, 100]


def test_a_task_that_no_pool_can_hold_says_so_at_once_and_starts_when_one_can(simulate, era):
    sim = simulate(core__parallelism=1)
    sim.pool("narrow", 2)
    sim.define(
        task("hog", priority=9), task("wide", pool="narrow", pool_slots=3), task("lost", pool="nowhere"), era=era
    )
    run = sim.trigger()
    sim.settle()
    assert "Needs 3 of the slots of pool 'narrow', which has only 2" in sim.why(run, "wide")
    assert "'nowhere' does not exist" in sim.why(run, "lost")

    sim.pool("narrow", 3)
    sim.pool("nowhere", 1)
    sim.drain()
    assert sim.run(run).state == "success"


def test_tasks_behind_one_limit_are_not_looked_at_when_others_start():
    explained = []
    limits = Limits(32, lambda item, reason: explained.append(item))
    limits.set_pools([PoolRecord("default_pool", -1)])
    for number in range(5000):
        limits.enqueue(Ticket((0, number), "blocked", (Claim(("max_active_tasks", "big"), limit=1),)))
    for ticket in limits.admit():
        limits.take(ticket.claims)
    explained.clear()

    limits.enqueue(Ticket((1, 0), "other", (Claim(("max_active_tasks", "small"), limit=1),)))
    assert [ticket.item for ticket in limits.admit()] == ["other"]
    assert "blocked" not in explained


def test_another_dag_starts_while_thousands_wait_on_one_dags_limit(sim, era):
    sim.define(*(task(f"t{n}", priority=9) for n in range(3000)), dag_id="big", era=era, max_active_tasks=2)
    sim.define(task("solo"), dag_id="small", era=era)
    big = sim.trigger("big")
    sim.settle()
    sim.trigger("small")
    sim.step()
    assert sim.running == ["solo", "t0", "t1"]
    assert sim.why(big, "t2999") == "Waits for other tasks to end: max_active_tasks is 2."


def test_max_active_tasks_is_per_dag_in_airflow_2_and_per_run_in_3(sim, era):
    sim.define(task("a"), task("b"), era=era, max_active_tasks=1)
    sim.trigger()
    sim.trigger()
    sim.settle()
    assert len(sim.live) == {2: 1, 3: 2}[era]


def test_a_pool_serves_by_priority_and_lets_small_tasks_pass_one_that_does_not_fit(sim):
    sim.pool("p", 3)
    sizes = {"first": (9, 2), "too_big": (8, 2), "small": (1, 1), "last": (0, 1)}
    sim.define(*(task(name, pool="p", priority=rank, pool_slots=slots) for name, (rank, slots) in sizes.items()))
    sim.trigger()
    sim.settle()
    assert sim.running == ["first", "small"]
    sim.finish("first")
    assert sim.running == ["small", "too_big"]


def test_a_cleared_task_keeps_its_slot_until_its_process_is_gone(sim):
    sim.pool("one", 1)
    sim.define(task("a", pool="one", priority=2), task("b", pool="one"))
    run = sim.trigger()
    sim.settle()
    [first] = sim.live.values()
    rerun.clear(sim.site, Selection("d", ["a"]), now=sim.now)
    sim.restart()
    sim.settle()
    assert list(sim.live) == list(sim.stops) == [first.id]

    sim.finish(first, "success", xcoms={"return_value": "1"})
    [second] = sim.live.values()
    assert (second.task.task_id, second.task.try_number) == ("a", 2)
    assert sim.states(run) == {"a": "running", "b": "scheduled"}
