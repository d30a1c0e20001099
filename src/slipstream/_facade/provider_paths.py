"""The paths that provider packages import from Airflow's core, and the classes that they have dropped or moved.

All of these load on first use, never ahead of a fork.
"""

from pathlib import Path

from slipstream._facade.paths import Source

_SENSOR = Source(".sensors.base", "BaseSensorOperator PokeReturnValue poke_mode_only")
_NOTIFIER = Source(".notifier", "BaseNotifier")
_BACKEND = Source(".secrets", "BaseSecretsBackend")
_EMAIL_OPERATOR = Source(".smtp", "EmailOperator")
_MANAGER = Source(".providers.manager", "ProvidersManager ProvidersManagerTaskRuntime=ProvidersManager HookInfo")


def _utilities(names: str) -> tuple[Source]:
    return (Source(".providers.utilities", names),)


def _kubernetes(names: str) -> tuple[Source]:
    return (Source(".providers.removed_kubernetes", names),)


def _read_moved() -> dict[str, tuple[Source, ...]]:
    moved: dict[str, tuple[Source, ...]] = {}
    for line in Path(__file__).with_name("moved_paths.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            old, new, *names = line.split()
            module = new if new.startswith(".") else f"airflow.providers.{new}"
            listed = " ".join(name for name in names if name != "*")
            sources = [Source(module, listed)] * bool(listed) + [Source(module)] * ("*" in names)
            moved[old] = (*moved.get(old, ()), *sources)
    return moved


MOVED = _read_moved()
# Paths inside providers' own packages. What the installed wheel has there comes first.
DROPPED = {f"airflow.{path}": MOVED.pop(path) for path in list(MOVED) if path.startswith("providers.")}

TABLE: dict[str, tuple[Source, ...]] = {
    "sdk sensors sensors.base sensors.base_sensor_operator operators.sensors sdk.bases.sensor": (_SENSOR,),
    "triggers.base": (Source(".triggers.base"),),
    "sdk sdk.bases.notifier notifications.basenotifier": (_NOTIFIER,),
    "sdk sdk.bases.operator": (Source(".providers.async_operator", "BaseAsyncOperator"),),
    "operators operators.email operators.email_operator": (_EMAIL_OPERATOR,),
    "utils.email": (Source(".smtp"), Source(".smtp", "send_MIME_email=send_mime_email")),
    "secrets secrets.base_secrets sdk.bases.secrets_backend": (_BACKEND,),
    "secrets.environment_variables": (
        Source(".secrets", "EnvironmentVariablesBackend CONN_ENV_PREFIX VAR_ENV_PREFIX"),
    ),
    "secrets.local_filesystem": (Source(".secrets", "LocalFilesystemBackend load_variables load_connections_dict"),),
    "secrets.metastore": (Source(".secrets", "MetastoreBackend"),),
    "configuration": (Source(".secrets", "ensure_secrets_loaded get_custom_secret_backend"),),
    "providers_manager sdk.providers_manager_runtime": (_MANAGER,),
    "sdk.lineage lineage.hook": (
        Source(".providers.telemetry", "HookLineage NoOpCollector get_hook_lineage_collector"),
    ),
    "stats sdk.observability.stats": (Source(".providers.telemetry", "Stats"),),
    "utils.log.secrets_masker sdk.log sdk.execution_time.secrets_masker": (Source(".log", "redact"),),
    "utils.types sdk.definitions._internal.types": _utilities("SET_DURING_EXECUTION"),
    "utils.deprecation_tools": _utilities("add_deprecated_classes"),
    "utils.hashlib_wrapper": _utilities("md5"),
    "utils.module_loading sdk.module_loading": _utilities("iter_namespace is_valid_dotpath"),
    "utils.process_utils": _utilities("patch_environ execute_in_subprocess"),
    "security.kerberos": _utilities("renew_from_kt"),
    "utils.platform": (Source("getpass", "getuser"),),
    "utils.yaml sdk.yaml": (Source("yaml"),),
    "kubernetes.volume contrib.kubernetes.volume": _kubernetes("Volume"),
    "kubernetes.volume_mount contrib.kubernetes.volume_mount": _kubernetes("VolumeMount"),
    "kubernetes.pod contrib.kubernetes.pod": _kubernetes("Port"),
    "kubernetes.pod_runtime_info_env contrib.kubernetes.pod_runtime_info_env": _kubernetes("PodRuntimeInfoEnv"),
}
