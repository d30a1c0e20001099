"""Small parts of Airflow's core that only providers use."""

import hashlib
import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.sdk.helpers import import_string
from slipstream.sdk.notset import ArgNotSet


class _SetDuringExecution(ArgNotSet):
    def __repr__(self) -> str:
        return "DYNAMIC (set during execution)"

    def __reduce__(self) -> str:
        return "SET_DURING_EXECUTION"


SET_DURING_EXECUTION = _SetDuringExecution()


def md5(data: bytes = b"") -> Any:
    return hashlib.md5(data, usedforsecurity=False)


def iter_namespace(package: ModuleType) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.iter_modules(package.__path__, f"{package.__name__}.")


def is_valid_dotpath(path: object) -> bool:
    return isinstance(path, str) and all(part.isidentifier() for part in path.split("."))


@contextmanager
def patch_environ(new_env_variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in new_env_variables if name in os.environ}
    os.environ.update(new_env_variables)
    try:
        yield
    finally:
        for name in new_env_variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def execute_in_subprocess(cmd: list[str], cwd: str | None = None, env: dict[str, str] | None = None) -> None:
    subprocess.run(cmd, cwd=cwd, env=env, check=True)  # its output goes to the task's log


def renew_from_kt(principal: str | None, keytab: str, exit_on_fail: bool = True) -> int:
    raise UnsupportedFeature("Slipstream does not renew Kerberos tickets. Keep a ticket fresh with kinit or k5start.")


def add_deprecated_classes(module_imports: Mapping[str, Mapping[str, str]], package: str, **wording: Any) -> None:
    """For each old module of the package, its names and their new paths. `*` names a module that has all the rest."""
    for name, moved in module_imports.items():
        path = name if name == package else f"{package}.{name}"
        vars(sys.modules.setdefault(path, ModuleType(path)))["__getattr__"] = partial(_find_moved, path, moved)


def _find_moved(module: str, moved: Mapping[str, str], name: str) -> Any:
    if name not in moved and ("*" not in moved or name.startswith("__")):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return import_string(moved.get(name) or f"{moved['*']}.{name}")
