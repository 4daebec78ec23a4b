"""The state in a warehouse: its locks, and the commit of changes to it."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import msgspec

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.state.memory import Edits, Key
from airflow_provider_mesh.core.state.records import TABLES, Environment
from airflow_provider_mesh.core.state.state import State, StateChanges
from airflow_provider_mesh.core.state.tables import Cache, SqlRecords, state_table
from airflow_provider_mesh.core.state.view import StateView
from airflow_provider_mesh.core.warehouse.base import Warehouse, WarehouseError

_PARKED = ("", "parked changes")
_OF_MODELS = ("versions", "ledgers", "readers", "environments")


class _Process:
    """What the stores of one process's threads share."""

    def __init__(self) -> None:
        self.caches: dict[str, Cache[Any]] = {name: Cache() for name in TABLES}
        self.lock = threading.Lock()
        self.commits, self.has_parked = 0, False
        self.written_in: dict[tuple[str, Key], int] = {}
        """The number of the commit that last wrote each record."""


class Store:
    """Reads and commits a project's state on one connection. Its `state` takes changes only inside `update`."""

    def __init__(
        self, warehouse: Warehouse, project: str, *, absent: Collection[str] = (), first: "Store | None" = None
    ) -> None:
        """`absent` names the tables that do not exist yet. `first` is the store of the process's first connection."""
        self.warehouse, self.project = warehouse, project
        self._process: _Process = first._process if first else _Process()
        self._seen, self._is_locked = self._process.commits, False
        self._tables = {
            name: SqlRecords(
                warehouse,
                project,
                name,
                table,
                # Each lock on a server clears the cache, which must not happen under another thread.
                self._process.caches[name] if warehouse.is_embedded or table.by_content or not first else Cache(),
            )
            for name, table in TABLES.items()
            if name not in absent
        }
        self.state = State(StateView(project, {name: self._tables.get(name) or Edits() for name in TABLES}))
        self._has_definitions = False
        self._allow_edits(False)

    def preload(self) -> None:
        """Reads the records of all models: a few queries now, in place of a few for each model."""
        for name in _OF_MODELS if self._has_definitions else (*_OF_MODELS, "definitions"):
            self.state.tables[name].all()
        self._has_definitions = True

    def refresh(self) -> None:
        """Forgets what other processes may have changed since it was read."""
        self._seen = self._process.commits
        if not self.warehouse.is_embedded:
            for name, table in self._tables.items():
                table.cache.clear(keep_records=TABLES[name].by_content)

    @contextmanager
    def lock(self, name: str, *, reading: Iterable[str] = ()) -> Iterator[None]:
        """Keeps other processes from writing a model or an environment, and from rewriting the models that it reads."""
        with ExitStack() as locks:
            if not self.warehouse.is_embedded:
                for other in sorted(reading):
                    locks.enter_context(self.warehouse.lock(other, shared=True))
                locks.enter_context(self.warehouse.lock(name))
            self.refresh()
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps everyone else from writing the project's state, so that what is read stays true."""
        if self._is_locked:
            yield
            return
        with self._process.lock if self.warehouse.is_embedded else self.lock(f"the state of {self.project}"):
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    @contextmanager
    def update(self) -> Iterator[State]:
        """Locks the state, and commits what is put into it, with any transaction that is open on this connection."""
        with self.locked():
            self._allow_edits(True)
            try:
                yield self.state
                self._commit(self.state.changes)
            finally:
                self._allow_edits(False)
                for edits in self.state.edits.values():
                    edits.changed.clear()
                self.warehouse.rollback()

    def assume(self, changes: StateChanges) -> None:
        """Has the state read as if these changes were committed, for a command that may not write."""
        self._allow_edits(True)
        self.state.merge(changes)
        self._allow_edits(False)

    def write(self, changes: StateChanges) -> None:
        """Writes records in the caller's transaction."""
        for name, records in changes.items():
            self._tables[name].write(records)

    def parked_changes(self) -> StateChanges:
        """Returns the changes that a process left in a note when it was killed inside `_commit`, to be written now."""
        if not self.warehouse.is_embedded or not (note := self.state.notes.get(*_PARKED)):
            return {}
        changes: StateChanges = defaultdict(dict, notes={_PARKED: None})
        for name, key, body in msgspec.json.decode(note, type=list[tuple[str, Key, msgspec.Raw]]):
            changes[name][key] = msgspec.json.decode(body, type=TABLES[name].record | None)
        return changes

    def views_of_other_projects(self, environment: str) -> dict[str, str]:
        """Returns the project that publishes each view which is not this one's."""
        query = sql.select(map(sql.column, ("project", "body")), state_table("environments"))
        query = query.where(sql.column("name").eq(environment), sql.column("project").neq(self.project))
        rows = self.warehouse.fetch(query) if "environments" in self._tables else []
        return {view: project for project, body in rows for view in msgspec.json.decode(body, type=Environment).views}

    def _commit(self, changes: StateChanges) -> None:
        warehouse, process = self.warehouse, self._process
        keys = [(name, key) for name, records in changes.items() for key in records]
        if not (keys or warehouse.in_transaction):
            return
        if process.has_parked:
            raise WarehouseError("an earlier write of the state did not finish. The next run completes it.")
        if warehouse.in_transaction and any(process.written_in.get(key, 0) > self._seen for key in keys):
            # Another thread has replaced one of these records since this transaction began, and DuckDB lets no
            # transaction do so again. So the changes commit with the rows as one note, and move in the next one.
            note = msgspec.json.encode([(name, key, changes[name][key]) for name, key in keys]).decode()
            self._tables["notes"].write({_PARKED: note}, are_new=True)
            warehouse.commit()
            self._remember(changes := changes | {"notes": changes.get("notes", {}) | {_PARKED: None}})
            process.has_parked = True
            self._write_and_commit(changes)
            process.has_parked = False
        else:
            self._write_and_commit(changes)
            self._remember(changes)

    def _write_and_commit(self, changes: StateChanges) -> None:
        with self.warehouse.transaction():
            self.write(changes)

    def _remember(self, changes: StateChanges) -> None:
        process = self._process
        for name, records in changes.items():
            for cache in {self._tables[name].cache, process.caches[name]}:
                cache.put(records)
        if self.warehouse.is_embedded:
            self._seen = process.commits = process.commits + 1
            process.written_in |= {(name, key): self._seen for name, records in changes.items() for key in records}

    def _allow_edits(self, is_open: bool) -> None:
        for edits in self.state.edits.values():
            edits.is_open = is_open
