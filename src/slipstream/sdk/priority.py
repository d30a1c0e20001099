"""The base of a `weight_rule` of the user's own."""

from abc import ABC, abstractmethod
from typing import Any, Self


class PriorityWeightStrategy(ABC):
    """It is asked when its DAG's file is parsed, for each try that the task may have."""

    @abstractmethod
    def get_weight(self, ti: Any) -> int: ...

    def serialize(self) -> dict[str, Any]:
        return {}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(**data)
