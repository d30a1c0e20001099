"""Airflow 1.10's parts of a pod. KubernetesPodOperator takes the client's own models, which these build."""

import importlib
from typing import Any

from slipstream.sdk.helpers import convert_camel_to_snake, import_string

import_string("airflow.providers.cncf.kubernetes.__version__")  # so that the error names the provider, if it is missing
_models = importlib.import_module("kubernetes.client.models")


def Volume(name: str, configs: dict[str, Any]) -> Any:
    return _models.V1Volume(name=name, **{convert_camel_to_snake(key): value for key, value in configs.items()})


def VolumeMount(name: str, mount_path: str, sub_path: str | None = None, read_only: bool = False) -> Any:
    return _models.V1VolumeMount(name=name, mount_path=mount_path, sub_path=sub_path, read_only=read_only)


def Port(name: str | None = None, container_port: int | None = None) -> Any:
    return _models.V1ContainerPort(name=name, container_port=container_port)


def PodRuntimeInfoEnv(name: str, field_path: str) -> Any:
    source = _models.V1EnvVarSource(field_ref=_models.V1ObjectFieldSelector(field_path=field_path))
    return _models.V1EnvVar(name=name, value_from=source)
