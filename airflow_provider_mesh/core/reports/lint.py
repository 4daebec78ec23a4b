"""All the diagnostics of a project's files, without planning anything."""

from collections.abc import Collection

from airflow_provider_mesh.core.checks import linter
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.types.binder import QueryBinder, changed_since
from airflow_provider_mesh.core.checks.types.typecheck import check_types, tentative_warnings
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
    graph = _graph_of_files(session, project, now)
    needed = reach(graph.parents, set(chosen) & graph.snapshots.keys())
    changed = needed & set(changed_since(live, graph.snapshots))
    binder = QueryBinder(graph, session.schemas, session.config, now).bind(changed, unchanged=chosen)
    found = [
        *linter.unknown_rules(project, chosen, levels),
        *check_types(binder, live, levels),
        *tentative_warnings(binder, levels),
        *linter.lint(project, chosen, levels),
    ]
    return sorted(
        (finding for finding in found if finding.model in chosen), key=lambda finding: (finding.at, finding.rule.code)
    )


def _graph_of_files(session: Session, project: Project, now: int) -> ModelGraph:
    """Returns the graph that prod would have with these files, less the models below one that does not load."""
    session.store.preload()
    state = State(session.state)
    children = reverse({name: model.parents for name, model in project.models.items()})
    sound = [project.models[name] for name in project.models.keys() - reach(children, project.problems)]
    definitions = state.put_models(sound, project.files.read_file)
    snapshots = Versioner(state, session.schemas, Request(run_id="", now=now), definitions).snapshots
    return ModelGraph(state, snapshots, PROD)
