"""The state in a warehouse: its locks, and the commit of changes to it."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import msgspec
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.memory import Edits, Key
from airflow_provider_mesh.core.state.records import TABLES, Environment
from airflow_provider_mesh.core.state.state import State, StateChanges
from airflow_provider_mesh.core.state.tables import Cache, SqlRecords, state_table
from airflow_provider_mesh.core.state.view import StateView
from airflow_provider_mesh.core.warehouse.base import Busy, Warehouse, WarehouseError

_PARKED = ("", "parked changes")
_OF_MODELS = ("versions", "ledgers", "readers", "environments")


class _Parked(msgspec.Struct):
    """Changes that are decided and not yet written. With a `receipt`, they count only if that table holds `token`."""

    records: list[tuple[str, Key, msgspec.Raw]]
    receipt: str = ""
    token: str = ""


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
            self._forget()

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
    def update(self, receipt: str | None = None) -> Iterator[State]:
        """Locks the state, and commits what is put into it, with any transaction that is open on this connection.

        If that transaction writes another catalog, `receipt` is the key of a table that may be created there.
        """
        with self.locked():
            self._allow_edits(True)
            try:
                yield self.state
                self._commit(self.state.changes, receipt)
            except BaseException as error:
                if not isinstance(error, Exception):
                    # A timeout or a signal may have come when the commit had gone through.
                    self._forget()
                raise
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
        parked = msgspec.json.decode(note, type=_Parked)
        changes: StateChanges = defaultdict(dict, notes={_PARKED: None})
        if not parked.receipt or self._has_receipt(parked.receipt, parked.token):
            for name, key, body in parked.records:
                changes[name][key] = msgspec.json.decode(body, type=TABLES[name].record | None)
        return changes

    def views_of_other_projects(self, environment: str) -> dict[str, str]:
        """Returns the project that publishes each view which is not this one's."""
        query = sql.select(map(sql.column, ("project", "body")), state_table("environments"))
        query = query.where(sql.column("name").eq(environment), sql.column("project").neq(self.project))
        rows = self.warehouse.fetch(query) if "environments" in self._tables else []
        return {view: project for project, body in rows for view in msgspec.json.decode(body, type=Environment).views}

    def _commit(self, changes: StateChanges, receipt: str | None) -> None:
        warehouse, process = self.warehouse, self._process
        keys = [(name, key) for name, records in changes.items() for key in records]
        if not (keys or warehouse.in_transaction):
            return
        if process.has_parked:
            raise WarehouseError("an earlier write of the state did not finish. The next run completes it.")
        is_replaced = warehouse.in_transaction and any(process.written_in.get(key, 0) > self._seen for key in keys)
        if not (receipt or is_replaced):
            self._write_and_commit(changes)
            self._remember(changes)
            return
        # DuckDB lets no transaction write two catalogs, or a record that another has replaced since it began.
        # So the changes are parked in one note that counts once the rows have committed, and move afterwards.
        records = [(name, key, msgspec.Raw(msgspec.json.encode(changes[name][key]))) for name, key in keys]
        if receipt:
            self._commit_with_receipt(_Parked(records, receipt, uuid.uuid4().hex))
        else:
            self._tables["notes"].write({_PARKED: msgspec.json.encode(_Parked(records)).decode()}, are_new=True)
            warehouse.commit()
        process.has_parked = True
        self._remember(changes := changes | {"notes": changes.get("notes", {}) | {_PARKED: None}})
        self._write_and_commit(changes)
        process.has_parked = False
        if receipt:
            warehouse.execute(sql.drop("TABLE", names.table(receipt)))

    def _commit_with_receipt(self, parked: _Parked) -> None:
        """Commits the note on another connection, and then the open transaction, with the note's token in it."""
        token = exp.select(exp.convert(parked.token).as_("token"))
        self.warehouse.execute(sql.create("TABLE", names.table(parked.receipt), token, replace=True))
        with closing(self.warehouse.connect()) as other:
            other.execute(exp.Use(this=exp.table_(other.catalog, quoted=True)))
            aside = Store(other, self.project)
            aside._write_and_commit({"notes": {_PARKED: msgspec.json.encode(parked).decode()}})
            self._process.has_parked = True
            try:
                self.warehouse.commit()
            except Busy:
                aside._write_and_commit({"notes": {_PARKED: None}})
                self._process.has_parked = False
                raise

    def _has_receipt(self, receipt: str, token: str) -> bool:
        table = names.table(receipt)
        return self.warehouse.has_table(table) and self.warehouse.fetch(sql.everything(table)) == [(token,)]

    def _write_and_commit(self, changes: StateChanges) -> None:
        with self.warehouse.transaction():
            self.write(changes)

    def _forget(self) -> None:
        for name, table in self._tables.items():
            table.cache.clear(keep_records=TABLES[name].by_content)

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
