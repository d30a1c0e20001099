"""`conf`: the settings, as DAG code reads them."""

import json
import os
from collections.abc import Callable
from typing import Any

from slipstream.model.defaults import DEFAULTS, OTHER_NAMES
from slipstream.model.errors import UserError
from slipstream.sdk import port
from slipstream.sdk.exceptions import AirflowConfigException
from slipstream.sdk.helpers import import_string
from slipstream.sdk.log import hide
from slipstream.sdk.notset import NOTSET


class AirflowConfigParser:
    def get(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._read(port.settings().text, section, key, fallback)

    def getboolean(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._read(port.settings().boolean, section, key, fallback)

    def getint(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._read(port.settings().integer, section, key, fallback)

    def getfloat(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._read(port.settings().number, section, key, fallback)

    def getlist(self, section: str, key: str, delimiter: str = ",", fallback: Any = NOTSET, **_: Any) -> Any:
        def split(section: str, key: str) -> list[str]:
            return [item.strip() for item in self.get(section, key).split(delimiter) if item.strip()]

        return self._read(split, section, key, fallback)

    def getjson(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        text = self.get(section, key, fallback="")
        try:
            return json.loads(text) if text else fallback
        except ValueError as error:
            raise AirflowConfigException(f"The setting [{section}] {key} is not valid JSON: {error}") from None

    def getimport(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        path = self.get(section, key, fallback)
        return import_string(path) if path else None

    def get_mandatory_value(self, section: str, key: str, **options: Any) -> Any:
        return self.get(section, key, **options)

    def has_option(self, section: str, option: str, **_: Any) -> bool:
        settings = port.settings()
        section, option = _name_in_force(section, option)
        # Asking the providers takes a moment, and their settings are in sections of their own.
        if settings.find(section, option) is None and section.lower() not in DEFAULTS:
            from slipstream.sdk.providers.manager import setting_defaults

            settings.add_defaults(setting_defaults())
        return settings.find(section, option) is not None

    def has_section(self, section: str) -> bool:
        return section.lower() in self.sections()

    def sections(self) -> list[str]:
        return list(self.as_dict())

    def getsection(self, section: str) -> dict[str, str] | None:
        return self.as_dict(display_sensitive=True).get(section.lower())

    def as_dict(self, display_sensitive: bool = False, **_: Any) -> dict[str, dict[str, str]]:
        sensitivity = port.sensitivity()
        found: dict[str, dict[str, str]] = {}
        for section, key in port.settings().names():
            value = self.get(section, key)
            found.setdefault(section, {})[key] = value if display_sensitive else sensitivity.hide_in_setting(key, value)
        return found

    def set(self, section: str, option: str, value: object) -> None:
        """For this process and those that it starts."""
        os.environ[f"AIRFLOW__{section}__{option}".upper()] = str(value)

    def __getitem__(self, section: str) -> dict[str, str]:
        return self.as_dict(display_sensitive=True)[section.lower()]

    def _read(self, reader: Callable[[str, str], Any], section: str, key: str, fallback: Any) -> Any:
        if not self.has_option(section, key) and fallback is not NOTSET:
            return fallback
        try:
            value = reader(*_name_in_force(section, key))
        except UserError as error:
            raise AirflowConfigException(str(error)) from None
        if isinstance(value, str) and port.sensitivity().of_name(key):
            hide([value])
        return value


def _name_in_force(section: str, key: str) -> tuple[str, str]:
    """DAG code may ask for a setting by the name that it has in another version of Airflow."""
    asked = (section.lower(), key.lower())
    return next((name for name, others in OTHER_NAMES.items() if asked in others), asked)


conf = AirflowConfigParser()

# Airflow 1.10 had these at the top of the module.
get, getboolean, getint, getfloat = conf.get, conf.getboolean, conf.getint, conf.getfloat
has_option, getsection, as_dict, set = conf.has_option, conf.getsection, conf.as_dict, conf.set


def get_airflow_home() -> str:
    return str(port.settings().home)


def __getattr__(name: str) -> str:
    if name == "AIRFLOW_HOME":
        return get_airflow_home()
    raise AttributeError(name)
