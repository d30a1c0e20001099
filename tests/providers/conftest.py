"""Real provider wheels, and throwaway servers on loopback for them to talk to."""

import getpass
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from email import message_from_string, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from slipstream.store import dags

from servers import LOOPBACK, PostgreSQL, accepts, free_port, need
from support import eventually

HERE = Path(__file__).parent
PROVIDERS_PYTHON = HERE.parents[1] / ".venv/providers/bin/python"
# So that no library looks for credentials, or reports home, over the network.
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy-id",
    "AWS_SECRET_ACCESS_KEY": "dummy-key",
    "AWS_DEFAULT_REGION": "us-east-1",
    "NO_PROXY": "*",
    "no_proxy": "*",
}


@contextmanager
def serving(command, log, ready, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        eventually(lambda: process.poll() is not None or ready(), log.read_text)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(scope="session")
def providers_python():
    need(PROVIDERS_PYTHON.exists(), "the providers that `scripts/setup dev` installs")
    return str(PROVIDERS_PYTHON)


@pytest.fixture
def site(home, providers_python, monkeypatch):
    """A home whose commands run in the environment that has providers."""
    monkeypatch.setattr(sys, "executable", providers_python)
    home.env |= OFFLINE
    return home


@pytest.fixture
def succeed():
    """Runs a DAG through the scheduler, and shows the logs of what failed unless only `failing` did."""

    def run(home, dag_id, failing=(), **options):
        if not home.processes:
            home.start()
        home.wait(lambda: home.errors() or home.read(dags.get, dag_id))
        assert home.errors() == {}
        done = home.run(dag_id, **options)
        failed = {task_id for task_id, state in home.states(done).items() if state == "failed"}
        assert failed == set(failing), "\n".join(home.log(done, task_id) for task_id in failed)
        return done

    return run


@pytest.fixture(scope="session")
def postgres_server():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def postgres(site, postgres_server):
    """An empty database, as the Connection postgres_default. Gives a function that runs SQL in it."""
    url = postgres_server.new_database()
    site.cli("connections", "add", "postgres_default", "--conn-uri", url)

    def query(sql):
        with psycopg.connect(url) as database:
            cursor = database.execute(sql)
            return cursor.fetchall() if cursor.description else None

    return query


@pytest.fixture(scope="session")
def aws_server(providers_python, tmp_path_factory):
    port = free_port()
    command = [providers_python, "-m", "moto.server", "-H", LOOPBACK, "-p", port]
    with serving(command, tmp_path_factory.mktemp("moto") / "log", lambda: accepts(port), env=os.environ | OFFLINE):
        yield f"http://{LOOPBACK}:{port}"


@pytest.fixture
def ssh_server(tmp_path):
    """Gives the fields of a Connection to it."""
    sshd = need(shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin"), "the package openssh-server")
    for key in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # the service's start would have made it
    port = free_port()
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress {LOOPBACK}:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/client.pub\n"
        "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSubsystem sftp internal-sftp\n"
    )
    extra = {"private_key": (tmp_path / "client").read_text(), "look_for_keys": False}
    extra["host_key"] = " ".join((tmp_path / "host.pub").read_text().split()[:2])
    with serving([sshd, "-D", "-e", "-f", tmp_path / "sshd_config"], tmp_path / "sshd.log", lambda: accepts(port)):
        yield {"host": LOOPBACK, "port": port, "login": getpass.getuser(), "extra": extra}


@pytest.fixture
def mail_server(providers_python, tmp_path):
    """It insists on STARTTLS and on a login, as a real one does."""
    port, inbox, password = free_port(), tmp_path / "inbox.jsonl", "mail-pass-41c7"
    certificate, key = tmp_path / "mail.crt", tmp_path / "mail.key"
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=mail"]
    names = ["-addext", f"subjectAltName=IP:{LOOPBACK}", "-out", certificate, "-keyout", key]
    subprocess.run([need(shutil.which("openssl"), "the package openssl"), *request, *names], capture_output=True)
    inbox.touch()

    def received():
        mails = [SimpleNamespace(**json.loads(line)) for line in inbox.read_text().splitlines()]
        for mail in mails:
            mail.message = message_from_string(mail.text, policy=policy.default)
            mail.html = mail.message.get_body().get_content()
        return mails

    command = [providers_python, HERE / "mail_server.py", port, certificate, key, password, inbox]
    with serving(command, tmp_path / "mail.log", lambda: accepts(port)):
        yield SimpleNamespace(port=port, password=password, certificate=str(certificate), received=received)


@pytest.fixture
def web_server():
    """Records each request. `answers` has, by path, the statuses and bodies to give in turn; the last one repeats."""
    requests, answers = [], {}

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            requests.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body))
            queue = answers.get(self.path.partition("?")[0], [(404, "")])
            status, text = queue.pop(0) if len(queue) > 1 else queue[0]
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield SimpleNamespace(address=f"{LOOPBACK}:{server.server_port}", requests=requests, answers=answers)
        server.shutdown()
