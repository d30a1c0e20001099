"""Installing packages that declare a need for Airflow, without Airflow."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from slipstream._facade.paths import AIRFLOW_VERSION
from slipstream.model.errors import UserError
from slipstream.model.providers import distribution_name, short_name

_AIRFLOW_CORE = {
    "apache-airflow": AIRFLOW_VERSION,
    "apache-airflow-core": AIRFLOW_VERSION,
    "apache-airflow-task-sdk": "1" + AIRFLOW_VERSION.removeprefix("3"),
}

# What providers import without declaring it, because Airflow's core brings it. One provider pulls in others, so
# the small libraries that several of them lean on are always installed.
_ALWAYS_NEEDED = ("asgiref", "attrs", "deprecated", "requests", "tabulate", "tenacity")
_ALSO_NEEDED = {
    "amazon": ("python-slugify",),
    "cncf.kubernetes": ("python-slugify",),
    "common.io": ("fsspec",),
    "docker": ("lazy-object-proxy",),
    "postgres": ("psycopg2-binary",),  # the driver for DAGs under Airflow 2 rules
    "snowflake": ("aiohttp",),
}


def parse_requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise UserError(f"{text!r} is not a package. Write it like postgres, amazon[s3fs] or 'http>=5'.") from None
    if canonicalize_name(requirement.name) in _AIRFLOW_CORE:
        raise UserError(f"Slipstream takes the place of {requirement.name}. Name the providers that you need.")
    return requirement


def provider_requirements(provider: Requirement) -> list[str]:
    named = Requirement(str(provider))
    named.name = distribution_name(provider.name)
    return [str(named), *_ALWAYS_NEEDED, *_ALSO_NEEDED.get(short_name(provider.name), ())]


def usual_installer() -> str:
    """Whichever looks after this environment, since that is the one whose index and proxy are set up."""
    config = Path(sys.prefix, "pyvenv.cfg")
    made_by_uv = config.exists() and "\nuv = " in config.read_text(encoding="utf-8")
    return "pip" if importlib.util.find_spec("pip") and not (made_by_uv and _find_uv()) else "uv"


def install(requirements: Iterable[str], installer: str, options: Sequence[str]) -> None:
    # A real Airflow that is there already must keep working, so the installer is left to respect it.
    absent = {} if any(metadata.distributions(name="apache-airflow")) else _AIRFLOW_CORE
    with tempfile.TemporaryDirectory(prefix="slipstream-install-") as name:
        folder = Path(name)
        command, environment = _uv(folder, absent) if installer == "uv" else _pip(folder, absent)
        own = _write_lines(folder / "slipstream.txt", _own_limits())
        command += ["--constraint", own, *options, *dict.fromkeys(requirements)]
        status = subprocess.run(command, env=os.environ | environment, check=False).returncode
    if status:
        raise UserError(f"{installer} could not install it, and exited {status}. Its own message is above.")


def _uv(folder: Path, absent: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    if not (uv := _find_uv()):
        raise UserError("uv was not found. Put it on the PATH, or install pip here and pass --installer pip.")
    excludes = ["--excludes", _write_lines(folder / "excludes.txt", absent)] if absent else []
    return [uv, "pip", "install", "--python", sys.executable, "--compile-bytecode", *excludes], {}


def _pip(folder: Path, absent: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """pip cannot exclude a package, but it counts one as installed if its metadata is on the path."""
    for name, version in absent.items():
        record = folder / f"{name.replace('-', '_')}-{version}.dist-info"
        record.mkdir()
        _write_lines(record / "METADATA", ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"])
    path = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
    return [sys.executable, "-m", "pip", "install"], {"PYTHONPATH": path}


def _find_uv() -> str | None:
    return shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")


def _own_limits() -> list[str]:
    """So that no provider moves a library to a version that Slipstream cannot run on."""
    needs = map(Requirement, metadata.requires("slipstream") or ())
    return [f"{need.name}{need.specifier}" for need in needs if need.marker is None]


def _write_lines(path: Path, lines: Iterable[str]) -> str:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return str(path)
