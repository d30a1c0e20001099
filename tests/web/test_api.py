"""The REST API, through Airflow's official clients and directly."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest

DAGS = """
def extract(dag_run):
    print(f"extracting {dag_run.conf.get('rows')} rows")
    return dag_run.conf
with DAG("etl", tags=["nightly"], **MANUAL):
    PythonOperator(task_id="extract", python_callable=extract) >> EmptyOperator(task_id="load")
with DAG("daily", schedule="@daily", start_date=datetime(2024, 1, 1), catchup=False, dagrun_timeout=timedelta(hours=1)):
    EmptyOperator(task_id="only")
with DAG("failing", **MANUAL):
    EmptyOperator(task_id="fine") >> BashOperator(task_id="bad", bash_command="exit 1") >> EmptyOperator(task_id="next")
from airflow.datasets import Dataset
from airflow.providers.standard.operators.hitl import ApprovalOperator
with DAG("consumer", schedule=[Dataset("s3://lake/orders")], start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
    EmptyOperator(task_id="read")
from airflow.datasets import DatasetAlias
from airflow.models.baseoperator import BaseOperatorLink
from airflow.utils.task_group import TaskGroup
with DAG("both", schedule=[Dataset("s3://a/left"), Dataset("s3://a/right")], start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
    EmptyOperator(task_id="joins", outlets=[DatasetAlias("joined")])
class Report(BaseOperatorLink):
    name = "Report"
    def get_link(self, operator, *, ti_key): return f"https://reports.example/{ti_key.task_id}"
PythonOperator.operator_extra_links = (Report(),)
with DAG("grouped", access_control={"team": {"can_edit"}}, **MANUAL):
    with TaskGroup("g"):
        EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")
    EmptyOperator(task_id="outside")
with DAG("release", **MANUAL):
    ApprovalOperator(task_id="ask", subject="Ship it?")
with DAG("paused", schedule=None):
    EmptyOperator(task_id="waits")
with DAG("blocked", **MANUAL):
    PythonOperator(task_id="holds", python_callable=wait_at, op_args=["slot"], pool="narrow")
    PythonOperator(task_id="wants", python_callable=print, pool="narrow", priority_weight=0)
"""


@pytest.fixture(scope="module", autouse=True)
def history(web):
    web.home.write("broken.py", "import no_such_module")
    web.home.wait(web.home.errors)
    for day in (1, 2, 3):
        web.home.run("failing", run_id=f"day {day}", logical_date=datetime(2024, 1, day, tzinfo=UTC))


def drive(script, folder, *arguments):
    command = [sys.executable, Path(__file__).with_name("clients") / script, *arguments]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def names(answer, key="task_instances", field="task_id"):
    return [each[field] for each in answer.raise_for_status().json()[key]]


def test_the_official_client_2(web, official_client):
    drive("drive_v1.py", official_client(2), web.url, "root", web.password)


def test_the_official_client_3(web, official_client):
    answer = web.client().post("/auth/token", json={"username": "root", "password": web.password})
    drive("drive_v2.py", official_client(3), web.url, answer.json()["access_token"])


@pytest.mark.parametrize("version", [1, 2])
def test_responses_fit_the_openapi_document(web, version):
    run = web.home.run("etl")
    api = web.api(version)
    document = api.get("/openapi.json").json()
    values = {"dag_id": "etl", "dag_run_id": run.run_id, "task_id": "extract", "try_number": "1", "map_index": "-1"}
    values |= {"xcom_key": "return_value", "name": "default_pool"}
    checked = 0
    for path, operations in document["paths"].items():
        content = operations.get("get", {}).get("responses", {}).get("200", {}).get("content")
        answer = content and api.get(web.url + re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], "0"), path))
        if answer and answer.is_success:
            jsonschema.validate(answer.json(), content["application/json"]["schema"] | document)
            checked += 1
    assert checked >= 25


def test_v1_answers_with_only_the_fields_asked_for(web):
    api = web.api(1)
    listed = api.get("/dags/failing/dagRuns?fields=dag_run_id,state&order_by=execution_date&limit=1").json()
    assert listed == {"dag_runs": [{"dag_run_id": "day 1", "state": "failed"}], "total_entries": 3}
    assert api.get("/dags/failing/dagRuns/day 2?fields=state").json() == {"state": "failed"}
    assert api.get("/dags?tags=nightly&fields=dag_id&fields=tags").json()["dags"] == [
        {"dag_id": "etl", "tags": [{"name": "nightly"}]}
    ]
    assert api.get("/dags/daily/details?fields=catchup").json() == {"catchup": False}
    refused = api.get("/dags/daily?fields=catchup")
    assert refused.status_code == 400 and "There is no field 'catchup'" in refused.json()["detail"]
    assert web.api(2).get("/dags?fields=dag_id").status_code == 422


def test_paging_ordering_and_filters(web):
    one, two = web.api(1), web.api(2)
    page = one.get("/dags/failing/dagRuns?order_by=-execution_date&limit=2&offset=1")
    assert names(page, "dag_runs", "dag_run_id") == ["day 2", "day 1"] and page.json()["total_entries"] == 3
    later = two.get("/dags/failing/dagRuns?logical_date_gt=2024-01-02T08:00:00+08:00")
    assert names(later, "dag_runs", "dag_run_id") == ["day 3"]
    assert names(one.get("/dags/failing/dagRuns/day 1/taskInstances?state=failed,upstream_failed")) == ["bad", "next"]
    failed = two.get("/dags/failing/dagRuns/~/taskInstances?state=failed&order_by=-logical_date")
    assert names(failed, field="dag_run_id") == ["day 3", "day 2", "day 1"]
    assert names(two.get("/dags?dag_id_pattern=FAIL%25|et_&order_by=-dag_id"), "dags", "dag_id") == ["failing", "etl"]


def test_errors_take_each_versions_shape(web):
    missing = web.api(1).get("/dags/etk")
    assert (missing.status_code, missing.json()["title"], missing.json()["status"]) == (404, "Not Found", 404)
    assert web.api(2).get("/dags/etk").json() == {"detail": "There is no DAG 'etk'. Did you mean 'etl'?"}
    for version, status in ((1, 400), (2, 422)):
        api = web.api(version)
        assert api.get("/dags?limit=many").status_code == status
        assert api.get(f"/dags?offset={10**30}").status_code == status
        for body in (b"{", b"[]", b'{"conf": 1}', b"\xff", b'{"conf": ' + b"[" * 100_000):
            assert api.post("/dags/etl/dagRuns", content=body).status_code == status, body[:20]
        assert "colour" in api.get("/dags/etl/dagRuns?order_by=colour").json()["detail"]
        assert api.get("/absent").status_code == 404


def test_what_is_not_supported_is_refused_and_not_ignored(web):
    refused = web.api(2).post("/dags/failing/clearTaskInstances", json={"dry_run": False, "keep_task_state": True})
    assert refused.status_code == 422 and "keep_task_state" in refused.text
    assert web.api(2).patch("/dags?dag_id_pattern=~&bundle_name=x", json={"is_paused": True}).status_code == 422
    assert not web.home.dag("etl").paused


def test_clearing_is_a_dry_run_of_failed_tasks_unless_told(web):
    api, body = web.api(1), {"start_date": "2024-01-02", "end_date": "2024-01-02"}
    assert names(api.post("/dags/failing/clearTaskInstances", json=body)) == ["bad", "next"]
    marking = {"task_id": "bad", "execution_date": "2024-01-02T00:00:00Z", "new_state": "success"}
    assert names(api.post("/dags/failing/updateTaskInstancesState", json=marking)) == ["bad", "next"]
    assert names(api.post("/dags/failing/clearTaskInstances", json={"task_ids": []})) == []
    assert api.get("/dags/failing/dagRuns/day 2").json()["state"] == "failed"
    assert api.get("/dags/failing/dagRuns/day 2/taskInstances/bad").json()["try_number"] == 1


def test_a_queued_run_lists_its_tasks_and_the_audit_log_names_the_caller(web):
    api = web.api(2, web.add_user("script", "User"))
    assert api.post("/dags/paused/dagRuns", json={"dag_run_id": "a/b"}).json()["state"] == "queued"
    assert names(api.get("/dags/paused/dagRuns/a%2Fb/taskInstances?state=none")) == ["waits"]
    assert api.delete("/dags/paused/dagRuns/a%2Fb").status_code == 204
    assert names(web.api(1).get("/eventLogs?owner=script"), "event_logs", "event") == ["trigger", "delete run"]


def test_pools_count_their_slots_and_a_running_run_is_not_deleted(web):
    api = web.api(2)
    web.home.gate("slot")
    assert api.post("/pools", json={"name": "narrow", "slots": 1}).status_code == 201
    assert api.post("/pools", json={"name": "narrow", "slots": 5}).status_code == 409
    run = web.home.trigger("blocked", run_id="r")
    web.home.reached("slot")
    pool = api.get("/pools/narrow").json()
    assert (pool["running_slots"], pool["scheduled_slots"], pool["open_slots"]) == (1, 1, 0)
    (waits,) = api.get("/dags/blocked/dagRuns/r/taskInstances/wants/dependencies").json()["dependencies"]
    assert waits == {"name": "pool", "reason": "Waits for 1 of the 1 slots of pool 'narrow' to be free."}
    assert "占用者：blocked.holds" in web.pages().get("/dags/blocked/why", headers={"Accept-Language": "zh-CN"}).text
    assert "slots of pool" in web.pages().get("/dags/blocked/runs/r/tasks/wants").text
    assert api.delete("/dags/blocked/dagRuns/r").status_code == 409
    assert api.get("/dags/blocked/dagRuns/r/taskInstances/holds/logs/1").json()["continuation_token"]
    web.home.open("slot")
    assert web.home.finished(run).state == "success"
    api.delete("/pools/narrow")


def test_task_instances_are_filtered_by_their_runs_and_by_what_their_dags_say(web):
    def found(query):
        answer = web.api(2).get(f"/dags/~/dagRuns/~/taskInstances?dag_id_prefix_pattern=fail&{query}")
        assert answer.json()["total_entries"] == len(names(answer))
        return list(zip(names(answer, field="dag_run_id"), names(answer), strict=True))

    assert found("logical_date_gte=2024-01-03&operator=BashOperator") == [("day 3", "bad")]
    assert found("run_id_pattern=Y 1|nothing&task_display_name_pattern=N_XT") == [("day 1", "next")]
    assert found("pool=elsewhere") == found("duration_gt=86400") == found("run_id_prefix_pattern=Day") == []


def test_a_task_group_is_listed_marked_and_cleared(web):
    web.home.run("grouped", run_id="r")
    api, run = web.api(2), "/dags/grouped/dagRuns/r"
    assert names(api.get(f"{run}/taskInstances?task_group_id=g")) == ["g.a", "g.b"]
    assert names(api.patch(f"{run}/taskGroupInstances/g/dry_run", json={"new_state": "failed"})) == ["g.a", "g.b"]
    clearing = {"task_group_id": "g", "only_failed": False, "dry_run": False, "note": "again"}
    assert names(api.post("/dags/grouped/clearTaskInstances", json=clearing), field="note") == ["again", "again"]
    assert api.post("/dags/grouped/clearTaskInstances", json={"task_group_id": "h"}).status_code == 404


def test_a_trigger_may_name_its_interval_and_a_later_start(web):
    api, dates = (
        web.api(2),
        {"data_interval_start": "2024-01-01T00:00:00Z", "data_interval_end": "2024-02-01T00:00:00Z"},
    )
    asked = {**dates, "run_after": "2999-01-01T00:00:00Z", "note": "later"}
    run = api.post("/dags/etl/dagRuns", json={"dag_run_id": "later", "logical_date": "2024-01-01", **asked}).json()
    assert asked.items() <= run.items()
    assert "not due until 2999" in api.get("/dags/etl/why?dag_run_id=later").text
    assert api.post("/dags/etl/dagRuns", json={"data_interval_start": "2024-01-01"}).status_code == 400
    assert api.patch("/dags/etl/dagRuns/later", json={"note": "x" * 1001}).status_code == 422
    assert api.delete("/dags/etl/dagRuns/later").status_code == 204


def test_bulk_actions_report_what_they_refuse_and_keep_to_the_callers_rights(web):
    def bulk(api, path, *actions):
        return api.patch(path, json={"actions": actions})

    api, one, two = web.api(2), {"key": "one", "value": "1"}, {"key": "two", "value": "2"}
    answer = bulk(api, "/variables", *({"action": "create", "entities": each} for each in ([one], [two, one]))).json()
    assert answer["create"]["success"] == ["one"] and answer["create"]["errors"][0]["status_code"] == 409
    assert api.get("/variables/two").status_code == 404
    malformed = {"action": "create", "entities": [{"colour": "red"}]}
    assert bulk(api, "/variables", {"action": "delete", "entities": ["one"]}, malformed).status_code == 422
    removal = {"action": "delete", "entities": ["one", "two"], "action_on_non_existence": "skip"}
    assert bulk(api, "/variables", removal).json()["delete"] == {"success": ["one"], "errors": []}

    member = web.api(2, web.add_user("member", "team"))
    elsewhere = {"dag_id": "failing", "dag_run_id": "day 1"}
    marking = {"action": "update", "entities": [elsewhere | {"state": "success"}]}
    assert bulk(member, "/dags/grouped/dagRuns", marking).json()["update"]["errors"][0]["status_code"] == 403
    assert member.post("/dags/grouped/clearDagRuns", json={"dag_runs": [elsewhere]}).status_code == 403
    assert api.get("/dags/failing/dagRuns/day 1").json()["state"] == "failed"
