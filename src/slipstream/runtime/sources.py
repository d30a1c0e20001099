"""Loading users' own modules from their source, never from cached bytecode.

Python trusts a .pyc whose source has the same size and the same modification second, which a quick edit can keep.
"""

import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from slipstream.model.errors import UserError
from slipstream.model.sizes import MAX_DAG_FILE_BYTES, check_size
from slipstream.sdk.scope import OWN_CODE

# Folders whose files change only when software is installed.
INSTALLED = (
    OWN_CODE,
    *(f"{path}/" for path in (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())),
)


class SourceLoader(SourceFileLoader):
    around_execution: Callable[[str, Callable[[], None]], None] = staticmethod(lambda path, execute: execute())
    on_source: Callable[[bytes], None] = staticmethod(lambda source: None)

    def get_code(self, fullname: str) -> CodeType:
        path = Path(self.path)
        check_size(f"The file {path}", path.stat().st_size, MAX_DAG_FILE_BYTES)
        source = path.read_bytes()
        if b"\0" in source:
            raise UserError(f"{path} holds zero bytes, as a file saved as UTF-16 does. Save it as UTF-8.")
        SourceLoader.on_source(source)
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        SourceLoader.around_execution(self.path, lambda: SourceFileLoader.exec_module(self, module))


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and not spec.origin.startswith(INSTALLED):
            spec.loader = SourceLoader(name, spec.origin)
        return spec


def load_local_modules_from_source() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


def forget_local_listings() -> None:
    """A parent's memory of what a user's folder holds may be out of date."""
    for folder in [each for each in sys.path_importer_cache if not f"{each}/".startswith(INSTALLED)]:
        del sys.path_importer_cache[folder]
