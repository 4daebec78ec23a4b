"""The views that an environment publishes, and the names among them that belong to someone else."""

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.time.spans import ALWAYS
from airflow_provider_mesh.core.planning.staleness import RowChanges, mark_readers
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Run, TableState
from airflow_provider_mesh.core.state.resolver import SchemaResolver


def views_of(graph: ModelGraph, *, include_unmodified: bool) -> list[str]:
    """Returns the models that have a view in the graph's environment."""
    prod = graph.state.published(PROD)
    shows_all = include_unmodified or graph.environment == PROD
    shown = [name for name, snapshot in graph.snapshots.items() if shows_all or snapshot != prod.get(name)]
    return sorted(name for name in shown if graph.model(name).kind.has_relation)


def taken_names(graph: ModelGraph, schemas: SchemaResolver, views: list[str]) -> dict[str, str]:
    """Returns TABLE or VIEW for each of these models whose view's name belongs to something that we did not create."""
    environment = graph.state.environment(graph.environment)
    ours = {*environment.views, *environment.switching}
    keys = {name: names.published(name, graph.environment) for name in views if name not in ours}
    existing = schemas.existing(keys.values())
    return {name: existing[key] for name, key in keys.items() if key in existing}


def start_from_others_tables(graph: ModelGraph, schemas: SchemaResolver, run: Run) -> None:
    """Has each model with history start from the rows of the table whose name it takes over.

    What a preview, or a take-over that failed, has put into its own table gives way to them.
    """
    for name in taken_names(graph, schemas, views_of(graph, include_unmodified=run.include_unmodified)):
        model, version = graph.model(name), graph.version(name)
        if model.has_history and not version.was_live:
            graph.state.update_version(name, version.id, copy_of=names.published(name, run.environment))
            graph.amend(name, lambda _: TableState())
            mark_readers(graph.state, version, model, RowChanges(written=(ALWAYS,), rewritten=(ALWAYS,)))
