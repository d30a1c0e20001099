"""Which values are secret, and hiding them in text."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus

from msgspec.structs import replace

from slipstream.model.connection import ConnectionRecord, extra_fields
from slipstream.model.settings import Settings

HIDDEN = "***"
# A task that runs a function in another interpreter puts its process id in this variable. The function's process then
# prints the mark, and a JSON list, whenever it has read secrets.
SECRETS_LISTENER, SECRETS_MARK = "SLIPSTREAM_SECRETS_LISTENER", "\0slipstream secrets "

# In an XCom, a string that holds secrets is a JOINED list of plain parts and SEALED ones.
TYPE_KEY, JOINED, SEALED = "__type__", "joined", "secret"

_SENSITIVE_WORDS = (
    *("password", "passwd", "passphrase", "secret", "token", "authorization", "service_account"),
    *("api_key", "apikey", "access_key", "private_key", "fernet_key", "keyfile_dict"),
    *("auth_header", "bearer", "connection_string", "dsn", "service_key", "webhook_url"),
)
_ACCOUNT_IN_URL = re.compile(r"://([^\s:/@]*:[^\s/@]+)@")
_SHORTEST_SECRET = 4  # hiding anything shorter would shred the log, and give the secret away by context


class Sensitivity:
    """Tells secrets by the name that they are kept under."""

    def __init__(self, settings: Settings) -> None:
        own = (word.lower() for word in settings.words("core", "sensitive_var_conn_names"))
        self._words = (*_SENSITIVE_WORDS, *own)

    def of_name(self, name: str) -> bool:
        name = name.lower().replace("-", "_")
        return any(word in name for word in self._words)

    def in_value(self, value: object, *, secret: bool = False) -> Iterator[str]:
        """The strings in nested data that lie under a sensitive key, or all of them if it is `secret`.

        A URL's login and password count under any key.
        """
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self.in_value(item, secret=secret or self.of_name(str(key)))
        elif isinstance(value, list | tuple | set):
            for item in value:
                yield from self.in_value(item, secret=secret)
        elif isinstance(value, str):
            yield from [value] if secret else _ACCOUNT_IN_URL.findall(value)

    def in_variable(self, key: str, text: str) -> list[str]:
        readings: list[object] = [text]
        with suppress(ValueError, RecursionError):
            readings.append(json.loads(text))
        return list(self.in_value({key: readings}))

    def in_connection(self, record: ConnectionRecord) -> list[str]:
        return list(self.in_value([extra_fields(record.extra), record.host, {"password": record.password}]))

    def in_environment(self, environ: Mapping[str, str]) -> Iterator[str]:
        """What a task would give away by printing its environment, without ever asking for a secret."""
        for name, text in environ.items():
            if name.startswith("AIRFLOW_CONN_"):
                yield text  # whole: its password alone may be a common word, and is hidden once a task asks for it
            elif name.startswith(("AIRFLOW_VAR_", "AIRFLOW__")) and text.lower() not in ("true", "false"):
                key = name.rpartition("__")[2]
                yield from [] if text.isdigit() and name.startswith("AIRFLOW__") else self.in_variable(key, text)

    def hide(self, value: Any, *, secret: bool = False) -> Any:
        """Nested data, with whatever lies under a sensitive key replaced."""
        if secret:
            return HIDDEN if value not in (None, "") else value
        if isinstance(value, dict):
            return {key: self.hide(item, secret=self.of_name(str(key))) for key, item in value.items()}
        if isinstance(value, str):
            return _hide_url_password(value)
        return [self.hide(item) for item in value] if isinstance(value, list) else value

    def hide_in_variable(self, key: str, text: str) -> str:
        if self.of_name(key):
            return HIDDEN
        with suppress(ValueError, RecursionError):
            if (hidden := self.hide(value := json.loads(text))) != value:
                return json.dumps(hidden, indent=2, ensure_ascii=False)
        return _hide_url_password(text)

    def hide_in_connection(self, record: ConnectionRecord) -> ConnectionRecord:
        fields = extra_fields(record.extra)
        extra = json.dumps(self.hide(fields), ensure_ascii=False) if fields else record.extra and HIDDEN
        return replace(record, host=self.hide(record.host), password=record.password and HIDDEN, extra=extra)

    def hide_in_setting(self, key: str, value: str) -> str:
        if "://" in value and not value.startswith("{"):
            return re.sub(r"(://[^:/@]*:).*@", rf"\1{HIDDEN}@", value)
        return value and self.hide_in_variable(key, value)


class Masker:
    """Replaces known secrets, also as they look in a URI, in JSON, in a repr or in a shell command."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._pattern: re.Pattern[bytes] | None = None
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        new = set(secrets) - self.secrets
        if new:
            self.secrets |= new
            forms = {form for secret in self.secrets for form in _forms(secret) if len(form) >= _SHORTEST_SECRET}
            alternatives = (
                re.escape(form.encode(errors="surrogateescape")) for form in sorted(forms, key=len, reverse=True)
            )
            self._pattern = re.compile(b"|".join(alternatives)) if forms else None

    def hide(self, data: bytes) -> bytes:
        return self._pattern.sub(HIDDEN.encode(), data) if self._pattern else data

    def hide_text(self, text: str) -> str:
        return self.hide(text.encode(errors="backslashreplace")).decode()

    def hide_nested(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.hide_nested(item) for key, item in value.items()}
        if type(value) in (list, tuple, set):
            return type(value)(map(self.hide_nested, value))
        return self.hide_text(value) if isinstance(value, str) else value


def _hide_url_password(text: str) -> str:
    return _ACCOUNT_IN_URL.sub(lambda found: f"://{found[1].partition(':')[0]}:{HIDDEN}@", text)


def _forms(secret: str) -> list[str]:
    # Logs are masked line by line, so each line of a secret counts as one.
    lines = map(str.strip, secret.splitlines())
    data = secret.encode(errors="surrogateescape")
    in_urls = (quote(data), quote(data, safe=""), quote_plus(data))
    in_json = (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1])
    in_shell = (secret.replace("'", "'\"'\"'"), secret.replace("'", "'\\''"))
    return [*lines, *in_urls, *in_json, *in_shell, repr(secret)[1:-1], repr(data)[2:-1]]
