"""The web UI. Importing a module declares its routes."""

from slipstream.web.pages import (  # noqa: F401
    account,
    admin,
    alerts,
    answers,
    approvals,
    assets,
    charts,
    connections,
    dag,
    home,
    moving,
    notes,
    pools,
    rerun,
    run,
    start,
    task,
    variables,
)
from slipstream.web.pages.base import explain

__all__ = ["explain"]
