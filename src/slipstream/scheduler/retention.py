"""Cleaning old history now and then, if `[slipstream] retention_days` asks for it."""

import logging
import threading
import time
from datetime import timedelta

from slipstream.actions import audit
from slipstream.actions.cleaning import Cleaning
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.store.expiry import Scope

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 3600
_MOST_DAYS = 36_500
_REST_PER_SECOND_OF_WORK = 3  # so scheduling keeps three quarters of the time, however much there is to delete


class Retention:
    def __init__(self, site: Site) -> None:
        days = site.settings.number("slipstream", "retention_days")
        if not 0 <= days <= _MOST_DAYS:
            raise UserError(
                f"The setting [slipstream] retention_days is {days:g}; it must be from 0 (keep all) to {_MOST_DAYS:,}."
            )
        self._site, self._age = site, timedelta(days=days)
        self._due_at = time.monotonic()
        self._thread: threading.Thread | None = None

    def tend(self) -> None:
        """Returns at once. The work is done in a thread, which may be cut off at any point."""
        if self._age and time.monotonic() >= self._due_at and not (self._thread and self._thread.is_alive()):
            self._due_at = time.monotonic() + _PERIOD_SECONDS
            self._thread = threading.Thread(target=self._clean, name="retention", daemon=True)
            self._thread.start()

    def _clean(self) -> None:
        now = utcnow()
        cleaning = Cleaning(self._site, Scope(now - self._age), now)
        try:
            with audit.acting_as("retention_days"):
                began = time.monotonic()
                for _ in cleaning.steps():
                    time.sleep((time.monotonic() - began) * _REST_PER_SECOND_OF_WORK)
                    began = time.monotonic()
        except (UserError, OSError) as error:
            log.warning("Old history was not all deleted, and is tried again in an hour. %s", error)
        if cleaning.summary:
            log.info("Deleted old history: %s.", cleaning.summary)
