"""Making virtual environments, and the script that calls a function in one."""

import importlib
import os
import shutil
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from slipstream.sdk import port
from slipstream.sdk.connection import BaseHook
from slipstream.sdk.exceptions import AirflowException
from slipstream.sdk.log import hide
from slipstream.sdk.subprocess_hook import SubprocessHook

# Its arguments are four files: the call's arguments, the result, the string_args, and the error.
# It has to run under any Python 3 from 3.7, and to define no name that the function may have.
_SCRIPT = """\
from __future__ import annotations
import os
import sys
import {library}

{source}

def __run(function, has_arguments, has_strings):
    global virtualenv_string_args
    call = {{"args": (), "kwargs": {{}}}}
    if has_arguments:
        with open(sys.argv[1], "rb") as file:
            call = {library}.load(file)
    if has_strings:
        with open(sys.argv[3], encoding="utf-8") as file:
            virtualenv_string_args = [line.strip() for line in file]
    from importlib import import_module, util
    for name in call.get("dates", ()) if util.find_spec("pendulum") else ():
        call["kwargs"][name] = import_module("pendulum").instance(call["kwargs"][name])
    for name, module in call.get("modules", {{}}).items():
        call["kwargs"][name] = import_module(module)
    try:
        result = function(*call["args"], **call["kwargs"])
    except Exception as error:
        with open(sys.argv[4], "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(repr(error))
        raise
    with open(sys.argv[2], "wb") as file:
        if result is not None:
            {library}.dump(result, file, protocol={protocol})

if __name__ == "__main__":
    __run({function}, {has_arguments}, {has_strings})
"""
PICKLE_PROTOCOL = 4  # the newest that Python 3.7 reads


class _Serializers(Mapping[str, Any]):
    """Each library is imported when it is asked for."""

    _NAMES = ("pickle", "dill", "cloudpickle")

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return importlib.import_module(name)

    def __contains__(self, name: object) -> bool:
        return name in self._NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(self._NAMES)

    def __len__(self) -> int:
        return len(self._NAMES)


SERIALIZERS = _Serializers()


class PackageIndexHook(BaseHook):
    conn_name_attr = "pi_conn_id"
    default_conn_name = "package_index_default"
    conn_type = "package_index"

    def __init__(self, pi_conn_id: str = default_conn_name, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pi_conn_id = pi_conn_id

    def get_connection_url(self) -> str:
        connection = self.get_connection(self.pi_conn_id)
        if not connection.host:
            raise AirflowException(f"Connection {self.pi_conn_id!r} needs the URL of a package index as its host.")
        if not connection.login:
            return connection.host
        password = quote(connection.password or "", safe="")
        hide([password])
        account = quote(connection.login, safe="") + (password and f":{password}")
        url = urlsplit(connection.host)
        return url._replace(netloc=f"{account}@{url.netloc.rpartition('@')[2]}").geturl()

    get_conn = get_connection_url


def is_venv_installed() -> bool:
    return True  # Python's own venv module does the work


def write_python_script(
    jinja_context: Mapping[str, Any], filename: str | Path, render_template_as_native_obj: bool = False
) -> None:
    """Providers' decorators, such as @task.docker, call this too."""
    script = _SCRIPT.format(
        library=jinja_context["pickling_library"],
        protocol=PICKLE_PROTOCOL,
        source=jinja_context["python_callable_source"],
        function=jinja_context["python_callable"],
        has_arguments=bool(jinja_context["op_args"] or jinja_context["op_kwargs"]),
        has_strings=bool(jinja_context.get("string_args_global", True)),
    )
    Path(filename).write_text(script, encoding="utf-8")


def prepare_virtualenv(
    venv_directory: str,
    python_bin: str,
    system_site_packages: bool,
    requirements: Sequence[str] | None = None,
    requirements_file_path: str | None = None,
    pip_install_options: Sequence[str] | None = None,
    index_urls: Sequence[str] | None = None,
) -> str:
    """Returns its interpreter. With no `index_urls` the installer's own settings apply; an empty list is no index."""
    python = f"{venv_directory}/bin/python"
    wanted = [*(requirements or ()), *(["-r", requirements_file_path] if requirements_file_path else ())]
    uv, base = _uv(), _interpreter(python_bin)
    shared = ["--system-site-packages"] * system_site_packages
    if uv:
        _run("make", [uv, "venv", "--allow-existing", "--python", base, *shared, venv_directory])
    else:
        _run("make", [base, "-m", "venv", *shared, *["--without-pip"] * (not wanted), venv_directory])
    if system_site_packages and base == sys.executable:
        _share_own_packages(Path(venv_directory))
    if wanted:
        installer = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
        options = [*(pip_install_options or ()), *["--no-index"] * (index_urls is not None and not index_urls)]
        _run("install into", [*installer, *options, *wanted], _index_variables(index_urls or ()))
    return python


def _uv() -> str | None:
    setting = port.settings().choice("standard", "venv_install_method", "auto", "uv", "pip")
    return None if setting == "pip" else shutil.which("uv") or ("uv" if setting == "uv" else None)


def _interpreter(name: str) -> str:
    own = [f"python{'.'.join(map(str, sys.version_info[:parts]))}" for parts in range(4)]
    return sys.executable if name in own else name


def _share_own_packages(venv: Path) -> None:
    """To `venv`, the system's packages are those of the base interpreter, and not those that the task can import."""
    lines = (f"import site; site.addsitedir({folder!r})\n" for folder in site.getsitepackages())
    for folder in venv.glob("lib/python*/site-packages"):
        (folder / "slipstream_shared.pth").write_text("".join(lines), encoding="utf-8")


def _index_variables(urls: Sequence[str]) -> dict[str, str]:
    """Not arguments, which every user of the machine can read: a URL may hold a password."""
    if not urls:
        return {}
    first, others = urls[0], " ".join(urls[1:])
    extra = {"PIP_EXTRA_INDEX_URL": others, "UV_INDEX": others} if others else {}
    return {"PIP_INDEX_URL": first, "UV_DEFAULT_INDEX": first, **extra}


def _run(purpose: str, command: list[str], variables: Mapping[str, str] | None = None) -> None:
    try:
        result = SubprocessHook().run_command(command, {**os.environ, **(variables or {})}, cwd=str(Path.cwd()))
    except FileNotFoundError:
        raise AirflowException(f"Cannot {purpose} the virtual environment: {command[0]} is not installed.") from None
    if result.exit_code:
        raise AirflowException(f"Cannot {purpose} the virtual environment: {result.output}")
