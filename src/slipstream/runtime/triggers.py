"""A process that runs many triggers side by side."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, NoReturn

from slipstream.model.children import TriggerLog
from slipstream.model.jobs import Fired, TriggerJob
from slipstream.model.requests import FetchTriggers
from slipstream.model.waits import Wakening
from slipstream.runtime.callbacks import log
from slipstream.runtime.link import Link
from slipstream.runtime.loading import format_error, shorten, summary
from slipstream.sdk import port, xcom_codec
from slipstream.sdk.assets import as_extra
from slipstream.sdk.dagrun import DagRun
from slipstream.sdk.helpers import import_string
from slipstream.sdk.log import hide
from slipstream.sdk.taskinstance import TaskInstance
from slipstream.sdk.triggers.base import BaseTaskEndEvent, BaseTrigger

_job_id: ContextVar[str | None] = ContextVar("job_id", default=None)
_BY_USER = "stopped by a user"
_WATCHER_PAUSE = 5.0  # seconds before a watcher that has ended is started again


class _ToTaskLog(logging.Handler):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link
        self.setFormatter(next((each.formatter for each in logging.getLogger().handlers), None))

    def emit(self, record: logging.LogRecord) -> None:
        if job_id := _job_id.get():
            self._link.send(TriggerLog(job_id, shorten(self.format(record), 2**20)))


def serve_triggers(link: Link) -> NoReturn:
    logging.getLogger().addHandler(_ToTaskLog(link))
    asyncio.run(_serve(link))
    raise AssertionError("it ends only by being killed")


async def first_wakening(job: TriggerJob) -> Wakening:
    async with aclosing(_wakenings(job)) as wakenings:  # type: ignore[type-var]
        return await anext(wakenings, Wakening(error="The trigger ended without an event."))


async def _serve(link: Link) -> None:
    running: dict[str, asyncio.Task[None]] = {}
    stopping: set[asyncio.Task[None]] = set()  # the loop keeps only weak references
    nudged = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, nudged.set)

    async def run(job: TriggerJob) -> None:
        if job.task:
            _job_id.set(job.id)
            link.send(Fired(job.id, await first_wakening(job)))
            del running[job.id]
            return
        while True:
            async for how in _wakenings(job):
                link.send(Fired(job.id, how))
            await asyncio.sleep(_WATCHER_PAUSE)

    while True:
        nudged.clear()
        jobs, stops = port.ask(FetchTriggers())
        for stop in stops:
            if task := running.pop(stop.id, None):
                task.cancel(_BY_USER if stop.by_user else None)
                stopping.add(task)
                task.add_done_callback(stopping.discard)
        running.update((job.id, asyncio.create_task(run(job))) for job in jobs)
        await nudged.wait()


async def _wakenings(job: TriggerJob) -> AsyncIterator[Wakening]:
    trigger: BaseTrigger | None = None
    try:
        kwargs = xcom_codec.loads(job.trigger.kwargs)
        hide(list(port.sensitivity().in_value(kwargs)))
        trigger = import_string(job.trigger.classpath)(**kwargs)
        assert trigger
        if job.run and job.task:
            trigger.task_instance = TaskInstance.of(DagRun(job.run), job.task)
        async for event in trigger.run():
            yield _wakening(event) if job.task else Wakening(as_extra({"from_trigger": True, "payload": event.payload}))
    except asyncio.CancelledError as cancelled:
        if trigger and _BY_USER in cancelled.args:
            await _quietly(trigger.on_kill)
        raise
    except (Exception, SystemExit) as error:
        log.error("The trigger failed.\n%s", format_error(error).rstrip())
        yield Wakening(error=f"The trigger failed. {shorten(summary(error), 1000)}")
    finally:
        if trigger:
            await _quietly(trigger.cleanup)


def _wakening(event: Any) -> Wakening:
    if isinstance(event, BaseTaskEndEvent):
        xcoms = {key: xcom_codec.encode(value, key) for key, value in (event.xcoms or {}).items()}
        return Wakening(ends_as=event.task_instance_state, xcoms=xcoms)
    return Wakening(xcom_codec.encode_plainly(event.payload, "The trigger's event"))


async def _quietly(step: Any) -> None:
    try:
        await step()
    except Exception as error:
        log.error("Clearing up after the trigger failed.\n%s", format_error(error).rstrip())
