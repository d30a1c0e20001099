"""The server's process, its address, and pages in unusual states."""

import re
import socket
from datetime import UTC, datetime
from urllib.parse import quote

import psutil
import pytest

from slipstream.model.records import TaskRecord
from slipstream.model.states import TaskState
from slipstream.store import tasks

from support import eventually, is_alive

PAIR = 'with DAG("pair", **MANUAL): BashOperator(task_id="a", bash_command="echo hi") >> EmptyOperator(task_id="b")'


def server_of(web):
    port = int(web.url.rpartition(":")[2])
    family = psutil.Process(web.process.pid).children()
    return next(each for each in family if any(link.laddr.port == port for link in each.net_connections()))


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_it_ends_with_standalone(serve, how):
    web = serve()
    server = server_of(web)
    getattr(web.process, how)()
    web.process.wait()
    eventually(lambda: not is_alive(server.pid))
    assert "Traceback" not in web.home.output


def test_the_scheduler_outlives_it_and_says_so(serve, home):
    home.write("pair.py", PAIR)
    server_of(serve()).kill()
    home.wait(lambda: "The web server ended" in home.output)
    assert home.run("pair").state == "success"


@pytest.mark.parametrize("command", ["standalone", "api-server"])
def test_a_port_that_is_taken_is_explained(home, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        home.configure(webserver__web_server_port=taken.getsockname()[1])
        assert "another program is using that port" in home.cli(command, status=1).stderr


def test_an_empty_install_without_a_scheduler_says_what_to_do(serve, home):
    web = serve("webserver")
    text = web.pages().get("/").text
    assert str(home.dags) in text and "No scheduler is running" in text
    assert web.client().get("/health").json()["scheduler"]["status"] == "unhealthy"


def test_it_serves_under_the_path_of_base_url(serve, home):
    home.configure(webserver__base_url="https://example.test/flow")
    web = serve("webserver")
    client = web.client()
    assert client.get("/flow/pools").headers["location"] == "/flow/login?next=%2Fflow%2Fpools"
    style = re.search(r'href="(/flow/static/\w+/base.css)"', client.get("/flow/login").text)[1]
    assert "immutable" in client.get(style).headers["cache-control"]
    form, origin = {"username": "root", "password": web.password}, "https://example.test"
    answer = client.post("/login", data=form, headers={"Origin": origin, "Sec-Fetch-Site": "same-origin"})
    assert "Path=/flow" in answer.headers["set-cookie"] and "Secure" in answer.headers["set-cookie"]


def test_pages_of_a_dag_through_its_life(serve, home):
    file = home.write("pair.py", PAIR)
    pages = serve().pages()
    run = home.run("pair", logical_date=datetime(2024, 1, 1, tzinfo=UTC))
    whole, at_run = home.log(run, "a"), f"/dags/pair/runs/{quote(run.run_id, safe='')}"
    tabs = ("", "/graph", "/gantt", "/runs", "/calendar", "/durations", "/durations?task=a", "/upcoming", "/details")
    paths = [*(f"/dags/pair{tab}" for tab in tabs), at_run, f"{at_run}/graph", f"{at_run}/tasks/a", "/", "/runs"]

    def failing():
        return [path for path in paths if not pages.get(path).is_success]

    part = pages.get(f"{at_run}/tasks/a/log/download", headers={"Range": "bytes=5-14"})
    assert (part.status_code, part.text) == (206, whole[5:15])

    preview = re.search(r'name="previewed" value="(\w+)"', pages.get(f"{at_run}/clear?task=a").text)[1]
    wider = pages.post(f"{at_run}/clear", data={"task": "a", "downstream": 1, "previewed": preview})
    assert wider.status_code == 409 and home.task(run, "a").state == "success"

    with home.site.db.write() as tx:
        tasks.add(tx, [TaskRecord(run.id, "many", state, map_index=index) for index, state in enumerate(TaskState)])
    listed = pages.get(f"{at_run}/tasks/many").text
    assert all(f"map_index={index}" in listed for index in range(len(TaskState)))
    assert "many [2]" in pages.get(f"{at_run}/tasks/many?map_index=2").text
    with home.site.db.write() as tx:
        tasks.save(tx, [TaskRecord(run.id, "b", TaskState.QUEUED)])
    assert "No worker serves its queue" in pages.get(at_run).text
    assert failing() == []

    home.write("pair.py", "1 / 0")
    home.wait(home.errors)
    assert re.search(r"line \d+: ZeroDivisionError", pages.get("/import-errors").text)
    assert "ZeroDivisionError" in pages.get("/dags/pair").text and failing() == []

    file.unlink()
    home.wait(lambda: home.dag("pair").status == "retired")
    assert 'id="dag-pair"' in pages.get("/?show=retired").text and failing() == []
    assert pages.post("/dags/pair/delete").is_success
    assert pages.get("/dags/pair").status_code == 404
