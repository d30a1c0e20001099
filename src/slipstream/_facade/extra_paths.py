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
    "policies": (Source(".policies", "hookimpl"),),
    "settings": (Source(".policies", "pod_mutation_hook"),),
    "sdk sdk.definitions.context utils.dag_parsing_context": (
        Source(".parsing_context", "get_parsing_context AirflowParsingContext"),
    ),
}

TABLE = _STANDARD | _PLUGINS
