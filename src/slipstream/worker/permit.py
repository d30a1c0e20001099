"""Whether a worker may start users' code: not while its lease may have run out, as others may have its jobs by now."""

import math
import time
from collections.abc import Callable


class Permit:
    def __init__(self) -> None:
        self._until = math.inf  # for a worker that has no lease
        self._regained_at = -math.inf
        self._waiting: list[Callable[[], None]] = []

    @property
    def is_valid(self) -> bool:
        return time.monotonic() < self._until

    def lapsed_since(self, moment: float) -> bool:
        return not self.is_valid or self._regained_at > moment

    def when_valid(self, go: Callable[[], None]) -> None:
        if self.is_valid:
            go()
        else:
            self._waiting.append(go)

    def set_expiry(self, until: float) -> None:
        if not self.is_valid:
            self._regained_at = time.monotonic()
        self._until = until
        waiting, self._waiting = self._waiting, []
        for go in waiting:
            self.when_valid(go)
