"""The commands that look after environments and the state."""

from typing import Annotated

import typer

from airflow_provider_mesh.cli.command_run import writing_session
from airflow_provider_mesh.cli.options import config_of, environment_of, now_or
from airflow_provider_mesh.cli.output import say, show_table
from airflow_provider_mesh.core.common.time.spans import instant


def environments(context: typer.Context) -> None:
    """List the environments."""
    from airflow_provider_mesh.core import api

    with api.open_session(config_of(context), read_only=True) as session:
        stored = session.state.environments.within("")
    rows = []
    for _, environment in sorted(stored.items()):
        if environment.revision:
            promoted, note = instant(environment.promoted_at), "invalidated" if environment.invalidated else ""
            rows.append((environment.name, len(environment.views), f"{promoted:%Y-%m-%d %H:%M}", note))
    show_table(("environment", "views", "last promoted (UTC)", ""), rows)


def invalidate(
    context: typer.Context,
    environment: str,
    sync: Annotated[bool, typer.Option("--sync", "-s", help="Run the janitor now.")] = False,
) -> None:
    """Give up an environment. The janitor then drops its views."""
    from airflow_provider_mesh.core import api

    config = config_of(context)
    with writing_session(config) as session:
        api.janitor.invalidate(session, name := environment_of(config, environment))
        if sync:
            api.janitor.sweep(session, now_or(None), drop_history=False)
    say(f"{name} is invalidated.")


def janitor(
    context: typer.Context,
    ignore_ttl: Annotated[bool, typer.Option("--ignore-ttl", help="Do not wait out the grace period.")] = False,
    drop_history: Annotated[
        bool, typer.Option("--drop-history", help="Also drop history that cannot be rebuilt.")
    ] = False,
) -> None:
    """Drop the tables that no environment has used for a week, and the views of invalidated environments."""
    from airflow_provider_mesh.core import api

    with writing_session(config_of(context)) as session:
        result = api.janitor.sweep(session, now_or(None), drop_history=drop_history, ignore_ttl=ignore_ttl)
    for key in result.dropped:
        say(f"dropped {key}")
    for key in result.kept:
        say(f"kept {key}: it holds history that cannot be rebuilt. --drop-history drops it.", "warning")
    for key, why in result.stuck.items():
        say(f"cannot drop {key}: {why}", "failure")
    say(f"{len(result.dropped)} dropped.")
    raise typer.Exit(bool(result.stuck))


def migrate(context: typer.Context) -> None:
    """Bring the state to this release's format."""
    from airflow_provider_mesh.core import api

    with writing_session(config_of(context)) as session:
        say(f"The state in {session.store.warehouse.address} has format {api.stored_format(session.store.warehouse)}.")
