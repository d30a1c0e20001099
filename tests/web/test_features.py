"""Mapped tasks, assets, approvals, deadlines, notes and links, in Chromium and in the API."""

import json

from playwright.sync_api import expect

from slipstream.store import runs

DAGS = """
from airflow.datasets import Dataset
from airflow.models.param import Param
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sensors.external_task import ExternalTaskMarker

with DAG("mapped", **MANUAL):
    @task(map_index_template="{{ task.op_kwargs.city }}")
    def visit(city):
        print(f"in {city}")
        assert city != "北京" or (HOME / "mended").exists()
    opening, closing = BashOperator(task_id="open", bash_command=":"), BashOperator(task_id="close", bash_command=":")
    visit.expand(city=["Oslo", "北京", "Lima"]) >> EmptyOperator(task_id="after")
    opening >> closing.as_teardown(setups=opening)

orders = Dataset("s3://lake/orders")
with DAG("producer", **MANUAL):
    BashOperator(task_id="write", bash_command=":", outlets=[orders])
with DAG("consumer", schedule=[orders], start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
    EmptyOperator(task_id="read")

with DAG("release", **MANUAL):
    ApprovalOperator(task_id="ask", subject="Ship it?", body="**All** is green", params={"batch": Param(1, type="integer")})

with DAG("late", schedule="@once", start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
    BashOperator(task_id="slow", bash_command=":", sla=timedelta(minutes=1))

with DAG("upper", access_control={"team": {"can_edit"}}, **MANUAL):
    ExternalTaskMarker(task_id="marker", external_dag_id="lower", external_task_id="only")
from airflow.models.baseoperator import BaseOperatorLink
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
class Link(BaseOperatorLink):
    def __init__(self, name, url): self.name, self.url = name, url
    def get_link(self, operator, *, ti_key): return self.url.format(operator.trigger_run_id)
class Linked(TriggerDagRunOperator):
    operator_extra_links = (
        *TriggerDagRunOperator.operator_extra_links,
        Link("<b>Job</b>", "https://jobs.example/{}"), Link("Script", "javascript:alert(1)"), Link("Broken", "{absent}"),
    )
with DAG("linked", owner_links={"data": "mailto:data@example.com", "odd": "javascript:alert(1)"}, **MANUAL):
    Linked(task_id="t", owner="data", trigger_dag_id="lower", trigger_run_id="by {{ run_id }}")
with DAG("lower", **MANUAL):
    BashOperator(task_id="only", bash_command=":")
"""


def test_one_instance_of_a_mapped_task_is_found_and_cleared(web, visit):
    run = web.home.run("mapped", run_id="r")
    page = visit("/dags/mapped/graph")
    expect(page.locator(".node.is-failed b")).to_have_text("visit [3]")
    expect(page.locator("[data-node=open] small")).to_have_text("Setup")
    expect(page.locator("[data-node=close] small")).to_have_text("Teardown")
    page.get_by_role("link", name="Grid").click()
    page.locator(".cells .is-failed").click()
    expect(page.locator("[data-row]")).to_have_text(["visit [Oslo]", "visit [北京]", "visit [Lima]"])
    page.get_by_role("link", name="visit [北京]").click()
    expect(page.locator(".lines")).to_contain_text("in 北京")

    (web.home.path / "mended").touch()
    page.keyboard.press("c")
    expect(page.locator(".preview span")).to_have_text(["visit [1]", "after"])
    page.get_by_role("button", name="Clear 2 tasks").click()
    expect(page.locator(".title .badge")).to_have_text("Success")
    web.home.finished(run)
    listed = web.api(2).get("/dags/mapped/dagRuns/r/taskInstances/visit/listMapped").json()["task_instances"]
    assert [(each["rendered_map_index"], each["try_number"]) for each in listed] == [
        ("Oslo", 1),
        ("北京", 2),
        ("Lima", 1),
    ]

    dry_run = {"dag_run_id": "r", "only_failed": False, "task_ids": [["visit", 2]]}
    touched = web.api(2).post("/dags/mapped/clearTaskInstances", json=dry_run).json()["task_instances"]
    assert [each["map_index"] for each in touched if each["task_id"] == "visit"] == [2]


def test_an_assets_updates_lead_to_the_runs_that_they_started(web, visit):
    web.home.run("producer")
    page = visit()
    expect(page.locator("#dag-consumer")).to_contain_text("On updates of s3://lake/orders")
    page.get_by_role("link", name="Assets").click()
    page.get_by_role("link", name="s3://lake/orders").click()
    expect(page.locator("tbody")).to_contain_text("producer · write")
    expect(page.locator("tbody .is-success")).to_have_count(1)
    page.keyboard.press("n")
    page.get_by_label("Extra").fill('{"rows": 7}')
    page.get_by_role("button", name="Record an update").click()
    expect(page.locator("tbody .is-success")).to_have_count(2)
    expect(page.locator("tbody tr").first).to_contain_text('"rows": 7')
    page.locator("tbody .count").first.click()
    page.get_by_role("link", name="Details").click()
    expect(page.locator(".facts")).to_contain_text("s3://lake/orders")


def test_an_approval_is_answered_from_the_list(web, visit):
    page = visit("/approvals")
    run = web.home.trigger("release")
    page.get_by_role("link", name="Ship it?").click()
    expect(page.locator(".title .badge")).to_have_text("Deferred")
    expect(page.locator(".note")).to_contain_text("Waits for")
    page.get_by_role("link", name="Respond").click()
    expect(page.locator("dialog strong")).to_have_text("All")
    page.get_by_label("batch").fill("4")
    page.get_by_label("Approve").check()
    page.get_by_role("button", name="Respond").click()
    expect(page.locator(".title .badge")).to_have_text("Success")
    expect(page.locator(".remark")).to_contain_text("Ship it? Approve root")
    answer = web.home.result(run, "ask")
    assert (answer["chosen_options"], answer["params_input"]) == (["Approve"], {"batch": 4})
    assert "root" in json.dumps(answer["responded_by_user"])


def test_a_missed_sla_shows_on_its_run(web):
    web.home.dag("late")
    (run,) = web.home.wait(lambda: [each for each in web.home.read(runs.find, "late") if each.missed])
    assert "missed: sla of slow" in web.pages().get(f"/dags/late/runs/{run.run_id}").text


def test_clearing_into_another_dag_needs_the_right_to_that_dag(web):
    upper = web.home.run("upper", run_id="r")
    lower = web.home.run("lower", logical_date=upper.logical_date)
    member, path = web.add_user("member", "team"), "/dags/upper/dagRuns/r/clear"
    assert web.api(1, member).post(path, json={"dry_run": False}).status_code == 403
    assert web.pages(member).get("/dags/upper/runs/r/clear").status_code == 403
    assert web.home.task(lower, "only").state == "success"
    assert [each["dag_id"] for each in web.api(1).post(path, json={}).json()["task_instances"]] == ["upper", "lower"]


def test_links_lead_only_to_web_pages_and_mail_and_notes_stay_text(web, visit):
    assert web.home.run("linked", run_id="r").state == "success"
    page = visit("/dags/linked/details")
    expect(page.locator(".link")).to_have_text(["data", "data"])
    expect(page.locator(".facts .link")).to_have_attribute("href", "mailto:data@example.com")
    page.goto("/dags/linked/runs/r/tasks/t")
    expect(page.locator(".link")).to_have_text(["Triggered DAG", "<b>Job</b>"])
    expect(page.locator(".link").last).to_have_attribute("href", "https://jobs.example/by r")
    expect(page.locator(".lines")).to_contain_text("The link 'Broken' is left out: KeyError")

    page.keyboard.press("n")
    page.get_by_label("Text").fill("<i>上游</i> was late")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".remark .words")).to_have_text("<i>上游</i> was late")
    page.get_by_role("link", name="Triggered DAG").click()
    expect(page.locator("h1").first).to_have_text("by r")
    page.goto("/dags/linked/runs/r")
    expect(page.locator(".noted")).to_have_attribute("title", "<i>上游</i> was late")
