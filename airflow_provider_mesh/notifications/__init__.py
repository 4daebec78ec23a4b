"""Alerts under Airflow: its callbacks, its Variables, its connections and its notifiers."""
