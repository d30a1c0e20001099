"""The style sheets and scripts."""

import hashlib
from functools import cache
from pathlib import Path

STATIC_FOLDER = Path(__file__).with_name("static")


@cache
def fingerprint() -> str:
    """It is part of their URLs, so a browser may keep them for good."""
    contents = b"".join(path.read_bytes() for path in sorted(STATIC_FOLDER.iterdir()))
    return hashlib.sha256(contents).hexdigest()[:10]


@cache
def file_names(suffix: str) -> list[str]:
    return sorted(path.name for path in STATIC_FOLDER.glob(f"*{suffix}"))
