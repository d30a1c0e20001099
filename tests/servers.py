"""Throwaway servers on loopback, from Debian's packages.

    with PostgreSQL() as server:
        url = server.new_database()
        server.restart()

As a program, it runs a command with a server's URL in place of each `{url}`: see scripts/with-server.
"""

import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pymysql
import pytest

from support import eventually

LOOPBACK = "127.0.0.1"


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This test needs {what}.")
    return found


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Server:
    """Its port and its data last until it is closed, through any number of stops and starts."""

    package: str
    account: str  # which the package made, and which the server runs as when the tests run as root
    stop_signal = signal.SIGTERM

    def __init__(self, *options, durable=False):
        """`options` go on the server's command line. Unless `durable`, it does not wait for the disk."""
        self.options, self.durable = options, durable
        self.port, self.password = free_port(), secrets.token_hex(8)
        self.process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"slipstream-{self.account}-"))
        try:
            self.create()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        self.process = self.spawn([*self.command(), *self.options])
        eventually(lambda: self.process.poll() is not None or self.is_ready(), self.log)
        assert self.process.poll() is None, self.log()

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def kill(self):
        """As in a crash."""
        family = self.signal_all(signal.SIGKILL)
        self.process.wait()
        eventually(lambda: not any(map(_is_running, family)))

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def frozen(self):
        """Its connections stay open, and new ones are accepted, but nothing is answered."""
        self.signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal_all(signal.SIGCONT)

    def close(self):
        if self.process and self.process.poll() is None:
            self.discard()
        shutil.rmtree(self.folder)

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    # For each kind of server

    def create(self):
        pass

    def command(self):
        raise NotImplementedError

    def environment(self):
        return {}

    def is_ready(self):
        return accepts(self.port)

    def discard(self):
        self.kill()

    def program(self, name, *folders):
        path = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
        return need(shutil.which(name, path=path), f"the package {self.package}")

    def spawn(self, command):
        identity = {}
        if os.geteuid() == 0:
            user = pwd.getpwnam(self.account)
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8", **self.environment()}
        with (self.folder / "log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(list(map(str, command)), cwd=self.folder, env=env, **streams, **identity)

    def run(self, *command):
        assert self.spawn(command).wait() == 0, self.log()

    def signal_all(self, number):
        root = psutil.Process(self.process.pid)
        root.suspend()  # so that it starts no more children meanwhile
        family = [*root.children(recursive=True), root]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family


def _is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class DatabaseServer(Server):
    scheme: str
    user: str
    _numbers = itertools.count()

    def __enter__(self):
        super().__enter__()
        self.url = self.new_database()
        return self

    def new_database(self, options=""):
        """The URL of an empty one."""
        name = f"test{next(self._numbers)}"
        with closing(self.connect()) as raw:
            raw.cursor().execute(f"CREATE DATABASE {name} {options}")
        return f"{self.scheme}://{self.user}:{self.password}@{LOOPBACK}:{self.port}/{name}"

    def is_ready(self):
        if accepts(self.port):
            with suppress(psycopg.OperationalError, pymysql.OperationalError), closing(self.connect()):
                return True
        return False


class PostgreSQL(DatabaseServer):
    package, account, scheme, user = "postgresql", "postgres", "postgresql", "slipstream"
    stop_signal = signal.SIGINT  # does not wait for clients to leave

    def program(self, name):
        return super().program(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))

    def create(self):
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        login = ["-U", self.user, "-A", "scram-sha-256", "--pwfile", "password"]
        self.run(self.program("initdb"), "-D", "data", "--no-sync", "-E", "UTF8", "--no-locale", *login)

    def command(self):
        address = ["-h", LOOPBACK, "-p", self.port, "-k", self.folder]
        return [self.program("postgres"), "-D", "data", *address, *["-F"] * (not self.durable)]

    def connect(self):
        login = {"user": self.user, "password": self.password}
        return psycopg.connect(host=LOOPBACK, port=self.port, dbname="postgres", autocommit=True, **login)

    def discard(self):
        self.process.send_signal(signal.SIGQUIT)  # unlike SIGKILL, this frees its shared memory
        self.process.wait()


class MariaDB(DatabaseServer):
    package, account, scheme, user = "mariadb-server", "mysql", "mysql", "slipstream"

    def create(self):
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS {self.user}@'{LOOPBACK}' IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO {self.user}@'{LOOPBACK}';\n"
        )
        (self.folder / "init.sql").chmod(0o644)
        self.run(self.program("mariadb-install-db"), *self._storage(), "--skip-test-db")

    def command(self):
        address = [f"--bind-address={LOOPBACK}", f"--port={self.port}", f"--socket={self.folder}/socket"]
        return [self.program("mariadbd"), *self._storage(), *address, f"--init-file={self.folder}/init.sql"]

    def connect(self):
        return pymysql.connect(host=LOOPBACK, port=self.port, user=self.user, password=self.password)

    def _storage(self):
        hurried = ["--innodb-flush-log-at-trx-commit=2", "--debug-no-sync", "--innodb-file-per-table=0"]
        data = [f"--datadir={self.folder}/data", "--innodb-log-file-size=32M", "--skip-name-resolve"]
        return ["--no-defaults", *data, *([] if self.durable else hurried)]


class Redis(Server):
    """It keeps nothing on disk, so a restart loses every message."""

    package, account = "redis-server", "redis"

    @property
    def url(self):
        return f"redis://:{self.password}@{LOOPBACK}:{self.port}/0"

    def command(self):
        address = ["--bind", LOOPBACK, "--port", self.port]
        return [self.program("redis-server"), *address, "--requirepass", self.password, "--save", ""]


class RabbitMQ(Server):
    package, account = "rabbitmq-server", "rabbitmq"

    @property
    def url(self):
        return f"amqp://slipstream:{self.password}@{LOOPBACK}:{self.port}//"

    def create(self):
        self._mapper_port, self._cluster_port = free_port(), free_port()
        files = {
            "rabbitmq.conf": f"listeners.tcp.1 = {LOOPBACK}:{self.port}\ndistribution.listener.interface = {LOOPBACK}\n"
            f"default_user = slipstream\ndefault_pass = {self.password}\n",
            "plugins": "[].\n",
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o644)
        self.command()
        # Left to itself, Erlang starts its port mapper as a daemon that nothing stops.
        self._mapper = self.spawn([self.program("epmd"), "-address", LOOPBACK, "-port", self._mapper_port])
        eventually(lambda: accepts(self._mapper_port), self.log)

    def command(self):
        return [self.program("rabbitmq-server", "/usr/lib/rabbitmq/bin")]

    def environment(self):
        paths = {"CONFIG_FILE": "rabbitmq.conf", "ENABLED_PLUGINS_FILE": "plugins", "CONF_ENV_FILE": "none"}
        paths |= {"MNESIA_BASE": "data", "LOG_BASE": "logs"}
        return {
            **{f"RABBITMQ_{name}": str(self.folder / path) for name, path in paths.items()},
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self._cluster_port),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none -start_epmd false",
            "ERL_EPMD_PORT": str(self._mapper_port),
            "ERL_EPMD_ADDRESS": LOOPBACK,
        }

    def close(self):
        super().close()
        if mapper := getattr(self, "_mapper", None):
            mapper.kill()
            mapper.wait()


KINDS = {kind.__name__.lower(): kind for kind in (PostgreSQL, MariaDB, Redis, RabbitMQ)}


def main(arguments):
    if len(arguments) < 2 or arguments[0] not in KINDS:
        return f"Usage: scripts/with-server {'|'.join(KINDS)} COMMAND…  ({{url}} in the command stands for the server)"
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with KINDS[arguments[0]]() as server:
            return subprocess.call([word.replace("{url}", server.url) for word in arguments[1:]])
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        return missing.msg


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
