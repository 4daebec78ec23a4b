"""Keeps a project away from the state of another that goes by the same name."""

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD, Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.state.state import State

_FOLDER = "folder"


def require_own_state(state: State, request: Request, project: Project) -> None:
    """Raises if the project shares no model with those stored under its name, as it is then likely another one."""
    folder = digest(str(project.config.root))
    environment = state.environment(request.environment)
    if not environment.snapshots_id:
        environment = state.environment(PROD)

    def built(definitions: dict[str, str]) -> set[str]:
        stored = (state.definitions.get("", definition) for definition in definitions.values())
        return {model.name for model in stored if model and model.kind.has_relation}

    own = project.models.keys() | project.problems.keys()
    snapshots = state.snapshots(environment.snapshots_id)
    published = built({name: snapshot.definition for name, snapshot in snapshots.items()})
    groups = []
    if request.policy is Policy.MANUAL:
        # Earlier releases let the DAGs of two such projects publish into one environment.
        groups = [built(files) & published for files in environment.applied.values()]
    is_same_folder = state.notes.get("", _FOLDER) == folder
    if not (is_same_folder or request.dag in environment.applied):
        groups.append(published)
    is_mixed = bool(published & own) and len(environment.applied) > 1
    for theirs in groups:
        if theirs and not theirs & own and (is_mixed or not is_same_folder) and "*" not in request.allow_destructive:
            raise MeshError(
                f"the project '{state.project}' in this warehouse has {', '.join(sorted(theirs)[:3])}"
                f"{' and more' if len(theirs) > 3 else ''}, and this folder has none of them, so it looks like another "
                "project. Nothing was changed. Give it a name of its own in its config: `project: NAME`. If it is "
                "the same project with every model renamed, run: mesh plan --allow-destructive-model '*'"
            )
    if request.environment == PROD and not is_same_folder:
        state.notes.put("", _FOLDER, folder)
