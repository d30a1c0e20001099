"""Pools and concurrency limits.

A ready task is parked on the one limit that blocks it, which is also its reason for waiting. It is looked at again only
when that limit frees up, so the work done follows what changed and not how much is waiting.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from slipstream.model.records import PoolRecord
from slipstream.model.waits import Blocker, LimitKind

Item = TypeVar("Item")
Gate = tuple[LimitKind, Any]


class Claim(NamedTuple):
    """A share of something limited. Pools keep their own limits; elsewhere None means that there is none."""

    gate: Gate
    amount: int = 1
    limit: int | None = None


@dataclass(slots=True, order=True)
class Ticket(Generic[Item]):
    rank: tuple[Any, ...]
    item: Item = field(compare=False)
    claims: tuple[Claim, ...] = field(compare=False)
    parked_on: Claim | None = field(compare=False, default=None)
    cancelled: bool = field(compare=False, default=False)


class Limits(Generic[Item]):
    def __init__(self, parallelism: int, explain: Callable[[Item, Blocker], None]) -> None:
        self._parallelism = parallelism
        self._explain = explain
        self._no_process_free = Blocker("parallelism", parallelism)
        self._pools: dict[str, int] = {}
        self._running = 0
        self._used: Counter[Gate] = Counter()
        self._ready: list[Ticket[Item]] = []
        # One heap per amount, so that a task that needs many slots does not hold up those that need few.
        self._parked: dict[Gate, dict[int, list[Ticket[Item]]]] = {}
        self._waiting = self._cancelled = 0

    def set_pools(self, pools: Iterable[PoolRecord]) -> None:
        self._pools = {pool.name: pool.slots for pool in pools}
        for gate in [gate for gate in self._parked if gate[0] == "pool"]:
            for heap in self._parked.pop(gate).values():
                for ticket in heap:
                    if not ticket.cancelled:
                        self._place(ticket)

    def enqueue(self, ticket: Ticket[Item]) -> None:
        self._waiting += 1
        self._place(ticket)

    def cancel(self, ticket: Ticket[Item]) -> None:
        ticket.cancelled = True
        self._waiting -= 1
        self._cancelled += 1
        if self._cancelled > self._waiting + 1000:
            self._sweep()

    @property
    def can_admit(self) -> bool:
        return bool(self._ready) and (self._parallelism <= 0 or self._running < self._parallelism)

    def admit(self) -> Iterator[Ticket[Item]]:
        """Yield, best first, each ticket that fits. The caller calls `take` for it before asking for the next."""
        while self.can_admit:
            ticket = heapq.heappop(self._ready)
            came_from = ticket.parked_on
            if not ticket.cancelled and not self._park(ticket):
                self._waiting -= 1
                yield ticket
            if came_from:  # the gate may have room for the next in line
                self._wake(came_from.gate, came_from.amount)

    def take(self, claims: Iterable[Claim], *, process: bool = True) -> None:
        self._running += process
        for claim in claims:
            self._used[claim.gate] += claim.amount

    def release(self, claims: Iterable[Claim], *, process: bool = True) -> None:
        self._running -= process
        for gate, amount, _ in claims:
            self._used[gate] -= amount
            if not self._used[gate]:
                del self._used[gate]
            for waiting_amount in list(self._parked.get(gate, ())):
                self._wake(gate, waiting_amount)

    def _place(self, ticket: Ticket[Item]) -> None:
        ticket.parked_on = None
        if not self._park(ticket):
            self._make_ready(ticket)

    def _make_ready(self, ticket: Ticket[Item]) -> None:
        heapq.heappush(self._ready, ticket)
        self._explain(ticket.item, self._no_process_free)

    def _park(self, ticket: Ticket[Item]) -> bool:
        for claim in ticket.claims:
            if not self._fits(claim):
                ticket.parked_on = claim
                heapq.heappush(self._parked.setdefault(claim.gate, {}).setdefault(claim.amount, []), ticket)
                self._explain(ticket.item, self._blocker(claim))
                return True
        return False

    def _wake(self, gate: Gate, amount: int) -> None:
        heaps = self._parked.get(gate, {})
        if (heap := heaps.get(amount)) is None:
            return
        while heap and heap[0].cancelled:
            heapq.heappop(heap)
        if heap and heap[0].parked_on and self._fits(heap[0].parked_on):
            self._make_ready(heapq.heappop(heap))
        if not heap:
            del heaps[amount]
            if not heaps:
                del self._parked[gate]

    def _sweep(self) -> None:
        """Drop cancelled tickets from behind gates that may never open."""
        for gate, heaps in list(self._parked.items()):
            for amount, heap in list(heaps.items()):
                heap[:] = sorted(ticket for ticket in heap if not ticket.cancelled)
                self._wake(gate, amount)
        self._cancelled = 0

    def _fits(self, claim: Claim) -> bool:
        kind, name = claim.gate
        limit = self._pools.get(name, 0) if kind == "pool" else claim.limit
        return limit is None or limit < 0 or self._used[claim.gate] + claim.amount <= limit

    def _blocker(self, claim: Claim) -> Blocker:
        kind, name = claim.gate
        if kind == "pool":
            return Blocker(kind, self._pools.get(name), name, claim.amount)
        return Blocker(kind, claim.limit)
