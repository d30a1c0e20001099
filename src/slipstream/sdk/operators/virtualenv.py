"""Operators that call a Python function in another interpreter. Only the function's own source goes there."""

import datetime as dt
import fcntl
import hashlib
import inspect
import json
import os
import shutil
import textwrap
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType, SimpleNamespace
from typing import Any

from slipstream.model.masking import SECRETS_LISTENER, SECRETS_MARK
from slipstream.sdk import port, timezone
from slipstream.sdk.baseoperator import as_list
from slipstream.sdk.decorator_base import DecoratedOperator, task_decorator_factory
from slipstream.sdk.exceptions import AirflowException, AirflowSkipException, DeserializingResultError
from slipstream.sdk.log import hide
from slipstream.sdk.operators.branch import BranchMixIn
from slipstream.sdk.operators.python import PythonOperator
from slipstream.sdk.subprocess_hook import SubprocessHook
from slipstream.sdk.variable import Variable
from slipstream.sdk.virtualenvs import (
    PICKLE_PROTOCOL,
    SERIALIZERS,
    PackageIndexHook,
    prepare_virtualenv,
    write_python_script,
)

_RUN_FIELDS = ("dag_id", "run_id", "conf", "external_trigger", "clear_number")
_RUN_DATES = ("logical_date", "execution_date", "data_interval_start", "data_interval_end", "run_after", "start_date")


class _HidingHook(SubprocessHook):
    """The other interpreter names each secret that it reads in its output, ahead of any use of it."""

    def _pass_on(self, line: str) -> None:
        text, found, secrets = line.partition(SECRETS_MARK)
        if found:
            hide(json.loads(secrets))
        if text or not found:
            super()._pass_on(text)


class _OtherPythonOperator(PythonOperator):
    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        serializer: str | None = None,
        use_dill: bool = False,
        string_args: Iterable[str] | None = None,
        expect_airflow: bool = True,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: Mapping[str, str] | None = None,
        inherit_env: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(python_callable=python_callable, **kwargs)
        is_function = isinstance(python_callable, FunctionType) and python_callable.__name__ != "<lambda>"
        if not is_function or inspect.isgeneratorfunction(python_callable):
            raise ValueError(f"Task {self.task_id!r} needs a function that is written with def, and does not yield.")
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        if self.serializer not in SERIALIZERS:
            raise AirflowException(f"There is no serializer {serializer!r}. Use one of: {', '.join(SERIALIZERS)}.")
        self.string_args, self.expect_airflow = list(string_args or ()), expect_airflow
        self.skip_on_exit_code = [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or []
        self.env_vars, self.inherit_env = env_vars, inherit_env
        self._from_context: set[str] = set()

    def get_python_source(self) -> str:
        return textwrap.dedent(inspect.getsource(self.python_callable))

    def execute(self, context: Any) -> Any:
        self._from_context = {"templates_dict", *context.with_every_key}.difference(self.op_kwargs)
        return super().execute(context)

    def _call_with(self, python: str) -> Any:
        library = SERIALIZERS[self.serializer]
        with TemporaryDirectory(prefix="venv-call") as folder:
            script, arguments, result, strings, error = files = [
                Path(folder, name) for name in ("script.py", "arguments", "result", "strings", "error")
            ]
            try:
                arguments.write_bytes(library.dumps(self._call(), protocol=PICKLE_PROTOCOL))
            except Exception as problem:
                raise AirflowException(f"{self.serializer} cannot send the function's arguments: {problem}") from None
            strings.write_text("\n".join(map(str, self.string_args)), encoding="utf-8")
            self._write_script(script)
            command = [python, *map(str, files)]
            status = _HidingHook().run_command(command, self._environment(), cwd=str(Path.cwd())).exit_code
            if status in self.skip_on_exit_code:
                raise AirflowSkipException(f"The function's process exited with status {status}.")
            if status:
                cause = f" It raised {error.read_text(encoding='utf-8')}." if error.exists() else ""
                raise AirflowException(f"The function's process exited with status {status}.{cause}")
            try:
                return library.loads(data) if result.exists() and (data := result.read_bytes()) else None
            except Exception as problem:
                raise DeserializingResultError(f"The function's result cannot be read here: {problem!r}") from None

    def _call(self) -> dict[str, Any]:
        """What comes from the context travels in forms that need neither Slipstream nor pendulum at the other end."""
        named = inspect.signature(self.python_callable).parameters
        kwargs, dates, modules = {}, [], {}
        for name, value in self.op_kwargs.items():
            if name not in self._from_context:
                kwargs[name] = value
            elif isinstance(value, dt.datetime):
                kwargs[name] = timezone.plain_utc(value)
                dates.append(name)
            elif name == "dag_run":
                kwargs[name] = _plain_run(value)
            elif name == "macros" and name in named:
                modules[name] = "airflow.macros"
            elif name in ("ti", "task_instance") and name in named:
                if named[name].default is inspect.Parameter.empty:
                    raise AirflowException(f"`{name}` cannot leave the task's process. Use op_kwargs instead.")
            elif name in named or name in ("params", "templates_dict") or isinstance(value, str | int | None):
                kwargs[name] = value
        return {"args": self.op_args, "kwargs": kwargs, "dates": dates, "modules": modules}

    def _write_script(self, path: Path) -> None:
        facts = {
            "op_args": self.op_args,
            "op_kwargs": self.op_kwargs,
            "pickling_library": self.serializer,
            "python_callable": self.python_callable.__name__,
            "python_callable_source": self.get_python_source(),
        }
        write_python_script(facts, path)

    def _environment(self) -> dict[str, str]:
        variables = {**(os.environ if self.inherit_env else {}), **(self.env_vars or {})}
        variables[SECRETS_LISTENER] = str(os.getpid())
        settings = port.settings()
        folders = (variables.get("PYTHONPATH"), settings.dags_folder, settings.plugins_folder)
        return {"PYTHONUNBUFFERED": "1", **variables, "PYTHONPATH": os.pathsep.join(map(str, filter(None, folders)))}


class ExternalPythonOperator(_OtherPythonOperator):
    template_fields: Sequence[str] = (*PythonOperator.template_fields, "python")

    def __init__(self, *, python: str | os.PathLike[str], expect_pendulum: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not python:
            raise ValueError(f"Task {self.task_id!r} needs the path of an interpreter as its `python`.")
        self.python, self.expect_pendulum = python, expect_pendulum

    def execute_callable(self) -> Any:
        if not (Path(self.python).is_absolute() and Path(self.python).is_file()):
            raise ValueError(f"{str(self.python)!r} is not the absolute path of an interpreter.")
        return self._call_with(os.fspath(self.python))


class PythonVirtualenvOperator(_OtherPythonOperator):
    template_fields: Sequence[str] = (
        *PythonOperator.template_fields,
        *("requirements", "index_urls", "index_urls_from_connection_ids", "venv_cache_path"),
    )
    template_ext: Sequence[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: Iterable[str] | str | None = None,
        python_version: str | float | None = None,
        system_site_packages: bool = True,
        pip_install_options: Sequence[str] | None = None,
        index_urls: Iterable[str] | str | None = None,
        index_urls_from_connection_ids: Iterable[str] | str | None = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.requirements = as_list(requirements)
        self.python_version, self.system_site_packages = python_version, system_site_packages
        self.pip_install_options, self.venv_cache_path = pip_install_options, venv_cache_path
        self.index_urls = None if index_urls is None else as_list(index_urls)
        self.index_urls_from_connection_ids = as_list(index_urls_from_connection_ids)

    def execute_callable(self) -> Any:
        if self.venv_cache_path:
            return self._call_with(self._cached(Path(self.venv_cache_path).absolute()))
        with TemporaryDirectory(prefix="venv") as folder:
            return self._call_with(self._prepare(Path(folder)))

    def _prepare(self, folder: Path) -> str:
        lines = [str(each) for each in self.requirements]
        if self.serializer != "pickle":
            lines.append(self.serializer)
        listing = folder / "requirements.txt"
        listing.write_text("\n".join(lines), encoding="utf-8")
        urls = [PackageIndexHook(conn_id).get_connection_url() for conn_id in self.index_urls_from_connection_ids]
        return prepare_virtualenv(
            str(folder),
            f"python{self.python_version or ''}",
            self.system_site_packages,
            requirements_file_path=str(listing) if lines else None,
            pip_install_options=self.pip_install_options,
            index_urls=[*(self.index_urls or ()), *urls] or self.index_urls,
        )

    def _cached(self, cache: Path) -> str:
        """Tasks that want the same environment take turns to look at it, so that only the first builds it."""
        recipe = (
            *(sorted(map(str, self.requirements)), self.serializer, self.python_version, self.system_site_packages),
            *(self.pip_install_options, self.index_urls, self.index_urls_from_connection_ids),
            *(Variable.get(name, "") for name in _CACHE_KEY_VARIABLES),
        )
        folder = cache / f"slipstream-venv-{hashlib.blake2b(repr(recipe).encode(), digest_size=8).hexdigest()}"
        cache.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (complete := folder / "complete").exists():
                with suppress(FileNotFoundError):
                    shutil.rmtree(folder)
                folder.mkdir()
                self._prepare(folder)
                complete.touch()
        return str(folder / "bin" / "python")


# Changing one makes every task build its cached environment anew. Airflow 2 and 3 name it differently.
_CACHE_KEY_VARIABLES = ("PythonVirtualenvOperator.cache_key", "python_virtualenv_operator_cache_key")


class BranchPythonVirtualenvOperator(PythonVirtualenvOperator, BranchMixIn):
    def execute(self, context: Any) -> Any:
        return self.do_branch(context, super().execute(context))


class BranchExternalPythonOperator(ExternalPythonOperator, BranchMixIn):
    def execute(self, context: Any) -> Any:
        return self.do_branch(context, super().execute(context))


def _plain_run(run: Any) -> SimpleNamespace:
    dates = {name: (date := getattr(run, name)) and timezone.plain_utc(date) for name in _RUN_DATES}
    return SimpleNamespace(**{name: getattr(run, name) for name in _RUN_FIELDS}, **dates, run_type=str(run.run_type))


def _decorator(name: str, operator: type[_OtherPythonOperator]) -> Callable[..., Any]:
    members = {"custom_operator_name": f"@task.{name}", "get_python_source": DecoratedOperator.get_python_source}
    return partial(
        task_decorator_factory, decorated_operator_class=type(f"_Decorated{operator.__name__}", (operator,), members)
    )


virtualenv_task = _decorator("virtualenv", PythonVirtualenvOperator)
external_python_task = _decorator("external_python", ExternalPythonOperator)
branch_virtualenv_task = _decorator("branch_virtualenv", BranchPythonVirtualenvOperator)
branch_external_python_task = _decorator("branch_external_python", BranchExternalPythonOperator)
