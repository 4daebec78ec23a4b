"""The hook that opens a project's warehouse, and what it needs of Airflow."""
