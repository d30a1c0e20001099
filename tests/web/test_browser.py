"""A day's work in the UI, in Chromium, against a real scheduler."""

import json
import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from slipstream.actions import secrets
from slipstream.model.records import VariableRecord
from slipstream.store import runs

DAGS = """
from airflow.models.param import Param
from airflow.utils.task_group import TaskGroup
MARKUP = '<img src=x onerror=alert(1)>"\\'</script>'
PAST = dict(start_date=datetime(2024, 4, 1), end_date=datetime(2024, 4, 10), schedule="@daily", catchup=True)

def gated():
    print("before the gate", flush=True)
    wait_at("live")
    print("after the gate")
with DAG("live", schedule=None):
    PythonOperator(task_id="gated", python_callable=gated) >> EmptyOperator(task_id="after")

def fragile():
    if not (HOME / "mended").exists():
        raise ValueError("the warehouse is on fire")
with DAG("fragile", **MANUAL):
    EmptyOperator(task_id="first") >> PythonOperator(task_id="load", python_callable=fragile) >> EmptyOperator(task_id="last")

for name in ("catches_up", "from_now", "backfilled"):
    with DAG(name, **PAST) as globals()[name]:
        EmptyOperator(task_id="only")

params = {"size": Param(3, type="integer", maximum=9), "mode": Param("a", enum=["a", "b"]), "loud": False, "rows": [1]}
with DAG("with_params", params=params, **MANUAL):
    EmptyOperator(task_id="only")

with DAG("grouped", **MANUAL):
    with TaskGroup("inner") as group:
        EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")
    EmptyOperator(task_id="before") >> group

with DAG("chatty", **MANUAL):
    BashOperator(task_id="talk", bash_command="seq -f 'line %g of the story' 60000", do_xcom_push=False)

with DAG("markup", description=MARKUP, tags=[MARKUP], doc_md=MARKUP + " [x](javascript:alert(1))", params={MARKUP: MARKUP}, **MANUAL):
    PythonOperator(task_id="say", python_callable=lambda text: print(text) or text, op_args=[MARKUP], doc_md=MARKUP)
"""
CLIENTS = """
for client in Variable.get("clients", [], deserialize_json=True):
    with DAG(f"client_{client}", schedule=None) as globals()[client]:
        EmptyOperator(task_id="sync")
"""


def button(page, name):
    return page.locator("dialog").get_by_role("button", name=name, exact=True)


def test_unpause_trigger_and_watch_a_run_turn_green(web, visit):
    web.home.gate("live")
    page = visit()
    page.evaluate("window.neverReloaded = true")
    switch = page.get_by_role("switch", name="live")
    switch.click()
    expect(switch).to_be_checked()
    page.locator("#dag-live").get_by_label("Trigger").click()
    button(page, "Trigger").click()
    expect(page.locator(".title .badge")).to_have_text("Running")
    expect(page.locator(".gantt")).to_contain_text("Waits for gated.")

    page.get_by_role("link", name="gated", exact=True).click()
    expect(page.locator(".lines")).to_contain_text("before the gate")
    web.home.reached("live")
    web.home.open("live")
    expect(page.locator(".lines")).to_contain_text("after the gate")
    page.go_back()
    expect(page.locator(".gantt tr.is-success")).to_have_count(2)
    expect(page.locator(".title .badge")).to_have_text("Success")
    assert page.evaluate("window.neverReloaded")


def test_read_a_failure_one_click_from_the_list_and_clear_it(web, visit):
    run = web.home.run("fragile")
    page = visit()
    page.locator("#dag-fragile .culprit").click()
    expect(page.locator(".raised")).to_have_text("ValueError: the warehouse is on fire")
    expect(page.locator(".raised")).to_be_in_viewport()

    (web.home.path / "mended").touch()
    page.keyboard.press("c")
    expect(page.locator(".preview span")).to_have_text(["load", "last"])
    page.get_by_label("Upstream", exact=True).check()
    expect(page.locator(".preview span")).to_have_text(["first", "load", "last"])
    button(page, "Clear 3 tasks").click()
    expect(page.locator(".title .badge")).to_have_text("Success")
    expect(page.locator(".lines")).to_contain_text("Ended: success")
    assert web.home.finished(run).state == "success"

    page.get_by_role("link", name="Try 1").click()
    expect(page.locator(".raised")).to_be_visible()
    page.get_by_role("link", name="Attempts").click()
    expect(page.locator("tbody tr").last).to_contain_text(re.compile(r"MiB\s+ValueError: the warehouse is on fire"))


def test_the_grid_follows_new_runs_and_marking(web, visit):
    web.home.dag("grouped")
    page = visit("/dags/grouped")
    web.home.run("grouped")
    expect(page.locator(".cells .is-success")).to_have_count(4)
    web.home.run("grouped")
    expect(page.locator(".cells .is-success")).to_have_count(8)
    page.get_by_role("link", name="inner", expanded=True).click()
    expect(page.locator(".cells")).to_have_count(2)

    page.locator(".run").first.focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("before")
    page.keyboard.press("m")
    page.locator("[name=state][value=failed]").check()
    expect(page.locator(".preview span")).to_have_text(["before"])
    button(page, "Mark").click()
    expect(page.locator(".title .badge")).to_have_text("Failed")


def test_the_graph_folds_pans_and_zooms(web, visit):
    web.home.dag("grouped")
    page = visit("/dags/grouped/graph")
    expect(page.locator(".node b")).to_have_text(["before", "a", "b"])
    page.locator(".frame a").click()
    expect(page.locator(".node b")).to_have_text(["before", "inner"])
    node = page.locator(".node").first
    start = node.bounding_box()
    page.mouse.move(600, 250)
    page.mouse.down()
    page.mouse.move(650, 280, steps=2)
    page.mouse.up()
    assert round(node.bounding_box()["x"] - start["x"]) == 50
    page.get_by_label("Zoom in").click()
    assert node.bounding_box()["width"] > start["width"]


def test_edit_a_variable_and_see_the_dags_change(web, visit):
    secrets.set_variables(web.home.site, [VariableRecord("clients", '["acme"]')])
    web.home.write("clients.py", CLIENTS)
    page = visit("/variables", refusals=[400])
    expect(page.get_by_role("link", name="client_acme")).to_be_visible()
    page.get_by_role("link", name="clients", exact=True).click()

    text = page.locator("[name=value]")
    text.fill('[\n  "😀",\n  oops\n]')
    button(page, "Save").click()
    expect(page.locator(".problem")).to_contain_text("line 3, column 3")
    assert text.evaluate("area => area.value.slice(area.selectionStart)") == "oops\n]"

    text.fill('[\n"globex", "initech"]')
    page.keyboard.press("Control+Enter")
    expect(page.locator("dialog")).to_contain_text("Nothing is saved yet")
    assert secrets.get_variable(web.home.site, "clients").value == '["acme"]'
    page.keyboard.press("Control+Enter")
    expect(page.locator("dialog")).to_be_hidden()
    assert secrets.get_variable(web.home.site, "clients").value == '[\n"globex", "initech"]'
    page.keyboard.type("gd")
    page.get_by_label("Search DAGs").fill("client_")
    expect(page.locator("[data-row]")).to_have_text(["client_globex", "client_initech"])
    assert page.url.endswith("/?q=client_")


def test_unpausing_says_how_many_runs_catchup_makes(web, visit):
    page = visit()
    for dag_id, choice in (("from_now", "From now on"), ("catches_up", "Catch up")):
        page.get_by_role("switch", name=dag_id).click()
        expect(page.locator("dialog")).to_contain_text("would create 10 runs")
        page.get_by_label(choice).check()
        button(page, "Unpause").click()
        expect(page.get_by_role("switch", name=dag_id)).to_be_checked()
    expect(page.locator("#dag-catches_up .strip .is-success")).to_have_count(10)
    assert web.home.read(runs.find, "from_now") == []


def test_a_backfill_from_another_time_zone_makes_the_runs_of_its_preview(web, visit):
    web.home.dag("backfilled")
    page = visit("/dags/backfilled", timezone_id="America/Los_Angeles")
    page.keyboard.press("?")
    page.get_by_label("Time zone").select_option("browser")
    expect(page.locator(".clock")).to_have_text("America/Los_Angeles")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Backfill", exact=True).click()
    page.get_by_label("First logical date").fill("2024-04-01")
    page.get_by_label("Last logical date").fill("2024-04-04")
    expect(page.locator(".preview span")).to_have_text([f"2024-04-0{day} 00:00" for day in (1, 2, 3, 4)])
    button(page, "Queue 4 runs").click()
    expect(page.locator(".run.is-success")).to_have_count(4)
    dates = [run.logical_date for run in web.home.read(runs.find, "backfilled")]
    assert dates == [datetime(2024, 4, day, tzinfo=UTC) for day in (4, 3, 2, 1)]
    expect(page.locator(".run").first).to_have_attribute("data-date", "2024-03-31 17:00:00")


def test_trigger_with_a_form_made_from_params(web, visit):
    web.home.dag("with_params")
    page = visit(refusals=[400])
    page.keyboard.press("Control+k")
    page.get_by_placeholder("Jump to a DAG").fill("params")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("with_params")
    page.keyboard.press("t")
    page.get_by_label("size").fill("7")
    page.get_by_label("mode").select_option(label="b")
    page.get_by_label("loud").check()
    page.get_by_label("rows").fill("[1, 2")
    button(page, "Trigger").click()
    expect(page.get_by_label("rows")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("rows").fill("[1, 2]")
    button(page, "Trigger").click()
    expect(page.locator(".title .badge")).to_have_text("Success")
    (run,) = web.home.read(runs.find, "with_params")
    assert json.loads(run.conf) == {"size": 7, "mode": "b", "loud": True, "rows": [1, 2]}


def test_a_long_log_opens_at_its_end_and_is_searched_whole(web, visit):
    run = web.home.run("chatty", run_id="long")
    whole = web.home.log(run, "talk")
    page = visit("/dags/chatty/runs/long/tasks/talk")
    expect(page.get_by_text("line 60000 of the story").first).to_be_in_viewport()
    expect(page.get_by_text("line 777 of the story")).to_have_count(0)
    page.get_by_label("Search the whole log").fill("LINE 777 ")
    page.locator(".matches button").click()
    expect(page.locator(".found")).to_contain_text("line 777 of the story")
    expect(page.locator(".found")).to_be_in_viewport()
    with page.expect_download() as download:
        page.get_by_label("Download").click()
    assert download.value.path().read_text() == whole


def test_users_text_stays_text(web, visit):
    markup = "<img src=x onerror=alert(1)>\"'</script>"
    web.home.run("markup", run_id=f"a/b?c#{markup}", conf={"note": markup})
    page = visit("/dags/markup/docs")
    expect(page.locator(".prose")).to_contain_text(markup)
    expect(page.locator(".prose a")).to_have_count(0)
    page.get_by_role("link", name="Grid").click()
    page.locator(".cells a").click()
    expect(page.locator(".lines")).to_contain_text(markup)
    expect(page.locator(".crumbs")).to_contain_text(f"a/b?c#{markup}")
    for tab in ("Rendered fields", "XComs", "Details"):
        page.get_by_role("link", name=tab).click()
        expect(page.get_by_role("link", name=tab)).to_have_attribute("aria-current", "page")
        expect(page.locator(".body")).to_contain_text("<img src=x onerror=alert(1)>")
        expect(page.locator("main img")).to_have_count(0)


def test_chinese_dark_and_on_a_phone(web, visit):
    web.home.dag("grouped")
    page = visit(viewport={"width": 375, "height": 700})
    page.get_by_label("Settings").click()
    page.get_by_label("Theme").select_option("dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 21, 25)")
    page.get_by_label("Language").select_option("zh-CN")
    expect(page.locator("dialog h1")).to_have_text("设置")
    for path in ("/", "/dags/grouped", "/dags/grouped/graph", "/dags/grouped/details", "/variables", "/plan"):
        page.goto(path)
        assert page.evaluate("[document.documentElement, main].every(each => each.scrollWidth <= innerWidth)"), path
    page.goto("/dags/grouped/upcoming")
    expect(page.locator(".note")).to_have_text("它没有调度计划，只在被触发时运行。")
