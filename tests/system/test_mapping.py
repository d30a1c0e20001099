"""Dynamic task mapping, with real processes."""

import pytest

from support import HEADER

WITH_GROUPS = HEADER + "from airflow.decorators import task_group\n"


@pytest.fixture
def start(home, era):
    def start(body):
        home.configure(slipstream__rules=era)
        home.write("dag.py", body, WITH_GROUPS)
        home.start()
        return home.trigger("d")

    return start


def test_a_trigger_rule_in_a_mapped_group_is_judged_for_each_index(home, start):
    home.gate("slow")
    run = start("""
        with DAG("d", **MANUAL):
            @task
            def first(n):
                if n == 1: wait_at("slow")
                return n
            @task(trigger_rule="none_failed_min_one_success")
            def second(n): return n * 10
            @task_group
            def g(n): second(first(n))
            g.expand(n=[0, 1])
    """)
    home.reached("slow")
    home.wait(lambda: home.states(run).get("g.second[0]") == "success")
    assert home.states(run)["g.second[1]"] is None
    home.open("slow")
    home.finished(run)
    assert set(home.states(run).values()) == {"success"}


def test_a_short_circuit_in_a_mapped_group_skips_only_its_own_index(home, start):
    run = start("""
        with DAG("d", **MANUAL):
            @task
            def days(): return list(range(7))
            @task.short_circuit
            def is_wanted(day): return day == 3
            @task
            def work(day): note("worked", day)
            @task_group
            def g(day): is_wanted(day) >> work(day)
            g.expand(day=days())
    """)
    assert home.finished(run).state == "success"
    assert [home.states(run)[f"g.work[{n}]"] for n in range(7)] == ["skipped"] * 3 + ["success"] + ["skipped"] * 3
    assert home.notes("worked") == ["3"]


def test_all_done_runs_after_a_group_whose_feeder_failed(home, start):
    run = start("""
        with DAG("d", **MANUAL):
            @task
            def feed(): raise ValueError
            @task
            def work(n): return n
            @task_group
            def g(n): work(work(n))
            g.expand(n=feed()) >> BashOperator(task_id="tidy", bash_command="true", trigger_rule="all_done")
    """)
    home.finished(run)
    failed = {"feed": "failed", "g.work": "upstream_failed", "g.work__1": "upstream_failed"}
    assert home.states(run) == failed | {"tidy": "success"}


def test_one_index_is_cleared_and_a_cleared_feeder_changes_the_length(home):
    home.cli("variables", "set", "count", "3")
    home.write(
        "dag.py",
        """
        with DAG("d", **MANUAL):
            @task
            def feed(): return list(range(int(Variable.get("count"))))
            @task
            def work(n):
                note("worked", n)
                return n + 1
            @task
            def total(values): return sum(values)
            total(work.expand(n=feed()))
        """,
    )
    home.start()
    run = home.run("d")
    home.cli("tasks", "clear", "d", "-t", "work", "--map-index", "1", "-y")
    home.finished(run)
    assert sorted(home.notes("worked")) == ["0", "1", "1", "2"]
    for count, total in ((2, 3), (4, 10), (0, None)):
        home.cli("variables", "set", "count", count)
        home.cli("tasks", "clear", "d", "-y")
        assert home.finished(run).state == "success"
        assert home.result(run, "total") == total if total else home.task(run, "total").state == "skipped"


def test_map_zip_concat_and_expand_kwargs(home):
    home.write(
        "dag.py",
        """
        with DAG("d", **MANUAL):
            @task
            def give(values): return values
            @task
            def same(value): return value
            @task
            def add(a, b): return a + b
            @task
            def gather(lists): return {name: list(values) for name, values in lists.items()}
            left, right = give([1, 2]), give([10, 20, 30])
            gather(dict(
                mapped=same.expand(value=left.map(lambda n: -n)),
                zipped=same.expand(value=left.zip(right).map(sum)),
                joined=same.expand(value=left.concat(right)),
                product=add.expand(a=left, b=[100, 200]),
                named=add.expand_kwargs(give([{"a": 1, "b": 2}])),
            ))
        """,
    )
    home.start()
    assert home.result(home.run("d"), "gather") == {
        "mapped": [-1, -2],
        "zipped": [11, 22],
        "joined": [1, 2, 10, 20, 30],
        "product": [101, 201, 102, 202],
        "named": [3],
    }


@pytest.mark.parametrize(("value", "cause"), [("7", "int"), ("list(range(6))", "max_map_length")])
def test_what_cannot_be_mapped_over_fails_with_the_cause(home, value, cause):
    home.configure(core__max_map_length=5)
    home.write(
        "dag.py",
        f"""
        with DAG("d", **MANUAL):
            @task
            def feed(): return {value}
            @task
            def work(n): pass
            work.expand(n=feed())
        """,
    )
    home.start()
    run = home.run("d")
    assert run.state == "failed"
    assert cause in (home.task(run, "feed").reason or home.task(run, "work").reason)


def test_a_mapped_group_within_another_runs_each_pair_once_and_follows_its_own_outer_instance(home, start):
    home.gate("slow")
    run = start("""
        with DAG("d", **MANUAL):
            @task
            def letters(): return ["x", "y", "z"]
            @task
            def numbers(): return [1, 2, 3]
            @task.short_circuit
            def wanted(letter): return letter != "z" and letter.upper()
            @task
            def pair(letter, capital, number):
                if (letter, number) == ("y", 3): wait_at("slow")
                return f"{letter}{capital}{number}"
            @task
            def gather(pairs): note("gathered", " ".join(sorted(pairs)))
            @task_group
            def inner(letter, capital, number): return pair(letter, capital, number)
            counted = numbers()
            @task_group
            def outer(letter): gather(inner.partial(letter=letter, capital=wanted(letter)).expand(number=counted))
            outer.expand(letter=letters())
    """)
    home.reached("slow")
    assert home.wait(lambda: home.notes("gathered")) == ["xX1 xX2 xX3"]
    home.open("slow")
    assert home.finished(run).state == "success"
    assert home.notes("gathered")[1:] == ["yY1 yY2 yY3"]
    assert [home.states(run)[f"outer.inner.pair[{n}]"] for n in range(9)] == ["success", "success", "skipped"] * 3
