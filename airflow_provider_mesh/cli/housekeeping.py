"""The commands that look after environments, state and alerts."""

from typing import Annotated

import typer

from airflow_provider_mesh.cli.app import app, config_of, environment_of, now_or
from airflow_provider_mesh.cli.output import say, show_table

notify = typer.Typer(no_args_is_help=True, help="Try the notification targets.")
app.add_typer(notify, name="notify")


@app.command()
def environments(context: typer.Context) -> None:
    """List the environments."""
    from airflow_provider_mesh.core.common.time.spans import instant
    from airflow_provider_mesh.core.execution.session import open_session

    with open_session(config_of(context), read_only=True) as session:
        found = [one for _, one in sorted(session.state.environments.within("").items()) if one.revision]
    rows = [
        (one.name, len(one.views), f"{instant(one.promoted_at):%Y-%m-%d %H:%M}", "invalidated" * one.invalidated)
        for one in found
    ]
    show_table(("environment", "views", "last promoted (UTC)", ""), rows)


@app.command()
def invalidate(
    context: typer.Context,
    environment: str,
    sync: Annotated[bool, typer.Option("--sync", "-s", help="Run the janitor now.")] = False,
) -> None:
    """Give up an environment. The janitor then drops its views."""
    from airflow_provider_mesh.cli.work import writing
    from airflow_provider_mesh.core.execution import janitor as sweeper

    config = config_of(context)
    with writing(config) as session:
        sweeper.invalidate(session, name := environment_of(config, environment))
        if sync:
            sweeper.sweep(session, now_or(None), drop_history=False)
    say(f"{name} is invalidated.")


@app.command()
def janitor(
    context: typer.Context,
    ignore_ttl: Annotated[bool, typer.Option("--ignore-ttl", help="Do not wait out the grace period.")] = False,
    drop_history: Annotated[
        bool, typer.Option("--drop-history", help="Also drop history that cannot be rebuilt.")
    ] = False,
) -> None:
    """Drop the tables that no environment has used for a week, and the views of invalidated environments."""
    from airflow_provider_mesh.cli.work import writing
    from airflow_provider_mesh.core.execution.janitor import sweep

    with writing(config_of(context)) as session:
        result = sweep(session, now_or(None), drop_history=drop_history, ignore_ttl=ignore_ttl)
    for key in result.dropped:
        say(f"dropped {key}")
    for key in result.kept:
        say(f"kept {key}: it holds history that cannot be rebuilt. --drop-history drops it.", "warning")
    for key, why in result.stuck.items():
        say(f"cannot drop {key}: {why}", "failure")
    say(f"{len(result.dropped)} dropped.")
    raise typer.Exit(bool(result.stuck))


@app.command()
def migrate(context: typer.Context) -> None:
    """Bring the state to this release's format."""
    from airflow_provider_mesh.cli.work import writing
    from airflow_provider_mesh.core.state.migrations import stored_format

    with writing(config_of(context)) as session:
        say(f"The state in {session.warehouse.address} has format {stored_format(session.warehouse)}.")


@notify.command("test")
def notify_test(context: typer.Context, event: Annotated[str, typer.Argument()] = "run_failure") -> None:
    """Send a sample of an event to each target, and say which failed."""
    from airflow_provider_mesh.cli.work import alert_folder
    from airflow_provider_mesh.core.alerts.router import Router
    from airflow_provider_mesh.core.alerts.store import FileMemory
    from airflow_provider_mesh.core.common.errors import MeshError

    config = config_of(context)
    if config.alerts.is_empty:
        raise MeshError("the config has no notification_targets.")
    deliveries = Router(config.alerts, FileMemory(alert_folder(config)), personal=True).test(event, config.title)
    for number, delivery in enumerate(deliveries, 1):
        say(f"{number}. {delivery.target}: {delivery.error or 'sent'}", "failure" if delivery.error else "success")
    raise typer.Exit(any(delivery.error for delivery in deliveries))
