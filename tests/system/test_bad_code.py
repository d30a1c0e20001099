"""Files and tasks that misbehave harm only themselves, and leave a reason."""

import signal

import pytest

from slipstream.actions import rerun
from slipstream.actions.rerun import Selection

from support import is_alive

BAD_FILES = {
    "raises": ("raise ValueError('数据')", "ValueError: 数据"),
    "exits": ("sys.exit(0)", "It called sys.exit(0)"),
    "vanishes": ("os._exit(7)", "exited with status 7"),
    "segfaults": ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
    "hangs": ("signal.pause()", "took more than 3 s"),
    "hangs_deaf": ("signal.signal(signal.SIGALRM, signal.SIG_IGN); signal.pause()", "took more than 3 s"),
    "prints": ("while True: print('x' * 10**6)", "printed more than the limit of 64 MiB"),
    "reads_stdin": ("input()", "EOFError"),
    "tests_itself": ("DAG('t').test()", '__name__ == "__main__"'),
}


def test_bad_files(home):
    home.configure(core__dagbag_import_timeout=3)
    for name, (body, _) in BAD_FILES.items():
        home.write(f"{name}.py", body)
    home.write("well.py", "with DAG('well', **MANUAL): BashOperator(task_id='t', bash_command='true')")
    home.start()
    assert home.run("well").state == "success"
    home.wait(lambda: len(home.errors()) == len(BAD_FILES))
    for name, (_, reason) in BAD_FILES.items():
        assert reason in home.errors()[f"{name}.py"], name


def test_bad_tasks(home):
    home.configure(core__killed_task_cleanup_time=1, slipstream__max_log_mib=2, slipstream__callback_timeout=1)
    home.write(
        "d.py",
        """
        import ctypes, subprocess
        soon = dict(execution_timeout=timedelta(seconds=0.5))
        def chatter():
            while True: print("x" * 1000)
        def deaf():
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            note("left", subprocess.Popen(["sleep", "1000"]).pid)
            signal.pause()
        def litter():
            note("left", subprocess.Popen(["sleep", "1000"]).pid)
            os.write(1, b"caf\\xe9\\n")
            print("你好")
        class Stuck(BaseOperator):
            def execute(self, context): signal.pause()
            def on_kill(self): note("on_kill")
        with DAG("d", **MANUAL, default_args={"on_failure_callback": lambda c: note("callbacks", c["ti"].task_id)}):
            PythonOperator(task_id="segfaults", python_callable=lambda: ctypes.string_at(0))
            PythonOperator(task_id="vanishes", python_callable=lambda: os._exit(0))
            PythonOperator(task_id="chatters", python_callable=chatter)
            PythonOperator(task_id="deaf", python_callable=deaf, **soon)
            PythonOperator(task_id="huge", python_callable=lambda: "x" * 2**26)
            Stuck(task_id="stuck", **soon)
            BashOperator(task_id="shell", bash_command=f"trap '' TERM; sleep 1000 & echo $! >>{HOME}/left; wait", **soon)
            PythonOperator(task_id="litters", python_callable=litter)
            BashOperator(task_id="kills_group", bash_command="trap '' TERM; kill 0")
            EmptyOperator(task_id="callback_hangs", on_success_callback=lambda _: signal.pause())
            EmptyOperator(task_id="callback_dies", on_success_callback=lambda _: os._exit(1))
        """,
    )
    home.start()
    run = home.run("d")
    reasons = {
        "segfaults": "signal 11",
        "vanishes": "exited with status 0",
        "chatters": "printed more than the limit of 2 MiB",
        "deaf": "execution_timeout",
        "huge": "the limit is 64 MiB",
        "stuck": "execution_timeout",
        "shell": "execution_timeout",
    }
    assert {name for name, state in home.states(run).items() if state != "success"} == reasons.keys()
    for name, reason in reasons.items():
        assert reason in home.task(run, name).reason, name
    assert "d.py" in home.log(run, "segfaults")
    assert "你好" in home.log(run, "litters")
    assert "callbacks did not finish" in home.log(run, "callback_hangs")
    assert home.notes("on_kill") == [""]
    assert len(home.notes("left")) == 3
    home.wait(lambda: not any(is_alive(int(pid)) for pid in home.notes("left")))
    assert home.wait(lambda: sorted(home.notes("callbacks")) == sorted(reasons))


def test_dagrun_timeout_kills_the_running_tasks_processes(home, era):
    home.configure(slipstream__rules=era)
    home.write(
        "d.py",
        """
        with DAG("d", **MANUAL, dagrun_timeout=timedelta(seconds=3)):
            BashOperator(task_id="t", bash_command=f"sleep 1000 & echo $! >{HOME}/left; wait")
        """,
    )
    home.start()
    run = home.run("d")
    assert (run.state, home.states(run)) == ("failed", {"t": "skipped"})
    assert "dagrun_timeout" in home.log(run, "t")
    assert home.wait(lambda: not is_alive(int(home.notes("left")[0])))


def test_a_cleared_attempt_may_not_write_and_ends_before_the_next_begins(home):
    home.gate("go")
    home.write(
        "d.py",
        """
        with DAG("d", **MANUAL):
            @task
            def t(ti):
                if ti.try_number == 1:
                    signal.signal(signal.SIGTERM, lambda *_: note("told"))
                    wait_at("go")
                    for write in (lambda: ti.xcom_push("stale", 1), lambda: Variable.set("stale", 1)):
                        try: write()
                        except Exception as error: note("refused", error)
                return ti.try_number
            t()
        """,
    )
    home.start()
    run = home.trigger("d")
    home.reached("go")
    rerun.clear(home.site, Selection("d"))
    home.wait(lambda: home.notes("told"))
    home.wait(lambda: (blocker := home.task(run, "t").blocker) and blocker.kind == "instance")
    home.open("go")
    home.finished(run)
    assert home.result(run, "t") == 2
    assert ["no longer counts" in line for line in home.notes("refused")] == [True, True]


def test_threads_and_forks_of_a_task_can_read_variables(home):
    home.write(
        "d.py",
        """
        from concurrent.futures import ThreadPoolExecutor
        from multiprocessing import get_context
        def read(number): return Variable.get(f"v{number}", number)
        with DAG("d", **MANUAL):
            @task
            def t():
                with get_context("fork").Pool(4) as forks, ThreadPoolExecutor(4) as threads:
                    return [forks.map(read, range(200)), list(threads.map(read, range(200)))]
            t()
        """,
    )
    home.start()
    assert home.result(home.run("d"), "t") == [list(range(200))] * 2


def test_a_fork_of_a_task_dies_of_a_sigterm_that_comes_at_once(home):
    home.write(
        "d.py",
        """
        def end_a_fork():
            os.kill(child := os.fork() or signal.pause(), signal.SIGTERM)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with DAG("d", **MANUAL):
            task(lambda: [end_a_fork() for _ in range(20)], task_id="t")()
        """,
    )
    home.start()
    assert home.result(home.run("d"), "t") == [-signal.SIGTERM] * 20


@pytest.mark.parametrize("password", ["", "hunter2-marker"])
def test_secrets_stay_out_of_logs_reasons_and_rendered_fields(home, era, password):
    home.configure(slipstream__rules=era)
    home.cli("variables", "set", "api_token", "token-marker")
    home.cli("connections", "add", "db", "--conn-type", "generic", "--conn-password", password)
    home.write(
        "d.py",
        """
        with DAG("d", **MANUAL):
            BashOperator(task_id="t", bash_command="echo readable {{ var.value.api_token }} {{ conn.db.password }}; false")
        """,
    )
    before = home.cli("tasks", "render", "d", "t", "2024-01-01").stdout
    home.start()
    run = home.run("d")
    for text in (before, home.log(run, "t"), home.attempts(run, "t")[0].rendered["bash_command"]):
        assert "readable ***" in text
        assert "marker" not in text
