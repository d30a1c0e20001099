"""Sessions, tokens, the limit on attempts, forged requests, and the users commands."""

import re
import stat
from datetime import timedelta

import pytest

from slipstream.actions import accounts
from slipstream.model.clock import utcnow
from slipstream.store import accounts as stored
from slipstream.web.gate import FAILURES_PER_USER


def token_of(web, user):
    answer = web.client().post("/auth/token", json={"username": user, "password": web.password})
    return web.client(headers={"Authorization": f"Bearer {answer.json()['access_token']}"})


def test_the_first_start_makes_an_administrator(home):
    home.configure(webserver__web_server_port=0)
    home.start("webserver")
    home.wait(lambda: "The web UI is at http://127.0.0.1:" in home.output)
    password = re.search(r"Log in as admin with the password (\w+)", home.output)[1]
    file = accounts.first_password_file(home.site)
    assert file.read_text().strip() == password
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    admin = home.read(stored.get, "admin")
    assert admin.roles == ("Admin",) and accounts.password_matches(admin, password)
    assert accounts.ensure_first_user(home.site) is None
    home.cli("users", "reset-password", "-u", "admin", "-p", "mine")
    assert not file.exists()


def test_the_cookie_is_private_and_only_its_digest_is_stored(web):
    answer = web.client().post("/login", data={"username": "root", "password": web.password})
    assert re.search(r"HttpOnly.*SameSite=lax", answer.headers["set-cookie"])
    (token,) = answer.cookies.values()
    on_disk = b"".join(path.read_bytes() for path in web.home.path.glob("slipstream.db*") if path.is_file())
    assert token.encode() not in on_disk and web.password.encode() not in on_disk


@pytest.mark.parametrize("wanted", ["//elsewhere.test", "https://elsewhere.test", "/\\elsewhere.test", "/\t/x.test"])
def test_logging_in_never_leads_to_another_site(web, wanted):
    answer = web.client().post("/login", data={"username": "root", "password": web.password, "next": wanted})
    assert answer.headers["location"] == "/"


@pytest.mark.parametrize("command", ["end-sessions", "delete", "reset-password --use-random-password"])
def test_sessions_and_tokens_are_revoked(web, command):
    user = web.add_user(command[:6], "Viewer")
    pages, bearer, basic = web.pages(user), token_of(web, user), web.api(1, user)
    assert [pages.get("/").status_code, bearer.get("/api/v2/dags").status_code] == [200, 200]
    assert basic.get("/dags").status_code == 200
    web.home.cli("users", *command.split(), "-u", user)
    assert [pages.get("/").status_code, bearer.get("/api/v2/dags").status_code] == [303, 401]
    assert basic.get("/dags").status_code == (200 if command == "end-sessions" else 401)


def test_logging_out_ends_the_session_on_the_server(web):
    pages = web.pages()
    copy = web.client(cookies=dict(pages.cookies))
    pages.post("/logout")
    assert copy.get("/pools").headers["location"] == "/login?next=%2Fpools"


def test_a_session_expires(web, monkeypatch):
    (token,) = web.pages().cookies.values()
    assert accounts.user_of_session(web.home.site, token, for_api=False)
    assert not accounts.user_of_session(web.home.site, token, for_api=True)
    monkeypatch.setattr(accounts, "utcnow", lambda: utcnow() + timedelta(days=31))
    assert not accounts.user_of_session(web.home.site, token, for_api=False)


def test_changing_ones_password_keeps_only_this_session(web):
    user = web.add_user("changer", "Viewer")
    here, elsewhere = web.pages(user), web.pages(user)
    assert here.post("/password", data={"current": "wrong", "password": "新密码"}).json()["field"] == "current"
    assert here.post("/password", data={"current": web.password, "password": "新密码"}).is_success
    assert [here.get("/").status_code, elsewhere.get("/").status_code] == [200, 303]
    assert web.client(auth=(user, "新密码")).get("/api/v1/dags").is_success


def test_failed_logins_are_limited_across_all_ways_in(web):
    user = web.add_user("guessed", "Viewer")
    assert web.api(1, user).get("/dags").is_success
    client = web.client()
    for _ in range(FAILURES_PER_USER):
        assert client.post("/login", data={"username": user, "password": "wrong"}).status_code == 401
    refused = client.post("/auth/token", json={"username": user, "password": web.password})
    assert refused.status_code == 429 and int(refused.headers["retry-after"]) > 0
    assert web.api(1, user).get("/dags").status_code == 429
    assert web.api(1).get("/dags").is_success


def test_forged_requests_are_refused(web):
    pages, form = web.pages(), {"name": "forged", "slots": "1"}
    for headers in ({"X-CSRF-Token": ""}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://elsewhere.test"}):
        assert pages.post("/pools/edit", data=form, headers=headers).status_code == 403
    login = {"username": "root", "password": web.password}
    assert web.client().post("/login", data=login, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert pages.post("/api/v2/pools", json=form).status_code == 401  # the API takes no cookie
    assert "forged" not in pages.get("/pools").text


@pytest.mark.parametrize("path", ["/login", "/absent", "/api/v2/dags", "/static/x/main.js"])
def test_every_response_carries_the_content_policy(web, path):
    policy = web.client().get(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_a_body_past_the_limit_is_refused(web):
    large = b"x" * (2**20 + 1)
    for content in (large, iter([large])):
        assert web.client().post("/auth/token", content=content).status_code == 413


def test_users_are_managed_in_the_ui(web):
    pages = web.pages()
    form = {"name": "ops", "password": web.password, "role": "Op", "other_roles": "finance, ml"}
    assert pages.post("/users/edit", data=form).is_success
    assert web.home.read(stored.get, "ops").roles == ("Op", "finance", "ml")
    ops = web.pages("ops")
    assert pages.post("/users/edit", data={"name": "ops", "exists": 1, "role": "Viewer"}).is_success
    assert ops.get("/variables").status_code == 403
    assert pages.post("/users/delete", data={"name": "root"}).status_code == 409
    assert pages.post("/users/edit", data={"name": "root", "exists": 1, "role": "Op"}).status_code == 409
    assert "ops: Viewer" in pages.get("/audit?actor=root&event=change+user").text


def test_users_commands(home):
    create = ("users", "create", "-u", "ada", "-f", "A", "-l", "L", "-r", "admin", "-e", "ada@example.test")
    home.cli(*create, stdin="secret\nsecret\n")
    assert "already exists" in home.cli(*create, "-p", "other").stderr
    assert accounts.password_matches(home.read(stored.get, "ada"), "secret")
    assert "Did you mean 'Viewer'" in home.cli("users", "add-role", "-e", "ada@example.test", "-r", "Veiwer").stderr
    home.cli("users", "remove-role", "-u", "ada", "-r", "Admin")
    assert [(row["username"], row["roles"]) for row in home.rows("users", "list")] == [("ada", ["Veiwer"])]
    assert "Did you mean 'ada'" in home.cli("users", "delete", "-u", "adda", status=1).stderr
