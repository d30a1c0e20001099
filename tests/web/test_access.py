"""Every route against every role, and what access_control adds."""

import re

import pytest

import slipstream.web.app  # noqa: F401 (it declares the routes)
from slipstream.model.clock import utcnow
from slipstream.model.records import BackfillOptions
from slipstream.store import runs
from slipstream.web.routing import ROUTES

DAGS = """
from airflow.models.param import Param
GRANTS = {"readers": {"can_read"}, "editors": {"can_read", "can_edit"}}
with DAG("shared", access_control=GRANTS, **MANUAL):
    BashOperator(task_id="t", bash_command="echo {{ ds }}")
"""
HIDDEN = 'with DAG("hidden_dag", tags=["hidden_tag"], **MANUAL): EmptyOperator(task_id="hidden_task")'

ROLES = ["nobody", "readers", "editors", "Viewer", "User", "Op", "Admin"]
SITE_ROLES = ROLES[3:]

# Who may call what, stated apart from the routes' own declarations. The first line that matches decides.
API = r"/api/v\d"
POLICY = [
    (rf"\w+ (/login.*|/auth/token|/health|{API}/(health|monitor/health|version|openapi.json))$", [None, *ROLES]),
    (rf"\w+ (/import-airflow|{API}/airflowImport)", ["Admin"]),
    (rf"\w+ ({API})?/(alerts|alertRules|check|variablePreview|variableHistory)", ["Op", "Admin"]),
    (rf"GET ({API})?/(plan|dagTags|dagStats|dagWarnings)$", ROLES),
    (rf"\w+ (/users|/audit|{API}/eventLogs)", ["Admin"]),
    (rf"GET ({API})?/(pools|pools/.name:path.|import-errors|importErrors.*)$", SITE_ROLES),
    (rf"GET (/assets|/assets/events|{API}/(assets|datasets).*|.*/upstream\w+Events)$", SITE_ROLES),
    (rf"\w+ ({API})?/(assets|datasets)", SITE_ROLES[1:]),
    (rf"\w+ ({API})?/(variables|connections|pools)", ["Op", "Admin"]),
    (rf"\w+ (/|/runs|/approvals|/jump|/pulse|/settings|/password|/logout|{API}/dags|{API}/dags/~/.*)$", ROLES),
    (r"\w+ /dags/.*/delete$|DELETE .*/(.dag_id.|.dag_run_id.)$", SITE_ROLES[1:]),
    (r"GET /dags/.*/(trigger|unpause|backfill|clear|mark|respond|resume|note)$", ["editors", *SITE_ROLES[1:]]),
    (rf"GET ({API})?/(dags|dagSources|backfills)", ROLES[1:]),
    (rf"\w+ ({API})?/(dags|backfills)", ["editors", *SITE_ROLES[1:]]),
]
VALUES = {"dag_id": "shared", "dag_run_id": "r", "task_id": "t", "map_index": "-1", "try_number": "1"}
VALUES |= {"xcom_key": "return_value", "backfill_id": "1", "name": "absent", "import_error_id": "1", "asset_id": "1"}


@pytest.fixture(scope="module")
def clients(web):
    """By role, a client for pages and one for the API."""
    web.home.write("hidden.py", HIDDEN)
    web.home.run("shared", run_id="r")
    web.home.run("hidden_dag", run_id="hidden_run")
    with web.home.site.db.write() as tx:
        now = utcnow()
        runs.add_backfill(tx, "shared", now, now, BackfillOptions(), now)
    made = {None: (web.client(), web.client())}
    for role in ROLES:
        made[role] = web.pages(web.add_user(role, role)), web.client(auth=(role, web.password))
    return made


def request(clients, role, route, dag_id="shared"):
    """Each is about nothing that exists, or lacks its input, where it would otherwise destroy the fixtures."""
    values = VALUES | {"dag_id": dag_id}
    if route.method != "GET":
        values["dag_run_id"] = "absent"
    path = re.sub(r"\{(\w+)(:\w+)?\}", lambda match: values.get(match[1], "absent"), route.path)
    options = {}
    if route.path.endswith("/backfills") and route.method == "GET":
        options["params"] = {"dag_id": dag_id}
    elif re.search("/backfills(/dry_run)?$", route.path):
        options["json"] = {"dag_id": dag_id, "from_date": "2024-01-01", "to_date": "2024-01-02"}
    return clients[role][bool(route.version)].request(route.method, path, **options)


def is_refusal(response):
    return response.status_code in (401, 403) or response.headers.get("location", "").startswith("/login")


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_every_route_against_every_role(web, clients, route):
    name = f"{route.method} {route.path}"
    allowed = next((roles for pattern, roles in POLICY if re.match(pattern, name)), None)
    assert allowed is not None, "Add the route to POLICY."
    ends_fixture = re.fullmatch(r"POST /(logout|login)|POST /dags/.dag_id./delete|DELETE .*/dags/.dag_id.", name)
    for role in clients:
        if role not in allowed:
            assert is_refusal(request(clients, role, route)), role
        elif ends_fixture and "dag_id" in name:
            assert request(clients, role, route, "absent").status_code == 404, role
        elif not ends_fixture:
            response = request(clients, role, route)
            assert response.status_code < 500 and not is_refusal(response), (role, response.text)
            assert "hidden_" not in response.text or role in SITE_ROLES, role


@pytest.mark.parametrize("route", [each for each in ROUTES if "{dag_id}" in each.path], ids=lambda route: route.path)
def test_a_grant_on_one_dag_tells_nothing_of_another(clients, route):
    other, absent = (request(clients, "editors", route, dag_id) for dag_id in ("hidden_dag", "no_such_dag"))
    assert other.status_code == absent.status_code == 403
    assert "hidden_dag" not in absent.text


def test_lists_hold_what_a_role_may_see(clients):
    pages, api = clients["readers"]
    assert 'id="dag-shared"' in pages.get("/").text
    assert [dag["dag_id"] for dag in api.get("/api/v2/dags").json()["dags"]] == ["shared"]
    assert {run["dag_id"] for run in api.get("/api/v1/dags/~/dagRuns").json()["dag_runs"]} == {"shared"}
    assert api.post("/api/v1/dags/~/dagRuns/list", json={"dag_ids": ["hidden_dag"]}).status_code == 403
    assert clients["nobody"][1].get("/api/v2/dags/~/dagRuns/~/taskInstances").json()["total_entries"] == 0


def test_pausing_many_touches_only_what_a_role_may_edit(web, clients):
    for role, touched in (("Viewer", []), ("editors", ["shared"])):
        answer = clients[role][1].patch("/api/v1/dags?dag_id_pattern=~", json={"is_paused": True}).json()
        assert [dag["dag_id"] for dag in answer["dags"]] == touched
    assert not web.home.dag("hidden_dag").paused


def test_a_files_code_needs_the_right_to_all_its_dags(web, clients):
    web.home.write("two.py", 'a = DAG("ours", access_control={"readers": {"can_read"}}); b = DAG("theirs")')
    web.home.dag("ours")
    pages, _ = clients["readers"]
    assert pages.get("/dags/ours").status_code == 200
    assert pages.get("/dags/ours/code").status_code == 403
    assert pages.get("/dags/shared/code").status_code == 200
