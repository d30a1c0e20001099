"""Variables and Connections through the pages and the API: nothing leaks, and nothing is lost."""

import html
import json
import re

import pytest

from slipstream.actions import secrets
from slipstream.model.connection import ConnectionRecord
from slipstream.model.records import VariableRecord

DAGS = """
with DAG("uses_secret", schedule=None):
    BashOperator(task_id="t", bash_command="echo {{ var.value.db_password }}")
"""
SECRET = "s3cr3t-value"


def store(web, key, value):
    secrets.set_variables(web.home.site, [VariableRecord(key, value)])


def stored(web, key):
    found = secrets.get_variable(web.home.site, key)
    return found and found.value


def editor(pages, key):
    """The form as a browser would send it, untouched."""
    text = pages.get("/variables/edit", params={"name": key}).text
    value = html.unescape(re.search(r"<textarea[^>]*>\n(.*)</textarea>", text, re.DOTALL)[1]).replace("\r\n", "\n")
    return {"name": key, "value": value, "stamp": re.search(r'name="stamp" value="(\w+)"', text)[1]}


def upload(pages, content, existing="overwrite", name="variables.json"):
    return pages.post("/variables/import", data={"existing": existing}, files={"file": (name, content)})


def test_secrets_are_never_sent_back(web):
    store(web, "api_token", SECRET)
    store(web, "nested", json.dumps({"host": "db", "password": SECRET}))
    record = ConnectionRecord("warehouse", "postgres", password=SECRET, extra=json.dumps({"token": SECRET}))
    secrets.set_connections(web.home.site, [record], "overwrite")
    paths = ["/variables", "/variables/edit?name=api_token", "/variables/edit?name=nested", "/variables/variables.json"]
    answers = list(map(web.pages().get, [*paths, "/connections", "/connections/edit?name=warehouse", "/audit"]))
    for api in (web.api(1), web.api(2)):
        answers += map(api.get, ["/variables", "/variables/nested", "/connections", "/connections/warehouse"])
    assert [answer.url for answer in answers if not answer.is_success or SECRET in answer.text] == []


def test_rendered_fields_are_masked_whether_or_not_the_task_has_run(web):
    store(web, "db_password", SECRET)
    run, pages, api = web.home.trigger("uses_secret", run_id="r"), web.pages(), web.api(2)
    task, instance = "/dags/uses_secret/runs/r/tasks/t", "/dags/uses_secret/dagRuns/r/taskInstances/t"
    assert "No rendered fields" in pages.get(f"{task}/fields").text
    assert api.get(instance).json()["rendered_fields"] == {}
    pages.post("/dags/uses_secret/unpause")
    web.home.finished(run)
    assert "echo ***" in pages.get(f"{task}/fields").text
    assert api.get(instance).json()["rendered_fields"]["bash_command"] == "echo ***"
    assert SECRET not in pages.get(f"{task}/log/download").text


def test_saving_what_was_shown_keeps_the_secrets(web):
    pages = web.pages()
    store(web, "kept_token", SECRET)
    assert pages.post("/variables/edit", data=editor(pages, "kept_token")).is_success
    assert stored(web, "kept_token") == SECRET

    users = [{"name": "a", "password": "of a"}, {"name": "b", "password": "of b"}]
    store(web, "config", json.dumps({"host": "old", "token": SECRET, "users": users}))
    form = editor(pages, "config")
    edited = json.loads(form["value"]) | {"host": "new"}
    del edited["users"][0]
    assert pages.post("/variables/edit", data=form | {"value": json.dumps(edited)}).is_success
    assert json.loads(stored(web, "config")) == {"host": "new", "token": SECRET, "users": users[1:]}

    form = editor(pages, "config")
    moved = pages.post("/variables/edit", data=form | {"value": form["value"].replace('"token"', '"visible"')})
    assert "Type the secret again" in moved.json()["error"]
    assert SECRET in stored(web, "config")


def test_editing_a_connection_keeps_its_secrets(web):
    record = ConnectionRecord("edited", "http", host="old", password=SECRET, extra=json.dumps({"token": SECRET}))
    secrets.set_connections(web.home.site, [record], "overwrite")
    shown = web.api(2).get("/connections/edited").json()
    assert web.api(2).patch("/connections/edited", json=shown | {"host": "new"}).is_success
    form = {"name": "edited", "exists": 1, "host": "newer", "password": "", "extra": '{"token": "***", "a": 1}'}
    assert web.pages().post("/connections/edit", data=form).is_success
    now = secrets.get_connection(web.home.site, "edited")
    assert (now.host, now.password, json.loads(now.extra)) == ("newer", SECRET, {"token": SECRET, "a": 1})


def test_an_edit_does_not_overwrite_a_newer_one(web):
    pages = web.pages()
    store(web, "contested", "first")
    form = editor(pages, "contested")
    store(web, "contested", "second")
    assert pages.post("/variables/edit", data=form | {"value": "third"}).status_code == 409
    assert pages.post("/variables/edit", data={"name": "contested", "value": "new"}).status_code == 409
    assert stored(web, "contested") == "second"


@pytest.mark.parametrize("value", ['{"value": 1, "x": 2}', '"quoted"', "007", "中文 ✓", "\nfirst\r\nsecond\r\n", ""])
def test_a_value_survives_the_editor_and_export_then_import(web, value):
    pages = web.pages()
    store(web, "a/b?c", value)
    assert pages.post("/variables/edit", data=editor(pages, "a/b?c")).is_success
    exported = pages.get("/variables/variables.json").content
    assert web.api(1).delete("/variables/a%2Fb%3Fc").status_code == 204
    assert upload(pages, exported).is_success
    assert stored(web, "a/b?c") == value


def test_importing_an_export_leaves_secrets_alone(web):
    pages = web.pages()
    store(web, "left_out_token", SECRET)
    assert "left_out_token" in pages.get("/variables/export").text
    assert upload(pages, pages.get("/variables/variables.json").content).is_success
    assert stored(web, "left_out_token") == SECRET


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_nested_object_is_imported_as_people_save_it(web, encoding):
    nested = {"城市": ["北京", {"n": 1}]}
    text = json.dumps({encoding: nested}, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert upload(web.pages(), text.encode(encoding)).is_success
    assert json.loads(stored(web, encoding)) == nested


def test_a_bad_import_stores_nothing(web):
    pages = web.pages()
    store(web, "taken", "old")
    assert "line 1 column 15" in upload(pages, b'{"fresh": "1" "x"}').json()["error"]
    assert upload(pages, b'{"fresh": "1", "taken": "new"}', "fail").status_code == 409
    assert (stored(web, "fresh"), stored(web, "taken")) == (None, "old")
