"""Finding the DAG files in a folder, without running any of them."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from slipstream.model.errors import UserError
from slipstream.model.inputs import Stamp, path_stamp
from slipstream.model.rules import site_era
from slipstream.model.settings import Settings
from slipstream.model.sizes import MAX_DAG_FILE_BYTES, check_size

Ignore = Callable[[str], bool]  # given an absolute path, which for a folder ends in a slash


class DagFolder:
    def __init__(self, settings: Settings, root: Path | None = None, *, safe_mode: bool | None = None) -> None:
        self.root = root or settings.dags_folder
        self._safe_mode = settings.boolean("core", "dag_discovery_safe_mode") if safe_mode is None else safe_mode
        usual = "glob" if site_era(settings) == 3 else "regexp"
        syntax = settings.choice("core", "dag_ignore_file_syntax", "glob", "regexp") or usual
        self._read_patterns = _glob_ignore if syntax == "glob" else _regexp_ignore
        self._verdicts: dict[str, tuple[Stamp, bool]] = {}

    def files(self) -> list[str]:
        if self.root.is_file():
            return [str(self.root)]
        self._verdicts = {path: self._judge(path) for path in self._walk(str(self.root), [], set())}
        return [path for path, (_, likely) in self._verdicts.items() if likely]

    def _walk(self, folder: str, ignores: list[Ignore], visited: set[str]) -> Iterator[str]:
        if (real := os.path.realpath(folder)) in visited:
            return
        visited.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            return
        if any(entry.name == ".airflowignore" for entry in entries):
            ignores = [*ignores, self._read_ignore_file(folder)]
        for entry in entries:
            # Hidden entries hold editors' copies, virtual environments and Kubernetes' duplicates of a ConfigMap.
            if entry.name.startswith(".") or entry.name == "__pycache__":
                continue
            if os.path.isdir(entry):  # noqa: PTH112 (unlike the entry's own method, it survives a loop of links)
                if not any(ignored(f"{entry.path}/") for ignored in ignores):
                    yield from self._walk(entry.path, ignores, visited)
            elif entry.name.lower().endswith((".py", ".zip")) and not any(ignored(entry.path) for ignored in ignores):
                yield entry.path

    def _read_ignore_file(self, folder: str) -> Ignore:
        path = Path(folder, ".airflowignore")
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
            patterns = [pattern for line in lines if (pattern := line.partition("#")[0].strip())]
            return self._read_patterns(patterns, str(self.root), folder)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {path}: {error}") from None

    def _judge(self, path: str) -> tuple[Stamp, bool]:
        stamp = path_stamp(path)
        known = self._verdicts.get(path)
        return known if known and known[0] == stamp else (stamp, self._may_define_dags(Path(path)))

    def _may_define_dags(self, path: Path) -> bool:
        if not path.is_file():
            return False
        try:
            if is_archive(str(path)):
                return bool(archived_sources(str(path), safe_mode=self._safe_mode))
            if not self._safe_mode:
                return True
            with path.open("rb") as file:
                return _mentions_dags(file.read(MAX_DAG_FILE_BYTES))
        except (OSError, UserError):  # loading it will say why
            return True


def is_archive(fileloc: str) -> bool:
    return fileloc.lower().endswith(".zip")


def archived_sources(fileloc: str, *, safe_mode: bool = True) -> dict[str, bytes]:
    """The modules at the top of a zip file that may define DAGs, by paths such as `dags/all.zip/etl.py`."""
    import zipfile

    sources = {}
    try:
        with zipfile.ZipFile(fileloc) as archive:
            for member in archive.infolist():
                if member.filename.endswith(".py") and "/" not in member.filename:
                    path = f"{fileloc}/{member.filename}"
                    check_size(f"The file {path}", member.file_size, MAX_DAG_FILE_BYTES)
                    if _mentions_dags(source := archive.read(member)) or not safe_mode:
                        sources[path] = source
    except Exception as error:  # each way of compressing has errors of its own
        raise UserError(f"Cannot read the archive {fileloc}: {error}") from None
    return sources


def _mentions_dags(source: bytes) -> bool:
    """Airflow's test, which spares helper modules and scripts from being run."""
    # Without its zero bytes a UTF-16 file passes too, and so gets an error instead of silence.
    text = source.lower().replace(b"\0", b"")
    return b"airflow" in text and (b"dag" in text or b"asset" in text)


def _regexp_ignore(patterns: list[str], root: str, folder: str) -> Ignore:
    compiled = []
    for pattern in patterns:
        try:
            compiled.append(re.compile(pattern))
        except re.error:
            continue  # as in Airflow 2, where files that hold a stray glob such as *.pyc are common
    return lambda path: any(each.search(path[len(root) + 1 :].removesuffix("/")) for each in compiled)


def _glob_ignore(patterns: list[str], root: str, folder: str) -> Ignore:
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(patterns)
    return lambda path: spec.match_file(path[len(folder) + 1 :])
