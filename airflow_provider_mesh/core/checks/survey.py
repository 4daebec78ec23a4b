"""All the diagnostics of a project's files, without planning anything."""

from collections.abc import Collection

from airflow_provider_mesh.core import graph, names
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.linter import lint, unknown_rules
from airflow_provider_mesh.core.checks.typecheck import check_types, doubts
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.planning.shapes import Shapes, changed_since
from airflow_provider_mesh.core.planning.versions import Versioner
from airflow_provider_mesh.core.project.loader import Project
from airflow_provider_mesh.core.session import Session


def survey(session: Session, project: Project, chosen: Collection[str], now: int) -> list[Diagnostic]:
    """The session is read-only: what this puts into its state is never committed."""
    levels, live = Levels(session.config), session.state.published(names.PROD)
    catalog = _as_it_would_be(session, project, now)
    needed = graph.reach(catalog.parents, set(chosen) & catalog.lineup.keys())
    shapes = Shapes(catalog, now).bind(needed & set(changed_since(live, catalog.lineup)), unchanged=chosen)
    found = [
        *unknown_rules(project, chosen, levels),
        *check_types(shapes, live, levels),
        *doubts(shapes, levels),
        *lint(project, chosen, levels),
    ]
    return sorted((one for one in found if one.model in chosen), key=lambda one: (one.at, one.rule.code))


def _as_it_would_be(session: Session, project: Project, now: int) -> Catalog:
    """Without the models below one that does not load, of which nothing can be known."""
    state = session.state
    state.read_models()
    children = graph.reverse({name: model.parents for name, model in project.models.items()})
    sound = [project.models[name] for name in project.models.keys() - graph.reach(children, project.problems)]
    definitions = state.put_models(sound, project.library.read_file)
    return Catalog(session, Versioner(session, Request(run_id="", now=now), definitions).lineup, names.PROD)
