"""Enforcing a worker's lease from outside the worker, so that it holds even if the worker is frozen or killed."""

import os
import select
from typing import NoReturn

from slipstream.model.children import Guard
from slipstream.model.leftovers import kill_all_leftovers
from slipstream.runtime.link import Link


def stand_guard(link: Link, guard: Guard) -> NoReturn:
    """Each message from the worker renews the lease. Silence, or the end of the link, ends all its tasks."""
    while select.select([link.peer], [], [], guard.seconds)[0] and link.peer.recv(4096):
        pass
    kill_all_leftovers(guard.worker)
    os._exit(0)
