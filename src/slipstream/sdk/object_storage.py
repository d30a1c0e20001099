"""Paths in object stores, with the methods of pathlib. fsspec and the store's library load when a path is used."""

import importlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from functools import total_ordering
from pathlib import PurePosixPath
from typing import IO, Any, Self

from slipstream.sdk.providers.manager import ProvidersManager

_LOCAL = ("", "file", "local")
_attached: dict[tuple[str, str | None], Any] = {}


def get_fs(scheme: str, conn_id: str | None = None, storage_options: Mapping[str, Any] | None = None) -> Any:
    """A provider's file system takes its account from the Connection. Any other is fsspec's own."""
    import fsspec  # type: ignore[import-untyped,unused-ignore]

    if scheme in _LOCAL:
        return fsspec.filesystem("file", **(storage_options or {}))
    for module in map(importlib.import_module, ProvidersManager().listed("filesystems")):
        if scheme in module.schemes:
            return module.get_fs(conn_id, dict(storage_options or {}))
    if conn_id:
        raise ValueError(f"No installed provider can use Connection {conn_id!r} for {scheme}:// paths.")
    return fsspec.filesystem(scheme, **(storage_options or {}))


def attach(protocol: str, conn_id: str | None = None, *, fs: Any = None, storage_options: Any = None) -> None:
    """Paths of this protocol and Connection use this file system from now on."""
    _attached[protocol, conn_id] = fs or get_fs(protocol, conn_id, storage_options)


class _Stat(dict[str, Any]):
    """fsspec's facts about a file, which can also be read as those of os.stat."""

    st_size = property(lambda self: self.get("size", 0))
    st_mode = property(lambda self: self.get("mode") or (stat.S_IFDIR if self["type"] == "directory" else stat.S_IFREG))

    @property
    def st_mtime(self) -> float:
        when = next(
            self[key] for key in ("mtime", "LastModified", "last_modified", "updated", "created") if key in self
        )
        return float(when.timestamp() if hasattr(when, "timestamp") else when)


def _of_name(attribute: str) -> Any:
    return property(lambda self: getattr(self._pure, attribute))


@total_ordering
class ObjectStoragePath:
    """`s3://bucket/key`, or with a Connection, `s3://conn_id@bucket/key`."""

    __version__ = 1
    template_fields = ("path",)
    sep = "/"
    name, stem, suffix, suffixes, parts = map(_of_name, ("name", "stem", "suffix", "suffixes", "parts"))

    def __init__(
        self,
        first: Any = ".",
        *more: Any,
        protocol: str | None = None,
        conn_id: str | None = None,
        **storage_options: Any,
    ) -> None:
        scheme, has_scheme, path = str(first).partition("://")
        if not has_scheme:
            scheme, path = "", scheme
        elif "@" in path.partition("/")[0]:
            named, _, path = path.partition("@")
            conn_id = conn_id or named or None
        self.protocol, self.conn_id = protocol or scheme, conn_id
        self.storage_options: dict[str, Any] = getattr(first, "storage_options", {}) | storage_options
        for part in map(str, more):
            path = (
                part if part.startswith("/") and self.protocol in _LOCAL else f"{path.rstrip('/')}/{part.lstrip('/')}"
            )
        self.path: str = path.rstrip("/") or path  # not normalised, since in a key `//` and `.` are ordinary characters

    # Its name

    @property
    def bucket(self) -> str:
        return "" if self.protocol in _LOCAL else self.path.partition("/")[0]

    container = bucket

    @property
    def key(self) -> str:
        return self.path.removeprefix(self.bucket).lstrip("/")

    @property
    def namespace(self) -> str:
        return f"{self.protocol}://{self.bucket}" if self.bucket else self.protocol

    @property
    def parent(self) -> Self:
        return self if self.bucket and not self.key else self._at(self._pure.parent)

    def joinpath(self, *parts: Any) -> Self:
        return type(self)(self, *parts)

    __truediv__ = joinpath

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Self:
        return self.with_name(self._pure.with_suffix(suffix).name)

    def with_stem(self, stem: str) -> Self:
        return self.with_name(stem + self.suffix)

    def relative_to(self, other: Any) -> PurePosixPath:
        return self._pure.relative_to(ObjectStoragePath(other).path)

    def match(self, pattern: str) -> bool:
        return self._pure.match(pattern)

    def samestore(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and (self.protocol, self.conn_id) == (other.protocol, other.conn_id)

    def __str__(self) -> str:
        account = f"{self.conn_id}@" if self.conn_id else ""
        return f"{self.protocol}://{account}{self.path}" if self.protocol else self.path

    as_uri = as_posix = __str__

    def __repr__(self) -> str:
        return f"ObjectStoragePath({str(self)!r})"

    def __fspath__(self) -> str:
        if self.protocol not in _LOCAL:
            raise TypeError(f"{self} is not on this machine. Use its open method.")
        return self.path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and str(self) == str(other)

    def __lt__(self, other: "ObjectStoragePath") -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def serialize(self) -> dict[str, Any]:
        return {"path": str(self), "conn_id": self.conn_id, "kwargs": self.storage_options}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any], version: int) -> Self:
        return cls(data["path"], conn_id=data["conn_id"], **data["kwargs"])

    # What is there

    @property
    def fs(self) -> Any:
        if self.storage_options:
            return get_fs(self.protocol, self.conn_id, self.storage_options)
        if (self.protocol, self.conn_id) not in _attached:
            attach(self.protocol, self.conn_id)
        return _attached[self.protocol, self.conn_id]

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def is_dir(self) -> bool:
        return bool(self.fs.isdir(self.path))

    def is_file(self) -> bool:
        return bool(self.fs.isfile(self.path))

    def stat(self) -> _Stat:
        return _Stat(self.fs.info(self.path), protocol=self.protocol, conn_id=self.conn_id)

    def size(self) -> int:
        return int(self.fs.size(self.path))

    def checksum(self) -> int:
        return int(self.fs.checksum(self.path))

    def ukey(self) -> str:
        return str(self.fs.ukey(self.path))

    def sign(self, expiration: int = 100, **options: Any) -> str:
        return str(self.fs.sign(self.path, expiration=expiration, **options))

    def iterdir(self) -> Iterator[Self]:
        if self.is_file():
            raise NotADirectoryError(str(self))
        return (each for each in map(self._at, self.fs.ls(self.path, detail=False)) if each != self)

    def glob(self, pattern: str) -> Iterator[Self]:
        return map(self._at, self.fs.glob(f"{self.path}/{pattern}"))

    def rglob(self, pattern: str) -> Iterator[Self]:
        return self.glob(f"**/{pattern}")

    def open(self, mode: str = "r", **options: Any) -> IO[Any]:
        if (buffering := options.pop("buffering", -1)) > 0:
            options["block_size"] = buffering
        file: IO[Any] = self.fs.open(self.path, mode, **options)
        return file

    def read_bytes(self) -> bytes:
        return bytes(self.fs.read_bytes(self.path))

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        return str(self.fs.read_text(self.path, encoding, errors))

    def read_block(self, offset: int, length: int, delimiter: bytes | None = None) -> bytes:
        return bytes(self.fs.read_block(self.path, offset, length, delimiter))

    # Changing it

    def write_bytes(self, data: bytes) -> int:
        with self.open("wb") as file:
            return file.write(data)

    def write_text(self, data: str, encoding: str | None = None, errors: str | None = None) -> int:
        with self.open("w", encoding=encoding, errors=errors) as file:
            return file.write(data)

    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        if not self.exists():
            self.fs.touch(self.path)
        elif not exist_ok:
            raise FileExistsError(str(self))

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        if not (exist_ok and self.is_dir()):
            self.fs.mkdir(self.path, create_parents=parents)

    def unlink(self, missing_ok: bool = False) -> None:
        if self.exists():
            self.fs.rm_file(self.path)
        elif not missing_ok:
            raise FileNotFoundError(str(self))

    def rmdir(self, recursive: bool = True) -> None:
        """With all that it holds, as in Airflow, unless `recursive` is off."""
        if not self.is_dir():
            raise NotADirectoryError(str(self))
        if not recursive and any(self.iterdir()):
            raise OSError(f"{self} is not empty.")
        self.fs.rm(self.path, recursive=True)

    def copy(self, dst: Any, recursive: bool = False, **options: Any) -> None:
        dst = ObjectStoragePath(dst)
        if self.samestore(dst):
            self.fs.copy(self.path, dst.path, recursive=recursive, **options)
        elif not self.is_dir():
            with self.open("rb") as source, (dst / self.name if dst.is_dir() else dst).open("wb") as target:
                shutil.copyfileobj(source, target)
        else:
            dst.mkdir(parents=True, exist_ok=True)
            for child in self.iterdir():
                child.copy(dst / child.name)

    def move(self, path: Any, recursive: bool = False, **options: Any) -> None:
        target = ObjectStoragePath(path)
        if self.samestore(target) or {self.protocol, target.protocol} <= set(_LOCAL):
            self.fs.move(self.path, target.path, recursive=recursive, **options)
        else:
            self.copy(target)
            self.fs.rm(self.path, recursive=True)

    def rename(self, target: Any) -> "ObjectStoragePath":
        target = ObjectStoragePath(target) if "://" in str(target) else self.parent / os.fspath(target)
        self.move(target, recursive=True)
        return ObjectStoragePath(target)

    replace = rename

    @property
    def _pure(self) -> PurePosixPath:
        return PurePosixPath(self.path)

    def _at(self, path: Any) -> Self:
        path = str(path).lstrip("/") if self.bucket else path
        return type(self)(path, protocol=self.protocol, conn_id=self.conn_id, **self.storage_options)
