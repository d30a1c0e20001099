"""The `airflow` import names, mapped onto `slipstream.sdk`. They are rows of a table, not modules of code."""

import importlib.util
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from slipstream._facade import extra_paths, paths, plugin_paths, provider_paths, reexports
from slipstream._facade.paths import AIRFLOW_VERSION, Source
from slipstream._facade.provider_paths import DROPPED
from slipstream.model import providers
from slipstream.sdk import port

_MISSING = object()


def _merged(*tables: Mapping[str, tuple[Source, ...]]) -> dict[str, tuple[Source, ...]]:
    """Each key of a table lists paths under `airflow`; `std.` is short for `providers.standard.`."""
    modules = dict(paths.MODULES)
    for table in tables:
        for listed, sources in table.items():
            for path in listed.split(" "):
                name = f"airflow.{path}".replace(".std.", ".providers.standard.").rstrip(".")
                modules[name] = (*modules.get(name, ()), *sources)
    return modules


# The rows of `paths` are imported before forking. Those of the tables named here load when they are first used.
MODULES = _merged(provider_paths.TABLE, provider_paths.MOVED, *extra_paths.TABLES)
PACKAGES = {path.rsplit(".", depth)[0] for path in MODULES for depth in range(1, path.count(".") + 1)}

# The folders that providers' wheels put their files in.
_WHEEL_FOLDERS = {providers.PACKAGE, *(f"{providers.PACKAGE}.{family}" for family in providers.FAMILIES)}
_DROPPED_PACKAGES = {path.rpartition(".")[0] for path in DROPPED}
_EXAMPLES = "airflow.example_dags"
_POSTGRES_HOOK = "airflow.providers.postgres.hooks.postgres"


class _Alias(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        sources = MODULES.get(self.__name__) or DROPPED.get(self.__name__, ())
        if name == "__all__":
            return [each for source in sources for each in source.exported()]
        for source in sources:
            if (value := source.lookup(name, _MISSING)) is not _MISSING:
                # A class may have been renamed. Anything else that is computed on request must not be kept.
                if isinstance(value, type) or name in vars(source.load()):
                    setattr(self, name, value)
                return value
        if path in MODULES or path in PACKAGES:
            return importlib.import_module(path)
        if home := reexports.home_of(self.__name__, name):
            return getattr(importlib.import_module(home), name)
        if (offered := plugin_paths.lookup(path)) is not None:
            return offered
        raise AttributeError(f"Slipstream does not support {path}")


class _AmendingLoader(SourceFileLoader):
    """Runs a provider's module as it is, and then gives it back what older DAGs expect of it."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if module.__name__ == _POSTGRES_HOOK:
            importlib.import_module("slipstream.sdk.providers.postgres_driver").choose_by_rules(module)
            return
        own = vars(module).get("__getattr__")

        def dropped(name: str) -> Any:
            for source in DROPPED[module.__name__]:
                if (value := source.lookup(name, _MISSING)) is not _MISSING:
                    setattr(module, name, value)
                    return value
            if own:
                return own(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        module.__getattr__ = dropped  # type: ignore[method-assign]


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in DROPPED or name in _DROPPED_PACKAGES or name == _POSTGRES_HOOK:
            if in_wheel := PathFinder.find_spec(name, path):
                if name not in _DROPPED_PACKAGES and in_wheel.origin:
                    in_wheel.loader = _AmendingLoader(name, in_wheel.origin)
                return in_wheel
        elif name == _EXAMPLES:
            return _examples_spec()
        elif not (name in MODULES or name in PACKAGES or name in _WHEEL_FOLDERS):
            return None
        return ModuleSpec(name, self, origin="not supported by Slipstream", is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "airflow":
            module.__version__ = AIRFLOW_VERSION  # type: ignore[attr-defined]
        elif module.__name__ in _WHEEL_FOLDERS:
            module.__path__ = [f"{folder or '.'}/{module.__name__.replace('.', '/')}" for folder in sys.path]


def _examples_spec() -> ModuleSpec:
    """Airflow's examples import their own helpers by this name, so it leads to wherever they have been copied."""
    spec = ModuleSpec(_EXAMPLES, None, is_package=True)
    folders = [port.settings().dags_folder, *map(Path, sys.path)]
    named = [folder if folder.name == "example_dags" else folder / "example_dags" for folder in folders]
    spec.submodule_search_locations = [str(folder) for folder in (*named, folders[0])]
    return spec


def install() -> None:
    """From here on `airflow` is ours in this process, also if a real one is installed."""
    if not isinstance(sys.modules.get("airflow"), _Alias):
        sys.meta_path.insert(0, finder := _Finder())
        sys.meta_path.append(plugin_paths.PluginFinder())
        spec = finder.find_spec("airflow", None)
        assert spec
        sys.modules["airflow"] = root = importlib.util.module_from_spec(spec)
        finder.exec_module(root)
        port.set_default(lambda: importlib.import_module("slipstream.local.port").LocalPort())


def import_everything() -> None:
    """For a process that will fork, so that its children find every path ready."""
    for name, sources in paths.MODULES.items():
        module = importlib.import_module(name)
        for each in (each for source in sources for each in source.exported()):
            getattr(module, each, None)
