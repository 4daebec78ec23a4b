"""What `airflow providers list` shows."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-mesh",
        "name": "Mesh",
        "description": "Turns a folder of SQL models into an audited, alerting DAG.",
    }
