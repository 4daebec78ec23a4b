"""The engine. Nothing under this package imports Airflow."""
