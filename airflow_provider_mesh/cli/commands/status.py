"""`mesh status`."""

from typing import Annotated

import msgspec
import typer

from airflow_provider_mesh.cli.options import EnvironmentName, ExecutionTime, config_of, environment_of, now_or
from airflow_provider_mesh.cli.output import say, show_table
from airflow_provider_mesh.core.common.time.spans import describe, instant


def status(
    context: typer.Context,
    environment: EnvironmentName = None,
    execution_time: ExecutionTime = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
    show_sample: Annotated[bool, typer.Option("--show-sample", help="Show rows that failed an audit.")] = False,
) -> None:
    """Show for each model whether it is complete, pending or behind, with its gaps and held batches."""
    from airflow_provider_mesh.core import api

    config = config_of(context)
    name = environment_of(config, environment)
    with api.open_session(config, environment=name, read_only=True) as session:
        session.store.preload()
        if not (models := api.status(session.state, name, now_or(execution_time))):
            api.ModelGraph.published(session.state, name)  # Raises if the environment was never planned.
    if as_json:
        say(msgspec.json.format(msgspec.json.encode(models).decode()))
        return
    until = {entry.model: f"{instant(entry.loaded_until):%Y-%m-%d %H:%M}" for entry in models if entry.loaded_until}
    rows = [(entry.model, entry.state, until.get(entry.model, ""), describe(entry.gaps)) for entry in models]
    show_table(("model", "state", "loaded up to (UTC)", "gaps"), rows)
    for entry in models:
        if entry.waits_for:
            say(f"{entry.model} waits for {entry.waits_for}.", "warning")
        for held in filter(None, (entry.held, entry.held_change)):
            subject = entry.model if held.of_published_version else f"the new version of {entry.model}"
            interval = f" [{held.span}]" if held.span else ""
            say(f"held: {subject}{interval}: {'; '.join(map(str, held.results))}", "warning")
            for sample in (result.sample for result in held.results if show_sample and result.sample):
                show_table(list(sample[0]), [tuple(row.values()) for row in sample])
