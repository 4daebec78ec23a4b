"""Changes to the state. They stay in memory until a `Store` commits them."""

import base64
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.memory import Edits, Key, Watched
from airflow_provider_mesh.core.state.records import (
    TABLES,
    BatchRecord,
    DagRuns,
    Environment,
    Input,
    LastBuild,
    Run,
    Snapshots,
    TableState,
    Version,
    snapshots_id,
)
from airflow_provider_mesh.core.state.view import LATEST_APPLY, StateView, files_note, runs_note

StateChanges = dict[str, dict[Key, Any]]
"""The records to write, by table. None deletes one."""


class State(StateView):
    """A view of the state with changes laid over it. With no view beneath, it is a whole state in memory."""

    definitions: Edits[Model]
    files: Edits[str]
    snapshot_sets: Edits[Snapshots]
    environments: Edits[Environment]
    runs: Edits[Run]
    notes: Edits[str]
    versions: Edits[Version]
    table_states: Edits[TableState]
    readers: Edits[str]
    batches: Edits[BatchRecord]
    last_builds: Edits[LastBuild]

    def __init__(self, base: StateView | None = None) -> None:
        self.edits = {table: Edits(base.tables[table] if base else None) for table in TABLES}
        super().__init__(base.project if base else "", self.edits)

    @property
    def changes(self) -> StateChanges:
        """Every record that was put."""
        return {table: changes for table, edits in self.edits.items() if (changes := edits.changes())}

    def merge(self, changes: StateChanges) -> None:
        """Puts all of these records."""
        for table, records in changes.items():
            for key, record in records.items():
                self.edits[table].put(*key, record)

    def put_models(self, models: Iterable[Model], read_file: Callable[[str], bytes]) -> dict[str, str]:
        """Stores models with the files that they need. Returns each one's definition."""
        by_definition = {digest(model): model for model in models}
        stored = {name for _, name in self.definitions.keys() | self.files.keys()} if by_definition else set()
        for definition, model in by_definition.items():
            if definition not in stored:
                self.definitions.put("", definition, model)
            for file in set(model.files.values()) - stored:
                self.files.put("", file, base64.b64encode(zlib.compress(read_file(file), 1)).decode())
                stored.add(file)
        return {model.name: definition for definition, model in by_definition.items()}

    def put_snapshots(self, snapshots: Snapshots) -> str:
        """Stores a set of snapshots, and returns its id."""
        if ("", name := snapshots_id(snapshots)) not in self.snapshot_sets.keys():  # noqa: SIM118
            self.snapshot_sets.put("", name, dict(sorted(snapshots.items())))
        return name

    def put_run(self, run: Run) -> None:
        """Stores a run, and notes it as the latest of its DAG or of the plans that people applied."""
        self.runs.put("", run.id, run)
        self.note_apply(run)
        if run.files:
            self.notes.put(run.environment, files_note(run), digest(run.files))
        if run.dag:
            noted = self.runs_beside(run)
            furthest = max(filter(None, [run, self.runs.get("", noted.furthest)]), key=lambda run: run.due_until)
            still_open = tuple(dict.fromkeys([*noted.open, run.id]))
            self.note_runs(run, DagRuns(latest=run.id, furthest=furthest.id, open=still_open))

    def note_runs(self, run: Run, noted: DagRuns) -> None:
        """Replaces what is noted of the runs of this run's DAG."""
        self.notes.put(run.environment, runs_note(run), msgspec.json.encode(noted).decode())

    def note_apply(self, run: Run) -> None:
        """Notes a plan that a person has applied as its environment's latest. It replaces any earlier one."""
        if run.is_apply:
            self.notes.put(run.environment, LATEST_APPLY, run.id)

    def update_version(self, model: str, version: str, **changes: Any) -> None:
        """Changes fields of a version's record."""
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

    def forget_version(self, version: Version) -> None:
        """Deletes a version's record, the state of its table, and its entries as a reader."""
        self.set_upstream(version, {})
        self.set_sources(version, ())
        self.versions.put(version.model, version.id, None)
        self.table_states.put(version.model, version.id, None)

    def amend(self, model: str, version: str, change: Callable[[TableState], TableState]) -> None:
        """Changes the state of a version's table."""
        if (changed := change(old := self.table_state(model, version))) != old:
            self.table_states.put(model, version, changed)


class WatchedState(StateView):
    """A view that remembers what was read through it."""

    def __init__(self, base: StateView) -> None:
        self._watched = {
            name: Watched(base.tables[name], by_content=table.by_content) for name, table in TABLES.items()
        }
        super().__init__(base.project, self._watched)

    def holds_in(self, state: StateView) -> bool:
        """Tells whether all that was read is the same in that state."""
        return all(watched.holds_in(state.tables[name]) for name, watched in self._watched.items())
