"""One project's state: what was planned, what ran, and what is published."""

import base64
import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.records import (
    Environment,
    Input,
    Run,
    Snapshot,
    Snapshots,
    Step,
    TableState,
    Version,
)
from airflow_provider_mesh.core.state.store import Collection, Store
from airflow_provider_mesh.core.warehouse import Warehouse

T = TypeVar("T")

_LATEST_APPLY = "latest apply"


class State(Store):
    def __init__(self, warehouse: Warehouse, project: str, *, exists: bool = True) -> None:
        super().__init__(warehouse, project, exists=exists)
        self.definitions = Collection(self, "definitions", Model, by_content=True)
        self.files = Collection(self, "files", str, by_content=True)
        self.snapshot_sets = Collection(self, "lineups", dict[str, Snapshot], by_content=True)
        self.environments = Collection(self, "environments", Environment)
        self.runs = Collection(self, "runs", Run)
        self.notes = Collection(self, "notes", str)
        # These two are scoped by model and named by version; steps are scoped by run and named by model.
        self.versions = Collection(self, "versions", Version)
        self.table_states = Collection(self, "ledgers", TableState)
        self.steps = Collection(self, "steps", Step)
        # Scoped by the table that is read, and named by the reader's version. Each holds the reader's model.
        self.readers = Collection(self, "readers", str)
        self._has_definitions = False

    def forget(self) -> None:
        super().forget()
        self._has_definitions = False

    def read_models(self) -> None:
        """A few queries now, in place of a few for each model."""
        for collection in (self.versions, self.table_states, self.readers):
            collection.all()
        if not self._has_definitions:
            self.definitions.all()
            self._has_definitions = True

    def model(self, definition: str) -> Model:
        return _present(self.definitions.get("", definition), "definition", definition)

    def put_models(self, models: Iterable[Model], read_file: Callable[[str], bytes]) -> dict[str, str]:
        """Stores them with the files that they need. Returns each one's definition."""
        definitions, stored = {}, {name for _, name in self.files.keys()}  # noqa: SIM118
        for model in models:
            definitions[model.name] = digest(model)
            self.definitions.put("", definitions[model.name], model)
            for file in set(model.files.values()) - stored:
                self.files.put("", file, base64.b64encode(zlib.compress(read_file(file), 1)).decode())
                stored.add(file)
        return definitions

    def file(self, name: str) -> bytes:
        return zlib.decompress(base64.b64decode(_present(self.files.get("", name), "file", name)))

    def snapshots(self, name: str) -> Snapshots:
        return _present(self.snapshot_sets.get("", name), "lineup", name) if name else {}

    def put_snapshots(self, snapshots: Snapshots) -> str:
        name = digest(ordered := dict(sorted(snapshots.items())))
        if self.snapshot_sets.get("", name) is None:
            self.snapshot_sets.put("", name, ordered)
        return name

    def environment(self, name: str) -> Environment:
        """One that was never planned has revision 0."""
        return self.environments.get("", name) or Environment(name=name)

    def views_of_other_projects(self, environment: str) -> dict[str, str]:
        """The project that publishes each."""
        others = self.environments.in_all_projects("", environment).items()
        return {view: project for project, found in others if project != self.project for view in found.views}

    def published(self, environment: str) -> Snapshots:
        return self.snapshots(self.environment(environment).snapshots_id)

    def runs_of(self, environment: str) -> list[Run]:
        """The latest first."""
        runs = [run for run in self.runs.within("").values() if run.environment == environment]
        return sorted(runs, key=lambda run: -run.created_at)

    def put_run(self, run: Run) -> None:
        self.runs.put("", run.id, run)
        self.note_apply(run)
        if run.files:
            self.notes.put(run.environment, _files_note(run), digest(run.files))

    def note_apply(self, run: Run) -> None:
        """Of the plans that people apply to an environment, a later one takes the place of the earlier."""
        if run.is_apply:
            self.notes.put(run.environment, _LATEST_APPLY, run.id)

    def unfinished_apply(self, environment: str) -> Run | None:
        """The latest plan that a person has applied, if it has failed and could still be published."""
        run = self.runs.get("", self.notes.get(environment, _LATEST_APPLY) or "")
        is_open = run and not self.is_superseded(run) and run.snapshots_id != self.environment(environment).snapshots_id
        return run if is_open else None

    def is_superseded(self, run: Run) -> bool:
        """Another plan has changed the environment, or the run's DAG has since planned other files."""
        environment = self.environment(run.environment)
        if environment.revision != run.revision:
            return True
        if not run.files or run.snapshots_id == environment.snapshots_id:
            return False
        return self.notes.get(run.environment, _files_note(run)) not in (None, digest(run.files))

    def version(self, model: str, version: str) -> Version:
        return _present(self.versions.get(model, version), "version", f"{model} {version}")

    def update_version(self, model: str, version: str, **changes: Any) -> None:
        self.reserve()
        self.versions.put(model, version, replace(self.version(model, version), **changes))

    def set_upstream(self, version: Version, upstream: dict[str, Input]) -> None:
        """Records which tables a version reads, so that each finds it among its readers."""
        for inputs, reader in ((version.upstream, None), (upstream, version.model)):
            for parent, read in inputs.items():
                self.readers.put(names.physical(parent, read.version), version.id, reader)
        self.update_version(version.model, version.id, upstream=upstream)

    def set_sources(self, version: Version, sources: tuple[str, ...]) -> None:
        """Records which sources a version reads, so that it is found among their readers."""
        for tables, reader in ((version.sources, None), (sources, version.model)):
            for table in tables:
                self.readers.put(table, version.id, reader)
        self.update_version(version.model, version.id, sources=sources)

    def readers_of(self, table: str) -> list[Version]:
        """The versions, in any environment or none, whose rows are computed from a version's table or a source."""
        found = (self.versions.get(model, reader) for reader, model in self.readers.within(table).items())
        return [reader for reader in found if reader]

    def forget_version(self, version: Version) -> None:
        self.set_upstream(version, {})
        self.set_sources(version, ())
        self.versions.put(version.model, version.id, None)
        self.table_states.put(version.model, version.id, None)

    def table_state(self, model: str, version: str) -> TableState:
        return self.table_states.get(model, version) or TableState()

    def amend(self, model: str, version: str, change: Callable[[TableState], TableState]) -> None:
        self.reserve()
        self.table_states.put(model, version, change(self.table_state(model, version)))


def _files_note(run: Run) -> str:
    return f"files of {run.dag}"


def _present(record: T | None, kind: str, name: str) -> T:
    if record is None:
        raise MeshError(f"the state no longer has the {kind} {name}. Plan again.")
    return record
