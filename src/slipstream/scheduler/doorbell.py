"""How the scheduler learns that its inbox has something new."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from slipstream.actions.site import Site
from slipstream.store import inbox
from slipstream.store.database import StorageError

_POLL_SECONDS = 0.1
_EAGER_POLL_SECONDS = 0.01


@contextmanager
def doorbell(site: Site, wake: Callable[[], None], expects_mail: Callable[[], bool]) -> Iterator[None]:
    """A process on this machine rings through a named pipe. For those on others, a shared inbox is also polled."""
    loop = asyncio.get_running_loop()
    with suppress(FileExistsError):
        os.mkfifo(site.doorbell, 0o600)
    bell = os.open(site.doorbell, os.O_RDWR | os.O_NONBLOCK)  # as a writer too, so that it never reads as ended

    def answer() -> None:
        with suppress(BlockingIOError):  # a deposed scheduler that has just woken was quicker
            os.read(bell, 65536)
        wake()

    async def poll() -> None:
        while site.db.is_shared:
            await asyncio.sleep(_EAGER_POLL_SECONDS if expects_mail() else _POLL_SECONDS)
            try:
                with site.db.read() as tx:
                    if not inbox.is_empty(tx):
                        wake()
            except StorageError:  # the next step reports it
                await asyncio.sleep(1)

    loop.add_reader(bell, answer)
    polling = loop.create_task(poll())
    try:
        yield
    finally:
        polling.cancel()
        loop.remove_reader(bell)
        os.close(bell)
