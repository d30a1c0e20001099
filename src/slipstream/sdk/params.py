"""Params: a DAG's or a task's inputs, with defaults that a run's conf overrides."""

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from slipstream.model.dag import ParamSpec
from slipstream.model.params import schema_violation
from slipstream.sdk.exceptions import ParamValidationError
from slipstream.sdk.notset import NOTSET
from slipstream.sdk.templates import Resolvable

if TYPE_CHECKING:
    from slipstream.sdk.dag import DAG


class Param:
    def __init__(self, default: Any = NOTSET, description: str | None = None, **kwargs: Any) -> None:
        self.value, self.description = default, description
        self.schema: dict[str, Any] = kwargs.pop("schema", kwargs)

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False) -> Any:
        chosen = self.value if value is NOTSET else value
        problem = "no value was given, and it has no default" if chosen is NOTSET else None
        if problem := problem or schema_violation(chosen, self.schema):
            if suppress_exception:
                return None
            raise ParamValidationError(problem)
        self.value = chosen
        return chosen

    def dump(self) -> dict[str, Any]:
        value = None if self.value is NOTSET else self.value
        return {"value": value, "description": self.description, "schema": self.schema}


class ParamsDict(MutableMapping[str, Any]):
    """Reads as a dict of values, and keeps each one's Param."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None, suppress_exception: bool = False) -> None:
        self.suppress_exception = suppress_exception
        self.declared: dict[str, Param] = {}
        if dict_obj:
            self.update(dict_obj)

    def __getitem__(self, key: str) -> Any:
        value = self.declared[key].value
        return None if value is NOTSET else value

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(value, Param):  # a new value keeps the schema; Params are shared, so it is a copy's
            param = copy.copy(self.declared[key]) if key in self.declared else Param()
            param.value, value = value, param
        self.declared[key] = value

    def __delitem__(self, key: str) -> None:
        del self.declared[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.declared)

    def __len__(self) -> int:
        return len(self.declared)

    def __repr__(self) -> str:
        return repr(self.dump())

    def update(self, other: Any = (), /, **more: Any) -> None:
        super().update(other.declared if isinstance(other, ParamsDict) else other, **more)

    def copy(self) -> "ParamsDict":
        return ParamsDict(self)

    def get_param(self, key: str) -> Param:
        return self.declared[key]

    def dump(self) -> dict[str, Any]:
        return dict(self)

    def specs(self) -> dict[str, ParamSpec]:
        return {
            str(name): ParamSpec(self[name], param.value is NOTSET, param.description, param.schema)
            for name, param in self.declared.items()
        }

    def validate(self) -> dict[str, Any]:
        values = {}
        for key, param in self.declared.items():
            try:
                values[key] = param.resolve(suppress_exception=self.suppress_exception)
            except ParamValidationError as error:
                raise ParamValidationError(f"The param {key!r} is not valid: {error}.") from None
        return values


class DagParam(Resolvable):
    """Stands for a param's value in a task's arguments."""

    def __init__(self, current_dag: "DAG", name: str, default: Any = NOTSET) -> None:
        if default is not NOTSET:
            current_dag.params[name] = default
        self.name = name

    def resolve(self, context: Mapping[str, Any]) -> Any:
        if self.name not in context["params"]:
            raise ParamValidationError(f"The param {self.name!r} has no default, and the run's conf does not set it.")
        return context["params"][self.name]
