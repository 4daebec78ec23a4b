"""Enough of an environment's state to tell its status and to forecast a run, far from the warehouse."""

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


class Definitions(Struct, kw_only=True):
    """The large part, which changes only with a deploy."""

    snapshot_sets: dict[str, Snapshots] = field(name="lineups")
    models: dict[str, Model]
    versions: list[Version]
    columns: dict[str, dict[str, str]]


class Progress(Struct, kw_only=True):
    """The small part, which changes with each batch."""

    environments: list[Environment]
    table_states: dict[str, dict[str, OldTableState]] = field(name="ledgers")
    """By model and version."""


def export_definitions(context: RunContext) -> Definitions:
    graph = context.graph
    state, snapshots = graph.state, list(_all_snapshots(graph))
    versions = {(name, one.version): state.version(name, one.version) for name, one in snapshots}
    used = {one.definition for _, one in snapshots} | {one.definition for one in versions.values()}
    return Definitions(
        snapshot_sets={name: state.snapshots(name) for name in _snapshot_sets(graph)},
        models={name: replace(state.model(name), variables={}) for name in sorted(used)},
        versions=list(versions.values()),
        columns={name: _columns(context, name) for name in graph.live if graph.includes(name)},
    )


def export_progress(context: RunContext) -> Progress:
    graph = context.graph
    table_states: dict[str, dict[str, Any]] = {}
    shows_rows = context.session.config.alerts.include_rows
    for name, snapshot in _all_snapshots(graph):
        table = graph.state.table_state(name, snapshot.version)
        table_states.setdefault(name, {})[snapshot.version] = _without_rows(table, keep_samples=shows_rows)
    return Progress(
        environments=[replace(one, applied={}, used_at=0) for one in _environments(graph)], table_states=table_states
    )


def restore(definitions: Definitions, progress: Progress, run: Run) -> StateView:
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
    """What the run planned, what is published, and what prod has."""
    return list(
        dict.fromkeys(filter(None, [graph.run.snapshots_id, *(one.snapshots_id for one in _environments(graph))]))
    )


def _all_snapshots(graph: StartedRun) -> Iterator[tuple[str, Snapshot]]:
    for snapshots in _snapshot_sets(graph):
        yield from graph.state.snapshots(snapshots).items()


def _columns(context: RunContext, name: str) -> dict[str, str]:
    model = context.graph.model(name)
    try:
        return context.warehouse.columns(context.graph.table(name)) if model.kind.has_relation else model.columns
    except WarehouseError:
        return model.columns


def _without_rows(table: TableState, *, keep_samples: bool) -> TableState:
    def bare(results: tuple[AuditResult, ...]) -> tuple[AuditResult, ...]:
        return tuple(replace(each, digests=(), sample=each.sample if keep_samples else ()) for each in results)

    return replace(
        table,
        holds=tuple(replace(hold, results=bare(hold.results)) for hold in table.holds),
        failing=bare(table.failing),
        accepted=tuple(replace(acceptance, digests=()) for acceptance in table.accepted),
    )


class RunState(Struct, kw_only=True):
    """How a run left things: the part that changes with each run."""

    run: Run
    progress: Progress
    last_builds: dict[str, LastBuild] = field(name="journal")
    withheld: dict[str, str]
