"""What the installed providers offer, as their entry points tell it."""

import logging
from functools import cache
from typing import Any, NamedTuple

from slipstream.model.providers import ENTRY_POINT_GROUP, install_command
from slipstream.sdk.exceptions import AirflowException
from slipstream.sdk.helpers import import_string

log = logging.getLogger("airflow.providers_manager")

# The provider for each type of Connection that is not named after it.
_PROVIDER_OF_TYPE = {
    **dict.fromkeys(("aws", "emr", "redshift", "athena"), "amazon"),
    **dict.fromkeys(("google_cloud_platform", "gcpbigquery", "gcpcloudsql"), "google"),
    **dict.fromkeys(("azure", "wasb", "adls"), "microsoft.azure"),
    "kubernetes": "cncf.kubernetes",
    "mssql": "microsoft.mssql",
    "slackwebhook": "slack",
    "spark": "apache.spark",
}


class ProviderInfo(NamedTuple):
    package_name: str
    version: str
    data: dict[str, Any]


class HookInfo(NamedTuple):
    connection_type: str
    hook_class_name: str
    package_name: str

    def load(self) -> Any:
        return import_string(self.hook_class_name)


class DialectInfo(NamedTuple):
    name: str
    dialect_class_name: str
    provider_name: str


@cache
def installed_providers() -> dict[str, ProviderInfo]:
    from importlib.metadata import entry_points

    found = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        assert entry.dist
        if entry.module.startswith("airflow.providers.standard."):  # ours takes the place of that wheel
            continue
        try:
            data = entry.load()()
            found[data["package-name"]] = ProviderInfo(data["package-name"], entry.dist.version, data)
        except Exception as error:  # one broken provider must not take the others down
            log.warning("The provider %s cannot be loaded: %r", entry.dist.name, error)
    return dict(sorted(found.items()))


class ProvidersManager:
    @property
    def providers(self) -> dict[str, ProviderInfo]:
        return installed_providers()

    @property
    def hooks(self) -> dict[str, HookInfo]:
        return {
            each["connection-type"]: HookInfo(each["connection-type"], each["hook-class-name"], package)
            for package, each in self._entries("connection-types")
        }

    @property
    def dialects(self) -> dict[str, DialectInfo]:
        return {
            each["dialect-type"]: DialectInfo(each["dialect-type"], each["dialect-class-name"], package)
            for package, each in self._entries("dialects")
        }

    @property
    def queue_class_names(self) -> list[str]:
        """The kinds of queue that MessageQueueTrigger can watch."""
        return sorted(self.listed("queues"))

    def initialize_providers_queues(self) -> None:
        installed_providers()

    def listed(self, kind: str) -> list[Any]:
        """All providers' entries under one key, such as `secrets-backends`."""
        return [each for _, each in self._entries(kind)]

    def _entries(self, kind: str) -> list[tuple[str, Any]]:
        return [(name, each) for name, provider in self.providers.items() for each in provider.data.get(kind, ())]


def hook_class(conn_type: str) -> Any:
    if conn_type not in ProvidersManager().hooks:
        installed_providers.cache_clear()  # it may have been installed since this process's parent looked
    if hook := ProvidersManager().hooks.get(conn_type):
        return hook.load()
    command = install_command(_PROVIDER_OF_TYPE.get(conn_type, conn_type))
    raise AirflowException(f"No installed provider has a hook for Connections of type {conn_type!r}. Try: {command}")


def task_decorators() -> dict[str, str]:
    """The import path of each `@task.<name>` that providers add."""
    return {each["name"]: each["class-name"] for each in ProvidersManager().listed("task-decorators")}


def setting_defaults() -> dict[tuple[str, str], str]:
    return {
        (section.lower(), key.lower()): str(option["default"])
        for provider in installed_providers().values()
        for section, content in provider.data.get("config", {}).items()
        for key, option in content.get("options", {}).items()
        if option.get("default") is not None
    }
