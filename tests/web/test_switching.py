"""The pages and routes for reasons, plans, resuming, Variable reviews, alerts and checking."""

from playwright.sync_api import expect

from slipstream.actions import secrets

DAGS = """
for name in Variable.get("regions", "north").split(","):
    with DAG(f"sales_{name}", schedule="0 6 * * *", start_date=datetime(2024, 1, 1), catchup=False): EmptyOperator(task_id="t")
with DAG("flaky", **MANUAL):
    BashOperator(task_id="send", bash_command=f"test -e {HOME}/mended") >> EmptyOperator(task_id="report")
"""


def test_a_variable_is_reviewed_before_it_is_saved_or_restored(web, visit):
    web.home.dag("sales_north")
    web.api(2).post("/variables", json={"key": "regions", "value": "north"}).raise_for_status()
    page = visit("/variables")
    page.click("text=regions")
    page.fill("[name=value]", "<b>")
    page.click("dialog button.primary")
    expect(page.locator("[data-review] pre")).to_contain_text("sales_<b>")
    page.fill("[name=value]", "south")
    page.click("dialog button.primary")
    expect(page.locator("[data-review]")).to_contain_text("sales_south Appears")
    assert secrets.get_variable(web.home.site, "regions").value == "north"
    page.click("dialog button.primary")
    web.home.dag("sales_south")

    page.goto("/variables/history?name=regions")
    page.click("button.primary")
    expect(page.locator("[data-review]")).to_contain_text("sales_south Vanishes")
    page.click("button.primary")
    web.home.wait(lambda: secrets.get_variable(web.home.site, "regions").value == "north")


def test_a_failed_run_says_why_and_resumes(web, visit):
    run = web.home.run("flaky", run_id="first")
    api = web.api(2)
    assert api.get("/dags/flaky/why?dag_run_id=first").json()["reasons"][1]["task_id"] == "send"
    assert api.post("/dags/flaky/resume", json={}).json()["total_entries"] == 2
    page = visit("/dags/flaky/runs/first")
    page.click("text=Why?")
    expect(page.locator("dialog")).to_contain_text("exited with status 1")
    page.keyboard.press("Escape")
    (web.home.path / "mended").touch()
    page.click("a.button:has-text('Resume')")
    page.click("text=Resume 2 tasks")
    web.home.wait(lambda: web.home.states(run) == {"send": "success", "report": "success"})


def test_plan_check_alert_rules_and_import(web):
    api, pages = web.api(2), web.pages()
    web.home.wait(lambda: web.home.dag("sales_north").status == "active")
    span = {"dag_id": "sales_north", "from_date": "2040-01-01", "to_date": "2040-01-02"}
    assert [run["ds"] for run in api.get("/plan", params=span).json()["runs"]] == ["2039-12-31"]
    assert "2039-12-31" in pages.get("/plan?dag=sales_north&from=2040-01-01").text
    assert api.post("/check").json()["ok"] and "sales_north" in pages.post("/check").json()["review"]
    rule = {"url": "json://127.0.0.1/token-1234", "dags": ["nothing"]}
    assert api.put("/alertRules/team", json=rule).status_code == 204
    assert (
        pages.post("/alerts/edit", data={"name": "team", "exists": 1, "late": 1, "dags": "none_*"}).status_code == 200
    )
    shown = api.get("/alertRules").text + pages.get("/alerts").text + pages.get("/alerts/edit?name=team").text
    assert shown.count("none_*") == 3 and "token-1234" not in shown
    assert "Airflow database" in api.post("/airflowImport", json={}).json()["detail"]
