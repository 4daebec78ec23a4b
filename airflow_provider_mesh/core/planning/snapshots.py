"""Chooses the snapshots that a run is to have."""

from collections.abc import Iterable
from typing import NamedTuple

from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD, Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.planning.changes import Category
from airflow_provider_mesh.core.planning.request import Deploy, Request, Rollback
from airflow_provider_mesh.core.planning.versions import Change, Effect, Versioner
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Environment, Snapshots
from airflow_provider_mesh.core.state.resolver import SchemaResolver
from airflow_provider_mesh.core.state.state import State


class Choice(NamedTuple):
    """A run's snapshots, with how they differ from the environment's."""

    snapshots: Snapshots
    changes: list[Change]
    effects: dict[str, Effect]


def choose_snapshots(
    state: State, schemas: SchemaResolver, request: Request, project: Project | None, environment: Environment
) -> Choice:
    """Returns the files' snapshots for a deploy, the earlier ones for a rollback, or else the published ones."""
    base = state.snapshots(environment.snapshots_id)
    if isinstance(request.change, Rollback):
        return _previous_snapshots(state, environment)
    if request.change is None:
        return Choice(ModelGraph.published(state, environment.name).snapshots, [], {})
    assert project is not None, "a deploy needs the project"
    versioner = Versioner(state, schemas, request, _definitions(state, request, request.change, project, environment))
    snapshots = versioner.snapshots
    changes = [change for change in versioner.changes if snapshots[change.model] != base.get(change.model)]
    prod = state.published(PROD)
    listed = {change.model for change in changes}
    unlisted = [name for name in snapshots if name in base and name not in listed]
    reverted = [name for name in unlisted if snapshots[name].fingerprint != base[name].fingerprint]
    changes += [Change(name, "indirect", Category.NON_BREAKING) for name in reverted]
    changes += [Change(name, "removed", Category.BREAKING) for name in sorted((base or prod).keys() - snapshots.keys())]
    if not (changes or base or request.include_unmodified or request.policy is Policy.AUTOMATIC):
        if environment.name == PROD:
            raise MeshError("the project has no models. Add a .sql file under models/.")
        raise MeshError(
            f"nothing differs from prod, so {environment.name} would be empty. Edit, or add --include-unmodified."
        )
    return Choice(snapshots, changes, versioner.effects)


def _previous_snapshots(state: State, environment: Environment) -> Choice:
    if not environment.previous:
        raise MeshError(f"{environment.name} has no earlier promotion to go back to.")
    base, previous = state.snapshots(environment.snapshots_id), state.snapshots(environment.previous)
    if gone := [name for name, snapshot in previous.items() if not state.versions.get(name, snapshot.version)]:
        raise MeshError(f"the janitor has dropped the earlier table of {gone[0]}. Revert the files and plan instead.")
    changes = [Change(name, "removed", Category.BREAKING) for name in sorted(base.keys() - previous.keys())]
    effects = {}
    for name, snapshot in previous.items():
        if name not in base:
            changes.append(Change(name, "added", Category.BREAKING))
        elif snapshot.version != base[name].version:
            changes.append(Change(name, "direct", Category.BREAKING))
            effects[name] = Effect.OTHER_ROWS
        elif snapshot.definition != base[name].definition:
            is_forward = snapshot.fingerprint != base[name].fingerprint
            changes.append(Change(name, "direct", Category.FORWARD_ONLY if is_forward else Category.METADATA))
            effects[name] = Effect.NEW_FROM_NOW_ON if is_forward else Effect.NONE
        elif snapshot.fingerprint != base[name].fingerprint and state.model(snapshot.definition).forward_only:
            effects[name] = Effect.NEW_FROM_NOW_ON
    return Choice(previous, changes, effects)


def _definitions(
    state: State, request: Request, deploy: Deploy, project: Project, environment: Environment
) -> dict[str, str]:
    """Returns the definition that each model is to have: its file's, or the one that is published."""
    base = state.snapshots(environment.snapshots_id) or state.published(PROD)
    published = {name: snapshot.definition for name, snapshot in base.items()}
    taken: Iterable[str] = project.models
    definitions: dict[str, str] = {}
    if request.policy is Policy.AUTOMATIC:
        # Only a file that changed since this DAG last applied it, so that a hotfix from the command line stays.
        applied = environment.applied.get(request.dag, {}) if environment.snapshots_id else {}
        definitions = published
        taken = [name for name, model in project.models.items() if digest(model) != applied.get(name)]
    elif deploy.take:
        models = {name: state.model(definition) for name, definition in published.items()} | project.models
        named = selectors.choose(deploy.take, (), models)
        needed = reach({name: model.parents for name, model in project.models.items()}, named) - published.keys()
        definitions = {name: definition for name, definition in published.items() if name not in named}
        taken = (named | needed) & project.models.keys()
    return definitions | state.put_models((project.models[name] for name in taken), project.files.read_file)
