"""The command line. It takes the spellings and flags of Airflow 2 and of Airflow 3."""
