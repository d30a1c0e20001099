"""Running DAG code in the caller's own process: `python my_dag.py`, pytest, `dags test` and `tasks test`."""
