"""Running a DAG file, and saying what went wrong in terms of that file."""

import importlib.util
import re
import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from zlib import crc32

from slipstream.model.dag_folder import is_archive
from slipstream.model.errors import UserError
from slipstream.model.providers import why_missing
from slipstream.model.settings import Settings
from slipstream.runtime.archives import run_archive
from slipstream.runtime.old_pendulum import restore_old_names
from slipstream.runtime.sources import SourceLoader, forget_local_listings
from slipstream.sdk import exceptions, policies, scope
from slipstream.sdk.dag import DAG
from slipstream.sdk.exceptions import AirflowDagDuplicatedIdException
from slipstream.sdk.timeout import timeout

_LONGEST_ERROR = 20_000
_NO_SUCH_NAME = r"cannot import name '(\w+)' from '(airflow(?!\.providers\.(?!standard))[\w.]*)' \(unknown location\)"
_NOT_IN_NAMES = re.compile(r"[^0-9A-Za-z]")


@dataclass
class LoadedFile:
    fileloc: str
    dags: dict[str, DAG] = field(default_factory=dict)
    errors: list[BaseException] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        return "\n\n".join(explain(error, self.fileloc) for error in self.errors[:20]) or None


def extend_import_path(settings: Settings, dags_folder: Path | None = None) -> None:
    dags_folder = dags_folder or settings.dags_folder
    folders = (
        dags_folder.parent if dags_folder.is_file() else dags_folder,
        settings.home / "config",
        settings.plugins_folder,
    )
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]


def load_file(fileloc: str) -> LoadedFile:
    loaded = LoadedFile(fileloc)
    name = f"dag_file_{crc32(fileloc.encode(errors='replace')):08x}_{_NOT_IN_NAMES.sub('_', Path(fileloc).stem)}"
    outer = scope.dags, scope.groups, scope.registered
    scope.dags, scope.groups, scope.registered = [], [], []
    forget_local_listings()
    restore_old_names()
    try:
        seconds = policies.import_timeout(fileloc)
        with timeout(seconds, f"Loading the DAG file took more than {seconds:g} s ([core] dagbag_import_timeout)."):
            modules = run_archive(fileloc, name) if is_archive(fileloc) else [_run_file(fileloc, name)]
        named = (value for module in modules for value in vars(module).values() if issubclass(type(value), DAG))
        found = [*scope.registered, *named]
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        loaded.errors.append(error)
        found = []
    finally:
        scope.dags, scope.groups, scope.registered = outer
    for dag in found:
        dag.fileloc = fileloc
        first = loaded.dags.setdefault(dag.dag_id, dag)
        if first is not dag:
            twice = AirflowDagDuplicatedIdException(
                f"The DAG id {dag.dag_id!r} is also used at line {first.place.line}."
            )
            loaded.errors.append(scope.blame(twice, dag.place))
    loaded.dags = {dag_id: dag for dag_id, dag in loaded.dags.items() if _passes_policies(dag, loaded)}
    return loaded


def _run_file(fileloc: str, name: str) -> ModuleType:
    loader = SourceLoader(name, fileloc)
    spec = importlib.util.spec_from_file_location(name, fileloc, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _passes_policies(dag: DAG, loaded: LoadedFile) -> bool:
    try:
        return policies.apply(dag)
    except Exception as error:
        loaded.errors.append(scope.blame(error, dag.place))
        return False


def explain(error: BaseException, fileloc: str) -> str:
    """The file, the line and the cause, and then the traceback through the user's code."""
    frames = _users_frames(traceback.extract_tb(error.__traceback__))
    place = getattr(error, "place", None)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        place = scope.Place(error.filename, error.lineno)
    if not isinstance(place, scope.Place):
        place = next(
            (scope.Place(fileloc, each.lineno or 0) for each in reversed(frames) if each.filename == fileloc), None
        )
    where = fileloc
    if place:
        where += f", line {place.line}" if place.file == fileloc else f" (through {place.file}, line {place.line})"
    detail = format_error(error) if frames or isinstance(error, SyntaxError) else ""
    return shorten(f"{where}: {summary(error)}\n{detail}".strip(), _LONGEST_ERROR)


def summary(error: BaseException) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, SystemExit):
        return f"It called sys.exit({error.code!r})."
    if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("airflow."):
        return f"ModuleNotFoundError: {why_missing(str(error.name))}"
    if isinstance(error, ImportError) and (missing := re.fullmatch(_NO_SUCH_NAME, str(error))):
        return f"ImportError: Slipstream does not support {missing[2]}.{missing[1]}."
    lines = traceback.format_exception_only(error)
    return (
        (lines[-1] if isinstance(error, SyntaxError) else "".join(lines))
        .strip()
        .removeprefix(f"{type(error).__module__}.")
    )


def format_error(error: BaseException) -> str:
    """A traceback without the frames of Slipstream and of the import system."""
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        each = pending.pop()
        each.stack = _users_frames(each.stack)
        pending += filter(None, (each.__cause__, each.__context__))
    return "".join(report.format()).replace(exceptions.__name__, "airflow.exceptions")


def shorten(text: str, limit: int) -> str:
    """Valid Unicode of a bounded length. It is cut between words, so that no secret is cut past recognition."""
    if len(text) > limit:
        text = f"{text[:limit].rpartition(' ')[0]} …"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _users_frames(stack: traceback.StackSummary) -> traceback.StackSummary:
    hidden = (scope.OWN_CODE, "<frozen importlib")
    return traceback.StackSummary.from_list([frame for frame in stack if not frame.filename.startswith(hidden)])
