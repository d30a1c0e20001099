"""The paths of the parts that few DAG files use. They load on first use, never ahead of a fork."""

from slipstream._facade.paths import Source

_PYTHON_SENSOR = Source(".sensors.python", "PythonSensor")
_TIME = Source(".sensors.temporal", "TimeSensor TimeSensorAsync")
_TIME_DELTA = Source(".sensors.temporal", "TimeDeltaSensor TimeDeltaSensorAsync WaitSensor")

_STANDARD: dict[str, tuple[Source, ...]] = {
    "sensors operators operators.sensors": (_TIME, _TIME_DELTA),
    "sensors.python contrib.sensors.python_sensor std.sensors.python": (_PYTHON_SENSOR,),
    "sensors.bash contrib.sensors.bash_sensor std.sensors.bash": (Source(".sensors.bash", "BashSensor"),),
    "sensors.filesystem contrib.sensors.file_sensor std.sensors.filesystem": (
        Source(".sensors.filesystem", "FileSensor"),
    ),
    "hooks.filesystem contrib.hooks.fs_hook std.hooks.filesystem": (Source(".sensors.filesystem", "FSHook"),),
    "sensors.time_sensor std.sensors.time": (_TIME,),
    "sensors.time_delta sensors.time_delta_sensor std.sensors.time_delta": (_TIME_DELTA,),
    "sensors.date_time sensors.date_time_sensor std.sensors.date_time": (
        Source(".sensors.temporal", "DateTimeSensor DateTimeSensorAsync"),
    ),
    "sensors.weekday contrib.sensors.weekday_sensor std.sensors.weekday": (
        Source(".sensors.temporal", "DayOfWeekSensor WeekDay"),
    ),
    "utils.weekday contrib.utils.weekday std.utils.weekday": (Source(".weekday", "WeekDay"),),
    "operators.weekday std.operators.weekday": (Source(".operators.calendar", "BranchDayOfWeekOperator WeekDay"),),
    "operators.datetime std.operators.datetime": (
        Source(".operators.calendar", "BranchDateTimeOperator target_times_as_dates"),
    ),
    "operators.smooth std.operators.smooth": (Source(".operators.smooth", "SmoothOperator"),),
    "triggers.temporal std.triggers.temporal": (Source(".triggers.temporal", "DateTimeTrigger TimeDeltaTrigger"),),
    "triggers.file std.triggers.file": (Source(".triggers.file", "FileTrigger FileDeleteTrigger"),),
    "triggers.testing": (Source(".triggers.testing", "SuccessTrigger FailureTrigger"),),
}

_PLUGINS: dict[str, tuple[Source, ...]] = {
    "plugins_manager sdk.plugins_manager": (Source(".plugins", "AirflowPlugin AirflowPluginException"),),
    "listeners sdk.listener": (Source(".listeners", "hookimpl"),),
    "task.priority_strategy": (Source(".priority", "PriorityWeightStrategy"),),
    "policies": (Source(".policies", "hookimpl"),),
    "settings": (Source(".policies", "pod_mutation_hook"),),
    "sdk sdk.definitions.context utils.dag_parsing_context": (
        Source(".parsing_context", "get_parsing_context AirflowParsingContext"),
    ),
}

_XCOM = Source(".xcom", "XCom XComModel=XCom BaseXCom=BaseXComOfAirflow2 resolve_xcom_backend")
_SESSIONS = Source(".session", "provide_session create_session NEW_SESSION")
_CLEARING = Source(".dag_queries", "clear_task_instances")
_TRIGGER_DAG = Source(".dag_queries", "trigger_dag")
_MARKING = Source(".api_client", "set_state set_dag_run_state_to_success set_dag_run_state_to_failed")


def _tables(names: str) -> Source:
    return Source(".queryable", names)


_DATABASE: dict[str, tuple[Source, ...]] = {
    "models": (
        *(_XCOM, _CLEARING),
        _tables("DagModel DagTag Pool Log TaskFail TaskReschedule SlaMiss RenderedTaskInstanceFields"),
        _tables("ImportError=ParseImportError"),
    ),
    "models.xcom": (_XCOM,),
    "sdk.bases.xcom sdk.execution_time.xcom": (Source(".xcom", "XCom BaseXCom resolve_xcom_backend"),),
    "utils.json": (Source(".xcom", "XComEncoder XComDecoder"),),
    "serialization.serde sdk.serde": (Source(".xcom_codec", "serialize=to_json"), Source(".xcom", "deserialize")),
    "models.dag": (_tables("DagModel DagTag"), Source(".dag_queries", "get_last_dagrun")),
    "models.taskinstance": (_CLEARING,),
    "models.pool": (_tables("Pool"),),
    "models.log": (_tables("Log"),),
    "models.errors": (_tables("ParseImportError ImportError=ParseImportError"),),
    "models.taskfail": (_tables("TaskFail"),),
    "models.taskreschedule": (_tables("TaskReschedule"),),
    "models.slamiss": (_tables("SlaMiss"),),
    "models.renderedtifields": (_tables("RenderedTaskInstanceFields"),),
    "jobs jobs.job jobs.base_job": (_tables("Job BaseJob=Job"),),
    "utils.session": (_SESSIONS,),
    "utils.db": (_SESSIONS, Source(".session", "merge_conn")),
    "settings": (Source(".session", "Session SASession=Session engine"),),
    "api.common.trigger_dag api.common.experimental.trigger_dag": (_TRIGGER_DAG,),
    "api.common.delete_dag api.common.experimental.delete_dag": (Source(".dag_queries", "delete_dag"),),
    "api.common.mark_tasks api.common.experimental.mark_tasks": (_MARKING,),
    "api.client api.client.local_client": (Source(".api_client", "Client get_current_api_client"),),
    "sdk.execution_time.task_runner": (Source(".taskinstance", "RuntimeTaskInstance=TaskInstance"),),
}

_OTHER_PYTHON = Source(
    ".operators.virtualenv",
    "PythonVirtualenvOperator BranchPythonVirtualenvOperator ExternalPythonOperator BranchExternalPythonOperator",
)

_VIRTUALENVS: dict[str, tuple[Source, ...]] = {
    "operators operators.python operators.python_operator std.operators.python": (
        *(_OTHER_PYTHON, Source(".virtualenvs", "is_venv_installed _SERIALIZERS=SERIALIZERS")),
    ),
    "utils.python_virtualenv std.utils.python_virtualenv": (
        Source(".virtualenvs", "prepare_virtualenv write_python_script"),
    ),
    "hooks.package_index std.hooks.package_index": (Source(".virtualenvs", "PackageIndexHook"),),
    **{
        f"decorators decorators.{module} std.decorators.{module}": (Source(".operators.virtualenv", f"{name}_task"),)
        for name in ("virtualenv", "external_python", "branch_virtualenv", "branch_external_python")
        for module in ["python_virtualenv" if name == "virtualenv" else name]
    },
}


def _utilities(names: str) -> tuple[Source]:
    return (Source(".utilities", names),)


_RENDERING = _utilities("render_template render_template_to_string render_template_as_native")

_LESSER: dict[str, tuple[Source, ...]] = {
    "sdk sdk.io sdk.io.path io.path": (Source(".object_storage", "ObjectStoragePath"),),
    "sdk.io sdk.io.fs sdk.io.store io io.store": (Source(".object_storage", "get_fs attach"),),
    "sdk": (Source(".xcom", "BaseXCom"), Source(".taskinstance", "TaskInstance")),
    "sdk.macros": (Source(".macros"),),
    "lineage.entities": (Source(".lineage", "File User Tag Column Table"),),
    "operators.python": (Source(".decorators", "task"),),
    "decorators.task_group sdk.definitions.decorators.task_group": (Source(".decorators", "task_group"),),
    "models.taskinstance sdk.execution_time.context": (Source(".context", "set_current_context"),),
    "utils.task_group sdk.definitions.taskgroup": (Source(".task_group", "MappedTaskGroup=TaskGroup"),),
    "utils.operator_helpers": (Source(".decorator_base", "KeywordParameters"),),
    "models.dag sdk.definitions.dag": (Source(".baseoperator", "DagStateChangeCallback=Callback"),),
    "models.baseoperator models.abstractoperator sdk.definitions._internal.abstractoperator": (
        Source(".baseoperator", "TaskStateChangeCallback=Callback"),
    ),
    "operators.generic_transfer": (Source("airflow.providers.common.sql.operators.generic_transfer"),),
    "www.utils": _utilities("get_attr_renderer"),
    "utils.code_utils": _utilities("get_python_source"),
    "utils.compression": _utilities("uncompress_file"),
    "utils.context": _utilities("context_copy_partial AirflowContextDeprecationWarning"),
    "utils.file": _utilities("mkdirs list_py_file_paths"),
    "utils.helpers": (*_RENDERING, *_utilities("parse_template_string")),
    "sdk.definitions.context": _RENDERING,
    "utils.log.logging_mixin": _utilities("remove_escape_codes"),
    "utils.net": (*_utilities("get_hostname get_host_ip_address"), Source("socket", "getfqdn")),
    "utils.operator_resources sdk.definitions.operator_resources": _utilities("Resources"),
    "utils.platform": _utilities("is_tty"),
    "utils.singleton": _utilities("Singleton"),
    "utils.strings": _utilities("get_random_string"),
    "utils.timezone sdk.timezone": (*_utilities("td_format"), Source("pendulum.tz", "local_timezone")),
    "configuration": _utilities("expand_env_var"),
}


def _types(names: str) -> Source:
    return Source(".type_names", names)


def _constants(names: str) -> tuple[Source]:
    return (Source(".constants", names),)


# What DAG factories, base classes and annotations reach for.
_INNER: dict[str, tuple[Source, ...]] = {
    "security.permissions": (Source(".permissions"),),
    "security.utils": _utilities("get_components"),
    "models.dag sdk.definitions.dag": (
        _types("ScheduleInterval ScheduleIntervalArg ScheduleArg SLAMissCallback"),
        *_constants("DEFAULT_SCHEDULE_INTERVAL"),
    ),
    "models.baseoperator sdk.bases.operator": (_types("ScheduleInterval TaskPreExecuteHook TaskPostExecuteHook"),),
    "timetables.interval sdk.definitions.timetables.interval": (_types("Delta"),),
    "utils.dates": (_types("TimeUnit"),),
    "decorators.base sdk.bases.decorator": (
        _types("FParams FReturn OperatorSubclass"),
        Source(".decorator_base", "Task=DecoratedTask _TaskDecorator=DecoratedTask"),
        Source(".mapped", "DecoratedMappedOperator=MappedOperator"),
    ),
    "models.xcom_arg sdk.definitions.xcom_arg": (
        Source(".xcom_arg", "MapXComArg=_Transformed ZipXComArg=_Zipped ConcatXComArg=_Joined"),
    ),
    "models.xcom": (Source("builtins", "LazyXComSelectSequence=list LazyXComAccess=list"),),
    "sdk.execution_time.lazy_sequence": (Source("builtins", "LazyXComSequence=list"),),
    "sdk.types": (
        Source(".dagrun", "DagRunProtocol=DagRun"),
        Source(".taskinstance", "TaskInstance TaskInstanceKey"),
        Source(".assets", "OutletEventAccessorProtocol=OutletEvent OutletEventAccessorsProtocol=OutletEvents"),
    ),
    "utils.context sdk.execution_time.context": (Source(".assets", "OutletEventAccessor=OutletEvent"),),
    "sdk.definitions.asset": (Source(".assets", "AssetNameRef=AssetRef AssetUriRef=AssetRef"),),
    "sdk.definitions.asset.decorators": (Source(".assets", "AssetDefinition=Asset"),),
    "sdk.definitions.callback": (Source(".deadline", "Callback"),),
    "sdk.definitions._internal.mixins": (Source(".edges", "DependencyMixin"),),
    "sdk.definitions._internal.node": (Source(".edges", "DAGNode=DependencyMixin"),),
    "sdk.definitions._internal.abstractoperator": (Source(".baseoperator", "AbstractOperator=BaseOperator"),),
    "sdk.definitions._internal.logging_mixin": (Source(".log", "LoggingMixin"),),
    "sdk.definitions.timetables.simple": (Source(".schedules", "NullTimetable OnceTimetable ContinuousTimetable"),),
    "models.dag sdk.definitions._internal.contextmanager": (Source(".context_managers", "DagContext"),),
    "utils.task_group sdk.definitions._internal.contextmanager": (Source(".context_managers", "TaskGroupContext"),),
    "models.abstractoperator sdk.definitions._internal.abstractoperator": _constants(
        "DEFAULT_OWNER DEFAULT_POOL_NAME DEFAULT_POOL_SLOTS DEFAULT_PRIORITY_WEIGHT DEFAULT_EXECUTOR DEFAULT_QUEUE "
        "DEFAULT_RETRIES DEFAULT_RETRY_DELAY DEFAULT_WEIGHT_RULE DEFAULT_TRIGGER_RULE DEFAULT_TASK_EXECUTION_TIMEOUT "
        "DEFAULT_EMAIL_ON_FAILURE DEFAULT_EMAIL_ON_RETRY"
    ),
    "executors.executor_constants": _constants(
        "LOCAL_EXECUTOR SEQUENTIAL_EXECUTOR CELERY_EXECUTOR KUBERNETES_EXECUTOR CELERY_KUBERNETES_EXECUTOR "
        "LOCAL_KUBERNETES_EXECUTOR DEBUG_EXECUTOR"
    ),
    "models.xcom utils.xcom": _constants("MAX_XCOM_SIZE"),
    "utils.operator_helpers sdk.execution_time.context": _constants(
        "AIRFLOW_VAR_NAME_FORMAT_MAPPING DEFAULT_FORMAT_PREFIX ENV_VAR_FORMAT_PREFIX"
    ),
    "utils.types": _constants("DagRunTriggeredByType"),
    "settings": (
        *_constants("KILOBYTE MEGABYTE LOG_FORMAT SIMPLE_LOG_FORMAT"),
        Source(".state", "STATE_COLORS"),
        Source(".providers.telemetry", "Stats"),
        Source(".utilities", "json"),
    ),
    "serialization.serialized_objects serialization.encoders serialization.decoders": (
        Source(".timezone", "encode_timezone=zone_of decode_timezone=parse_timezone parse_timezone"),
        Source("..timetables.ticks", "encode_relativedelta=to_delta decode_relativedelta=to_step"),
    ),
    "templates sdk.definitions._internal.templater": (
        Source(".templates", "SandboxedEnvironment=_TextEnvironment NativeEnvironment=_NativeEnvironment"),
        Source(".templates", "FILTERS=_FILTERS"),
    ),
    "utils.json": _utilities("AirflowJsonEncoder WebEncoder=AirflowJsonEncoder"),
    "utils.log.logging_mixin": _utilities("StreamLogWriter"),
    "utils.pydantic": (Source("pydantic", "BaseModel ConfigDict PlainSerializer PlainValidator"),),
    "std.exceptions": (Source(".operators.approval", "HITLTimeoutError HITLRejectException"),),
    **{
        f"api.common.experimental.{name}": (Source(".api_client", name),)
        for name in ("get_dag_runs", "get_dag_run_state", "get_task_instance")
    },
}

TABLES = (_STANDARD, _PLUGINS, _DATABASE, _VIRTUALENVS, _LESSER, _INNER)
