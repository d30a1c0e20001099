"""Random DAGs, outcomes, actions and crashes, against what Slipstream promises."""

import random
from collections import Counter
from datetime import timedelta

import pytest

from slipstream.actions import dags, rerun
from slipstream.actions.rerun import Selection
from slipstream.model.dag import Cron, Window
from slipstream.model.states import FAILED, FINISHED, RUN_FINISHED, SUCCEEDED, RunState, TaskState, TriggerRule

from simulation import task

POOLS = {"small": 2, "large": 5, "default_pool": 128}
PARALLELISM = 6
RULES = [TriggerRule.ALL_SUCCESS] * 8 + [rule for rule in TriggerRule if rule is not TriggerRule.ALL_DONE_SETUP_SUCCESS]


def random_tasks(rng, *, with_past):
    names = [f"t{number}" for number in range(rng.randint(1, 8))]
    return [
        task(
            name,
            *(later for later in names[index + 1 :] if rng.random() < 0.35),
            trigger_rule=rng.choice(RULES),
            retries=rng.choice([0, 0, 2]),
            retry_delay=rng.choice([0.0, 600.0]),
            pool=rng.choice(list(POOLS)),
            pool_slots=rng.choice([1, 1, 2]),
            priority=rng.randint(0, 3),
            max_active_per_dag=rng.choice([None, None, 1]),
            depends_on_past=with_past and rng.random() < 0.3,
            does_nothing=rng.random() < 0.15,
        )
        for index, name in enumerate(names)
    ]


class Story:
    def __init__(self, sim, seed):
        self.sim, self.rng = sim, random.Random(seed)
        self.start, self.dags, self.triggered = sim.now, {}, []
        self.may_rerun, self.succeeded, self.seen = set(), set(), 0
        for name, slots in POOLS.items():
            sim.pool(name, slots)
        for dag_id in ("a", "b"):
            settings = {
                "era": self.rng.choice([2, 3]),
                "max_active_runs": self.rng.randint(1, 3),
                "max_active_tasks": self.rng.randint(1, 4),
            }
            tasks = random_tasks(self.rng, with_past=self.rng.random() < 0.4)
            self.dags[dag_id] = settings, {each.task_id: each for each in tasks}
            window = Window(sim.now, sim.now + timedelta(hours=5))
            sim.define(*tasks, dag_id=dag_id, schedule=Cron("0 * * * *"), window=window, catchup=True, **settings)

    def act(self):
        sim, rng = self.sim, self.rng
        dag_id, roll = rng.choice(list(self.dags)), rng.random()
        runs = sim.runs(dag_id)
        selection = runs and Selection(
            dag_id,
            [rng.choice(list(self.dags[dag_id][1]))],
            downstream=rng.random() < 0.5,
            run_id=rng.choice(runs).run_id,
        )
        if roll < 0.55 and sim.live:
            state = rng.choice(["success"] * 5 + ["failed", "failed", "skipped"])
            sim.end(rng.choice(list(sim.live.values())), state)
        elif roll < 0.67:
            sim.now += timedelta(minutes=rng.randint(1, 50))
        elif roll < 0.72:
            self.triggered.append(sim.trigger(dag_id))
        elif roll < 0.80 and selection:
            self.allow_rerun(dag_id, rerun.clear(sim.site, selection, now=sim.now))
        elif roll < 0.84 and selection:
            state = rng.choice([TaskState.SUCCESS, TaskState.FAILED])
            self.allow_rerun(dag_id, rerun.mark_tasks(sim.site, selection, state, now=sim.now))
        elif roll < 0.86 and selection:
            state = rng.choice([RunState.SUCCESS, RunState.FAILED])
            self.allow_rerun(dag_id, rerun.mark_run(sim.site, dag_id, selection.run_id, state, now=sim.now))
        elif roll < 0.89:
            dags.set_paused(sim.site, [dag_id], paused=rng.random() < 0.3)
        elif roll < 0.94:
            sim.restart()
        elif roll < 0.95:
            sim.kill_workers()
        if rng.random() < 0.7:
            sim.step(deliver=rng.random() > 0.05)

    def allow_rerun(self, dag_id, touched):
        self.check()
        self.succeeded -= {(dag_id, each.run_id, each.task_id) for each in touched}

    def check(self):
        sim = self.sim
        for job in sim.started[self.seen :]:
            assert (job.run.dag_id, job.run.run_id, job.task.task_id) not in self.succeeded, "a success ran again"
        self.seen = len(sim.started)
        used = Counter()
        for job in sim.live.values():
            settings, specs = self.dags[job.run.dag_id]
            spec = specs[job.task.task_id]
            scope = job.run.id if settings["era"] == 3 else job.run.dag_id
            for gate, amount, limit in [
                ("everything", 1, PARALLELISM),
                (spec.pool, spec.pool_slots, POOLS[spec.pool]),
                (("max_active_tasks", scope), 1, settings["max_active_tasks"]),
                (("per dag", job.run.dag_id, spec.task_id), 1, spec.max_active_per_dag or 99),
                (("one live attempt", job.run.id, spec.task_id), 1, 1),
            ]:
                used[gate] += amount
                assert used[gate] <= limit, gate
        for dag_id, (settings, _) in self.dags.items():
            runs = sim.runs(dag_id)
            assert sum(run.state is RunState.RUNNING for run in runs) <= settings["max_active_runs"]
            for run in runs:
                states = sim.states(run)
                self.succeeded |= {(dag_id, run.run_id, name) for name, state in states.items() if state == "success"}

    def wind_down(self):
        """With every obstacle that a person would remove removed, everything must come to an end."""
        sim = self.sim
        dags.set_paused(sim.site, self.dags, paused=False)
        sim.now += timedelta(hours=7)
        for _ in range(200):
            sim.drain()
            self.check()
            stuck = [run for dag_id in self.dags for run in sim.runs(dag_id) if run.state not in RUN_FINISHED]
            if not stuck:
                return
            sim.now += timedelta(hours=1)
            for run in stuck:
                for each in sim.tasks(run):
                    why = sim.why(run, each.task_id)
                    assert why or each.state in FINISHED, f"{each} waits for no reason"
                    if "clear it or mark it" in why or "has no such task" in why:
                        chosen = Selection(run.dag_id, [each.task_id], run_id=run.run_id)
                        self.allow_rerun(run.dag_id, rerun.mark_tasks(sim.site, chosen, TaskState.SUCCESS, now=sim.now))
        raise AssertionError(f"these runs never end: {stuck}")


@pytest.mark.parametrize("seed", range(40))
def test_promises_hold_whatever_happens(simulate, seed):
    story = Story(sim := simulate(core__parallelism=PARALLELISM), seed)
    for _ in range(120):
        story.act()
        story.check()
    story.wind_down()

    assert len({job.id for job in sim.started}) == len(sim.started), "an attempt was started twice"
    for dag_id in story.dags:
        ticks = [story.start + timedelta(hours=hour) for hour in range(6)]
        dates = [run.logical_date for run in sim.runs(dag_id) if run.run_type == "scheduled"]
        assert dates == ticks
    assert all(sim.run(run).state in RUN_FINISHED for run in story.triggered)


@pytest.mark.parametrize("seed", range(25))
def test_final_states_do_not_depend_on_the_order_of_outcomes_or_on_restarts(simulate, seed):
    rng = random.Random(seed)
    tasks = random_tasks(rng, with_past=False)
    outcomes = {each.task_id: rng.choice(["success", "success", "failed", "skipped"]) for each in tasks}
    endings = []
    for _ in range(3):
        sim = simulate()
        for name in POOLS:
            sim.pool(name, 9)
        sim.define(*tasks)
        run = sim.trigger()
        while sim.run(run).state not in RUN_FINISHED:
            if sim.live:
                sim.end(job := rng.choice(list(sim.live.values())), outcomes[job.task.task_id])
            if rng.random() < 0.3:
                sim.restart()
            sim.advance(hours=1)
        endings.append((sim.run(run).state, sim.states(run)))

    assert endings[0] == endings[1] == endings[2]
    state, states = endings[0]
    leaves = {states[each.task_id] for each in tasks if not each.downstream}
    assert state == ("failed" if leaves & FAILED else "success")
    assert leaves <= FAILED | SUCCEEDED
