"""What provider packages need from Airflow's core, and the classes that they have dropped."""
