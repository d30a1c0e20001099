"""Variables."""

import json
from collections import defaultdict

from starlette.datastructures import UploadFile
from starlette.responses import Response

from slipstream.actions import audit, files, secrets, write_only
from slipstream.actions.access import Right
from slipstream.actions.secrets import OnExisting
from slipstream.model.records import VariableRecord
from slipstream.model.sizes import MAX_IMPORT_FILE_BYTES, MAX_VARIABLE_BYTES, MIB
from slipstream.store import overview
from slipstream.store import secrets as stored
from slipstream.web import facts
from slipstream.web.call import Call
from slipstream.web.pages import reviews
from slipstream.web.pages.base import FieldError, Pager, action, done, page, paging_of, parse_json, render
from slipstream.web.viewer import gettext as _
from slipstream.web.viewer import ngettext

_PREVIEW_LENGTH = 160
_ON_EXISTING: dict[str, OnExisting] = {"overwrite": "overwrite", "skip": "skip"}


@page("/variables", Right.CONFIGURE)
def variables(call: Call) -> Response:
    words, paging = call.field("q").casefold(), paging_of(call)
    keys = [key for key in stored.names(call.tx, "variable") if words in key.casefold()]
    shown = [facts.shown_variable(call, key) for key in paging.of_list(keys)]
    rows = [(each, " ".join(each.value[: _PREVIEW_LENGTH * 4].split())[:_PREVIEW_LENGTH]) for each in shown]
    return render(call, "variables", rows=rows, readers=_readers(call), pager=Pager(paging, len(keys)))


@page("/variables/edit", Right.CONFIGURE)
def edit_form(call: Call) -> Response:
    key = call.field("name")
    sealed = stored.get(call.tx, "variable", key)
    variable = facts.shown_variable(call, key) if sealed else VariableRecord(key, "")
    return render(
        call,
        "variable",
        variable=variable,
        stamp=sealed.stamp if sealed else "",
        is_json=_is_structure(variable.value),
        readers=_readers(call).get(key, []),
    )


@action("/variables/edit", Right.CONFIGURE, body_limit=3 * MAX_VARIABLE_BYTES + MIB)  # as a form encodes it
def save(call: Call) -> Response:
    key, value, stamp = call.field("name"), call.field("value"), call.field("stamp")
    if call.field("is_json"):
        parse_json(value, "value")
    if stamp:
        shown = facts.shown_variable(call, key).value
        # A text area turns every line ending into LF, which alone is no edit.
        value = shown if value == shown.replace("\r\n", "\n").replace("\r", "\n") else value
        if review := reviews.of_variable(call, key, write_only.meant_value(call.site, call.tx, key, value)):
            return review
        write_only.edit_variable(call.site, VariableRecord(key, value, call.field("description")), seen_stamp=stamp)
    elif review := reviews.of_variable(call, key.strip(), value):
        return review
    else:
        secrets.set_variables(
            call.site, [VariableRecord(key.strip(), value, call.field("description") or None)], "fail"
        )
    return done(_("Saved {name}", name=key))


@action("/variables/delete", Right.CONFIGURE)
def delete(call: Call) -> Response:
    if review := reviews.of_variable(call, call.field("name"), None):
        return review
    secrets.delete(call.site, "variable", call.field("name"))
    return done(_("Deleted {name}", name=call.field("name")))


@page("/variables/import", Right.CONFIGURE)
def import_form(call: Call) -> Response:
    return render(call, "variables_import")


@action("/variables/import", Right.CONFIGURE, body_limit=MAX_IMPORT_FILE_BYTES + MIB)
def import_file(call: Call) -> Response:
    upload = call.form.get("file")
    if not isinstance(upload, UploadFile) or not upload.filename:
        raise FieldError(_("Choose a file."), "file")
    found = files.variables_from(files.parse_entries(upload.file.read(), upload.filename))
    skipped = secrets.set_variables(call.site, found, _ON_EXISTING.get(call.field("existing"), "fail"))
    return done(ngettext("Imported {n} Variable", "Imported {n} Variables", len(found) - len(skipped)))


@page("/variables/export", Right.CONFIGURE)
def export_form(call: Call) -> Response:
    plain, withheld = _exportable(call)
    return render(call, "variables_export", count=len(plain), withheld=withheld)


@page("/variables/variables.json", Right.CONFIGURE)
def export(call: Call) -> Response:
    plain, _withheld = _exportable(call)
    with call.site.db.write() as tx:
        audit.record(tx, "export Variables", detail=str(len(plain)))
    headers = {"Content-Disposition": 'attachment; filename="variables.json"'}
    return Response(files.variables_json(plain), media_type="application/json", headers=headers)


def _exportable(call: Call) -> tuple[list[VariableRecord], list[str]]:
    """One that holds a secret is left out whole: importing it with *** in it would destroy the secret."""
    every, hide = secrets.list_variables(call.site), call.shared.sensitivity.hide_in_variable
    withheld = {each.key for each in every if hide(each.key, each.value) != each.value}
    return [each for each in every if each.key not in withheld], sorted(withheld)


def _readers(call: Call) -> dict[str, list[str]]:
    """By Variable, the DAGs whose files read it while they are parsed."""
    readers, defined = defaultdict[str, list[str]](list), overview.dag_ids_by_file(call.tx)
    for file in overview.files_reading_variables(call.tx):
        for each in file.footprint.inputs:
            if each.kind == "variable":
                readers[each.name] += defined.get(file.fileloc, [])
    return readers


def _is_structure(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
