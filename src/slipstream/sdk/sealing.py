"""Secrets inside values that are stored for another task, such as XComs.

Each is encrypted where it stands. The task that reads the value gets it whole, and learns what to hide in its own log.
"""

import json
import re
from functools import cache
from typing import Any

from slipstream.model.masking import JOINED, SEALED, TYPE_KEY
from slipstream.model.requests import Seal, Unseal
from slipstream.sdk import log, port

# A shorter one is likely a word such as "airflow" or "postgres", which is also in paths that must stay legible.
_SHORTEST_SEALED = 10


def seal_secrets(text: str) -> str:
    """From JSON, as json.dumps writes it by default, to JSON."""
    present = [each for each in log.known_secrets() if len(each) >= _SHORTEST_SEALED and json.dumps(each)[1:-1] in text]
    tokens = {secret: token for secret in present if (token := port.ask(Seal(secret)))}
    if not tokens:
        return text
    pattern = re.compile(f"({'|'.join(map(re.escape, sorted(tokens, key=len, reverse=True)))})")

    def sealed(value: Any) -> Any:
        match value:
            case str() if len(parts := pattern.split(value)) > 1:
                parts[1::2] = ({TYPE_KEY: SEALED, "value": tokens[secret]} for secret in parts[1::2])
                return {TYPE_KEY: JOINED, "value": parts}
            case list():
                return [sealed(item) for item in value]
            case dict() if any(map(pattern.search, value)):
                return {TYPE_KEY: "dict", "value": [[sealed(key), sealed(item)] for key, item in value.items()]}
            case dict():
                return {key: sealed(item) for key, item in value.items()}
        return value

    return json.dumps(sealed(json.loads(text)))


@cache
def unseal(token: str) -> str:
    log.hide([secret := port.ask(Unseal(token))])
    return secret
