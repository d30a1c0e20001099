"""The UI in Chromium, behind nginx, under a path."""

import socket
import subprocess
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from support import eventually

DAGS = 'with DAG("hello", **MANUAL): BashOperator(task_id="greet", bash_command="echo through the proxy")'
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location /flow/ {{
            proxy_pass {upstream};
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $remote_addr;
            proxy_set_header X-Forwarded-Proto $scheme;
        }}
    }}
}}
"""


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def settings(port):
    return {"webserver__base_url": f"http://127.0.0.1:{port}/flow"}


@pytest.fixture
def proxy(web, port, tmp_path, program):
    def listens():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    (tmp_path / "nginx.conf").write_text(CONFIGURATION.format(port=port, upstream=web.url))
    command = [program("nginx", "nginx-light"), "-p", tmp_path, "-e", "stderr", "-c", "nginx.conf"]
    with subprocess.Popen(command) as nginx:
        try:
            eventually(listens)
            yield f"http://127.0.0.1:{port}/flow"
        finally:
            nginx.terminate()


def test_a_run_is_triggered_and_read_through_the_proxy(web, proxy, visit):
    web.home.dag("hello")
    page = visit(f"{proxy}/dags/hello")
    page.keyboard.press("t")
    page.get_by_text("More options").click()
    page.get_by_label("Run id").fill("a/b")
    page.get_by_role("button", name="Trigger").click()
    expect(page.locator(".title .badge")).to_have_text("Success")
    page.get_by_role("link", name="greet").click()
    expect(page.locator(".lines")).to_contain_text("Ended: success")
    assert page.url == f"{proxy}/dags/hello/runs/a%2Fb/tasks/greet"
    assert web.client().get(f"{proxy}/api/v2/monitor/health").json()["scheduler"]["status"] == "healthy"
    page.context.close()  # or it would report that the proxy has gone
