"""Airflow's tables and ORM classes, for DAGs that query the metadata database."""
