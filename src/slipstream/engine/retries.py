"""How long a failed task waits for its next try."""

import math
from datetime import timedelta
from zlib import crc32

from slipstream.model.dag import TaskSpec


def retry_delay(task: TaskSpec, try_number: int, *, seed: str, ceiling: float) -> timedelta:
    """`ceiling` caps backoff for tasks that set no max_retry_delay of their own."""
    if not task.backoff or task.retry_delay <= 0:
        return timedelta(seconds=max(task.retry_delay, 0))
    cap = ceiling if task.max_retry_delay is None else min(task.max_retry_delay, ceiling)
    try:
        least = task.retry_delay * math.pow(task.backoff, try_number - 1)
    except OverflowError:
        least = cap
    # Up to twice as long, so that tasks that failed together do not retry together; the same after a restart.
    jitter = crc32(f"{seed}/{task.task_id}/{try_number}".encode()) / 2**32
    return timedelta(seconds=min(least * (1 + jitter), cap))
