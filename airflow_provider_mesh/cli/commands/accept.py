"""`mesh accept` and `mesh withdraw`."""

import typer

from airflow_provider_mesh.cli.command_run import CommandRun, writing_session
from airflow_provider_mesh.cli.options import EnvironmentName, Threads, config_of, environment_of, user_name
from airflow_provider_mesh.cli.output import say


def accept(context: typer.Context, model: str, environment: EnvironmentName = None, threads: Threads = None) -> None:
    """Publish a model's held batch as it is."""
    from airflow_provider_mesh.core import api

    config = config_of(context, threads)
    command = CommandRun(config, environment_of(config, environment))
    with command.session() as session:
        with session.store.update():
            accepted = api.accept_latest(session.state, command.environment, model, user_name())
            runs = api.resumed_runs(session, accepted.values(), command.run_id)
        for name, held in accepted.items():
            say(f"Accepted {name} as it is: {'; '.join(map(str, held.results))}")
        for run_id, changes in runs.items():
            if changes:
                say(f"Going on with the change to {', '.join(changes)}.")
            command.resume(session, run_id)


def withdraw(context: typer.Context, model: str, environment: EnvironmentName = None) -> None:
    """Give up a backfill that is held because its source has expired, and keep the stored rows."""
    from airflow_provider_mesh.core import api

    config = config_of(context)
    with writing_session(config) as session:
        with session.store.update() as state:
            kept = api.withdraw(
                api.ModelGraph.published(state, environment_of(config, environment)), model, user_name()
            )
        for name in kept:
            say(f"{name} keeps its rows. The next run goes on from there.")
