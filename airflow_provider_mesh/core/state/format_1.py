"""Turns a project's records of format 1 into today's."""

from collections import Counter
from typing import TypeVar

import msgspec
from msgspec.structs import asdict, replace

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.graph import traverse
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.batches import batches_of, record_batch
from airflow_provider_mesh.core.state.memory import Key
from airflow_provider_mesh.core.state.records import (
    Acceptance,
    BatchTotals,
    HeldBatch,
    Input,
    LastBuild,
    Read,
    Run,
    Snapshots,
    Table,
    TableState,
)
from airflow_provider_mesh.core.state.state import State, StateChanges
from airflow_provider_mesh.core.state.store import Store
from airflow_provider_mesh.core.state.tables import Cache, SqlRecords

T = TypeVar("T")

# Format 1 did not record how a parent is read. This stands in until the next plan analyses the query.
_EVERY_EARLIER_INTERVAL = (Read(how="by_time", back=None),)


class OldTableState(TableState, frozen=True, kw_only=True):
    """A table's state in format 1 or later. The Models page's Variables hold these too."""

    hold: HeldBatch | None = None

    def upgraded(self, environment: str) -> TableState:
        """Returns it in today's format. `environment` is the one that has tried the held batch."""
        fields = asdict(self)
        if hold := fields.pop("hold"):
            fields["holds"] = (replace(hold, environments=(environment,)),)
        return TableState(**fields)


class _Step(BatchTotals, frozen=True, kw_only=True):
    attempt: int = 0


def upgrade(store: Store) -> StateChanges:
    """Returns the records to write, for the caller to commit or only to read."""

    def old_records(table: str, record: type[T]) -> dict[Key, T]:
        return SqlRecords[T](store.warehouse, store.project, table, Table(record), Cache()).all()

    store.preload()
    state = State(store.state)
    _steps_to_batches(state, old_records("steps", _Step))
    _journals_to_last_builds(state)
    _note_announced(state)
    for (model, version), old in old_records("ledgers", OldTableState).items():
        run = old.hold and state.runs.get("", old.hold.run)
        accepted = tuple(_tied_to(old.hold, acceptance) for acceptance in old.accepted)
        table = replace(old.upgraded(run.environment if run else PROD), accepted=accepted)
        record = state.versions.get(model, version)
        state.table_states.put(model, version, table.under(state.model(record.definition)) if record else table)
    environments = sorted(state.environments.within("").values(), key=lambda environment: environment.name != PROD)
    runs = sorted(state.runs.within("").values(), key=lambda run: -run.created_at)
    for run in reversed(runs):
        if run.snapshots_id != run.base:
            kept = _with_kept_tables(run, state.snapshots(run.base), state.snapshots(run.snapshots_id))
            upgraded = replace(kept if run.environment == PROD else run, is_apply=not run.dag)
            state.runs.put("", run.id, upgraded)
            state.note_apply(upgraded)
    # A version may be in several sets of snapshots. The first of them says best what it was built from.
    ids = [environment.snapshots_id for environment in environments] + [run.snapshots_id for run in runs]
    for snapshots_id in dict.fromkeys(ids + [environment.previous for environment in environments]):
        _note_upstream(state, state.snapshots(snapshots_id))
    return state.changes


def _steps_to_batches(state: State, steps: dict[Key, _Step]) -> None:
    """Turns each step, a running total, into batches. Its rows and seconds go with its first span."""
    for (run_id, model), step in steps.items():
        if run := state.runs.get("", run_id):
            snapshot = state.snapshots(run.snapshots_id).get(model) or state.published(run.environment).get(model)
            for position, span in enumerate(step.built if snapshot else ()):
                rows, seconds = (0, 0.0) if position else (step.rows, step.seconds)
                version = snapshot.version if snapshot else ""
                record_batch(
                    state, run, model, version, span, "committed", attempt=step.attempt, rows=rows, seconds=seconds
                )


def _journals_to_last_builds(state: State) -> None:
    for (environment, name), note in state.notes.all().items():
        if name.startswith(prefix := "journal of "):
            for model, last in msgspec.json.decode(note, type=dict[str, LastBuild]).items():
                state.last_builds.put(f"{environment}/{name.removeprefix(prefix)}", model, last)
            state.notes.put(environment, name, None)


def _note_announced(state: State) -> None:
    """Notes the batches that have had their asset events: those of a model whose last build is that run's, or later."""
    for run in state.runs.within("").values():
        builds, batches = state.last_builds.within(f"{run.environment}/{run.dag}"), batches_of(state, run)
        announced = Counter(
            names.physical(batch.model, batch.version)
            for batch in batches
            if (last := builds.get(batch.model)) and (last.run == run.id or last.at > run.created_at)
        )
        if announced:
            state.runs.put("", run.id, replace(run, announced=dict(announced)))


def _with_kept_tables(run: Run, base: Snapshots, snapshots: Snapshots) -> Run:
    """Defers the tables of prod that an unfinished deploy changes, so that they stay as they are until it ends."""
    kept = [name for name in sorted(base.keys() & snapshots.keys()) if base[name].version == snapshots[name].version]
    changed = tuple(name for name in kept if base[name].fingerprint != snapshots[name].fingerprint)
    return replace(run, deferred=changed, forward={name: tuple(snapshots) for name in changed})


def _tied_to(hold: HeldBatch | None, acceptance: Acceptance) -> Acceptance:
    """Ties an acceptance, which used to last for good, to the held batch. If that has been let in, it is spent."""
    for result in hold.results if hold and hold.span == acceptance.span else ():
        if result.key == acceptance.key:
            return replace(acceptance, rows=result.rows, cannot_run=bool(result.error))
    return replace(acceptance, spent=True)


def _note_upstream(state: State, snapshots: Snapshots) -> None:
    stored = {name for name, snapshot in snapshots.items() if state.model(snapshot.definition).kind.stores_rows}
    for name, snapshot in snapshots.items():
        version = state.versions.get(name, snapshot.version)
        if version and not version.upstream:
            above = traverse(lambda parent: () if parent in stored else snapshots[parent].reads, snapshot.reads)
            inputs = {
                parent: Input(version=snapshots[parent].version, reads=_EVERY_EARLIER_INTERVAL)
                for parent in sorted(above & stored)
            }
            state.set_upstream(version, inputs)
            models = {model: state.model(snapshots[model].definition) for model in (name, *above)}
            read = {table for reader in (name, *above - stored) for table in models[reader].parents}
            ours = {parent for parent in above if not models[parent].kind.is_external}
            state.set_sources(version, tuple(sorted(read - ours - {name})) if name in stored else ())
