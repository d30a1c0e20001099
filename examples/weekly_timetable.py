"""One DAG for each day in the Variable `weekly_timetable`, with that day's hour and chain of lessons.

Change the Variable, and the DAGs follow at once:

    slipstream variables set weekly_timetable '{"mon": {"at": "07:30", "lessons": ["chess", "poetry"]}}'
"""

from datetime import datetime

from airflow import DAG
from airflow.models import Variable
from airflow.models.baseoperator import chain
from airflow.operators.python import PythonOperator


def attend(lesson, data_interval_end):
    print(f"{data_interval_end:%A %d %B}: {lesson}")


for day, plan in Variable.get("weekly_timetable", default_var={}, deserialize_json=True).items():
    hour, minute = map(int, plan["at"].split(":"))
    dag = DAG(
        f"timetable_{day}",
        description=", ".join(plan["lessons"]),
        schedule=f"{minute} {hour} * * {day}",
        start_date=datetime(2024, 1, 1),
        catchup=False,
        tags=["example", "timetable"],
    )
    chain(*(PythonOperator(task_id=name, python_callable=attend, op_args=[name], dag=dag) for name in plan["lessons"]))
    globals()[dag.dag_id] = dag
