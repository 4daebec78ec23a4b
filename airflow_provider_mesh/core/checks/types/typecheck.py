"""The diagnostics that come from binding queries against the warehouse."""

from collections.abc import Iterator
from dataclasses import replace

from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.rules import Level
from airflow_provider_mesh.core.checks.types.binder import QueryBinder
from airflow_provider_mesh.core.checks.types.drift import drift
from airflow_provider_mesh.core.checks.types.explain import diagnose, explained
from airflow_provider_mesh.core.state.records import Snapshots


def check_types(binder: QueryBinder, live: Snapshots, levels: Levels) -> Iterator[Diagnostic]:
    for name, error in binder.errors.items():
        yield from levels.apply(
            [diagnose(error, binder.graph.model(name), binder.graph.snapshots)], binder.graph.model(name)
        )
    for name in binder.found:
        if name in live:
            yield from levels.apply(drift(binder, name, live[name]), binder.graph.model(name))


def explain_failure(binder: QueryBinder, name: str, error: Exception) -> Exception:
    """What made a running model fail, as a diagnostic if it is one."""
    graph = binder.graph
    if name not in graph.snapshots or explained(error, graph.model(name)) is error:
        return error
    # A build's own error may not say where in the query it is.
    again = binder.bind((), unchanged=[name]).errors.get(name)
    return explained(again if again and str(again) == str(error) else error, graph.model(name), graph.snapshots)


def warnings(binder: QueryBinder, levels: Levels) -> Iterator[Diagnostic]:
    """What does not bind today, but may once the project's statements or Python models have run."""
    for name, error in binder.warnings.items():
        for found in levels.apply(
            [diagnose(error, binder.graph.model(name), binder.graph.snapshots)], binder.graph.model(name)
        ):
            hint = f"This is no mistake if a statement or a Python model makes it first. {found.hint}"
            yield replace(found, level=Level.WARNING, hint=hint.strip())
