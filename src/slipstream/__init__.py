"""Slipstream: a workflow orchestrator that runs Airflow's DAG files unchanged."""

__version__ = "0.1.0"
