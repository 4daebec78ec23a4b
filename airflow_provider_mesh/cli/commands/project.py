"""The commands that describe a project."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from airflow_provider_mesh.cli.options import End, ExecutionTime, Start, config_of, now_or
from airflow_provider_mesh.cli.output import say
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.moments import read_window


def info(context: typer.Context) -> None:
    """Describe the project, and try the connection to its warehouse."""
    from airflow_provider_mesh.core import api

    config = config_of(context)
    project = api.load_project(config)
    kinds = Counter(model.kind.name for model in project.models.values())
    say(f"Project: {config.title} in {config.root}")
    say(f"Models: {kinds.total()}" + "".join(f"\n  {kind}: {count}" for kind, count in sorted(kinds.items())))
    say(f"Audits: {sum(len(model.audits) for model in project.models.values())}")
    with api.open_session(config, read_only=True) as session:
        state_format = api.stored_format(session.store.warehouse)
        holder = session.store.warehouse
        where = f", in {holder.address}" if holder is not session.warehouse else ""
        planned = [name for name, environment in session.state.environments.within("").items() if environment.revision]
        say(f"Warehouse: {session.warehouse.address}" + (f", by gateway {config.gateway}" if config.gateway else ""))
    say(f"State: format {state_format}{where}" if state_format else "State: none yet")
    say(f"Environments: {', '.join(sorted(planned)) or 'none'}")
    project.require_sound()


def render(
    context: typer.Context,
    model: str,
    start: Start = None,
    end: End = None,
    execution_time: ExecutionTime = None,
    dialect: Annotated[str, typer.Option(help="By default the warehouse's.")] = "",
) -> None:
    """Print a model's query with its macros expanded."""
    from airflow_provider_mesh.core import api

    config, now = config_of(context), now_or(execution_time)
    project = api.load_project(config)
    with api.open_session(config, read_only=True) as session:
        say(api.render(project, session.warehouse, model, read_window(start, end, now), now, dialect))


def dag(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="Draw the graph into this HTML file.")] = None,
    select_model: Annotated[list[str] | None, typer.Option(help="Show only these models.")] = None,
) -> None:
    """Show which model reads which."""
    from airflow_provider_mesh.core import api

    project = api.load_project(config_of(context))
    project.require_sound()
    parents = api.dependencies(project, select_model or ())
    if not file:
        say("\n".join(f"{name} <- {', '.join(reads)}" if reads else name for name, reads in parents.items()))
        return
    try:
        file.write_text(api.as_page(parents), encoding="utf-8")
    except OSError as error:
        raise MeshError(f"cannot write {file}: {error.strerror}.") from None
    say(f"Wrote {file}.")


def create_external_models(
    context: typer.Context,
    strict: Annotated[bool, typer.Option("--strict", help="Write nothing if a table cannot be read.")] = False,
) -> None:
    """Write the columns of the tables that the project reads into external_models.yaml."""
    from airflow_provider_mesh.core import api

    config = config_of(context)
    project = api.load_project(config)
    project.require_sound()
    with api.open_session(config, read_only=True) as session:
        declarations = api.declare_sources(project, session.warehouse)
    for name, why in declarations.unreadable.items():
        say(f"cannot read {name}: {why}", "warning")
    if strict and declarations.unreadable:
        raise MeshError(f"{declarations.path} was not written.")
    if declarations.described:
        api.write_declarations(project, declarations)
    say(f"Described {len(declarations.described)} table(s) in {declarations.path}.")
