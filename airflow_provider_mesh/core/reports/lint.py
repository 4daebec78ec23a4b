"""All the diagnostics of a project's files, without planning anything."""

from collections.abc import Collection

from airflow_provider_mesh.core.checks import linter
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.types.binder import QueryBinder, changed_since
from airflow_provider_mesh.core.checks.types.typecheck import check_types, warnings
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.planning.versions import Versioner
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.state import State


def lint(session: Session, project: Project, chosen: Collection[str], now: int) -> list[Diagnostic]:
    """Returns the diagnostics of the chosen models, in the order of their files and lines."""
    levels, live = Levels(session.config), session.state.published(PROD)
    graph = _as_it_would_be(session, project, now)
    needed = reach(graph.parents, set(chosen) & graph.snapshots.keys())
    binder = QueryBinder(graph, session.schemas, session.config, now).bind(
        needed & set(changed_since(live, graph.snapshots)), unchanged=chosen
    )
    found = [
        *linter.unknown_rules(project, chosen, levels),
        *check_types(binder, live, levels),
        *warnings(binder, levels),
        *linter.lint(project, chosen, levels),
    ]
    return sorted((one for one in found if one.model in chosen), key=lambda one: (one.at, one.rule.code))


def _as_it_would_be(session: Session, project: Project, now: int) -> ModelGraph:
    """Without the models below one that does not load, of which nothing can be known."""
    session.store.preload()
    state = State(session.state)
    children = reverse({name: model.parents for name, model in project.models.items()})
    sound = [project.models[name] for name in project.models.keys() - reach(children, project.problems)]
    definitions = state.put_models(sound, project.files.read_file)
    return ModelGraph(
        state, Versioner(state, session.schemas, Request(run_id="", now=now), definitions).snapshots, PROD
    )
