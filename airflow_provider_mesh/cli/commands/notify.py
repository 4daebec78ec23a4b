"""`mesh notify test`."""

from typing import Annotated

import typer

from airflow_provider_mesh.cli.command_run import router_for
from airflow_provider_mesh.cli.options import config_of
from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common.errors import MeshError


def notify_test(context: typer.Context, event: Annotated[str, typer.Argument()] = "run_failure") -> None:
    """Send a sample of an event to each target, and say which failed."""
    config = config_of(context)
    if config.alerts.is_empty:
        raise MeshError("the config has no notification_targets.")
    deliveries = router_for(config).test(event, config.title)
    for number, delivery in enumerate(deliveries, 1):
        say(f"{number}. {delivery.target}: {delivery.error or 'sent'}", "failure" if delivery.error else "success")
    raise typer.Exit(any(delivery.error for delivery in deliveries))
