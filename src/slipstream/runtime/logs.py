"""Logging from users' code."""

import logging
import sys
import time

from slipstream.model.settings import Settings


class _Formatter(logging.Formatter):
    converter = staticmethod(time.gmtime)
    default_time_format = "%Y-%m-%dT%H:%M:%S"
    default_msec_format = "%s.%03d+00:00"


def log_to_stdout(settings: Settings) -> None:
    """Does nothing if logging is set up already, as it is under pytest."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Formatter("[%(asctime)s] %(levelname)s %(message)s"))
    level = logging.getLevelNamesMapping().get(settings.text("logging", "logging_level").upper(), logging.INFO)
    logging.basicConfig(handlers=[handler], level=level)
