"""Reading an existing Airflow, and bringing its state over. It runs only in the process of its own command."""
