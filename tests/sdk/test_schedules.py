"""What a DAG's timetable and deadlines become for the scheduler."""

from datetime import timedelta

import pytest
from airflow import DAG
from airflow.sdk import AsyncCallback, DeadlineAlert, DeadlineReference
from airflow.timetables.trigger import CronTriggerTimetable

from slipstream.actions.answers import Answers
from slipstream.runtime.describe import describe

from simulation import task

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(
    ("given", "stored"), [(True, True), (False, False), (None, False), (timedelta(seconds=1), 1.0)]
)
def test_run_immediately_reaches_the_scheduler(given, stored):
    made = DAG("d", schedule=CronTriggerTimetable("@daily", timezone="UTC", run_immediately=given))
    assert repr(describe(made).spec.schedule.run_immediately) == repr(stored)


def test_a_deadline_by_average_runtime_follows_the_latest_successful_runs(sim, here, monkeypatch):
    monkeypatch.setattr(here, "ask", Answers(sim.site))
    reference = DeadlineReference.AVERAGE_RUNTIME(max_runs=2)
    made = DAG("d", schedule=None, deadline=DeadlineAlert(reference, timedelta(seconds=5), AsyncCallback(print)))
    sim.define(task("t"))
    deadlines = []
    for seconds, state in [(10, "success"), (30, "success"), (900, "failed"), (50, "success")]:
        sim.trigger()
        sim.settle()
        sim.advance(seconds=seconds)
        sim.finish("t", state)
        deadlines.append([each.seconds for each in describe(made).spec.deadlines])
    assert deadlines == [[], [25], [25], [45]]
