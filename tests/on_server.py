"""A pytest plugin that gives every `Home` and `Simulation` a database on a throwaway server.

    scripts/test -p on_server --database postgresql tests/web

Tests of SQLite's own file fail under it, as they should.
"""

import pytest

from servers import KINDS
from simulation import Simulation
from support import Home


def pytest_addoption(parser):
    parser.addoption("--database", choices=["postgresql", "mariadb"], default="postgresql")


@pytest.fixture(scope="session", autouse=True)
def _on_server(request):
    make_home, make_simulation = Home.__init__, Simulation.__init__

    def home(self, path):
        make_home(self, path)
        self.configure(database__sql_alchemy_conn=server.new_database())

    def simulation(self, *arguments, **settings):
        make_simulation(self, *arguments, **{"database__sql_alchemy_conn": server.new_database(), **settings})

    with KINDS[request.config.getoption("database")]() as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Home, "__init__", home)
        patch.setattr(Simulation, "__init__", simulation)
        yield
