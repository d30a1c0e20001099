"""What DAG authors use. One API serves every era of Airflow; `_facade` gives it Airflow's import paths."""
