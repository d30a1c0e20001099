"""Alerts, delivered to a real HTTP server and a real SMTP server."""

import json
import threading
from datetime import timedelta
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from slipstream.actions import alerts
from slipstream.actions.dags import set_paused
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.store import alerts as stored
from slipstream.worker import courier


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
        if status == 200:
            self.server.received.append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.received.append(message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n"))))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


@pytest.fixture
def listen(home):
    servers = []
    home.env["no_proxy"] = "127.0.0.1"

    def start(handler):
        servers.append(server := ThreadingTCPServer(("127.0.0.1", 0), handler))
        server.received, server.status, server.address = [], 200, f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_failures_outlast_an_outage_and_a_crash_and_arrive_as_one_message(home, listen):
    hook = listen(Webhook)
    hook.status = 500
    home.configure(slipstream__alert_check_interval=0.2)
    home.write(
        "dags.py",
        'for name in ("sales", "other"):\n with DAG(name, tags=[name], **MANUAL): BashOperator(task_id="t", bash_command="exit 3")',
    )
    alerts.set_rule(home.site, "team", f"json://{hook.address}/token-1234", tags=["sales"], events=["failed"])
    scheduler = home.start()
    for run in [home.trigger(dag_id) for dag_id in ("sales", "other", "sales", "sales")]:
        home.finished(run)
    rule = home.wait(lambda: (found := home.read(stored.rule, "team")).error and found)
    scheduler.kill()
    scheduler.wait()
    assert "500" in rule.error and "token-1234" not in repr(rule) + home.output

    hook.status = 200
    for thread in courier.deliver(home.site, utcnow() + timedelta(hours=1)):
        thread.join()
    (message,) = hook.received
    assert message["title"] == "Slipstream: sales failed"
    assert "(3 times)" in message["message"] and "exited with status 3" in message["message"]
    assert home.read(stored.unsent_counts) == {} and home.read(stored.rule, "team").error is None


def test_lasting_conditions_are_told_once_by_mail_and_passing_ones_never(home, listen):
    mail = listen(Mailbox)
    home.write(
        "due.py",
        'dag = DAG("due", schedule="@hourly", start_date=datetime(2024, 1, 1), catchup=False, is_paused_upon_creation=False)',
    )
    home.write(
        "blip.py",
        'dag = DAG("blip", schedule="@hourly", start_date=datetime(2024, 1, 1), is_paused_upon_creation=False)',
    )
    home.write("broken.py", "1 / 0")
    home.cli("dags", "list")
    alerts.set_rule(home.site, "all", f"mailto://{mail.address}?from=slipstream@example.com&to=team@example.com")
    now = utcnow()
    alerts.sweep(home.site, now)
    set_paused(home.site, ["blip"], paused=True)
    for later in (1, 600, 1200):
        alerts.sweep(home.site, now + timedelta(seconds=later))
        for thread in courier.deliver(home.site, now + timedelta(seconds=later)):
            thread.join()
    (message,) = mail.received
    text = (
        next(part for part in message.walk() if part.get_content_type() == "text/plain")
        .get_payload(decode=True)
        .decode()
    )
    assert "due has not started" in text and "No scheduler is running" in text and "ZeroDivisionError" in text
    assert "blip" not in text


def test_a_late_run_names_what_holds_it(home):
    home.gate("hold")
    home.write(
        "dags.py", 'with DAG("slow", **MANUAL): PythonOperator(task_id="t", python_callable=lambda: wait_at("hold"))'
    )
    home.configure(slipstream__alert_check_interval=3600)
    home.start()
    run = home.trigger("slow")
    home.reached("hold")
    alerts.set_rule(home.site, "late", "json://127.0.0.1/unused", events=["late"], dag_patterns=["sl*"])
    alerts.sweep(home.site, utcnow())
    assert home.read(stored.lasting) == []
    alerts.sweep(home.site, utcnow() + timedelta(hours=2))
    (alert,) = home.read(stored.lasting)
    assert alert.run_id == run.run_id and "t: It has been running since" in alert.text


def test_the_named_services_are_known_and_a_bad_url_is_not_quoted(home):
    urls = [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        "dingtalk://abcdef0123",
        "wecombot://abc-123",
        "feishu://abc123",
    ]
    services = [alerts.set_rule(home.site, "rule", url).service for url in urls]
    assert services == ["Slack", "DingTalk", "WeCom Bot", "Feishu"]
    with pytest.raises(UserError, match="not a URL") as refusal:
        alerts.set_rule(home.site, "rule", "nonsense://hunter2")
    assert "hunter2" not in str(refusal.value)
