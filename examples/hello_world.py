"""The smallest useful DAG. It asks to start unpaused, so it runs as soon as Slipstream sees it."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator


def greet(ds, params):
    print(f"Hello, {params['name']}! This run covers {ds}.")


with DAG(
    "hello_world",
    description="Greets you once a day",
    schedule="@daily",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    params={"name": "world"},
    is_paused_upon_creation=False,
    tags=["example"],
):
    PythonOperator(task_id="greet", python_callable=greet) >> BashOperator(task_id="date", bash_command="date")
