"""Plugins: those of the plugins folder, and those that packages name in the entry point group `airflow.plugins`.

A plugin is loaded by the process that asks for a part of one, and no sooner. So a broken one harms nothing else.
"""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from slipstream.model.dag_folder import DagFolder
from slipstream.model.errors import UserError
from slipstream.sdk import port

# The folder's files load as its submodules, where no module of the same name in dags/ or site-packages can hide one.
_PACKAGE = "airflow_plugins"

IMPORTABLE_PARTS = ("operators", "sensors", "hooks", "macros")
# These extend Airflow's own web server and executors.
UNUSED_PARTS = (
    "executors", "admin_views", "flask_blueprints", "menu_links", "appbuilder_views", "appbuilder_menu_items",
    "fastapi_apps", "fastapi_root_middlewares", "external_views", "react_apps", "operator_extra_links",
    "global_operator_extra_links", "hook_lineage_readers", "ti_deps",
)  # fmt: skip

allowed = True


class AirflowPluginException(Exception):
    pass


class AirflowPlugin:
    name: str | None = None
    source: str | None = None
    operators: list[Any] = []
    sensors: list[Any] = []
    hooks: list[Any] = []
    macros: list[Any] = []
    timetables: list[Any] = []  # a DAG file imports its timetable itself, so naming one here changes nothing
    priority_weight_strategies: list[Any] = []  # likewise
    listeners: list[Any] = []

    @classmethod
    def validate(cls) -> None:
        if not cls.name:
            raise AirflowPluginException(f"The plugin {cls.__name__} needs a name.")

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        pass


@dataclass
class Origin:
    """A file or an entry point that may hold plugins."""

    name: str
    path: Path | None
    module: str
    candidates: Callable[[ModuleType], list[Any]]
    error: BaseException | None = None

    def may_mention(self, word: str) -> bool:
        try:
            return self.path is None or word.encode() in self.path.read_bytes().lower()
        except OSError:
            return True

    def plugins(self) -> list[AirflowPlugin]:
        """The module is searched each time: if one plugin imports from another, it may be half run at first."""
        try:
            found = [] if self.error else self.candidates(importlib.import_module(self.module))
            return [_started(each, self.name) for each in found if _is_plugin(each)]
        except (Exception, SystemExit) as error:
            self.error = error
            return []


@contextmanager
def kept_out() -> Iterator[None]:
    """For a process that will fork for every DAG: no plugin, listener or policy may be loaded into it."""
    global allowed
    allowed = False
    try:
        yield
    finally:
        allowed = True
        _folder_origins.cache_clear()  # its children see the folder as it is then


def origins() -> list[Origin]:
    return [*_folder_origins(port.settings().plugins_folder), *map(_package_origin, installed("airflow.plugins"))]


@cache
def installed(group: str) -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=group))


def each_plugin(mentioning: str = "plugin") -> Iterator[AirflowPlugin]:
    """Loaded one by one, as far as the caller reads. Of two with the same name, the first counts."""
    seen = set()
    for origin in origins():
        for plugin in origin.plugins() if origin.may_mention(mentioning) else ():
            if plugin.name not in seen:
                seen.add(plugin.name)
                yield plugin


def offered(part: str, name: str) -> Any:
    """What `airflow.<part>.<name>` means: one plugin's share as a module, or as in Airflow 1.10 one object of it."""
    for plugin in each_plugin():
        objects = [*getattr(plugin, part), *(plugin.sensors if part == "operators" else ())]
        by_name = {getattr(each, "__name__", ""): each for each in objects}
        if by_name and name in (plugin.name, str(plugin.name).lower()):
            module = ModuleType(f"airflow.{part}.{name}")
            vars(module).update(by_name)
            return module
        if name in by_name:
            return by_name[name]
    return None


def failures() -> str:
    """Sentences, each led by a space, on the plugins that this process has tried in vain to load."""
    return "".join(
        f" The plugin {origin.name} could not be loaded ({type(origin.error).__name__}: {origin.error})."
        for origin in origins()
        if origin.error
    )


@cache
def _folder_origins(folder: Path) -> list[Origin]:
    for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:  # those of another folder
        del sys.modules[name]
    sys.modules[_PACKAGE] = package = ModuleType(_PACKAGE)
    package.__path__ = [str(folder)]
    if folder.is_dir() and str(folder) not in sys.path:
        sys.path.append(str(folder))
    found = []
    try:
        paths = DagFolder(port.settings(), folder, safe_mode=False).files()
    except UserError as error:
        return [Origin(str(folder), None, _PACKAGE, lambda _: [], error)]
    for path in map(Path, paths):
        module = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
        origin = Origin(str(path), path, f"{_PACKAGE}.{module}", lambda loaded: list(vars(loaded).values()))
        if path.suffix == ".py" and origin.may_mention("plugin"):
            found.append(origin)
    return found


@cache
def _package_origin(point: EntryPoint) -> Origin:
    origin = Origin(point.value, None, point.module, lambda _: [point.load()])
    stem = Path(str(point.dist.locate_file(point.module.replace(".", "/")))) if point.dist else Path()
    for path in (Path(f"{stem}.py"), stem / "__init__.py"):
        if path.is_file() and f"class {point.attr}(".encode() in path.read_bytes():
            origin.path = path  # its text tells which parts it has, without the cost of importing its package
    return origin


def _is_plugin(candidate: object) -> bool:
    return issubclass(type(candidate), type) and AirflowPlugin in candidate.__mro__[1:]  # type: ignore[attr-defined]


@cache
def _started(kind: type[AirflowPlugin], source: str) -> AirflowPlugin:
    kind.validate()
    plugin = kind()
    plugin.source = source
    plugin.on_load()
    return plugin
