"""Exports enough of an environment's state for the Models page to show it and plan on it, with no warehouse."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.state.format_1 import OldTableState
from airflow_provider_mesh.core.state.records import (
    Environment,
    LastBuild,
    Run,
    Snapshot,
    Snapshots,
    TableState,
    Version,
)
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.view import StateView
from airflow_provider_mesh.core.warehouse.base import WarehouseError


class ExportedDefinitions(Struct, kw_only=True):
    """The large part of the export, which changes only with a deploy."""

    snapshot_sets: dict[str, Snapshots] = field(name="lineups")
    models: dict[str, Model]
    versions: list[Version]
    columns: dict[str, dict[str, str]]


class Progress(Struct, kw_only=True):
    """The small part of the export, which changes with each batch."""

    environments: list[Environment]
    table_states: dict[str, dict[str, OldTableState]] = field(name="ledgers")
    """By model and version."""


def export_definitions(context: RunContext) -> ExportedDefinitions:
    """Returns the snapshots, definitions, versions and columns of the run's models, without their variables."""
    graph = context.graph
    state, snapshots = graph.state, list(_all_snapshots(graph))
    versions = {(name, snapshot.version): state.version(name, snapshot.version) for name, snapshot in snapshots}
    used = {snapshot.definition for _, snapshot in snapshots} | {version.definition for version in versions.values()}
    return ExportedDefinitions(
        snapshot_sets={name: state.snapshots(name) for name in _snapshot_sets(graph)},
        models={name: replace(state.model(name), variables={}) for name in sorted(used)},
        versions=list(versions.values()),
        columns={name: _columns(context, name) for name in graph.live if graph.includes(name)},
    )


def export_progress(context: RunContext) -> Progress:
    """Returns the environments and the table states, with sample rows only if alerts may include them."""
    graph = context.graph
    table_states: dict[str, dict[str, Any]] = {}
    shows_rows = context.session.config.alerts.include_rows
    for name, snapshot in _all_snapshots(graph):
        table = graph.state.table_state(name, snapshot.version)
        table_states.setdefault(name, {})[snapshot.version] = _without_rows(table, keep_samples=shows_rows)
    environments = [replace(environment, applied={}, used_at=0) for environment in _environments(graph)]
    return Progress(environments=environments, table_states=table_states)


def restore(definitions: ExportedDefinitions, progress: Progress, run: Run) -> StateView:
    """Returns the exported records as a state in memory."""
    state = State()
    state.runs.put("", run.id, run)
    for name, snapshots in definitions.snapshot_sets.items():
        state.snapshot_sets.put("", name, snapshots)
    for name, model in definitions.models.items():
        state.definitions.put("", name, model)
    for environment in progress.environments:
        state.environments.put("", environment.name, environment)
    shown = {snapshot.version: snapshot.fingerprint for snapshot in state.published(run.environment).values()}
    for version in definitions.versions:
        # What a query reads cannot be worked out here, so each version is taken as it was last analysed.
        state.versions.put(version.model, version.id, replace(version, analysed=shown.get(version.id, "")))
        state.set_upstream(version, version.upstream)
        if table := progress.table_states.get(version.model, {}).get(version.id):
            state.table_states.put(version.model, version.id, table.upgraded(run.environment))
    return state


def _environments(graph: StartedRun) -> list[Environment]:
    return [graph.state.environment(name) for name in dict.fromkeys([graph.environment, PROD])]


def _snapshot_sets(graph: StartedRun) -> list[str]:
    """Returns the ids of the snapshots that the run planned, that are published, and that prod has."""
    published = [environment.snapshots_id for environment in _environments(graph)]
    return list(dict.fromkeys(filter(None, [graph.run.snapshots_id, *published])))


def _all_snapshots(graph: StartedRun) -> Iterator[tuple[str, Snapshot]]:
    for snapshots_id in _snapshot_sets(graph):
        yield from graph.state.snapshots(snapshots_id).items()


def _columns(context: RunContext, name: str) -> dict[str, str]:
    model = context.graph.model(name)
    try:
        return context.warehouse.columns(context.graph.table(name)) if model.kind.has_relation else model.columns
    except WarehouseError:
        return model.columns


def _without_rows(table: TableState, *, keep_samples: bool) -> TableState:
    def bare(results: tuple[AuditResult, ...]) -> tuple[AuditResult, ...]:
        return tuple(replace(result, digests=(), sample=result.sample if keep_samples else ()) for result in results)

    return replace(
        table,
        holds=tuple(replace(hold, results=bare(hold.results)) for hold in table.holds),
        failing=bare(table.failing),
        accepted=tuple(replace(acceptance, digests=()) for acceptance in table.accepted),
    )


class RunState(Struct, kw_only=True):
    """A run, with the progress, the last builds and the withheld changes that it left."""

    run: Run
    progress: Progress
    last_builds: dict[str, LastBuild] = field(name="journal")
    withheld: dict[str, str]
