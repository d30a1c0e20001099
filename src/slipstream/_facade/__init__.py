"""The `airflow` import names, mapped onto `slipstream.sdk`. They are rows of a table, not modules of code."""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from slipstream._facade.paths import AIRFLOW_VERSION, MODULES, PACKAGES
from slipstream.sdk import port

_MISSING = object()


class _Alias(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if name == "__all__":
            return [each for source in MODULES.get(self.__name__, ()) for each in source.exported()]
        for source in MODULES.get(self.__name__, ()):
            if (value := source.lookup(name, _MISSING)) is not _MISSING:
                if name in vars(source.load()):  # one that is computed on request must not be kept
                    setattr(self, name, value)
                return value
        if path in MODULES or path in PACKAGES:
            return importlib.import_module(path)
        raise AttributeError(f"Slipstream does not support {path}")


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in MODULES or name in PACKAGES:
            return ModuleSpec(name, self, origin="not supported by Slipstream", is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "airflow":
            module.__version__ = AIRFLOW_VERSION  # type: ignore[attr-defined]


def install() -> None:
    """From here on `airflow` is ours in this process, also if a real one is installed."""
    if not isinstance(sys.modules.get("airflow"), _Alias):
        sys.meta_path.insert(0, finder := _Finder())
        spec = finder.find_spec("airflow", None)
        assert spec
        sys.modules["airflow"] = root = importlib.util.module_from_spec(spec)
        finder.exec_module(root)
        port.set_default(lambda: importlib.import_module("slipstream.local.port").LocalPort())


def import_everything() -> None:
    """For a process that will fork, so that its children find every path ready."""
    for name in MODULES:
        module = importlib.import_module(name)
        for each in module.__all__:
            getattr(module, each, None)
