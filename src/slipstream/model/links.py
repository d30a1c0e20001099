"""Links that DAG code gives to pages elsewhere."""

import re

_SHOWABLE = re.compile(r"(https?://[^\s/]|mailto:)[^\x00-\x1f\x7f]{1,8000}", re.IGNORECASE)


def is_showable(url: object) -> bool:
    """Any other scheme could run a script in the browser, or open a program."""
    return isinstance(url, str) and _SHOWABLE.fullmatch(url) is not None
