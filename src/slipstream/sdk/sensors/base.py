"""The base of every sensor."""

import random
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NoReturn, TypeVar

from slipstream.model.clock import utcnow
from slipstream.sdk import port
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    TaskDeferralTimeout,
)

_MOST_DOUBLINGS = 40  # far past any timeout, and short of a float's range


@dataclass
class PokeReturnValue:
    """An answer from `poke` that also gives the task's return value."""

    is_done: bool
    xcom_value: Any = None

    def __bool__(self) -> bool:
        return bool(self.is_done)


class BaseSensorOperator(BaseOperator):
    ui_color = "#e6f1f2"
    valid_modes: Iterable[str] = ("poke", "reschedule")

    def __init__(
        self,
        *args: Any,
        poke_interval: timedelta | float = 60,
        timeout: timedelta | float | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: timedelta | float | None = None,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if mode not in self.valid_modes:
            raise ValueError(f"The mode of sensor {self.task_id!r} is {mode!r}; it must be 'poke' or 'reschedule'.")
        if soft_fail and never_fail:
            raise ValueError(f"Sensor {self.task_id!r} takes either soft_fail or never_fail, not both.")
        if timeout is None:
            timeout = port.settings().number("sensors", "default_timeout")
        self.mode = mode
        self.poke_interval = _seconds("poke_interval", poke_interval)
        self.timeout = _seconds("timeout", timeout)
        self.max_wait = None if max_wait is None else timedelta(seconds=_seconds("max_wait", max_wait))
        self.exponential_backoff = exponential_backoff
        self.soft_fail, self.silent_fail, self.never_fail = soft_fail, silent_fail, never_fail

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule"

    def poke(self, context: Any) -> Any:
        raise AirflowException(f"{self.task_type} does not define poke.")

    def execute(self, context: Any) -> Any:
        began, pokes = time.monotonic(), 0
        if self.reschedule:
            began -= (utcnow() - (context["ti"].start_date or utcnow())).total_seconds()
            pokes = context.get("task_reschedule_count") or 0
        while not (answer := self._poke_once(context)):
            pokes += 1
            waited = time.monotonic() - began
            if waited > self.timeout:
                message = f"Sensor has timed out after {waited:.1f} s; its timeout is {self.timeout:g} s."
                raise AirflowSkipException(message) if self.soft_fail else AirflowSensorTimeout(message)
            pause = self._pause_after(pokes, self.timeout - waited)
            if self.reschedule:
                raise AirflowRescheduleException(utcnow() + timedelta(seconds=pause))
            self._sleep(pause)
        self.log.info("The condition is met.")
        return answer.xcom_value if isinstance(answer, PokeReturnValue) else None

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except TaskDeferralTimeout as error:
            self._skip_or_raise(AirflowSensorTimeout(*error.args))
        except AirflowException as error:
            self._skip_or_raise(error)

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def _poke_once(self, context: Any) -> Any:
        try:
            return self.poke(context)
        except (AirflowSensorTimeout, AirflowTaskTimeout, AirflowFailException, AirflowSkipException) as error:
            self._skip_or_raise(error)
        except Exception as error:
            if self.silent_fail:
                self.log.exception("The poke failed; with silent_fail, the sensor goes on.")
                return False
            if self.never_fail:
                self._skip_or_raise(error)
            raise

    def _skip_or_raise(self, error: BaseException) -> NoReturn:
        if (self.soft_fail or self.never_fail) and not isinstance(error, AirflowSkipException):
            option = "soft_fail" if self.soft_fail else "never_fail"
            raise AirflowSkipException(f"Skipped because of {option}: {error}") from error
        raise error

    def _pause_after(self, pokes: int, remaining: float) -> float:
        if not self.exponential_backoff:
            return self.poke_interval
        # Between half and the whole of the doubled interval, so that sensors that began together drift apart.
        longest = max(self.poke_interval * 2.0 ** min(pokes - 1, _MOST_DOUBLINGS), 2)
        pause = min(random.SystemRandom().uniform(longest / 2, longest), remaining)
        return min(pause, self.max_wait.total_seconds()) if self.max_wait else pause


Sensor = TypeVar("Sensor", bound=type[BaseSensorOperator])


def poke_mode_only(cls: Sensor) -> Sensor:
    """For a sensor that keeps state between pokes, which a reschedule would lose."""
    if not issubclass(cls, BaseSensorOperator):
        raise ValueError(f"poke_mode_only is for sensors, and {cls.__name__} is not one.")

    def refuse_others(_: object, mode: str) -> None:
        if mode != "poke":
            raise ValueError(f"{cls.__name__} works only in mode 'poke', not {mode!r}.")

    cls.mode = property(lambda _: "poke", refuse_others)  # type: ignore[assignment]
    return cls


def _seconds(name: str, value: object) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, int | float) or not seconds >= 0:
        raise ValueError(f"A sensor's {name} must be a timedelta or a number of seconds, 0 or more, not {value!r}.")
    return float(seconds)
