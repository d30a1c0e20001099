from datetime import datetime

import pytest
from airflow import DAG


@pytest.fixture
def dag(here, home):
    with DAG("d", schedule="@daily", start_date=datetime(2024, 1, 1), template_searchpath=str(home.dags)) as made:
        yield made
