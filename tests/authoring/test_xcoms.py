"""What XComs can hold, and custom backends."""

import json
import sys
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import NamedTuple
from zoneinfo import ZoneInfo

import attrs
import numpy as np
import pandas as pd
import pendulum
import pydantic
import pytest
from airflow.exceptions import AirflowException
from airflow.sdk import ObjectStoragePath
from airflow.utils.json import XComDecoder, XComEncoder

from slipstream.sdk.xcom_codec import decode, encode

pytestmark = pytest.mark.usefixtures("here")


class Colour(Enum):
    RED = (255, 0, 0)


class Pair(NamedTuple):
    left: int
    right: date


@attrs.define
class Order:
    _lines: list[Pair]


class Account(pydantic.BaseModel):
    balance: Decimal = pydantic.Field(alias="Balance")


@attrs.define
class Versioned:
    __version__ = 2
    text: str

    def serialize(self):
        return self.text[::-1]

    @staticmethod
    def deserialize(data, version):
        return Versioned(data[::-1])


def round_trip(value):
    return decode(encode(value, "key"))


@pytest.mark.parametrize(
    "value",
    [
        Colour.RED,
        Order([Pair(1, date(2024, 2, 29))]),
        Account(Balance=Decimal("0.10")),
        Versioned("text"),
        ZoneInfo("Asia/Tokyo"),
        pendulum.timezone("Europe/Oslo"),
        ObjectStoragePath("s3://warehouse@bucket/a/b.csv"),
        {"__type__": "backend", "value": 1},
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back_as_they_were(value):
    assert repr(round_trip(value)) == repr(value)
    assert json.loads(json.dumps(value, cls=XComEncoder), cls=XComDecoder) == value


def test_tables_and_arrays():
    frame = pd.DataFrame({"at": pd.to_datetime(["2024-01-01T00:00Z", None]), "n": [1, 2]}, index=["a", "b"])
    pd.testing.assert_frame_equal(round_trip({"frame": frame})["frame"], frame)
    np.testing.assert_array_equal(round_trip(np.eye(2, dtype="int8")), np.eye(2, dtype="int8"), strict=True)
    assert round_trip([np.int64(3), np.bool_(True)]) == [3, True]


def test_with_pickling_on_nothing_is_changed(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__ENABLE_XCOM_PICKLING", "True")
    assert round_trip({1: 2j}) == {1: 2j}
    assert round_trip(pd.DataFrame({"mixed": [1, "a"]}))["mixed"].tolist() == [1, "a"]
    assert encode({"a": [1, None]}, "key") == '{"a": [1, null]}'


def test_a_stored_value_does_not_choose_what_is_imported(tmp_path, monkeypatch):
    (tmp_path / "shapes.py").write_text("import dataclasses\n@dataclasses.dataclass\nclass Dot:\n    x: int")
    monkeypatch.syspath_prepend(tmp_path)
    stored = json.dumps({"__type__": "dataclass", "value": ["shapes", "Dot", {"x": 1}]})
    with pytest.raises(AirflowException, match="allowed_deserialization_classes"):
        decode(stored)
    assert "shapes" not in sys.modules
    monkeypatch.setenv("AIRFLOW__CORE__ALLOWED_DESERIALIZATION_CLASSES", "airflow.* shapes.*")
    assert decode(stored) == sys.modules.pop("shapes").Dot(1)


def test_a_loaded_class_of_another_kind_is_not_called():
    with pytest.raises(AirflowException, match="holds a Fraction"):
        decode(json.dumps({"__type__": "dataclass", "value": ["fractions", "Fraction", {}]}))


def test_a_value_from_newer_code_is_refused():
    with pytest.raises(AirflowException, match="version 3"):
        decode(encode(Versioned("text"), "key").replace("2]", "3]"))


@pytest.mark.parametrize("module", ["airflow.models.xcom", "airflow.sdk.bases.xcom"])
def test_a_backend_keeps_values_elsewhere(home, module):
    (home.path / "plugins").mkdir()
    (home.path / "plugins/files.py").write_text(f"""
import os, pathlib, pickle
from {module} import BaseXCom
class Files(BaseXCom):
    @staticmethod
    def serialize_value(value, key=None, task_id=None, map_index=None):
        path = pathlib.Path(os.environ["AIRFLOW_HOME"], f"{{task_id}}.{{map_index}}.{{key}}")
        path.write_bytes(pickle.dumps(value))
        return BaseXCom.serialize_value(str(path))
    @staticmethod
    def deserialize_value(result):
        return pickle.loads(pathlib.Path(BaseXCom.deserialize_value(result)).read_bytes())
""")
    home.configure(core__xcom_backend="files.Files")
    home.write(
        "d.py",
        """
        with DAG("d", **MANUAL):
            numbers = task(lambda: [1j, 2j], task_id="numbers")()
            doubled = task(lambda n: n * 2, task_id="doubled").expand(n=numbers)
            task(lambda values: note("total", sum(values)), task_id="total")(doubled)
        """,
    )
    home.start()
    assert home.run("d").state == "success"
    assert home.notes("total") == ["6j"]
    assert {path.stem for path in home.path.glob("*.return_value")} == {"numbers.-1", "doubled.0", "doubled.1"}
