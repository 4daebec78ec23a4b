"""One project's state, for reading: what was planned, what ran, and what is published."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.state.memory import Records
from airflow_provider_mesh.core.state.records import (
    BatchRecord,
    DagRuns,
    Environment,
    LastBuild,
    Run,
    Snapshots,
    TableState,
    Version,
)

T = TypeVar("T")
LATEST_APPLY = "latest apply"


class StateView:
    """Reads the state, whether that is in a warehouse or in memory. `tables` has the records of each of `TABLES`."""

    def __init__(self, project: str, tables: Mapping[str, Records[Any]]) -> None:
        self.project, self.tables = project, tables
        self.definitions: Records[Model] = tables["definitions"]
        self.files: Records[str] = tables["files"]
        self.snapshot_sets: Records[Snapshots] = tables["lineups"]
        self.environments: Records[Environment] = tables["environments"]
        self.runs: Records[Run] = tables["runs"]
        self.notes: Records[str] = tables["notes"]
        self.versions: Records[Version] = tables["versions"]
        self.table_states: Records[TableState] = tables["ledgers"]
        self.readers: Records[str] = tables["readers"]
        self.batches: Records[BatchRecord] = tables["batches"]
        self.last_builds: Records[LastBuild] = tables["last_builds"]

    def model(self, definition: str) -> Model:
        """Returns the model that has this digest."""
        return _present(self.definitions.get("", definition), "definition", definition)

    def file(self, name: str) -> bytes:
        """Returns the content of a stored file, such as a seed, by its digest."""
        return zlib.decompress(base64.b64decode(_present(self.files.get("", name), "file", name)))

    def snapshots(self, snapshots_id: str) -> Snapshots:
        """Returns a stored set of snapshots. An empty id gives none."""
        return _present(self.snapshot_sets.get("", snapshots_id), "snapshots", snapshots_id) if snapshots_id else {}

    def environment(self, name: str) -> Environment:
        """Returns an environment's record. One that was never planned has revision 0."""
        return self.environments.get("", name) or Environment(name=name)

    def published(self, environment: str) -> Snapshots:
        """Returns the snapshots that an environment shows."""
        return self.snapshots(self.environment(environment).snapshots_id)

    def runs_of(self, environment: str) -> list[Run]:
        """Returns an environment's runs, the latest first."""
        runs = [run for run in self.runs.within("").values() if run.environment == environment]
        return sorted(runs, key=lambda run: -run.created_at)

    def unfinished_apply(self, environment: str) -> Run | None:
        """Returns the latest plan that a person has applied, if it is not published and still could be."""
        run = self.runs.get("", self.notes.get(environment, LATEST_APPLY) or "")
        is_open = run and not self.is_superseded(run) and run.snapshots_id != self.environment(environment).snapshots_id
        return run if is_open else None

    def runs_beside(self, run: Run) -> DagRuns:
        """Returns what is noted of the runs of this run's DAG. Nothing is for the command line."""
        return msgspec.json.decode(self.notes.get(run.environment, runs_note(run)) or "{}", type=DagRuns)

    def is_superseded(self, run: Run) -> bool:
        """Tells whether another plan has changed the run's environment, or its DAG has since planned other files."""
        environment = self.environment(run.environment)
        if environment.revision != run.revision:
            return True
        if not run.files or run.snapshots_id == environment.snapshots_id:
            return False
        return self.notes.get(run.environment, files_note(run)) not in (None, digest(run.files))

    def version(self, model: str, version: str) -> Version:
        """Returns a version's record. Raises if it is gone."""
        return _present(self.versions.get(model, version), "version", f"{model} {version}")

    def readers_of(self, table: str) -> list[Version]:
        """Returns the versions, published or not, whose rows are computed from a physical table or a source."""
        found = (self.versions.get(model, reader) for reader, model in self.readers.within(table).items())
        return [reader for reader in found if reader]

    def table_state(self, model: str, version: str) -> TableState:
        """Returns the state of a version's table, which is empty until that is built."""
        return self.table_states.get(model, version) or TableState()


def files_note(run: Run) -> str:
    """Returns the name of the note that holds the digest of the files which the run's DAG last planned."""
    return f"files of {run.dag}"


def runs_note(run: Run) -> str:
    """Returns the name of the note that holds the `DagRuns` of the run's DAG."""
    return f"runs of {run.dag}"


def _present(record: T | None, kind: str, name: str) -> T:
    if record is None:
        raise MeshError(f"the state no longer has the {kind} {name}. Plan again.")
    return record
