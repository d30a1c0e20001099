"""DAG files that would stop or stall whatever ran them. Those that hang do so until the test ends."""

_HEAD = """
import os, signal, sys
from datetime import datetime
from airflow import DAG
from witness import record, wait_at
def hang(*_, **__):
    record("hanging", key=os.path.basename(__file__))
    wait_at("hostile")
"""
_ON = "start_date=datetime(2024, 1, 1), is_paused_upon_creation=False"

BROKEN = {
    "exits.py": "os._exit(0)",
    "raises_exit.py": "sys.exit(3)",
    "kills_its_group.py": "os.killpg(0, signal.SIGKILL)",
}
HANGING = {
    "hangs.py": "hang()",
    "callback_hangs.py": f"""
from airflow.operators.empty import EmptyOperator
with DAG("callback_hangs", schedule="@once", on_success_callback=hang, {_ON}):
    EmptyOperator(task_id="nothing")
""",
    "timetable_hangs.py": f"""
from airflow.timetables.base import Timetable
class Hanging(Timetable):
    next_dagrun_info = hang
dag = DAG("timetable_hangs", schedule=Hanging(), {_ON})
""",
}


def plant(folder):
    for name, body in (BROKEN | HANGING).items():
        (folder / name).write_text(_HEAD + body)
