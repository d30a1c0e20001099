"""The one way from DAG code to the installation. Whoever runs that code hands in the port."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from slipstream.model.errors import UserError
from slipstream.model.masking import Sensitivity
from slipstream.model.requests import Mask, Request
from slipstream.model.settings import Settings
from slipstream.sdk.exceptions import AirflowException

if TYPE_CHECKING:
    from slipstream.sdk.dag import DAG
    from slipstream.sdk.dagrun import DagRun

Answer = TypeVar("Answer")


class Port(Protocol):
    settings: Settings

    def ask(self, request: Request[Any]) -> Any: ...

    def own_group(self, group: int, *, alive: bool) -> None:
        """Name a process group that must not outlive the task."""

    def test_dag(self, dag: "DAG", **options: Any) -> "DagRun": ...


_sensitivity = cache(Sensitivity)
_port: Port | None = None
_make_default: Callable[[], Port] | None = None


def set_default(make: Callable[[], Port]) -> None:
    global _make_default
    _make_default = make


def install(port: Port) -> None:
    global _port
    _port = port


@contextmanager
def using(port: Port) -> Iterator[None]:
    global _port
    previous, _port = _port, port
    try:
        yield
    finally:
        _port = previous


def current() -> Port:
    if _port is None:
        assert _make_default, "`import airflow` sets it"
        install(_make_default())
    assert _port
    return _port


def settings() -> Settings:
    return current().settings


def ask(request: Request[Answer]) -> Answer:
    try:
        answer: Answer = current().ask(request)
    except UserError as error:
        raise AirflowException(str(error)) from None
    return answer


def sensitivity() -> Sensitivity:
    return _sensitivity(settings())


def mask(secrets: list[str]) -> None:
    if secrets := [secret for secret in secrets if secret]:
        ask(Mask(secrets))
