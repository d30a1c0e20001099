"""A marker secret is planted in every way that we know, and then looked for everywhere."""

import json
import re
import sqlite3
from contextlib import closing
from itertools import product
from urllib.parse import quote

import httpx
import pytest

from slipstream.actions import accounts, secrets, write_only
from slipstream.model.connection import ConnectionRecord
from slipstream.model.errors import UserError
from slipstream.model.masking import Masker
from slipstream.model.records import VariableRecord
from slipstream.store.accounts import User
from slipstream.web import api, pages  # noqa: F401 (they fill ROUTES)
from slipstream.web.routing import ROUTES
from slipstream.worker.logs import Output

from support import PATIENCE

MARKER = "Zq7marker"
ACCOUNT = ("root", "correct horse")

LEAKY = r"""
    import json, logging, shlex, subprocess
    from airflow.hooks.base import BaseHook

    EARLY = Variable.get("early_password")
    print("while loading", EARLY)

    def report(context):
        print("callback", context.get("exception"), EARLY)

    with DAG("leaky", on_failure_callback=report, **MANUAL):
        @task(on_failure_callback=report)
        def shout():
            db = BaseHook.get_connection("db")
            print(db.password, db.get_uri(), db.extra, db.as_json(), repr(db.password), shlex.quote(db.password))
            logging.getLogger("some.library").warning("%r", Variable.get("settings", deserialize_json=True))
            subprocess.run(["sh", "-c", 'echo "$0" >&2', db.password])
            for character in db.password + "\n":
                os.write(1, character.encode())
            raise ValueError(f"cannot log in with {db.password}")

        @task
        def fetch():
            return {"header": f"Bearer {Variable.get('api_token')}"}

        @task
        def several():
            return [[Variable.get("api_token")], [{Variable.get("api_token"): (1, 2)}]]

        @task
        def use(fetched):
            print("using", fetched)
            assert fetched["header"].endswith("-token"), "the task itself must get the real value"

        shout()
        PythonOperator.partial(task_id="mapped", python_callable=print).expand(op_args=several())
        use(fetch())
        BashOperator(task_id="templated", bash_command="echo {{ var.value.api_token }}", env={"P": "{{ conn.db.password }}"})
        BashOperator(task_id="early", bash_command=f"echo {EARLY}; false")
        BashOperator(task_id="environment", bash_command="env; echo done")
"""


@pytest.fixture
def leaky_run(home):
    home.cli("variables", "set", "api_token", f"{MARKER}-token")
    home.cli("variables", "set", "early_password", f"{MARKER}-early")
    nested = {"db": {"password": f"{MARKER}-nested"}, "url": f"https://me:{MARKER}-url@example.org"}
    home.cli("variables", "set", "settings", json.dumps(nested))
    fields = {"conn_type": "http", "password": f"{MARKER} it's/é", "extra": {"private_key": f"a\n{MARKER}-key\nb"}}
    home.cli("connections", "add", "db", "--conn-json", json.dumps(fields))
    home.env |= {"AIRFLOW_CONN_UNUSED": f"ftp://me:{MARKER}-env@host", "AIRFLOW_VAR_MY_SECRET": f"{MARKER}-var"}
    home.configure(smtp__smtp_password=f"{MARKER}-smtp")
    home.write("leaky.py", LEAKY)
    home.write("broken.py", "raise ValueError(f\"bad token {Variable.get('api_token')}\")")
    home.configure(webserver__web_server_port=0)
    accounts.create_user(home.site, User(ACCOUNT[0], roles=("Admin",)), ACCOUNT[1])
    home.start("standalone")
    run = home.run("leaky")
    home.wait(lambda: "broken.py" in home.errors())
    assert {name for name, state in home.states(run).items() if state != "success"} == {"shout", "early"}
    assert "cannot log in with ***" in home.log(run, "shout")
    assert "Bearer ***" in home.log(run, "use")
    assert "AIRFLOW_CONN_UNUSED=***" in home.log(run, "environment")
    return run


def test_no_file_or_table_holds_the_marker(home, leaky_run):
    for process in home.processes:
        process.terminate()
        process.wait()
    with closing(sqlite3.connect(home.path / "slipstream.db")) as database:
        assert [line for line in database.iterdump() if MARKER in line] == []
    stored = [path for path in home.path.rglob("*") if path.is_file()]
    assert len(stored) > 10
    assert [path for path in stored if MARKER.encode() in path.read_bytes()] == []


def every_get_route(run):
    """Each with its blanks filled in every way that leads to something planted."""
    blanks = {
        "dag_id": ["leaky"],
        "dag_run_id": [quote(run.run_id, safe="")],
        "task_id": ["shout", "fetch", "use", "several", "templated", "early", "environment"],
        "name": ["api_token", "settings", "db"],
        "xcom_key": ["return_value"],
        "map_index": ["-1"],
    }
    queries = {"edit": "?name={name}", "xcom.json": "?key={xcom_key}", "search": "?q=marker"}
    for route in ROUTES:
        if route.method == "GET":
            parts = re.split(r"{(\w+)[^}]*}", route.path + queries.get(route.path.rpartition("/")[2], ""))
            choices = [blanks.get(part, ["1"]) if number % 2 else [part] for number, part in enumerate(parts)]
            yield from map("".join, product(*choices))


def test_no_page_or_route_shows_the_marker(home, leaky_run):
    address = home.wait(lambda: re.search(r"The web UI is at (\S+)\n", home.output))[1]
    seen = {}
    with httpx.Client(base_url=address, trust_env=False, follow_redirects=True, timeout=PATIENCE) as client:
        client.post("/login", data={"username": ACCOUNT[0], "password": ACCOUNT[1]})
        for path in every_get_route(leaky_run):
            seen[path] = client.get(path, auth=ACCOUNT if path.startswith("/api/") else None).text
    assert [path for path, text in seen.items() if MARKER in text] == []
    showing_the_error = {path.startswith("/api/") for path, text in seen.items() if "cannot log in with ***" in text}
    assert showing_the_error == {True, False}


def test_rotation_covers_secrets_in_xcoms(home, leaky_run):
    home.cli("rotate-fernet-key")
    key_file = home.path / "slipstream.key"
    key_file.write_text(key_file.read_text().split()[0])
    assert "Bearer ***" in home.cli("tasks", "test", "leaky", "use", leaky_run.run_id).stdout


def test_no_command_shows_the_marker_unasked(home, leaky_run):
    for words in (
        ["tasks", "render", "leaky", "templated"],
        ["tasks", "test", "leaky", "templated"],
        ["tasks", "test", "leaky", "environment"],
        ["connections", "list", "-o", "json"],
        ["variables", "list", "--show-values", "--hide-sensitive"],
        ["config", "list"],
    ):
        done = home.cli(*words)
        assert "***" in done.stdout, words
        assert MARKER not in done.stdout + done.stderr, words


def test_editing_a_url_never_stores_the_mask_as_its_password(home):
    url = f"postgres://me:{MARKER}@old/db"
    secrets.set_variables(home.site, [VariableRecord("plain", url), VariableRecord("nested", json.dumps([url]))])
    secrets.set_connections(home.site, [ConnectionRecord("db", "http", host=url)], "fail")
    write_only.edit_connection(home.site, "db", {"host": "postgres://me:***@old/db", "port": 1})
    assert secrets.get_connection(home.site, "db").host == url
    for key, value in {"plain": "postgres://me:***@new/db", "nested": '["postgres://me:***@new/db"]'}.items():
        with pytest.raises(UserError, match="Type the secret again"):
            write_only.edit_variable(home.site, VariableRecord(key, value))


def test_an_empty_password_leaves_the_log_readable(home, succeed):
    home.env["AIRFLOW_CONN_OPEN"] = "ftp://anonymous:@host?token="
    home.write(
        "open.py",
        """
        with DAG("open", **MANUAL):
            BashOperator(task_id="say", bash_command="echo as {{ conn.open.login }} with [{{ conn.open.password }}]")
        """,
    )
    log = home.log(succeed(home, "open"), "say")
    assert "as anonymous with []" in log
    assert "***" not in log


@pytest.mark.parametrize("cut", range(1, len(MARKER)))
def test_a_secret_that_arrives_in_two_pieces(cut):
    output = Output()
    output.masker.add([MARKER])
    output.write(f"a {MARKER[:cut]}".encode())
    output.write(f"{MARKER[cut:]} b".encode())
    assert output.tail == "a *** b"


def test_a_secret_that_holds_another_is_hidden_whole():
    assert Masker(["pass", "pass-and-more"]).hide_text("pass-and-more, pass") == "***, ***"
