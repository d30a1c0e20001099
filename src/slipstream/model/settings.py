"""Settings: AIRFLOW__SECTION__KEY first, then slipstream.cfg, then airflow.cfg, then the default."""

import configparser
import math
import os
import subprocess
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from slipstream.model.dag import Era
from slipstream.model.defaults import DEFAULTS, FROM_COMMAND, OTHER_NAMES
from slipstream.model.errors import UserError, did_you_mean

Name = tuple[str, str]

_PREFIX = "AIRFLOW__"
_BOOLEANS = {**configparser.ConfigParser.BOOLEAN_STATES, "t": True, "f": False}


class Setting(NamedTuple):
    value: str
    source: str


class Settings:
    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._environ = environ
        self.home = _absolute(environ.get("AIRFLOW_HOME") or "~/airflow")
        self._added_defaults: dict[Name, str] = {}
        self._files = {
            "slipstream.cfg": _read(self.home / "slipstream.cfg"),
            "airflow.cfg": _read(_absolute(environ.get("AIRFLOW_CONFIG") or self.home / "airflow.cfg")),
        }

    def defaults(self) -> "Settings":
        bare = Settings({"AIRFLOW_HOME": str(self.home)})
        bare._files = {name: {} for name in self._files}
        return bare

    def add_defaults(self, defaults: Mapping[Name, str]) -> None:
        self._added_defaults.update(defaults)

    def find(self, section: str, key: str) -> Setting | None:
        name = (section.lower(), key.lower())
        spellings = (name, *OTHER_NAMES.get(name, ()))
        for source in ("environment", *self._files):
            for spelling in spellings:
                if (value := self._from(source, *spelling)) is not None:
                    return Setting(value, source)
                if name in FROM_COMMAND and (command := self._from(source, spelling[0], f"{spelling[1]}_cmd")):
                    return Setting(_output_of(command, name), source)
                if name in FROM_COMMAND and self._from(source, spelling[0], f"{spelling[1]}_secret"):
                    raise UserError(
                        f"[{spelling[0]}] {spelling[1]}_secret (from {source}) is not supported: settings are not read "
                        f"from the secrets backend. Set {name[1]}_cmd to a command that prints the value."
                    )
        default = DEFAULTS.get(name[0], {}).get(name[1], self._added_defaults.get(name))
        return None if default is None else Setting(default.replace("{home}", str(self.home)), "default")

    def text(self, section: str, key: str) -> str:
        found = self.find(section, key)
        if found is None:
            known = (known_key for known_section, known_key in self.names() if known_section == section.lower())
            raise UserError(f"There is no setting [{section}] {key}.{did_you_mean(key, known)}")
        return found.value

    def boolean(self, section: str, key: str) -> bool:
        word = self.text(section, key).partition("#")[0].strip().lower()
        if word not in _BOOLEANS:
            raise self._invalid(section, key, "True or False")
        return _BOOLEANS[word]

    def number(self, section: str, key: str) -> float:
        try:
            value = float(self.text(section, key))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self._invalid(section, key, "a number")
        return value

    def integer(self, section: str, key: str) -> int:
        value = self.number(section, key)
        if not value.is_integer():
            raise self._invalid(section, key, "a whole number")
        return int(value)

    def choice(self, section: str, key: str, *choices: str) -> str:
        """One of these, in any letter case, or nothing."""
        word = self.text(section, key).strip().lower()
        if word and word not in choices:
            raise self._invalid(section, key, f"{', '.join(choices[:-1])} or {choices[-1]}")
        return word

    def words(self, section: str, key: str) -> list[str]:
        return [word for part in self.text(section, key).replace("\n", ",").split(",") if (word := part.strip())]

    def path(self, section: str, key: str) -> Path:
        return _absolute(self.text(section, key))

    def names(self) -> list[Name]:
        """Every setting that has a value, from whatever source."""
        known = {(section, key) for section, keys in DEFAULTS.items() for key in keys}
        return sorted(known.union(self._environment_names(), *self._files.values()))

    def validate(self) -> None:
        """Refuse values of the wrong type, and misspelt settings of our own, before anything depends on them."""
        for section, keys in DEFAULTS.items():
            for key, default in keys.items():
                if default in ("True", "False"):
                    self.boolean(section, key)
                elif default.isdigit():
                    self.number(section, key)
        for section, key in self.names():
            if section == "slipstream" and key not in DEFAULTS[section]:
                raise UserError(f"There is no setting [slipstream] {key}.{did_you_mean(key, DEFAULTS[section])}")

    @property
    def dags_folder(self) -> Path:
        return self.path("core", "dags_folder")

    @property
    def plugins_folder(self) -> Path:
        return self.path("core", "plugins_folder")

    @cached_property
    def airflow_cfg_era(self) -> Era | None:
        sections = {section for section, _ in self._files["airflow.cfg"]}
        if not sections:
            return None
        return 3 if sections & {"dag_processor", "execution_api", "api_auth"} else 2

    def _from(self, source: str, section: str, key: str) -> str | None:
        if source == "environment":
            return self._environ.get(f"{_PREFIX}{section.replace('.', '_')}__{key}".upper())
        return self._files[source].get((section, key))

    def _environment_names(self) -> Iterator[Name]:
        for variable in self._environ:
            section, separator, key = variable.removeprefix(_PREFIX).lower().partition("__")
            if variable.startswith(_PREFIX) and separator:
                yield section, key

    def _invalid(self, section: str, key: str, expected: str) -> UserError:
        value, source = self.find(section, key) or ("", "")
        return UserError(f"The setting [{section}] {key} (from {source}) is {value!r}; it must be {expected}.")


def _absolute(path: str | Path) -> Path:
    # Links stay as they are: tools such as git-sync publish a new checkout by repointing one.
    return Path(os.path.normpath(Path(os.path.expandvars(path)).expanduser().absolute()))


def _read(path: Path) -> dict[Name, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig"), source=path.name)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (configparser.Error, UnicodeDecodeError, OSError) as error:
        raise UserError(f"Cannot read {path}: {error}") from None
    return {
        (section.lower(), key): os.path.expandvars(value.replace("%%", "%"))
        for section in parser.sections()
        for key, value in parser.items(section)
    }


def _output_of(command: str, name: Name) -> str:
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(f"The command in [{name[0]}] {name[1]}_cmd exited {done.returncode}: {done.stderr.strip()}")
    return done.stdout.strip()
