"""Forking a parent without the hooks that it does not need, which cost a child a hundred page faults.

Those of `threading` and `logging` make up for threads that a fork leaves behind, and for locks that those held; but a
parent has one thread, and holds no lock. They still run whenever DAG code forks, and other libraries' hooks always run.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_skipping = False


@contextmanager
def made_skippable() -> Iterator[None]:
    """Applies to the hooks that are registered in this block."""
    register = os.register_at_fork

    def register_skippable(**hooks: Callable[[], object]) -> None:
        register(**{moment: partial(_unless_skipping, hook) for moment, hook in hooks.items()})

    os.register_at_fork = register_skippable  # type: ignore[assignment]
    try:
        yield
    finally:
        os.register_at_fork = register


def fork() -> int:
    global _skipping
    _skipping = True
    try:
        return os.fork()
    finally:
        _skipping = False


def _unless_skipping(hook: Callable[[], object]) -> None:
    if not _skipping:
        hook()
