import os
import sys

import pytest

from slipstream.local.port import LocalPort
from slipstream.sdk import port

from simulation import Simulation
from support import Home


@pytest.fixture
def home(tmp_path):
    made = Home(tmp_path / "home")
    yield made
    made.close()


@pytest.fixture
def simulate(tmp_path):
    made = []

    def make(*arguments, **settings):
        made.append(Simulation(tmp_path / f"home{len(made)}", *arguments, **settings))
        return made[-1]

    yield make
    for each in made:
        each.site.db.close()


@pytest.fixture
def sim(simulate):
    return simulate()


@pytest.fixture(params=[2, 3], ids=["airflow2", "airflow3"])
def era(request):
    return request.param


@pytest.fixture
def here(home, monkeypatch):
    """DAG code in the test's own process, as in a user's test suite, with `home` as its installation."""
    for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AIRFLOW_HOME", str(home.path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    local = LocalPort()
    with port.using(local):
        yield local
    local.close()
