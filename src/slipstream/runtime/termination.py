"""SIGTERM in an attempt's process, and in those that the task forks."""

import os
import signal
import threading

from slipstream.runtime.signals import set_handler, set_mask
from slipstream.sdk.exceptions import AirflowTaskTerminated

_forking = threading.local()


def raise_on_sigterm() -> None:
    set_handler(signal.SIGTERM, _terminate)


def ignore_sigterm() -> None:
    set_handler(signal.SIGTERM, _ignore)


def spare_forks() -> None:
    """A fork gets the default back, and loses no signal meanwhile.

    A handler in Python misses a signal that comes during the fork, or just before the process blocks; and a
    multiprocessing pool would wait for ever for the worker that it has told to end.
    """
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_restore_default)


def _terminate(*_: object) -> None:
    ignore_sigterm()
    raise AirflowTaskTerminated("The task's process was told to stop (SIGTERM).")


def _ignore(*_: object) -> None:
    """Not SIG_IGN, which the programs that a callback runs would inherit."""


def _hold() -> None:
    _forking.mask = set_mask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release() -> None:
    set_mask(signal.SIG_SETMASK, _forking.mask)


def _restore_default() -> None:
    if signal.getsignal(signal.SIGTERM) in (_terminate, _ignore):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _release()
