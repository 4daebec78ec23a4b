"""Enough of an environment's state to tell its status and to forecast a run, far from the warehouse."""

from collections.abc import Iterator
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core import names
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Binding, Environment, Ledger, Lineup, Run, Verdict, Version
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.warehouse import Warehouse
from airflow_provider_mesh.core.warehouse.base import WarehouseError


class Definitions(Struct, kw_only=True):
    """The large part, which changes only with a deploy."""

    lineups: dict[str, Lineup]
    models: dict[str, Model]
    versions: list[Version]
    columns: dict[str, dict[str, str]]


class Progress(Struct, kw_only=True):
    """The small part, which changes with each batch."""

    environments: list[Environment]
    ledgers: dict[str, dict[str, Ledger]]
    """By model and version."""


def copy_definitions(job: Job) -> Definitions:
    state, bindings = job.state, list(_bindings(job))
    state.read_models()
    versions = {(name, one.version): state.version(name, one.version) for name, one in bindings}
    used = {one.definition for _, one in bindings} | {one.definition for one in versions.values()}
    return Definitions(
        lineups={name: state.lineup(name) for name in _lineups(job)},
        models={name: replace(state.model(name), variables={}) for name in sorted(used)},
        versions=list(versions.values()),
        columns={name: _columns(job, name) for name in job.live if job.includes(name)},
    )


def copy_progress(job: Job) -> Progress:
    ledgers: dict[str, dict[str, Ledger]] = {}
    job.state.ledgers.all()
    shows_rows = job.session.config.alerts.include_rows
    for name, binding in _bindings(job):
        ledger = job.state.ledger(name, binding.version)
        ledgers.setdefault(name, {})[binding.version] = _without_rows(ledger, keep_samples=shows_rows)
    return Progress(environments=[replace(one, applied={}, used_at=0) for one in _environments(job)], ledgers=ledgers)


class _Unsaved(State):
    def reserve(self) -> None:
        """There is nobody to keep out."""


class Replica(Session):
    """A session with no warehouse. What is put into its state goes nowhere."""

    def __init__(self, definitions: Definitions, progress: Progress, run: Run) -> None:
        self.warehouse = cast(Warehouse, None)
        self.state = state = _Unsaved(self.warehouse, "", exists=False)
        state.runs.put("", run.id, run)
        for name, lineup in definitions.lineups.items():
            state.lineups.put("", name, lineup)
        for name, model in definitions.models.items():
            state.definitions.put("", name, model)
        shown = next(found.lineup for found in progress.environments if found.name == run.environment)
        stamps = {binding.version: binding.stamp for binding in definitions.lineups.get(shown, {}).values()}
        for version in definitions.versions:
            # What a query reads cannot be worked out here, so each version is taken as it was last analysed.
            state.versions.put(version.model, version.id, replace(version, analysed=stamps.get(version.id, "")))
            state.set_upstream(version, version.upstream)
            state.ledgers.put(version.model, version.id, progress.ledgers.get(version.model, {}).get(version.id))
        for environment in progress.environments:
            state.environments.put("", environment.name, environment)


def _environments(job: Job) -> list[Environment]:
    return [job.state.environment(name) for name in dict.fromkeys([job.environment, names.PROD])]


def _lineups(job: Job) -> list[str]:
    """What the run planned, what is published, and what prod has."""
    return list(dict.fromkeys(filter(None, [job.run.lineup, *(one.lineup for one in _environments(job))])))


def _bindings(job: Job) -> Iterator[tuple[str, Binding]]:
    for lineup in _lineups(job):
        yield from job.state.lineup(lineup).items()


def _columns(job: Job, name: str) -> dict[str, str]:
    model = job.model(name)
    try:
        return job.warehouse.columns(job.table(name)) if model.kind.has_relation else model.columns
    except WarehouseError:
        return model.columns


def _without_rows(ledger: Ledger, *, keep_samples: bool) -> Ledger:
    def bare(verdicts: tuple[Verdict, ...]) -> tuple[Verdict, ...]:
        return tuple(replace(each, digests=(), sample=each.sample if keep_samples else ()) for each in verdicts)

    return replace(
        ledger,
        holds=tuple(replace(hold, verdicts=bare(hold.verdicts)) for hold in ledger.holds),
        failing=bare(ledger.failing),
        accepted=tuple(replace(acceptance, digests=()) for acceptance in ledger.accepted),
    )
