"""The diagnostics that come from binding queries against the warehouse."""

from collections.abc import Iterator
from dataclasses import replace

from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.rules import Level
from airflow_provider_mesh.core.checks.types.binder import QueryBinder
from airflow_provider_mesh.core.checks.types.drift import drift
from airflow_provider_mesh.core.checks.types.explain import diagnose, explained
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Snapshots


def check_types(binder: QueryBinder, live: Snapshots, levels: Levels) -> Iterator[Diagnostic]:
    """Yields the errors of the queries that did not bind, and the drift of those that did."""
    yield from _diagnosed(binder.errors, binder.graph, levels)
    for name in binder.found:
        if name in live:
            yield from levels.apply(drift(binder, name, live[name]), binder.graph.model(name))


def tentative_warnings(binder: QueryBinder, levels: Levels) -> Iterator[Diagnostic]:
    """Yields a warning for each query that does not bind now, but may once statements or Python models have run."""
    for diagnostic in _diagnosed(binder.tentative_errors, binder.graph, levels):
        hint = f"This is no mistake if a statement or a Python model makes it first. {diagnostic.hint}"
        yield replace(diagnostic, level=Level.WARNING, hint=hint.strip())


def _diagnosed(errors: dict[str, MeshError], graph: ModelGraph, levels: Levels) -> Iterator[Diagnostic]:
    for name, error in errors.items():
        yield from levels.apply([diagnose(error, graph.model(name), graph.snapshots)], graph.model(name))


def explain_failure(binder: QueryBinder, name: str, error: Exception) -> Exception:
    """Returns the error of a failed build with a code, a line and a hint, if it is about the model's SQL."""
    graph = binder.graph
    if name not in graph.snapshots or explained(error, graph.model(name)) is error:
        return error
    # A build's own error may not say where in the query it is.
    again = binder.bind((), unchanged=[name]).errors.get(name)
    return explained(again if again and str(again) == str(error) else error, graph.model(name), graph.snapshots)
