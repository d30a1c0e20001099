"""The parts of Airflow that DAG factories, base classes and callbacks use."""

import importlib
import json
import logging
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from airflow import DAG, sdk
from airflow.models import BaseOperator, Variable
from airflow.models.dag import DagContext
from airflow.operators.empty import EmptyOperator
from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.security import permissions
from airflow.triggers.base import StartTriggerArgs
from airflow.utils.json import AirflowJsonEncoder
from airflow.utils.log.logging_mixin import StreamLogWriter
from airflow.utils.task_group import TaskGroup, TaskGroupContext

from slipstream._facade import extra_paths, reexports
from slipstream.runtime.describe import describe

pytestmark = pytest.mark.usefixtures("here")


def test_every_name_of_the_inner_modules_resolves():
    for listed, sources in extra_paths._INNER.items():
        for path in listed.replace("std.", "providers.standard.").split():
            module = importlib.import_module(f"airflow.{path}")
            names = [name for source in sources for name in source.exported()]
            assert [name for name in names if not hasattr(module, name)] == [], path


def test_a_name_that_a_module_only_imports_is_the_one_from_its_home_and_no_other_name_is_made_up():
    for (path, name), home in reexports._table().items():
        assert getattr(importlib.import_module(path), name) is getattr(importlib.import_module(home), name)
    assert not hasattr(importlib.import_module("airflow.operators.bash"), "DagRun")


def test_a_factory_finds_the_open_dag_and_group():
    rights = {"ops": {permissions.RESOURCE_DAG_RUN: {permissions.ACTION_CAN_CREATE}}}
    DagContext.push_context_managed_dag(made := DAG("d", access_control=rights))
    with TaskGroup("g") as group:
        assert (DagContext.get_current_dag(), TaskGroupContext.get_current_task_group(None)) == (made, group)
        EmptyOperator(task_id="t")
    assert (DagContext.pop_context_managed_dag().task_ids, DagContext.get_current_dag()) == (["g.t"], None)
    assert describe(made).spec.access_control == {"ops": ("can_create_run",)}


def test_a_missing_variable_raises_what_each_version_does():
    with pytest.raises(AirflowRuntimeError, match="Variable absent does not exist") as raised:
        sdk.Variable.get("absent")
    assert isinstance(raised.value, KeyError)
    with pytest.raises(KeyError) as raised:
        Variable.get("absent")
    assert raised.type is KeyError


def test_an_operator_that_starts_from_its_trigger_is_not_executed():
    class Pause(BaseOperator):
        start_from_trigger = True
        start_trigger_args = StartTriggerArgs(
            "airflow.triggers.temporal.TimeDeltaTrigger", "resumed", {"delta": timedelta(0)}, {"word": "awake"}
        )

        def execute(self, context):
            return "executed"

        def resumed(self, context, word, event=None):
            return word

    with DAG("d", schedule=None) as made:
        Pause(task_id="t")
    assert made.test().get_task_instance("t").xcom_pull("t") == "awake"


def test_helpers_for_text(caplog):
    values = [datetime(2024, 1, 2, tzinfo=UTC), Decimal("1.5"), Decimal(2)]
    assert json.dumps(values, cls=AirflowJsonEncoder) == '["2024-01-02T00:00:00+00:00", 1.5, 2]'
    with StreamLogWriter(logging.getLogger("writer"), logging.WARNING) as stream:
        stream.write("one\ntw")
        stream.write("o")
    assert caplog.messages == ["one", "two"]
