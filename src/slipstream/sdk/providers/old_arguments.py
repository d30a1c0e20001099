"""Arguments that providers' operators once took, put the way that they take them now."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from slipstream.sdk.helpers import import_string

Arguments = dict[str, Any]
Translator = Callable[[Arguments, Mapping[str, Any]], None]  # given the arguments, and the default_args

# Each old name for gcp_conn_id, and a word in the name of every module whose operators took it.
_GOOGLE_CONNECTIONS = {"bigquery_conn_id": "bigquery", "google_cloud_storage_conn_id": "gcs"}
_WAITER = ("wait_for_completion", "waiter_delay", "waiter_max_attempts")
# By class, the new name of each old argument: None for one that had already ceased to have any effect.
_RENAMED: dict[str, dict[str, str | None]] = {
    "BatchCreateComputeEnvironmentOperator": {"status_retries": None},
    "BatchOperator": {"overrides": "container_overrides"},
    "DockerOperator": {"skip_exit_code": "skip_on_exit_code"},
    "EcsDeregisterTaskDefinitionOperator": dict.fromkeys(_WAITER),
    "EcsRegisterTaskDefinitionOperator": dict.fromkeys(_WAITER),
    "EksPodOperator": {"pod_context": None, "pod_username": None},
    "EmrContainerOperator": {"max_tries": "max_polling_attempts"},
    "GCSToS3Operator": {"bucket": "gcs_bucket"},
    "GKEDeleteClusterOperator": {"name": "cluster_name"},
    "GKEStartPodOperator": {"regional": None},
    "SlackAPIFileOperator": {"channel": "channels"},
    "SqlToSlackWebhookOperator": {"slack_conn_id": "slack_webhook_conn_id"},
}


def translators_for(init: Callable[..., None], parameters: frozenset[str]) -> list[Translator]:
    renamed = _RENAMED.get(init.__qualname__.partition(".")[0], {})
    gone = {old: new for old, new in renamed.items() if old not in parameters}
    return list(filter(None, (partial(_rename, gone) if gone else None, _special_translator(init, parameters))))


def _rename(names: Mapping[str, str | None], arguments: Arguments, defaults: Mapping[str, Any]) -> None:
    for old, new in names.items():
        if (value := arguments.pop(old, None)) is not None and new:
            arguments[new] = value
        elif new and old in defaults:
            arguments.setdefault(new, defaults[old])


def _special_translator(init: Callable[..., None], parameters: frozenset[str]) -> Translator | None:
    if init.__qualname__.startswith("Emr") and "waiter_delay" in parameters and "waiter_countdown" not in parameters:
        return _emr_waiter
    if init.__module__.startswith("airflow.providers.google.") and "gcp_conn_id" in parameters:
        taken = [name for name, word in _GOOGLE_CONNECTIONS.items() if word in init.__module__]
        return partial(_connection, "gcp_conn_id", [name for name in taken if name not in parameters])
    if init.__module__.startswith("airflow.providers.amazon.aws.transfers.") and "s3_conn_id" not in parameters:
        return partial(_connection, "aws_conn_id", ["s3_conn_id"]) if "aws_conn_id" in parameters else None
    by_class = {"DockerOperator": _docker, "KubernetesPodOperator": _pod, "SFTPOperator": _sftp, "SSHOperator": _ssh}
    return by_class.get(init.__qualname__.partition(".")[0])


def _connection(new_name: str, old_names: list[str], arguments: Arguments, defaults: Mapping[str, Any]) -> None:
    """The task's own arguments beat default_args, whichever name each uses."""
    if not any(name in arguments or name in defaults for name in old_names):
        return
    named = {arguments.pop(name, None) for name in old_names}
    if arguments.get(new_name) != defaults.get(new_name):
        named.add(arguments.get(new_name))
    named = named - {None} or {defaults.get(name) for name in (*old_names, new_name)} - {None}
    if len(named) > 1:
        raise TypeError(f"The operator now takes one Connection, as {new_name}, and not both of {sorted(named)}.")
    if named:
        arguments[new_name] = named.pop()


def _emr_waiter(arguments: Arguments, defaults: Mapping[str, Any]) -> None:
    if delay := arguments.pop("waiter_check_interval_seconds", None):
        arguments["waiter_delay"] = delay
    if seconds := arguments.pop("waiter_countdown", None):
        arguments["waiter_max_attempts"] = max(seconds // (arguments.get("waiter_delay") or 60), 1)


def _docker(arguments: Arguments, defaults: Mapping[str, Any]) -> None:
    if isinstance(removes := arguments.get("auto_remove"), bool):
        arguments["auto_remove"] = "success" if removes else "never"
    if volumes := arguments.pop("volumes", defaults.get("volumes")):
        mount = import_string("docker.types.Mount")
        arguments["mounts"] = [*(arguments.get("mounts") or ()), *map(mount.parse_mount_string, volumes)]


def _ssh(arguments: Arguments, defaults: Mapping[str, Any]) -> None:
    if (seconds := arguments.pop("timeout", None)) is not None:
        arguments.setdefault("conn_timeout", seconds)
        arguments.setdefault("cmd_timeout", seconds)


def _sftp(arguments: Arguments, defaults: Mapping[str, Any]) -> None:
    if hook := arguments.pop("ssh_hook", defaults.get("ssh_hook")):
        fields = ("ssh_conn_id", "remote_host", "username", "password", "key_file", "port", "conn_timeout")
        sftp_hook = import_string("airflow.providers.sftp.hooks.sftp.SFTPHook")
        arguments.setdefault("sftp_hook", sftp_hook(**{name: getattr(hook, name) for name in fields}))


def _pod(arguments: Arguments, defaults: Mapping[str, Any]) -> None:
    if arguments.get("is_delete_operator_pod") is False:  # still accepted, but no longer heeded
        arguments.setdefault("on_finish_action", "keep_pod")
    # Left alone, this would reach BaseOperator, and the pod would have no limits.
    resources = arguments.pop("resources", defaults.get("resources"))
    if isinstance(resources, Mapping):
        amounts: dict[str, Arguments] = {"requests": {}, "limits": {}}
        for name, amount in resources.items():
            kind, _, what = name.partition("_")  # Airflow 1.10's request_memory, limit_gpu and the like
            if name in amounts:
                amounts[name] |= amount
            elif f"{kind}s" not in amounts:
                raise TypeError(f"A pod's resources have no {name!r}. Use container_resources.")
            elif amount is not None:
                amounts[f"{kind}s"]["nvidia.com/gpu" if what == "gpu" else what.replace("_", "-")] = amount
        resources = import_string("kubernetes.client.models.V1ResourceRequirements")(**amounts)
    if resources is not None:
        arguments.setdefault("container_resources", resources)
