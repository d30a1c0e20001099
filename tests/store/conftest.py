"""`url` is an empty database of each kind in turn; `server_url`, of each kind of server."""

from contextlib import closing

import pytest

from slipstream.store.database import database_at

from servers import MariaDB, PostgreSQL

SERVERS = ["postgresql", "mariadb"]


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as started:
        yield started


@pytest.fixture(scope="session")
def mariadb():
    with MariaDB() as started:
        yield started


@pytest.fixture(params=SERVERS)
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def server_url(server):
    return server.new_database()


@pytest.fixture(params=["sqlite", *SERVERS])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/state.db"
    return request.getfixturevalue(request.param).new_database()


@pytest.fixture
def sim(simulate, url):
    return simulate(database__sql_alchemy_conn=url)


@pytest.fixture
def empty(url, tmp_path):
    with closing(database_at(url, tmp_path, "The URL")) as db:
        db.prepare()
        yield db
