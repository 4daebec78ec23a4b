"""Enough of an environment's state to tell its status and to forecast a run, far from the warehouse."""

from collections.abc import Iterator
from typing import cast

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.state.records import Environment, Run, Snapshot, Snapshots, TableState, Version
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.warehouse import Warehouse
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
    table_states: dict[str, dict[str, TableState]] = field(name="ledgers")
    """By model and version."""


def copy_definitions(job: RunContext) -> Definitions:
    state, snapshots = job.state, list(_all_snapshots(job))
    state.read_models()
    versions = {(name, one.version): state.version(name, one.version) for name, one in snapshots}
    used = {one.definition for _, one in snapshots} | {one.definition for one in versions.values()}
    return Definitions(
        snapshot_sets={name: state.snapshots(name) for name in _snapshot_sets(job)},
        models={name: replace(state.model(name), variables={}) for name in sorted(used)},
        versions=list(versions.values()),
        columns={name: _columns(job, name) for name in job.live if job.includes(name)},
    )


def copy_progress(job: RunContext) -> Progress:
    table_states: dict[str, dict[str, TableState]] = {}
    job.state.table_states.all()
    shows_rows = job.session.config.alerts.include_rows
    for name, snapshot in _all_snapshots(job):
        table = job.state.table_state(name, snapshot.version)
        table_states.setdefault(name, {})[snapshot.version] = _without_rows(table, keep_samples=shows_rows)
    return Progress(
        environments=[replace(one, applied={}, used_at=0) for one in _environments(job)], table_states=table_states
    )


class _Unsaved(State):
    def reserve(self) -> None:
        """There is nobody to keep out."""


class Replica(Session):
    """A session with no warehouse. What is put into its state goes nowhere."""

    def __init__(self, definitions: Definitions, progress: Progress, run: Run) -> None:
        self.warehouse = cast(Warehouse, None)
        self.state = state = _Unsaved(self.warehouse, "", exists=False)
        state.runs.put("", run.id, run)
        for name, snapshots in definitions.snapshot_sets.items():
            state.snapshot_sets.put("", name, snapshots)
        for name, model in definitions.models.items():
            state.definitions.put("", name, model)
        shown = next(found.snapshots_id for found in progress.environments if found.name == run.environment)
        stamps = {
            snapshot.version: snapshot.fingerprint for snapshot in definitions.snapshot_sets.get(shown, {}).values()
        }
        for version in definitions.versions:
            # What a query reads cannot be worked out here, so each version is taken as it was last analysed.
            state.versions.put(version.model, version.id, replace(version, analysed=stamps.get(version.id, "")))
            state.set_upstream(version, version.upstream)
            state.table_states.put(
                version.model, version.id, progress.table_states.get(version.model, {}).get(version.id)
            )
        for environment in progress.environments:
            state.environments.put("", environment.name, environment)


def _environments(job: RunContext) -> list[Environment]:
    return [job.state.environment(name) for name in dict.fromkeys([job.environment, PROD])]


def _snapshot_sets(job: RunContext) -> list[str]:
    """What the run planned, what is published, and what prod has."""
    return list(dict.fromkeys(filter(None, [job.run.snapshots_id, *(one.snapshots_id for one in _environments(job))])))


def _all_snapshots(job: RunContext) -> Iterator[tuple[str, Snapshot]]:
    for snapshots in _snapshot_sets(job):
        yield from job.state.snapshots(snapshots).items()


def _columns(job: RunContext, name: str) -> dict[str, str]:
    model = job.model(name)
    try:
        return job.warehouse.columns(job.table(name)) if model.kind.has_relation else model.columns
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
