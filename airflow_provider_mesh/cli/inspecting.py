"""The commands that leave the environments as they are."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from airflow_provider_mesh.cli.app import (
    End,
    Environment,
    ExecutionTime,
    Start,
    app,
    config_of,
    environment_of,
    now_or,
)
from airflow_provider_mesh.cli.output import say, show_table
from airflow_provider_mesh.core.common.errors import MeshError


@app.command()
def info(context: typer.Context) -> None:
    """Describe the project, and try the connection to its warehouse."""
    from airflow_provider_mesh.core.execution.session import open_session
    from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project
    from airflow_provider_mesh.core.state.migrations import stored_format

    config = config_of(context)
    project = load_project(config)
    kinds = Counter(model.kind.name for model in project.models.values())
    say(f"Project: {config.title} in {config.root}")
    say(f"Models: {kinds.total()}" + "".join(f"\n  {kind}: {count}" for kind, count in sorted(kinds.items())))
    say(f"Audits: {sum(len(model.audits) for model in project.models.values())}")
    with open_session(config, read_only=True) as session:
        found, environments = stored_format(session.warehouse), session.state.environments.within("")
        say(f"Warehouse: {session.warehouse.address}" + (f", by gateway {config.gateway}" if config.gateway else ""))
    say(f"State: format {found}" if found else "State: none yet")
    say(f"Environments: {', '.join(sorted(name for name, one in environments.items() if one.revision)) or 'none'}")
    project.require_sound()


@app.command()
def status(
    context: typer.Context,
    environment: Environment = None,
    execution_time: ExecutionTime = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
    show_sample: Annotated[bool, typer.Option("--show-sample", help="Show rows that failed an audit.")] = False,
) -> None:
    """Show for each model whether it is complete, pending or behind, with its gaps and held batches."""
    import msgspec

    from airflow_provider_mesh.core.common.time.spans import describe, instant
    from airflow_provider_mesh.core.execution.session import open_session
    from airflow_provider_mesh.core.reports.status import status
    from airflow_provider_mesh.core.state.model_graph import ModelGraph

    config = config_of(context)
    name = environment_of(config, environment)
    with open_session(config, environment=name, read_only=True) as session:
        if not (models := status(session, name, now_or(execution_time))):
            ModelGraph.published(session, name)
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


@app.command()
def render(
    context: typer.Context,
    model: str,
    start: Start = None,
    end: End = None,
    execution_time: ExecutionTime = None,
    dialect: Annotated[str, typer.Option(help="By default the warehouse's.")] = "",
) -> None:
    """Print a model's query with its macros expanded."""
    from airflow_provider_mesh.core.common.time.moments import read_window
    from airflow_provider_mesh.core.execution.session import open_session
    from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project
    from airflow_provider_mesh.core.reports.render import render

    config, now = config_of(context), now_or(execution_time)
    project = load_project(config)
    with open_session(config, read_only=True) as session:
        say(render(project, session.warehouse, model, read_window(start, end, now), now, dialect))


@app.command()
def dag(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="Draw the graph into this HTML file.")] = None,
    select_model: Annotated[list[str] | None, typer.Option(help="Show only these models.")] = None,
) -> None:
    """Show which model reads which."""
    from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project
    from airflow_provider_mesh.core.reports.dependencies import as_page, lineage

    project = load_project(config_of(context))
    project.require_sound()
    parents = lineage(project, select_model or ())
    if not file:
        say("\n".join(f"{name} <- {', '.join(reads)}" if reads else name for name, reads in parents.items()))
        return
    try:
        file.write_text(as_page(parents), encoding="utf-8")
    except OSError as error:
        raise MeshError(f"cannot write {file}: {error.strerror}.") from None
    say(f"Wrote {file}.")


@app.command("create_external_models")
def create_external_models(
    context: typer.Context,
    strict: Annotated[bool, typer.Option("--strict", help="Write nothing if a table cannot be read.")] = False,
) -> None:
    """Write the columns of the tables that the project reads into external_models.yaml."""
    from airflow_provider_mesh.core.execution.session import open_session
    from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project
    from airflow_provider_mesh.core.reports.external_models import declare_sources, write_declarations

    config = config_of(context)
    project = load_project(config)
    project.require_sound()
    with open_session(config, read_only=True) as session:
        found = declare_sources(project, session.warehouse)
    for name, why in found.unreadable.items():
        say(f"cannot read {name}: {why}", "warning")
    if strict and found.unreadable:
        raise MeshError(f"{found.path} was not written.")
    if found.described:
        write_declarations(project, found)
    say(f"Described {len(found.described)} table(s) in {found.path}.")


@app.command()
def fetchdf(context: typer.Context, sql: str) -> None:
    """Run SQL in the warehouse, and print its rows."""
    from airflow_provider_mesh.cli.work import writing

    with writing(config_of(context)) as session:
        header, rows = session.warehouse.fetch_text(sql)
    if header:
        show_table(header, rows)
