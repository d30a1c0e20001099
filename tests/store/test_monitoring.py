import json
from contextlib import closing, suppress
from http.client import HTTPConnection

import psutil
from prometheus_client.parser import text_string_to_metric_families

from servers import LOOPBACK, free_port


def get(port, path):
    with closing(HTTPConnection(LOOPBACK, port)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def health(port):
    with suppress(ConnectionRefusedError):
        status, body = get(port, "/health")
        return status, json.loads(body)["status"]
    return None


def metrics(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def listening(process):
    return [tuple(each.laddr) for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]


def test_no_port_is_open_unless_asked_for(home):
    assert listening(home.start()) == []


def test_metrics_and_health_follow_the_work_the_lead_and_the_database(home, postgresql):
    port, other_port = free_port(), free_port()
    home.configure(database__sql_alchemy_conn=postgresql.new_database(), slipstream__metrics_port=port)
    home.write("broken.py", "raise ValueError('DAG')")
    home.write(
        "d.py",
        """
        with DAG("d", **MANUAL):
            gated = PythonOperator(task_id="gated", python_callable=lambda: wait_at("go"), pool_slots=3)
            gated >> BashOperator(task_id="fails", bash_command="false")
        """,
    )
    home.gate("go")
    assert listening(home.start()) == [(LOOPBACK, port)]
    assert "Cannot serve metrics" in home.cli("scheduler", status=1).stderr
    run = home.trigger("d")
    home.reached("go")
    home.wait(home.errors)
    during = {
        ("slipstream_scheduler_leader",): 1,
        ("slipstream_tasks", "running"): 1,
        ("slipstream_runs", "running"): 1,
        ("slipstream_pool_slots_used", "default_pool"): 3,
        ("slipstream_import_errors",): 1,
    }
    assert during.items() <= metrics(port).items()
    home.open("go")
    home.finished(run)
    after = {
        ("slipstream_tasks", "running"): 0,
        ("slipstream_task_tries_ended_total", "d", "success"): 1,
        ("slipstream_task_tries_ended_total", "d", "failed"): 1,
        ("slipstream_task_tries_seconds_count",): 2,
        ("slipstream_runs_ended_total", "d", "failed"): 1,
    }
    home.wait(lambda: after.items() <= metrics(port).items())

    home.configure(slipstream__metrics_port=other_port)
    home.start()
    home.wait(lambda: health(other_port) == (200, "standing by"))
    assert health(port) == (200, "leading")
    postgresql.stop()
    try:
        home.wait(lambda: health(port) == health(other_port) == (503, "no database"))
        assert metrics(port)["slipstream_database_up",] == 0
    finally:
        postgresql.start()
    home.wait(lambda: {health(port), health(other_port)} == {(200, "leading"), (200, "standing by")})


def test_json_logs_are_one_object_a_line_whatever_they_hold(home):
    home.configure(logging__json_logs=True)
    home.write("broken.py", "raise ValueError('two\\nlines')")
    home.start()
    home.wait(lambda: "Import error" in home.output and home.output.endswith("\n"))
    [error] = [entry for entry in map(json.loads, home.output.splitlines()) if entry["level"] == "error"]
    assert "two\nlines" in error["event"]
    assert error["logger"] == "slipstream.scheduler.journal"
