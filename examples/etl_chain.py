"""Extract, transform and load, written the Airflow 1.10 way. Each step hands its result on as an XCom."""

import random
from collections import Counter
from datetime import timedelta

from airflow import DAG
from airflow.operators.bash_operator import BashOperator
from airflow.operators.python_operator import PythonOperator
from airflow.utils.dates import days_ago

dag = DAG(
    "etl_chain",
    description="Sums a day's orders by product",
    doc_md=__doc__,
    default_args={"start_date": days_ago(3), "retries": 2, "retry_delay": timedelta(seconds=30)},
    schedule_interval="0 0 * * *",
    tags=["example"],
)


def extract(**context):
    orders = random.Random(context["ds"])
    return [{"product": orders.choice(["tea", "coffee", "cocoa"]), "cups": orders.randint(1, 4)} for _ in range(50)]


def transform(**context):
    totals = Counter()
    for order in context["ti"].xcom_pull(task_ids="extract"):
        totals[order["product"]] += order["cups"]
    return dict(totals)


(
    PythonOperator(task_id="extract", python_callable=extract, provide_context=True, dag=dag)
    >> PythonOperator(task_id="transform", python_callable=transform, provide_context=True, dag=dag)
    >> BashOperator(
        task_id="load",
        bash_command='echo "$DAY: $TOTALS"',
        env={"DAY": "{{ ds }}", "TOTALS": "{{ ti.xcom_pull(task_ids='transform') | tojson }}"},
        dag=dag,
    )
)
