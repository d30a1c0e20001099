"""A real installation behind a real web server, with clients for its pages, its API and a browser.

It is on SQLite, unless WEB_TEST_DATABASE is postgresql or mariadb.
"""

import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from slipstream.actions import accounts
from slipstream.store.accounts import User

from servers import MariaDB, PostgreSQL
from support import PATIENCE, Home

PASSWORD = "correct horse"
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def lacking(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(what)


class Web:
    password = PASSWORD

    def __init__(self, home, command="standalone"):
        self.home = home
        self.clients = ExitStack()
        home.configure(webserver__web_server_port=0)
        self.add_user("root", "Admin")
        self.process = home.start(command)
        self.url = home.wait(lambda: re.search(r"The web UI is at (\S+)\n", home.output))[1]

    def add_user(self, name, *roles):
        accounts.create_user(self.home.site, User(name, roles=roles), PASSWORD)
        return name

    def client(self, path="", **options):
        client = httpx.Client(base_url=self.url + path, timeout=PATIENCE, trust_env=False, verify=False, **options)
        return self.clients.enter_context(client)

    def api(self, version, user="root"):
        return self.client(f"/api/v{version}", auth=(user, PASSWORD), headers={"Accept": "application/json"})

    def pages(self, user="root"):
        """Logged in, and sending the CSRF token as the page's script does."""
        client = self.client()
        assert client.post("/login", data={"username": user, "password": PASSWORD}).status_code == 303
        client.headers["X-CSRF-Token"] = re.search(r'data-csrf="(\w+)"', client.get("/password").text)[1]
        return client


@pytest.fixture(scope="session")
def give_database():
    """Gives a home an empty database of the chosen kind."""
    if kind := os.environ.get("WEB_TEST_DATABASE"):
        with {"postgresql": PostgreSQL, "mariadb": MariaDB}[kind]() as server:
            yield lambda home: home.configure(database__sql_alchemy_conn=server.new_database())
    else:
        yield lambda home: None


@pytest.fixture
def serve(home, give_database):
    """Starts a server of the test's own."""
    give_database(home)
    with ExitStack() as cleanup:

        def start(command="standalone"):
            web = Web(home, command)
            cleanup.enter_context(web.clients)
            return web

        yield start


@pytest.fixture(scope="module")
def settings():
    return {}


@pytest.fixture(scope="session")
def program():
    def find(name, package):
        found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
        return found or lacking(f"{name} is not on PATH: install the package {package}.")

    return find


@pytest.fixture(scope="module")
def web(request, tmp_path_factory, settings, give_database):
    """One for all the tests of a module, with the module's DAGS and `settings`."""
    home = Home(tmp_path_factory.mktemp("home"))
    try:
        home.write("dags.py", getattr(request.module, "DAGS", ""))
        home.configure(**settings)
        give_database(home)
        made = Web(home)
        with made.clients:
            yield made
        assert "Exception in ASGI application" not in home.output, home.output
    finally:
        home.close()


@pytest.fixture(scope="module")
def browser(program):
    from playwright.sync_api import expect, sync_playwright

    chromium = program("chromium", "chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS) as made,
    ):
        yield made


@pytest.fixture
def visit(browser, web):
    """Opens a path in a new browser profile, by way of the login form. Anything on the console fails the test."""
    complaints, contexts = [], []

    def open_page(path="/", refusals=(), **options):
        contexts.append(browser.new_context(base_url=web.url, **options))
        page = contexts[-1].new_page()
        expected = tuple(f"status of {status}" for status in refusals)
        page.on("console", lambda line: any(each in line.text for each in expected) or complaints.append(line.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda alert: complaints.append(f"A script ran: {alert.message}"))
        page.goto(path)
        page.fill("[name=username]", "root")
        page.fill("[name=password]", PASSWORD)
        with page.expect_navigation():
            page.press("[name=password]", "Enter")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture
def official_client():
    """The folder that holds that major version of apache-airflow-client."""

    def folder(major):
        found = Path(__file__).parents[2] / ".venv" / f"airflow-client-{major}"
        return found if found.exists() else lacking("apache-airflow-client is missing: run scripts/setup dev.")

    return folder
