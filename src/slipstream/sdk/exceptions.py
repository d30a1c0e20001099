"""Airflow's exceptions and warnings, from every era."""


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


class TaskNotFound(AirflowNotFoundException, KeyError):
    __str__ = Exception.__str__  # a KeyError would show the message in quotes


class UnsupportedFeature(AirflowException):
    """A part of Airflow's API that Slipstream lacks. It is refused, since ignoring it could change a result."""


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
