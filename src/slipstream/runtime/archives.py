"""Zipped DAGs: an archive is loaded like one file, by running each module at its top that may define a DAG."""

import importlib.util
import linecache
import sys
import zipimport
from functools import partial
from pathlib import Path
from types import ModuleType

from slipstream.model.dag_folder import archived_sources
from slipstream.runtime.sources import SourceLoader
from slipstream.sdk import port


def run_archive(fileloc: str, prefix: str) -> list[ModuleType]:
    """The archive comes first on the import path, for the packages that it brings along."""
    sources = archived_sources(fileloc, safe_mode=port.settings().boolean("core", "dag_discovery_safe_mode"))
    if fileloc not in sys.path:
        sys.path.insert(0, fileloc)
    zipimport.zipimporter(fileloc).invalidate_caches()
    modules = []
    for path, source in sources.items():
        name = f"{prefix}_{Path(path).stem}"
        spec = importlib.util.spec_from_loader(name, None, origin=path)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        module.__file__ = path
        _remember_lines(path, source)
        code = compile(source, path, "exec", dont_inherit=True)
        SourceLoader.around_execution(fileloc, partial(exec, code, vars(module)))
        modules.append(module)
    return modules


def _remember_lines(path: str, source: bytes) -> None:
    """For tracebacks and inspect.getsource. An entry with no modification time is never looked for on disk."""
    linecache.cache[path] = (len(source), None, importlib.util.decode_source(source).splitlines(keepends=True), path)
