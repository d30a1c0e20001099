"""The standard sensors, triggers and calendar branches."""

import asyncio
from datetime import UTC, datetime, time, timedelta

import pytest
from airflow.contrib.sensors.file_sensor import FileSensor
from airflow.operators.datetime import BranchDateTimeOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.sensors import TimeDeltaSensor
from airflow.providers.standard.operators.weekday import BranchDayOfWeekOperator
from airflow.providers.standard.triggers.file import FileDeleteTrigger
from airflow.sensors.base import PokeReturnValue
from airflow.sensors.bash import BashSensor
from airflow.sensors.date_time import DateTimeSensor
from airflow.sensors.python import PythonSensor
from airflow.sensors.time_sensor import TimeSensor
from airflow.sensors.weekday import DayOfWeekSensor
from airflow.triggers.temporal import DateTimeTrigger, TimeDeltaTrigger
from airflow.utils.weekday import WeekDay

THURSDAY = datetime(2024, 2, 29, 6, 30, tzinfo=UTC)
ONE_POKE = {"timeout": 0, "poke_interval": 0, "soft_fail": True}


def states(dag):
    return {ti.task_id: ti.state for ti in dag.test(THURSDAY).get_task_instances()}


def first_event(trigger):
    return asyncio.run(anext(trigger.run()))


def test_a_python_sensor_pokes_until_it_is_answered(dag):
    answers = iter([None, PokeReturnValue(False), PokeReturnValue(True, "found")])
    PythonSensor(task_id="s", python_callable=lambda ds, n: next(answers), op_kwargs={"n": 1}, poke_interval=0)
    assert dag.test(THURSDAY).get_task_instance("s").xcom_pull("s") == "found"


def test_bash_exit_statuses(dag):
    BashSensor(task_id="met", bash_command="test {{ ds }} = 2024-02-29", **ONE_POKE)
    BashSensor(task_id="unmet", bash_command="exit 3", retry_exit_code=3, **ONE_POKE)
    BashSensor(task_id="broken", bash_command="exit 4", retry_exit_code=3, poke_interval=0)
    assert states(dag) == {"met": "success", "unmet": "skipped", "broken": "failed"}


def test_files_patterns_and_folders(dag, tmp_path, monkeypatch):
    (tmp_path / "in/empty/deeper").mkdir(parents=True)
    (tmp_path / "in/full/deeper").mkdir(parents=True)
    (tmp_path / "in/full/deeper/2024-02-29.csv").touch()
    monkeypatch.setenv("AIRFLOW_CONN_INBOX", f"fs://?path={tmp_path}/in")
    FileSensor(task_id="absolute", filepath=f"{tmp_path}/in/**/{{{{ ds }}}}.csv", recursive=True, **ONE_POKE)
    FileSensor(task_id="full", filepath="full", fs_conn_id="inbox", **ONE_POKE)
    FileSensor(task_id="empty", filepath="empty", fs_conn_id="inbox", **ONE_POKE)
    FileSensor(task_id="unknown", filepath="full", fs_conn_id="nowhere")
    assert states(dag) == {"absolute": "success", "full": "success", "empty": "skipped", "unknown": "failed"}


def test_times(dag):
    TimeDeltaSensor(task_id="passed", delta=timedelta(days=1), **ONE_POKE)
    TimeDeltaSensor(task_id="far", delta=timedelta(days=365_000), **ONE_POKE)
    DateTimeSensor(task_id="templated", target_time="{{ logical_date }}", **ONE_POKE)
    TimeSensor(task_id="midnight", target_time=time.min, **ONE_POKE)
    TimeSensor(task_id="tonight", target_time=time.max, **ONE_POKE)
    DayOfWeekSensor(task_id="thursday", week_day="thursday", use_task_logical_date=True, **ONE_POKE)
    DayOfWeekSensor(task_id="weekend", week_day={WeekDay.SATURDAY, "Sunday"}, use_task_execution_day=True, **ONE_POKE)
    assert {task_id for task_id, state in states(dag).items() if state == "skipped"} == {"far", "tonight", "weekend"}


@pytest.mark.parametrize(
    ("operator", "arguments", "followed"),
    [
        (BranchDayOfWeekOperator, {"week_day": WeekDay.THURSDAY}, "yes"),
        (BranchDayOfWeekOperator, {"week_day": ["Friday"]}, "no"),
        (BranchDateTimeOperator, {"target_lower": time(6, 30), "target_upper": time(1)}, "yes"),
        (BranchDateTimeOperator, {"target_lower": None, "target_upper": time(6, 29)}, "no"),
        (BranchDateTimeOperator, {"target_lower": datetime(2024, 3, 1), "target_upper": None}, "no"),
    ],
)
def test_calendar_branches(dag, operator, arguments, followed):
    choices = {"follow_task_ids_if_true": "yes", "follow_task_ids_if_false": ["no"], "use_task_logical_date": True}
    operator(task_id="branch", **choices, **arguments) >> [EmptyOperator(task_id="yes"), EmptyOperator(task_id="no")]
    assert {task_id for task_id, state in states(dag).items() if state == "success"} == {"branch", followed}


def test_bad_arguments_are_named(dag):
    with pytest.raises(AttributeError, match="Did you mean 'THURSDAY'"):
        DayOfWeekSensor(task_id="s", week_day="Thrusday")
    with pytest.raises(ValueError, match="needs a time zone"):
        DateTimeTrigger(datetime(2024, 1, 1))


def test_triggers_fire(here, tmp_path):
    trigger = TimeDeltaTrigger(timedelta(milliseconds=5))
    assert first_event(DateTimeTrigger(**trigger.serialize()[1])).payload == trigger.moment <= datetime.now(UTC)
    (flag := tmp_path / "flag").touch()
    assert first_event(FileDeleteTrigger(str(flag))).payload
    assert not flag.exists()


def test_deferred_sensors_under_the_scheduler(home):
    home.write(
        "waits.py",
        """
        from airflow.providers.standard.sensors.time_delta import WaitSensor
        from airflow.sensors.date_time import DateTimeSensorAsync
        from airflow.sensors.filesystem import FileSensor
        with DAG("waits", **MANUAL):
            FileSensor(task_id="file", filepath=f"{HOME}/*.csv", deferrable=True, poke_interval=0.05)
            DateTimeSensorAsync(task_id="time", target_time="{{ ts }}")
            WaitSensor(task_id="span", time_to_wait=timedelta(milliseconds=10), deferrable=True)
        """,
    )
    home.start()
    run = home.trigger("waits")
    home.wait(lambda: home.states(run).get("file") == "deferred")
    (home.path / "arrived.csv").touch()
    assert set(home.states(home.finished(run)).values()) == {"success"}
