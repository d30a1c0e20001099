"""Things to look at again at a given time."""

import heapq
from collections.abc import Hashable
from datetime import datetime
from itertools import count
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Timers(Generic[Key]):
    """One timer per key; setting it again replaces it."""

    def __init__(self) -> None:
        self._times: dict[Key, datetime] = {}
        self._heap: list[tuple[datetime, int, Key]] = []
        self._order = count()

    def set(self, key: Key, when: datetime | None) -> None:
        if when is None:
            self.cancel(key)
        elif self._times.get(key) != when:
            self._times[key] = when
            heapq.heappush(self._heap, (when, next(self._order), key))
            if len(self._heap) > 2 * len(self._times) + 64:
                self._heap = sorted(entry for entry in self._heap if self._times.get(entry[2]) == entry[0])

    def cancel(self, key: Key) -> None:
        self._times.pop(key, None)

    def earliest(self) -> datetime | None:
        while self._heap:
            when, _, key = self._heap[0]
            if self._times.get(key) == when:
                return when
            heapq.heappop(self._heap)
        return None

    def pop_due(self, now: datetime) -> list[Key]:
        due = []
        while (when := self.earliest()) is not None and when <= now:
            key = heapq.heappop(self._heap)[2]
            del self._times[key]
            due.append(key)
        return due
