"""The lesser functions of `airflow.utils`, which few DAGs use."""

import bz2
import gzip
import inspect
import io
import json
import logging
import os
import re
import secrets
import shutil
import socket
import string
import sys
import tempfile
from collections.abc import Iterator, Mapping, MutableMapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import jinja2
from jinja2.nativetypes import native_concat

from slipstream.model.dag_folder import DagFolder
from slipstream.sdk import port, timezone
from slipstream.sdk.context import Context

_ESCAPE_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def get_hostname() -> str:
    return socket.getfqdn()


def get_host_ip_address() -> str:
    return socket.gethostbyname(socket.getfqdn())


def is_tty() -> bool:
    return sys.stdout.isatty()


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(secrets.choice(choices) for _ in range(length))


def remove_escape_codes(text: str) -> str:
    return _ESCAPE_CODE.sub("", text)


def expand_env_var(env_var: str | None) -> str | None:
    return env_var and os.path.expanduser(os.path.expandvars(env_var))  # noqa: PTH111 (it need not be a path)


def td_format(td_object: timedelta | float | None) -> str | None:
    """As in `1d:2h:3M:4s`."""
    if not td_object:
        return None
    rest = int(td_object.total_seconds() if isinstance(td_object, timedelta) else td_object)
    parts = []
    for unit, seconds in (("m", 30 * 86400), ("d", 86400), ("h", 3600), ("M", 60), ("s", 1)):
        count, rest = divmod(rest, seconds)
        parts += [f"{count}{unit}"] * bool(count)
    return ":".join(parts) or "<1s"


def get_python_source(x: Any) -> str | None:
    return x if isinstance(x, str | None) else inspect.getsource(getattr(x, "func", x))


def mkdirs(path: str, mode: int) -> None:
    Path(path).mkdir(mode, parents=True, exist_ok=True)


def list_py_file_paths(directory: str | Path, safe_mode: bool | None = None, include_examples: Any = None) -> list[str]:
    return DagFolder(port.settings(), Path(directory), safe_mode=safe_mode).files()


def uncompress_file(input_file_name: str, file_extension: str, dest_dir: str) -> str:
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
    if file_extension.lower() not in openers:
        raise NotImplementedError(f"Only .gz and .bz2 files can be uncompressed, not {file_extension}.")
    with (
        openers[file_extension.lower()](input_file_name) as source,
        tempfile.NamedTemporaryFile(dir=dest_dir, delete=False) as target,
    ):
        shutil.copyfileobj(source, target)
    return target.name


def parse_template_string(template_string: str) -> tuple[str | None, jinja2.Template | None]:
    return (None, jinja2.Template(template_string)) if "{{" in template_string else (template_string, None)


def render_template(template: jinja2.Template, context: Mapping[str, Any], *, native: bool) -> Any:
    pieces = template.generate(context.arguments() if isinstance(context, Context) else context)
    return native_concat(pieces) if native else "".join(map(str, pieces))


def render_template_to_string(template: jinja2.Template, context: Mapping[str, Any]) -> str:
    return str(render_template(template, context, native=False))


def render_template_as_native(template: jinja2.Template, context: Mapping[str, Any]) -> Any:
    return render_template(template, context, native=True)


def context_copy_partial(source: Mapping[str, Any], keys: Any) -> Context:
    return Context({key: source[key] for key in source if key in keys})


def get_attr_renderer() -> dict[str, str]:
    """The languages that a template field may be shown in. Copies of old SQL operators look their dialect up here."""
    return {name: name for name in ("bash", "hql", "html", "jinja", "json", "md", "py", "rst", "sql", "yaml")}


class Singleton(type):
    _instances: MutableMapping[type, Any] = {}

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls not in cls._instances:
            cls._instances[cls] = super().__call__(*args, **kwargs)
        return cls._instances[cls]


class Resources(Mapping[str, Any]):
    """What an operator's `resources` may hold. As with Airflow's LocalExecutor, nothing enforces them."""

    def __init__(self, cpus: float = 1, ram: float = 512, disk: float = 512, gpus: float = 0) -> None:
        self.cpus, self.ram, self.disk, self.gpus = cpus, ram, disk, gpus

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


class AirflowContextDeprecationWarning(DeprecationWarning):
    """Never raised: DAGs import it in order to silence it."""


class StreamLogWriter(io.TextIOBase):
    """A stream that logs each line."""

    def __init__(self, logger: logging.Logger, level: int) -> None:
        self.logger, self.level, self._unfinished = logger, level, ""

    def write(self, message: str) -> int:
        *lines, self._unfinished = (self._unfinished + message).split("\n")
        for line in lines:
            self.logger.log(self.level, line)
        return len(message)

    def flush(self) -> None:
        if self._unfinished:
            self.write("\n")


class AirflowJsonEncoder(json.JSONEncoder):
    """For people to read: unlike an XCom, the text does not say what type each value had."""

    def default(self, o: Any) -> Any:
        if isinstance(o, datetime):
            return timezone.convert_to_utc(o).isoformat()
        if isinstance(o, date):
            return o.isoformat()
        if isinstance(o, Decimal):
            return int(o) if o == o.to_integral_value() else float(o)
        return o.tolist() if type(o).__module__ == "numpy" else super().default(o)


def get_components(principal: str | None) -> list[str] | None:
    """The name, instance and realm of a Kerberos principal."""
    return re.split("[/@]", principal) if principal else None
