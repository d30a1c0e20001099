"""The names that plugins add under `airflow.operators`, `airflow.sensors`, `airflow.hooks` and `airflow.macros`."""

from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from slipstream.sdk import plugins

_PARTS = {f"airflow.{part}": part for part in plugins.IMPORTABLE_PARTS}


def lookup(path: str) -> Any:
    package, _, name = path.rpartition(".")
    return plugins.offered(_PARTS[package], name) if package in _PARTS and not name.startswith("_") else None


class PluginFinder(MetaPathFinder, Loader):
    """Comes last, so that plugins are loaded only for a name that nothing else has."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if isinstance(module := lookup(name), ModuleType):
            return ModuleSpec(name, self, loader_state=module)
        if name.rpartition(".")[0] in _PARTS and (failures := plugins.failures()):
            raise ImportError(f"Neither Slipstream nor a plugin has {name}.{failures}", name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module: ModuleType = spec.loader_state
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass
