"""What a task sees of its file, and how DAGs follow what their files read."""

import json
import shutil
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from slipstream.actions import secrets
from slipstream.model.records import VariableRecord
from slipstream.store import dags

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def no_routine_parses(home):
    home.configure(scheduler__min_file_process_interval=3600)


def set_variable(home, key, value):
    secrets.set_variables(home.site, [VariableRecord(key, value)])


def test_a_variable_adds_reschedules_reshapes_and_retires_dags(home):
    shutil.copy(EXAMPLES / "weekly_timetable.py", home.dags)
    home.cli("variables", "import", EXAMPLES / "variables.json")
    home.start()
    assert len(home.rows("dags", "list")) == 7
    for day in ("mon", "sun"):
        home.cli("dags", "unpause", f"timetable_{day}")
    before, sunday = home.run("timetable_mon"), home.run("timetable_sun")

    week = {"mon": {"at": "07:30", "lessons": ["chess", "诗歌"]}}
    set_variable(home, "weekly_timetable", json.dumps(week))
    assert [(row["dag_id"], row["schedule"]) for row in home.rows("dags", "list")] == [
        ("timetable_mon", "30 7 * * mon")
    ]
    assert home.states(home.run("timetable_mon")) == {"chess": "success", "诗歌": "success"}
    assert set(home.states(before)) == {"algebra", "history", "swimming"}
    assert sunday.run_id in home.cli("dags", "list-runs", "timetable_sun").stdout
    assert "no longer defines it" in home.cli("dags", "trigger", "timetable_sun", status=1).stderr

    set_variable(home, "weekly_timetable", json.dumps(week | {"sun": week["mon"]}))
    home.wait(lambda: home.dag("timetable_sun").status == "active")
    assert not home.dag("timetable_sun").paused


def test_a_dag_follows_its_modules_files_folders_and_connections(home):
    outside = home.path / "outside.txt"
    (home.dags / "tables").mkdir()
    home.write("parts/name.py", "NAME = 'a'", "")
    home.write(
        "d.py",
        """
        from airflow.hooks.base import BaseHook
        from parts.name import NAME
        outside = HOME / "outside.txt"
        try: host = BaseHook.get_connection("db").host
        except Exception: host = "-"
        seen = [NAME, outside.read_text() if outside.exists() else "-", *os.listdir(HOME / "dags/tables"), host]
        dag = DAG("d", description=" ".join(seen))
        """,
    )
    home.start()
    for change, expected in [
        (lambda: None, "a - -"),
        (lambda: home.write("parts/name.py", "NAME = 'b'", ""), "b - -"),
        (lambda: outside.write_text("c"), "b c -"),
        (lambda: (home.dags / "tables/e").touch(), "b c e -"),
        (lambda: home.cli("connections", "add", "db", "--conn-uri", "http://f"), "b c e f"),
    ]:
        change()
        assert home.wait(lambda expected=expected: home.dag("d").spec.description == expected)


def test_a_file_that_breaks_starts_nothing_new_and_recovers(home):
    body = """
        with DAG("d", **MANUAL):
            PythonOperator(task_id="a", python_callable=wait_at, op_args=["go"]) >> BashOperator(task_id="b", bash_command="true")
    """
    home.gate("go")
    home.write("d.py", body)
    home.start()
    run = home.trigger("d")
    home.reached("go")
    home.write("d.py", body + "    import missing_helper")
    home.wait(home.errors)
    home.open("go")
    home.wait(lambda: home.states(run) == {"a": "success", "b": None})
    assert "import error" in home.rows("tasks", "states-for-dag-run", "d", run.run_id)[1]["reason"]

    home.write("missing_helper.py", "", "")
    assert home.finished(run).state == "success"


def test_a_dag_may_move_between_files_but_not_be_in_two(home):
    home.write("a.py", "dag = DAG('d')")
    home.start()
    home.dag("d")
    home.write("b.py", "dag = DAG('d')")
    assert "a.py already defines DAG 'd'" in home.wait(home.errors)["b.py"]
    (home.dags / "a.py").unlink()
    home.wait(lambda: not home.errors())
    assert (home.dag("d").fileloc, home.dag("d").status) == (str(home.dags / "b.py"), "active")


def test_a_task_that_reshapes_its_own_dag(home):
    home.write(
        "d.py",
        """
        with DAG("d", **MANUAL):
            first = PythonOperator(task_id="first", python_callable=lambda: Variable.set("next", "new"))
            first >> BashOperator(task_id=Variable.get("next", "old"), bash_command="true")
        """,
    )
    home.start()
    run = home.run("d")
    assert (run.state, home.states(run)) == ("success", {"first": "success", "old": "removed", "new": "success"})


@pytest.mark.parametrize(
    ("top_level", "change"),
    [
        ("SEEN = Variable.get('v', '')", "Variable.set('v', ti.task_id)"),
        ("SEEN = (HOME / 'f').read_text() if (HOME / 'f').exists() else ''", "note('f', ti.task_id)"),
        ("SEEN = datetime.now()", "pass"),
        ("import random; SEEN = random.random()", "pass"),
        ("import uuid; SEEN = uuid.uuid4()", "pass"),
    ],
)
def test_each_task_of_a_chain_sees_the_top_level_afresh(home, top_level, change):
    home.write(
        "d.py",
        f"""
        {top_level}
        def look(ti):
            note("seen", repr(SEEN))
            {change}
        with DAG("d", **MANUAL):
            steps = [PythonOperator(task_id=f"t{{n}}", python_callable=look) for n in range(8)]
            for before, after in zip(steps, steps[1:]): before >> after
        """,
    )
    home.start()
    home.run("d")
    assert len(set(home.notes("seen"))) == 8


def test_tasks_that_share_a_parse_share_no_process_no_state_and_no_random_numbers(home):
    home.write(
        "d.py",
        """
        import random
        SPOILED = []
        def look():
            note("seen", f"{os.getpid()} {os.getppid()} {random.random()} {len(SPOILED)}{os.environ.get('SPOILED')}")
            SPOILED.append(1)
            os.environ["SPOILED"] = "yes"
        with DAG("d", **MANUAL):
            for n in range(60): PythonOperator(task_id=f"t{n}", python_callable=look)
        """,
    )
    home.start()
    home.run("d")
    pids, parents, numbers, spoiled = map(set, zip(*map(str.split, home.notes("seen")), strict=True))
    assert (len(pids), len(numbers), spoiled) == (60, 60, {"0None"})
    assert len(parents) > 1, "no parse was shared, so this tested nothing"


def test_a_file_that_seeds_the_generator_gives_every_task_the_same_numbers(home):
    home.write(
        "d.py",
        """
        import random
        random.seed(1)
        with DAG("d", **MANUAL):
            for n in range(9): PythonOperator(task_id=f"t{n}", python_callable=lambda: note("seen", random.random()))
        """,
    )
    home.start()
    home.run("d")
    assert len(set(home.notes("seen"))) == 1


def test_a_deleted_dag_comes_back_without_its_history(home):
    home.write("d.py", "with DAG('d', **MANUAL): BashOperator(task_id='t', bash_command='true')")
    home.start()
    home.log(home.run("d"), "t")
    home.cli("dags", "delete", "d", "--yes")
    home.wait(lambda: home.read(dags.get, "d"))
    assert home.rows("dags", "list-runs", "d") == []
    assert not list(home.site.log_folder.rglob("*.log"))


def test_a_task_that_forks_still_has_the_fork_hooks_of_threading(home):
    home.write(
        "d.py",
        """
        import threading
        def fork_with_a_thread():
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            if not (child := os.fork()):
                os._exit(threading.active_count())
            return [threading.active_count(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]
        with DAG("d", **MANUAL):
            PythonOperator(task_id="t", python_callable=fork_with_a_thread)
        """,
    )
    home.start()
    assert home.result(home.run("d"), "t") == [2, 1]


def test_a_stream_of_tasks_moves_on_to_a_newer_reading_of_its_file(home):
    home.write(
        "d.py",
        """
        READ_AT = time.time()
        def until_read_again(day):
            note("readings", f"{READ_AT} {os.getppid()}")
            assert day == "2024-01-01 ok", day
        with DAG("d", **MANUAL, max_active_tasks=2):
            for number in range(2000):
                PythonOperator(task_id=f"t{number}", python_callable=until_read_again, op_args=["{{ ds }} ok"])
        """,
    )
    home.start()
    run = home.trigger("d", logical_date=datetime(2024, 1, 1, tzinfo=UTC))
    home.wait(lambda: sum(times > 1 for times in Counter(home.notes("readings")).values()) > 1)
    assert "failed" not in home.states(run).values()


def test_tasks_that_are_forked_with_numpy_loaded_draw_numbers_of_their_own(home):
    home.write(
        "d.py",
        """
        import numpy.random
        with DAG("d", **MANUAL):
            for number in range(10):
                task(lambda: note("drawn", numpy.random.random()), task_id=f"t{number}")()
        """,
    )
    home.start()
    home.run("d")
    assert len(set(home.notes("drawn"))) == 10
