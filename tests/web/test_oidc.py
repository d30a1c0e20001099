"""Logging in through a small OpenID Connect provider on loopback."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

from slipstream.store import accounts

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "only"}) for _ in range(2))


class Provider(BaseHTTPRequestHandler):
    """It logs in whoever `server.claims` describes, at once."""

    def do_GET(self):
        url, issuer = urlsplit(self.path), self.server.issuer
        if url.path == "/authorize":
            asked = self.server.asked = dict(parse_qsl(url.query))
            self.send_response(302)
            self.send_header("Location", f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}")
            self.end_headers()
        elif url.path == "/keys":
            self.answer(KeySet([KEY]).as_dict(private=False))
        else:
            places = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
            self.answer({"issuer": issuer, **{name: issuer + path for name, path in places.items()}})

    def do_POST(self):
        form, asked = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())), self.server.asked
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        assert challenge.decode() == asked["code_challenge"]
        assert base64.b64decode(self.headers["Authorization"].split()[1]) == b"slipstream:hush"
        now = int(time.time())
        claims = {"iss": self.server.issuer, "aud": "slipstream", "iat": now, "exp": now + 60, "nonce": asked["nonce"]}
        id_token = jwt.encode({"alg": "RS256", "kid": "only"}, claims | self.server.claims, self.server.key)
        self.answer({"access_token": "a", "token_type": "Bearer", "id_token": id_token})

    def answer(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.issuer = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def settings(provider):
    roles = "platform=Admin, analysts=Viewer, money=finance"
    client = {"oidc__client_id": "slipstream", "oidc__client_secret": "hush"}
    return {"oidc__issuer": provider.issuer, "oidc__roles": roles, **client}


def log_in(web, provider, name="ada", key=KEY, callback=lambda query: query, **claims):
    """Returns the browser, and the last answer that it got."""
    provider.key = key
    provider.claims = {"sub": f"id of {name}", "preferred_username": name, "groups": ["analysts"], **claims}
    browser = web.client()
    back = urlsplit(browser.get(browser.get("/login/oidc?next=/pools").headers["location"]).headers["location"])
    return browser, browser.get(f"{back.path}?{callback(back.query)}")


def test_roles_follow_the_providers_groups(web, provider):
    assert "single sign-on" in web.client().get("/login").text
    browser, answer = log_in(web, provider, groups=["analysts", "money", "Admin"], email="ada@example.test")
    assert answer.headers["location"] == "/pools"
    assert [browser.get(path).status_code for path in ("/pools", "/users")] == [200, 403]
    ada = web.home.read(accounts.get, "ada")
    assert (ada.roles, ada.email) == (("Viewer", "finance"), "ada@example.test")
    assert web.client(auth=("ada", ada.password_hash)).get("/api/v1/dags").status_code == 401
    assert log_in(web, provider, groups=["platform"])[0].get("/users").status_code == 200


REFUSED = {
    "no group": ({"groups": ["guests"]}, 403),
    "the name of a local user": ({"name": "root"}, 409),
    "another key": ({"key": OTHER_KEY}, 401),
    "another client's token": ({"aud": "other"}, 401),
    "another issuer": ({"iss": "https://other.test"}, 401),
    "another login's token": ({"nonce": "other"}, 401),
    "expired": ({"exp": 1000}, 401),
    "another browser's login": ({"callback": lambda query: "code=c&state=other"}, 400),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_login_is_refused(web, provider, case):
    changes, status = REFUSED[case]
    browser, answer = log_in(web, provider, **{"name": "eve", **changes})
    assert answer.status_code == status and 'role="alert"' in answer.text
    assert browser.get("/pools").status_code == 303


def test_a_name_stays_with_the_identity_that_first_had_it(web, provider):
    assert log_in(web, provider, "bo")[1].status_code == 303
    assert log_in(web, provider, "bo", sub="someone else")[1].status_code == 409


def test_a_provider_without_https_is_refused_at_the_start(home):
    home.configure(webserver__web_server_port=0, oidc__issuer="http://login.example.test")
    assert "must be an https:// address" in home.cli("webserver", status=1).stderr
