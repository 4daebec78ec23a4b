"""`mesh status`."""

from typing import Annotated

import msgspec
import typer

from airflow_provider_mesh.cli.options import Environment, ExecutionTime, config_of, environment_of, now_or
from airflow_provider_mesh.cli.output import say, show_table
from airflow_provider_mesh.core.common.time.spans import describe, instant


def status(
    context: typer.Context,
    environment: Environment = None,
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
            api.ModelGraph.published(session.state, name)
    if as_json:
        say(msgspec.json.format(msgspec.json.encode(models).decode()))
        return
    until = {one.model: f"{instant(one.loaded_until):%Y-%m-%d %H:%M}" for one in models if one.loaded_until}
    rows = [(one.model, one.state, until.get(one.model, ""), describe(one.gaps)) for one in models]
    show_table(("model", "state", "loaded up to (UTC)", "gaps"), rows)
    for one in models:
        if one.waits_for:
            say(f"{one.model} waits for {one.waits_for}.", "warning")
        for held in filter(None, (one.held, one.held_change)):
            subject = one.model if held.of_published_version else f"the new version of {one.model}"
            say(
                f"held: {subject}{f' [{held.span}]' if held.span else ''}: {'; '.join(map(str, held.results))}",
                "warning",
            )
            for sample in (result.sample for result in held.results if show_sample and result.sample):
                show_table(list(sample[0]), [tuple(row.values()) for row in sample])
