"""The `connections` commands, secrets backends and key rotation. None of this needs a provider."""

import json

import pytest
from cryptography.fernet import Fernet

from slipstream.actions import files, secrets
from slipstream.model.connection import ConnectionRecord, from_uri, parse_connection, to_json, to_uri
from slipstream.model.errors import UserError

AWKWARD = [
    ConnectionRecord("db", "postgres", None, "db.example", "zoë@x", "p@:/#?% ='\"", "sales", 5432, '{"a": "b&c"}'),
    ConnectionRecord("gcp", "google_cloud_platform", None, "", "", "007", "", None, '{"key": {"n": [1, true]}}'),
    ConnectionRecord("api", "http", None, "https://api.example", "me", "two\nlines", "v1", 8443, None),
]


@pytest.mark.parametrize("record", AWKWARD, ids=lambda record: record.conn_id)
def test_a_connection_survives_both_of_its_texts(record):
    assert from_uri(record.conn_id, to_uri(record)) == record
    assert to_uri(parse_connection(record.conn_id, to_json(record))) == to_uri(record)


@pytest.mark.parametrize("name", ["all.json", "all.yaml", "all.env"])
def test_export_then_import(home, name):
    secrets.set_connections(home.site, AWKWARD, "fail")
    home.cli("connections", "export", name)
    assert (home.path / name).stat().st_mode & 0o077 == 0
    secrets.delete(home.site, "connection", "db")
    secrets.delete(home.site, "connection", "gcp")
    secrets.set_connections(home.site, [ConnectionRecord("api", "ftp")], "overwrite")
    assert "Left as they were" in home.cli("connections", "import", name).stderr
    assert secrets.get_connection(home.site, "api").conn_type == "ftp"
    home.cli("connections", "import", "--overwrite", name)
    assert secrets.list_connections(home.site) == sorted(AWKWARD, key=lambda each: each.conn_id)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.env", '\ufeff# ours\r\n\r\nexport db="postgres://me:007@host:5432/no?x=1"\r\n'),
        ("c.json", '\ufeff{"db": {"uri": "postgresql://me:007@host:5432/no?x=1"}}'),
        ("c.json", '{"db": ["postgres://me:007@host:5432/no?x=1"]}'),
        (
            "c.yml",
            "db:\r\n conn_type: postgres\r\n host: host\r\n login: me\r\n password: 007\r\n port: 5432\r\n"
            " schema: no\r\n description: null\r\n extra_dejson: {x: '1'}\r\n",
        ),
    ],
)
def test_files_as_people_write_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    expected = ConnectionRecord("db", "postgres", None, "host", "me", "007", "no", 5432, '{"x": "1"}')
    assert files.read_connections(tmp_path / name) == [expected]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("postgres://me:hunter/2@host/db", "Percent-encode"),
        ("hunter2", "must be a URI"),
        ({"conn_type": "ftp", "pasword": "hunter2"}, "pasword"),
        ({"conn_type": "ftp", "port": "ssh"}, "port"),
    ],
)
def test_one_bad_entry_stores_nothing_and_shows_no_secret(home, entry, cause):
    (home.path / "c.json").write_text(json.dumps({"good": "ftp://host", "bad": entry}))
    error = home.cli("connections", "import", "c.json", status=1).stderr
    assert "'bad'" in error
    assert cause in error
    assert "hunter" not in error
    assert secrets.list_connections(home.site) == []


def test_a_hash_in_an_env_file_is_not_guessed_at():
    assert files.parse_entries(b"a='x # y'\nb=x#y", "v.env") == {"a": "x # y", "b": "x#y"}
    with pytest.raises(UserError, match="line 2 may start a comment"):
        files.parse_entries(b"a=1\nb=x # y", "v.env")


def test_yaml_that_expands_past_the_limit_is_refused():
    levels = [f"n{level + 1}: &n{level + 1} [{', '.join([f'*n{level}'] * 10)}]" for level in range(12)]
    with pytest.raises(UserError, match="aliases"):
        files.parse_entries("\n".join(["n0: &n0 [x]", *levels]).encode(), "big.yaml")


def test_a_hook_that_is_missing_names_the_provider(home):
    home.cli("connections", "add", "lake", "--conn-type", "aws")
    assert "slipstream providers install amazon" in home.cli("connections", "test", "lake", status=1).stderr


LOOK_UP = """
    from airflow.hooks.base import BaseHook

    with DAG("look", **MANUAL):
        for name in ("first", "second", "third", "absent"):
            PythonOperator(task_id=name, python_callable=Variable.get, op_args=[name, "the default"])
        PythonOperator(task_id="host", python_callable=lambda: BaseHook.get_connection("db").host)
"""


def test_the_backend_comes_before_the_environment_and_the_database(home, succeed):
    (home.path / "v.env").write_text("first=backend\n")
    (home.path / "c.yaml").write_text("db: postgres://from-file/db\n")
    paths = {"variables_file_path": f"{home.path}/v.env", "connections_file_path": f"{home.path}/c.yaml"}
    home.configure(
        secrets__backend="airflow.secrets.local_filesystem.LocalFilesystemBackend",
        secrets__backend_kwargs=json.dumps(paths),
    )
    home.env |= {"AIRFLOW_VAR_FIRST": "environment", "AIRFLOW_VAR_SECOND": "environment"}
    for name in ("second", "third"):
        home.cli("variables", "set", name, "database")
    home.write("look.py", LOOK_UP)
    run = succeed(home, "look")
    found = [home.result(run, name) for name in ("first", "second", "third", "absent", "host")]
    assert found == ["backend", "environment", "database", "the default", "from-file"]
    assert home.rows("connections", "get", "db")[0]["host"] == "from-file"


def test_a_backend_that_is_down_never_gives_the_default(home, succeed):
    home.write(
        "site_vault.py",
        """
        from airflow.hooks.base import BaseHook
        from airflow.secrets import BaseSecretsBackend

        class Vault(BaseSecretsBackend):
            def get_conn_uri(self, conn_id):
                return f"ftp://{BaseHook.get_connection('vault').host}"
            def get_variable(self, key):
                raise ConnectionError("the vault is sealed")
        """,
        header="",
    )
    home.configure(secrets__backend="site_vault.Vault")
    home.env["AIRFLOW_CONN_VAULT"] = "http://vault-host"
    home.cli("variables", "set", "third", "database")
    home.write("look.py", LOOK_UP)
    run = succeed(home, "look", failing=["first", "second", "absent"])
    assert (home.result(run, "third"), home.result(run, "host")) == ("database", "vault-host")
    assert "the vault is sealed" in home.log(run, "absent")


def test_rotation_with_keys_in_the_settings(home):
    old, new = (Fernet.generate_key().decode() for _ in range(2))
    home.configure(core__fernet_key=old)
    home.cli("variables", "set", "colour", "green")
    home.cli("connections", "add", "db", "--conn-uri", "postgres://me:pass@host")
    home.configure(core__fernet_key=new)
    assert "cannot be decrypted" in home.cli("rotate-fernet-key", status=1).stderr
    home.configure(core__fernet_key=f"{new},{old}")
    assert "2 secrets" in home.cli("rotate-fernet-key").stdout
    home.configure(core__fernet_key=new)
    assert home.cli("variables", "get", "colour").stdout == "green\n"
    assert home.rows("connections", "get", "db")[0]["password"] == "pass"
    home.configure(core__fernet_key=old)
    assert "cannot be decrypted" in home.cli("variables", "get", "colour", status=1).stderr


def test_rotation_of_the_install_key_under_a_running_scheduler(home, succeed):
    home.cli("variables", "set", "first", "green")
    home.cli("connections", "add", "db", "--conn-uri", "postgres://host")
    home.write("look.py", LOOK_UP)
    succeed(home, "look")
    key_file = home.path / "slipstream.key"
    [old] = key_file.read_text().split()
    home.cli("rotate-fernet-key")
    new, kept = key_file.read_text().split()
    assert (kept, key_file.stat().st_mode & 0o077) == (old, 0)
    key_file.write_text(new)
    assert home.result(succeed(home, "look"), "first") == "green"
