"""A new user's first minutes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from slipstream.store import runs

ROOT = Path(__file__).parents[2]


def test_standalone_runs_the_examples_and_says_what_is_paused(home):
    home.configure(webserver__web_server_port=0)
    home.cli("variables", "import", ROOT / "examples/variables.json")
    home.start("standalone", str(ROOT / "examples"))
    home.wait(lambda: "slipstream dags unpause etl_chain" in home.output and "hello_world: scheduled__" in home.output)
    assert "Hello, world!" in home.cli("tasks", "logs", "hello_world", "greet").stdout

    home.cli("dags", "unpause", ".", "--treat-dag-id-as-regex", "--yes")
    assert home.result(home.run("fan_out_and_join"), "total") == 41538
    for row in home.rows("dags", "list"):
        found = home.wait(lambda row=row: home.read(runs.find, row["dag_id"]))
        assert {home.finished(run).state for run in found} == {"success"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_a_dag_from_outside_the_checkout(home, tmp_path, source):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=home.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
        [target] = (tmp_path / "dist").iterdir()
    elif shutil.which("git") and (ROOT / ".git").exists():
        target = f"git+file://{ROOT}"
    else:
        pytest.skip("needs git, and a checkout")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    scripts = tmp_path / "venv/bin"
    run(*pip, "--python", scripts / "python", "install", "--no-compile", "-c", ROOT / "constraints.txt", target)
    path = home.write(
        "d.py",
        """
        import slipstream
        with DAG("d", schedule="@daily") as dag:
            PythonOperator(task_id="t", python_callable=lambda: note("ran", slipstream.__file__))
        if __name__ == "__main__":
            dag.test()
        """,
    )
    run(scripts / "python", path)
    run(scripts / "slipstream", "alias")
    assert "1 run succeeded" in run(scripts / "airflow", "dags", "backfill", "d", "-s", "2024-01-01")
    assert [line.startswith(str(tmp_path / "venv")) for line in home.notes("ran")] == [True, True]
