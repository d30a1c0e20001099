"""`slipstream providers`, and what a DAG sees with and without a provider."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from slipstream.cli import installer

PROVIDER = """
from airflow.hooks.base import BaseHook

def info():
    hook = {"connection-type": "toy", "hook-class-name": "airflow.providers.toy.ToyHook"}
    return {"package-name": "apache-airflow-providers-toy", "connection-types": [hook],
            "config": {"toy": {"options": {"size": {"default": "3"}}}}}

class ToyHook(BaseHook):
    conn_name_attr = "toy_conn_id"
    def __init__(self, toy_conn_id):
        self.toy_conn_id = toy_conn_id
    def test_connection(self):
        from airflow.configuration import conf
        import toy_driver
        return conf.getint("toy", "size") == 3, ""
"""


def write_wheel(folder, name, version, files, requires=(), entry_points=""):
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    about = {
        "METADATA": "\n".join([*fields, *(f"Requires-Dist: {each}" for each in requires)]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": entry_points,
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, text in (files | {f"{stem}.dist-info/{file}": text for file, text in about.items()}).items():
            wheel.writestr(path, text)


@pytest.fixture
def scratch(home, tmp_path, monkeypatch, providers_python):
    """An environment that borrows Slipstream from this one, and an index of small wheels to install from."""
    folder, index = tmp_path / "environment", tmp_path / "index"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    index.mkdir()
    entry = "[apache_airflow_provider]\nprovider_info = airflow.providers.toy:info\n"
    toy = {"airflow/providers/toy/__init__.py": PROVIDER}
    write_wheel(index, "apache-airflow-providers-toy", "1.2", toy, ["apache-airflow>=2.11", "toy-driver"], entry)
    write_wheel(index, "apache-airflow", "3.4.1", {"airflow/__init__.py": "REAL = True"})
    for name in ("toy-driver", *installer._ALWAYS_NEEDED):
        write_wheel(index, name, "1", {f"{name.replace('-', '_')}.py": ""} if name == "toy-driver" else {})
    (tmp_path / "uv.toml").write_text(f"no-index = true\nno-cache = true\nfind-links = [{json.dumps(str(index))}]\n")
    home.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index), "UV_CONFIG_FILE": str(tmp_path / "uv.toml")}
    home.env["PATH"] = f"{Path(providers_python).parent}{os.pathsep}{home.env['PATH']}"  # for uv
    home.env["AIRFLOW_CONN_PLAYTHING"] = "toy://"
    monkeypatch.setattr(sys, "executable", str(folder / "bin/python"))
    return packages


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_install_leaves_out_airflow_and_brings_the_rest(home, scratch, tool):
    assert "toy 1.2 is ready" in home.cli("providers", "install", "--installer", tool, "toy>=1").stdout
    installed = {path.name.partition("-")[0] for path in scratch.glob("*.dist-info")}
    assert {"toy_driver", "tenacity"} <= installed
    assert "apache_airflow" not in installed
    assert [row["version"] for row in home.rows("providers", "list")] == ["1.2"]
    home.cli("connections", "test", "plaything")
    assert f"{tool} could not install" in home.cli("providers", "install", "--installer", tool, "tyo", status=1).stderr


def test_beside_an_airflow_that_pip_dragged_in(home, scratch, succeed):
    subprocess.run([sys.executable, "-m", "pip", "install", "apache-airflow-providers-toy"], env=home.env, check=True)
    home.write(
        "toys.py",
        """
        from airflow.hooks.base import BaseHook

        with DAG("toys", **MANUAL):
            PythonOperator(task_id="play", python_callable=lambda: BaseHook.get_hook("plaything").toy_conn_id)
        """,
    )
    assert home.result(succeed(home, "toys"), "play") == "plaything"
    subprocess.run([sys.executable, "-c", "from airflow import REAL"], check=True)


@pytest.mark.parametrize("name", ["apache-airflow", "../folder", "a b"])
def test_install_refuses_what_is_no_provider(home, name):
    assert name in home.cli("providers", "install", name, status=1).stderr


def test_a_missing_provider_gives_the_command(home):
    imports = {
        "postgres": "from airflow.providers.postgres.operators.postgres import PostgresOperator",
        "amazon": "from airflow.hooks.S3_hook import S3Hook",
        "cncf.kubernetes": "from airflow.contrib.operators.kubernetes_pod_operator import KubernetesPodOperator",
        "apache.spark": "import airflow.providers.apache.spark.operators.spark_submit",
    }
    for number, line in enumerate(imports.values()):
        home.write(f"file{number}.py", line)
    home.start()
    errors = home.wait(lambda: len(found := home.errors()) == len(imports) and found)
    for number, name in enumerate(imports):
        assert errors[f"file{number}.py"].splitlines()[0].endswith(f"slipstream providers install {name}")


def test_listing_real_providers(site):
    assert "apache-airflow-providers-postgres" in [row["package_name"] for row in site.rows("providers", "list")]
    hooks = {row["connection_type"]: row["class"] for row in site.rows("providers", "hooks")}
    assert hooks["postgres"] == "airflow.providers.postgres.hooks.postgres.PostgresHook"
    assert "Did you mean 'postgres'" in site.cli("providers", "get", "postgress", status=1).stderr


CHECK_OLD_PATHS = """
import importlib, sys
import airflow
from slipstream._facade import provider_paths

installed = tuple(f"airflow.providers.{name}." for name in sys.argv[1:])
checked = 0
for path, sources in ({f"airflow.{k}": v for k, v in provider_paths.MOVED.items()} | provider_paths.DROPPED).items():
    for source in sources:
        if path.startswith(installed) or source._module.startswith(installed):
            try:
                names = source.exported()
                source.load()
            except ImportError as error:  # a transfer to another provider, say
                if (error.name or "").startswith(installed):
                    print(path, error)
                continue
            checked += 1
            module = importlib.import_module(path)
            for name in names:
                if not hasattr(module, name):
                    print(path, name)
assert checked > 100, checked
"""


def test_old_paths_lead_to_real_classes(site):
    command = [
        sys.executable,
        "-c",
        CHECK_OLD_PATHS,
        "amazon",
        "common.sql",
        "http",
        "postgres",
        "sftp",
        "slack",
        "ssh",
    ]
    assert subprocess.check_output(command, env=site.env, text=True) == ""
