"""Airflow's import paths, from 1.10 to 3, and where each leads."""

import importlib
from types import ModuleType
from typing import Any

AIRFLOW_VERSION = "3.4.1"
version = AIRFLOW_VERSION  # airflow.version.version
XCOM_RETURN_KEY = "return_value"
ID_LEN = 250


class Source:
    """Some names of one module of ours, or all of them. `theirs=ours` renames."""

    def __init__(self, module: str, names: str = "") -> None:
        self._module = module
        self._names = {name.partition("=")[0]: name.rpartition("=")[2] for name in names.split()}

    def load(self) -> ModuleType:
        return importlib.import_module(self._module, "slipstream.sdk")

    def lookup(self, name: str, default: object) -> Any:
        if name.startswith("__") or (self._names and name not in self._names):
            return default
        return getattr(self.load(), self._names.get(name, name), default)

    def exported(self) -> list[str]:
        return list(self._names) or [name for name in vars(self.load()) if not name.startswith("_")]


_BASE_OPERATOR = Source(
    ".baseoperator", "BaseOperator BaseOperatorLink AbstractOperator=BaseOperator Operator=BaseOperator"
)
_CHAINS = Source(".edges", "chain chain_linear cross_downstream")
_LABELS = Source(".edges", "Label EdgeModifier")
_DAG = Source(".dag", "DAG")
_DECORATORS = Source(".decorators", "dag task task_group setup teardown asset TaskDecoratorCollection")
_CONNECTION = Source(".connection", "Connection")
_BASE_HOOK = Source(".connection", "BaseHook")
_VARIABLE = Source(".variable", "Variable")
_VARIABLE_OF_3 = Source(".variable", "Variable=VariableOfAirflow3")
_PARAMS = Source(".params", "Param ParamsDict DagParam")
_XCOM_ARG = Source(".xcom_arg", "XComArg PlainXComArg=XComArg")
_TASK_GROUP = Source(".task_group", "TaskGroup")
_TASK_INSTANCE = Source(".taskinstance", "TaskInstance TaskInstanceKey")
_DAG_RUN = Source(".dagrun", "DagRun")
_DAG_BAG = Source("..runtime.dagbag", "DagBag")
_CONTEXT = Source(".context", "Context get_current_context context_merge context_to_airflow_vars KNOWN_CONTEXT_KEYS")
_STATES = Source(".state", "State DagRunState TaskInstanceState")
_RULES = Source("..model.states", "TriggerRule WeightRule")
_RUN_TYPE = Source("..model.states", "DagRunType=RunType")
_NOTSET = Source(".notset", "NOTSET ArgNotSet is_arg_set")
_SKIP = Source(".operators.branch", "SkipMixin")
_BRANCH = Source(".operators.branch", "BaseBranchOperator BranchMixIn")
_LATEST_ONLY = Source(".operators.branch", "LatestOnlyOperator")
_PYTHON = Source(".operators.python", "PythonOperator BranchPythonOperator ShortCircuitOperator get_current_context")
_BASH = Source(".operators.bash", "BashOperator")
_EMPTY = Source(".operators.empty", "EmptyOperator DummyOperator")
_APPLY_DEFAULTS = Source(".helpers", "apply_defaults")
_MASKING = Source(".log", "mask_secret should_hide_value_for_key")
_LITERAL = Source(".templates", "literal LiteralValue")
_INTERVAL_TIMETABLES = Source(".schedules", "CronDataIntervalTimetable DeltaDataIntervalTimetable")
_TRIGGER_TIMETABLES = Source(".schedules", "CronTriggerTimetable DeltaTriggerTimetable MultipleCronTriggerTimetable")
_EVENTS_TIMETABLE = Source(".schedules", "EventsTimetable")
_ASSET_TIMETABLES = Source(
    ".schedules",
    "AssetOrTimeSchedule AssetTriggeredTimetable DatasetOrTimeSchedule=AssetOrTimeSchedule "
    "DatasetTriggeredTimetable=AssetTriggeredTimetable",
)
_ASSETS = Source(
    ".assets",
    "Asset AssetAlias AssetAll AssetAny AssetRef AssetWatcher BaseAsset Metadata "
    "Dataset=Asset DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny BaseDataset=BaseAsset",
)
_DEADLINES = Source(".deadline", "DeadlineAlert DeadlineReference AsyncCallback=Callback SyncCallback=Callback")
_MAPPED = Source(".mapped", "MappedOperator OperatorPartial")
_EXTERNAL = Source(".sensors.external_task")
_TRIGGER_DAG_RUN = Source(
    ".operators.trigger_dagrun",
    "TriggerDagRunOperator TriggerDagRunLink DagRunOrder XCOM_RUN_ID XCOM_EXECUTION_DATE_ISO",
)
_SUBDAG = Source(".operators.trigger_dagrun", "SubDagOperator SkippedStatePropagationOptions")
_RETURN_KEY = Source(__name__, "XCOM_RETURN_KEY")

# Each key lists paths under `airflow`; `std.` is short for `providers.standard.`.
_TABLE: dict[str, tuple[Source, ...]] = {
    "": (
        _DAG,
        Source(".assets", "Asset Dataset=Asset"),
        _XCOM_ARG,
        Source(".exceptions", "AirflowException"),
        Source(".configuration", "conf"),
    ),
    "sdk": (
        *(_DAG, _BASE_OPERATOR, _BASE_HOOK, _BRANCH, _SKIP, _CHAINS, _LABELS, _DECORATORS, _CONNECTION),
        _VARIABLE_OF_3,
        *(
            _PARAMS,
            _XCOM_ARG,
            _TASK_GROUP,
            _CONTEXT,
            _STATES,
            _RULES,
            _LITERAL,
            _ASSETS,
            _DEADLINES,
            _EVENTS_TIMETABLE,
            _ASSET_TIMETABLES,
        ),
        *(_INTERVAL_TIMETABLES, _TRIGGER_TIMETABLES, Source(".configuration", "conf")),
    ),
    "models": (
        *(_DAG, _BASE_OPERATOR, _CONNECTION, _VARIABLE, _PARAMS, _TASK_INSTANCE, _DAG_RUN, _DAG_BAG, _SKIP),
        *(_RETURN_KEY, _MAPPED, Source(__name__, "ID_LEN")),
    ),
    "version": (Source(__name__, "version"),),
    "models.base": (Source(__name__, "ID_LEN"),),
    "models.dag sdk.definitions.dag": (_DAG, Source(".decorators", "dag")),
    "models.baseoperator sdk.bases.operator sdk.definitions.baseoperator": (
        *(_BASE_OPERATOR, _CHAINS, Source(".default_args", "BaseOperatorMeta")),
    ),
    "models.baseoperatorlink models.abstractoperator models.operator sdk.bases.operatorlink": (_BASE_OPERATOR,),
    "models.connection sdk.definitions.connection": (_CONNECTION,),
    "models.variable": (_VARIABLE,),
    "sdk.definitions.variable": (_VARIABLE_OF_3,),
    "models.param sdk.definitions.param": (_PARAMS,),
    "models.xcom utils.xcom": (_RETURN_KEY,),
    "models.xcom_arg sdk.definitions.xcom_arg": (_XCOM_ARG,),
    "models.taskinstance models.taskinstancekey": (_TASK_INSTANCE, _CONTEXT),
    "sdk.types": (Source(".taskinstance", "RuntimeTaskInstanceProtocol=TaskInstance"),),
    "models.dagrun": (_DAG_RUN,),
    "models.dagbag dag_processing.dagbag": (_DAG_BAG,),
    "models.skipmixin sdk.bases.skipmixin std.utils.skipmixin": (_SKIP,),
    "models.taskmixin": (Source(".edges", "DependencyMixin TaskMixin=DependencyMixin DAGNode=DependencyMixin"),),
    "decorators sdk.definitions.decorators": (_DECORATORS, Source(".decorator_base", "TaskDecorator")),
    "decorators.base sdk.bases.decorator": (Source(".decorator_base"),),
    "decorators.python decorators.bash decorators.branch_python decorators.sensor decorators.short_circuit "
    "std.decorators.python std.decorators.bash std.decorators.branch_python std.decorators.sensor "
    "std.decorators.short_circuit": (
        Source(
            ".decorators",
            "python_task bash_task branch_task sensor_task short_circuit_task _PythonDecoratedOperator DecoratedSensorOperator",
        ),
    ),
    "sdk.definitions.decorators.task_group sdk.definitions.decorators.setup_teardown decorators.setup_teardown": (
        Source(".decorators", "task_group setup_task=setup teardown_task=teardown"),
        Source(".setup_teardown", "context_wrapper=SetupScope"),
    ),
    "models.mappedoperator sdk.definitions.mappedoperator": (_MAPPED,),
    "datasets datasets.metadata assets sdk.definitions.asset sdk.definitions.asset.metadata": (_ASSETS,),
    "sdk.definitions.asset.decorators": (Source(".decorators", "asset"),),
    "sdk.definitions.deadline sdk.definitions.callback": (_DEADLINES,),
    "sensors.external_task sensors.external_task_sensor std.sensors.external_task std.exceptions": (_EXTERNAL,),
    "sensors operators.sensors": (Source(".sensors.external_task", "ExternalTaskSensor ExternalTaskMarker"),),
    "operators.trigger_dagrun operators.dagrun_operator std.operators.trigger_dagrun": (_TRIGGER_DAG_RUN,),
    "operators.subdag operators.subdag_operator": (_SUBDAG,),
    "std.operators.hitl": (Source(".operators.approval"),),
    "timetables.events sdk.definitions.timetables.events": (_EVENTS_TIMETABLE,),
    "timetables.assets timetables.datasets sdk.definitions.timetables.assets": (_ASSET_TIMETABLES,),
    "timetables._cron": (Source(".schedules", "CronMixin"),),
    "exceptions sdk.exceptions": (Source(".exceptions"),),
    "configuration sdk.configuration": (Source(".configuration"),),
    "settings": (Source(".site_settings"), Source(".configuration", "conf")),
    "macros sdk.execution_time.macros": (Source(".macros"),),
    # Before 1.10's end, operators and hooks could be imported from their packages.
    "operators": (_BASE_OPERATOR, _PYTHON, _BASH, _EMPTY, _LATEST_ONLY, _TRIGGER_DAG_RUN, _SUBDAG),
    "operators.python operators.python_operator std.operators.python": (_PYTHON,),
    "operators.bash operators.bash_operator std.operators.bash": (_BASH,),
    "operators.empty operators.dummy operators.dummy_operator std.operators.empty": (_EMPTY,),
    "operators.branch operators.branch_operator std.operators.branch sdk.bases.branch": (_BRANCH,),
    "operators.latest_only operators.latest_only_operator std.operators.latest_only": (_LATEST_ONLY,),
    "hooks hooks.base hooks.base_hook sdk.bases.hook": (_BASE_HOOK,),
    "hooks.subprocess std.hooks.subprocess": (Source(".subprocess_hook"),),
    "timetables.base": (Source(".schedules", "DataInterval DagRunInfo TimeRestriction Timetable"),),
    "timetables.interval sdk.definitions.timetables.interval": (_INTERVAL_TIMETABLES,),
    "timetables.trigger sdk.definitions.timetables.trigger": (_TRIGGER_TIMETABLES,),
    "timetables.simple": (Source(".schedules", "NullTimetable OnceTimetable ContinuousTimetable"), _ASSET_TIMETABLES),
    "utils utils.decorators": (_APPLY_DEFAULTS,),
    "utils.context sdk.definitions.context sdk.execution_time.context": (
        _CONTEXT,
        Source(
            ".assets",
            "OutletEventAccessors=OutletEvents InletEventsAccessors=InletEvents TriggeringAssetEventsAccessor=TriggeringEvents",
        ),
    ),
    "sdk.execution_time.comms": (
        Source(".assets", "AssetEventDagRunReferenceResult=AssetEvent AssetEventResult=AssetEvent"),
    ),
    "utils.dag_cycle_tester": (Source(".dag", "check_cycle test_cycle"),),
    "utils.dates": (Source(".dates"),),
    "utils.edgemodifier sdk.definitions.edges": (_LABELS,),
    "utils.file": (Source("tempfile", "TemporaryDirectory"),),
    "utils.helpers": (Source(".helpers"), _CHAINS),
    "utils.log.logging_mixin": (Source(".log", "LoggingMixin"),),
    "utils.log.secrets_masker sdk.log sdk.execution_time.secrets_masker": (_MASKING,),
    "utils.module_loading sdk.module_loading": (Source(".helpers", "import_string qualname"),),
    "utils.operator_helpers": (Source(".callables", "determine_kwargs make_kwargs_callable"), _CONTEXT),
    "utils.state": (_STATES,),
    "utils.strings": (Source(".helpers", "to_boolean"),),
    "utils.task_group sdk.definitions.taskgroup": (_TASK_GROUP,),
    "utils.template sdk.definitions.template": (_LITERAL,),
    "utils.timeout sdk.execution_time.timeout": (Source(".timeout", "timeout"),),
    "utils.timezone sdk.timezone": (Source(".timezone"),),
    "utils.trigger_rule utils.weight_rule task.trigger_rule task.weight_rule": (_RULES,),
    "utils.types sdk.definitions._internal.types": (_RUN_TYPE, _NOTSET),
}

MODULES = {
    f"airflow.{path}".replace(".std.", ".providers.standard.").rstrip("."): sources
    for paths, sources in _TABLE.items()
    for path in paths.split(" ")
}
PACKAGES = {path.rsplit(".", depth)[0] for path in MODULES for depth in range(1, path.count(".") + 1)}
