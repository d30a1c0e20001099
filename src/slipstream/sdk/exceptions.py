"""Airflow's exceptions and warnings, from every era."""

from datetime import datetime, timedelta
from typing import Any


class AirflowException(Exception):
    status_code = 500


class AirflowBadRequest(AirflowException):
    status_code = 400


class AirflowNotFoundException(AirflowException):
    status_code = 404


class AirflowSkipException(AirflowException):
    """Ends the task as skipped."""


class AirflowFailException(AirflowException):
    """Fails the task without a retry."""


class AirflowSensorTimeout(AirflowException):
    """Fails the task without a retry."""


class AirflowTaskTimeout(BaseException):
    """Not an Exception, so that a task's own `except Exception` does not swallow it."""


class AirflowTaskTerminated(BaseException):
    """The task's process was asked to stop."""


class AirflowRescheduleException(AirflowException):
    """Gives up the task's slot; the same try starts again at `reschedule_date`."""

    def __init__(self, reschedule_date: datetime) -> None:
        super().__init__()
        self.reschedule_date = reschedule_date


class TaskDeferred(BaseException):
    """Gives up the task's slot until the trigger fires; the same try then goes on in `method_name`."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.trigger, self.method_name, self.kwargs = trigger, method_name, kwargs
        self.timeout = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout


class TaskDeferralError(AirflowException):
    """The trigger of a deferred task failed."""


class TaskDeferralTimeout(TaskDeferralError):
    """The trigger of a deferred task did not fire in time."""


class TaskNotFound(AirflowNotFoundException, KeyError):
    __str__ = Exception.__str__  # a KeyError would show the message in quotes


class UnsupportedFeature(AirflowException):
    """A part of Airflow's API that Slipstream lacks. It is refused, since ignoring it could change a result."""


class AirflowRuntimeError(Exception):
    """What Airflow 3 raises when its API server cannot do what a task asks."""


class VariableNotFound(AirflowRuntimeError, KeyError):
    __str__ = Exception.__str__


class AirflowClusterPolicyError(AirflowException): ...


class AirflowClusterPolicySkipDag(AirflowException): ...


class AirflowClusterPolicyViolation(AirflowException): ...


class AirflowConfigException(AirflowException): ...


class AirflowDagCycleException(AirflowException): ...


class AirflowDagDuplicatedIdException(AirflowException): ...


class AirflowDagInconsistent(AirflowException): ...


class AirflowFileParseException(AirflowException): ...


class AirflowOptionalProviderFeatureException(AirflowException): ...


class AirflowTimetableInvalid(AirflowException): ...


class AirflowWebServerTimeout(AirflowException): ...


class BackfillUnfinished(AirflowException): ...


class ConnectionNotUnique(AirflowException): ...


class DagCodeNotFound(AirflowNotFoundException): ...


class DagConcurrencyLimitReached(AirflowException): ...


class DagFileExists(AirflowBadRequest): ...


class DagNotFound(AirflowNotFoundException): ...


class DagRunAlreadyExists(AirflowBadRequest): ...


class DagRunNotFound(AirflowNotFoundException): ...


class DuplicateTaskIdFound(AirflowException): ...


class InvalidStatsNameException(AirflowException): ...


class NoAvailablePoolSlot(AirflowException): ...


class ParamValidationError(AirflowException): ...


class PodMutationHookException(AirflowException): ...


class PodReconciliationError(AirflowException): ...


class PoolNotFound(AirflowNotFoundException): ...


class SerializationError(AirflowException): ...


class TaskAlreadyInTaskGroup(AirflowException): ...


class TaskConcurrencyLimitReached(AirflowException): ...


class TaskInstanceNotFound(AirflowNotFoundException): ...


class XComNotFound(AirflowException): ...


class DeserializingResultError(ValueError): ...


class AirflowProviderDeprecationWarning(DeprecationWarning): ...


class RemovedInAirflow3Warning(DeprecationWarning): ...


class RemovedInAirflow4Warning(DeprecationWarning): ...
