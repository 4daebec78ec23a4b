"""A real Airflow on this machine, running the example in dags/."""
