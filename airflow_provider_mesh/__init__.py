"""Turns a folder of SQL models into an audited, alerting Apache Airflow DAG."""

__version__ = "0.1.0"
