"""What `airflow providers list` shows."""

from typing import Any

_PACKAGE = "airflow_provider_mesh"
_NOTIFIERS = ("Smtp", "SlackWebhook", "SlackApi", "Webhook", "Apprise", "Console", "Generic")


def get_provider_info() -> dict[str, Any]:
    """Returns the provider's metadata, which Airflow finds through an entry point."""

    def modules(*names: str) -> list[dict[str, Any]]:
        return [{"integration-name": "Mesh", "python-modules": [f"{_PACKAGE}.{name}" for name in names]}]

    return {
        "package-name": "airflow-provider-mesh",
        "name": "Mesh",
        "description": "Turns a folder of SQL models into an audited, alerting DAG.",
        "operators": modules("operators.plan", "operators.model", "operators.promote", "operators.report"),
        "sensors": modules("sensors.audit", "sensors.model"),
        "hooks": modules("hooks.mesh"),
        "notifications": [f"{_PACKAGE}.notifications.channels.{name}Notifier" for name in _NOTIFIERS],
    }
