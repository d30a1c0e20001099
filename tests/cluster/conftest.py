import pytest
from cryptography.fernet import Fernet

from servers import PostgreSQL, Redis
from support import Home


@pytest.fixture(scope="package")
def postgres():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture
def machine(tmp_path, postgres):
    """Makes homes that share a database and nothing else."""
    shared = {"database__sql_alchemy_conn": postgres.new_database(), "core__fernet_key": Fernet.generate_key().decode()}
    made = []

    def make(dag=None, **settings):
        home = Home(tmp_path / f"machine{len(made)}")
        home.configure(**shared, **settings)
        made.append(home)
        if dag:
            home.write("dag.py", dag)
        return home

    yield make
    for home in made:
        home.close()
