"""Reading a log in pieces, so that its size does not matter."""

import codecs
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from slipstream.model.sizes import MIB

PIECE_BYTES = 128 * 1024
_MOST_MATCHES = 200
_SEARCH_SECONDS = 0.25
_EXCERPT_BYTES = 200


class Piece(Struct):
    start: int = 0
    end: int = 0
    size: int = 0  # of the whole log
    text: str = ""


class Match(Struct):
    offset: int  # at or after the start of its line
    text: str


class Matches(Struct):
    matches: list[Match]
    resume: int | None  # where to go on, if the end was not reached


def read_from(path: Path, start: int, most: int = PIECE_BYTES, *, growing: bool = False) -> Piece:
    """It ends with a whole line, unless that line is longer than a piece or is the last so far."""
    data, size = _read(path, start, most)
    if start + len(data) < size:
        data = data[: data.rfind(b"\n") + 1] or _whole_characters(data)
    elif growing:
        data = _whole_characters(data)
    return Piece(start, start + len(data), size, data.decode(errors="replace"))


def read_before(path: Path, end: int | None = None) -> Piece:
    """It starts with a whole line, unless that line is longer than a piece. Without `end`, the tail."""
    _, size = _read(path, 0, 0)
    end = size if end is None else min(end, size)
    start = max(0, end - PIECE_BYTES)
    data, _ = _read(path, start, end - start)
    if start:
        data = data.partition(b"\n")[2] or data.lstrip(bytes(range(0x80, 0xC0)))
    return Piece(end - len(data), end, size, data.decode(errors="replace"))


def chunks(path: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from iter(lambda: file.read(MIB), b"")


def search(path: Path, words: str, start: int) -> Matches:
    """The lines that hold `words`, whatever the case of ASCII letters. One call does a bounded amount of work."""
    needle, found = words.encode().lower(), list[Match]()
    deadline = time.monotonic() + _SEARCH_SECONDS
    while True:
        data, size = _read(path, start, 4 * MIB)
        lowered, position = data.lower(), 0
        while (hit := lowered.find(needle, position)) >= 0:
            first = max(data.rfind(b"\n", 0, hit) + 1, hit - _EXCERPT_BYTES)
            position = data.find(b"\n", hit) + 1 or len(data)
            excerpt = data[first : min(position, hit + len(needle) + _EXCERPT_BYTES)]
            found.append(Match(start + first, excerpt.decode(errors="replace").rstrip()))
            if len(found) == _MOST_MATCHES:
                return Matches(found, start + position)
        if start + len(data) >= size:
            return Matches(found, None)
        start += max(position, data.rfind(b"\n") + 1) or len(data) - len(needle)
        if time.monotonic() > deadline:
            return Matches(found, start)


def _read(path: Path, start: int, most: int) -> tuple[bytes, int]:
    """A log that has not been written yet, or has been removed, is empty."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            return os.pread(file.fileno(), max(0, min(most, size - start)), start), size
    except FileNotFoundError:
        return b"", 0


def _whole_characters(data: bytes) -> bytes:
    return data[: codecs.utf_8_decode(data, "replace", False)[1]]
