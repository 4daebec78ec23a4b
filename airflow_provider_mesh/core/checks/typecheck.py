"""The diagnostics that come from binding queries against the warehouse."""

from collections.abc import Iterator
from dataclasses import replace

from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.checks.binder import diagnose, explained
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.drift import drift
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.rules import Level
from airflow_provider_mesh.core.planning.shapes import Shapes
from airflow_provider_mesh.core.state.records import Lineup


def check_types(shapes: Shapes, live: Lineup, levels: Levels) -> Iterator[Diagnostic]:
    for name, error in shapes.errors.items():
        yield from levels.weigh([diagnose(error, shapes.model(name), shapes.lineup)], shapes.model(name))
    for name, columns in shapes.found.items():
        if name in live:
            yield from levels.weigh(drift(shapes, name, live[name], columns), shapes.model(name))


def explain_failure(catalog: Catalog, name: str, error: Exception, now: int) -> Exception:
    """What made a running model fail, as a diagnostic if it is one."""
    if name not in catalog.lineup or explained(error, catalog.model(name)) is error:
        return error
    # A build's own error may not say where in the query it is.
    again = Shapes(catalog, now).bind((), unchanged=[name]).errors.get(name)
    return explained(again if again and str(again) == str(error) else error, catalog.model(name), catalog.lineup)


def doubts(shapes: Shapes, levels: Levels) -> Iterator[Diagnostic]:
    """What does not bind today, but may once the project's statements or Python models have run."""
    for name, error in shapes.doubts.items():
        for found in levels.weigh([diagnose(error, shapes.model(name), shapes.lineup)], shapes.model(name)):
            hint = f"This is no mistake if a statement or a Python model makes it first. {found.hint}"
            yield replace(found, level=Level.WARNING, hint=hint.strip())
