"""Supervising the processes that run users' code: their groups, time limits, logs and requests."""
