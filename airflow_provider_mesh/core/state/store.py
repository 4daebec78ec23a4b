"""JSON records in the warehouse's `mesh` schema. Writes wait for the commit, and then go in bulk."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.warehouse import Warehouse

T = TypeVar("T")
Key = tuple[str, str]

SCHEMA = "mesh"
COLUMNS = ("project", "scope", "name", "body")
_ROWS_PER_STATEMENT = 200


class Collection(Generic[T]):
    """One table of records, each found by a scope and a name."""

    def __init__(self, store: "Store", table: str, kind: type[T], *, by_content: bool = False) -> None:
        """A record that is named `by_content` never changes, so a copy of it is never out of date."""
        self._store, self.table, self.by_content = store, table, by_content
        self._decoder = msgspec.json.Decoder(kind)
        self._known: dict[str, dict[str, T | None]] = defaultdict(dict)
        self._whole_scopes: set[str] = set()
        self._whole = False
        self._changed: set[Key] = set()
        self.exists = store.exists
        store.collections.append(self)

    def get(self, scope: str, name: str) -> T | None:
        if name not in self._known[scope] and not self._whole and scope not in self._whole_scopes:
            self._read(scope, name)
            if not self.by_content:
                self._known[scope].setdefault(name, None)
        return self._known[scope].get(name)

    def within(self, scope: str) -> dict[str, T]:
        if not self._whole and scope not in self._whole_scopes:
            self._read(scope)
            self._whole_scopes.add(scope)
        return {name: record for name, record in self._known[scope].items() if record is not None}

    def all(self) -> dict[Key, T]:
        if not self._whole:
            self._read()
            self._whole = True
        return {(scope, name): record for scope in list(self._known) for name, record in self.within(scope).items()}

    def in_all_projects(self, scope: str, name: str) -> dict[str, T]:
        query = sql.select(map(sql.column, ("project", "body")), state_table(self.table)).where(
            _matches("scope", "name")
        )
        rows = self._store.warehouse.fetch(query, [scope, name]) if self.exists else []
        return {project: self._decoder.decode(body) for project, body in rows}

    def keys(self) -> list[Key]:
        """Without reading the records."""
        return [(scope, name) for scope, name in self._fetch(("scope", "name"))]

    def put(self, scope: str, name: str, record: T | None) -> None:
        """None deletes."""
        if not self.by_content:
            self._store.reserve()
        if name not in self._known[scope] or self._known[scope][name] != record:
            self._known[scope][name] = record
            self._changed.add((scope, name))

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """What is put inside this is undone after it."""
        self._store.reserve()
        self.all()
        known, changed = {scope: dict(records) for scope, records in self._known.items()}, set(self._changed)
        try:
            yield
        finally:
            self._known, self._changed = defaultdict(dict, known), changed

    def flush(self) -> None:
        if self._changed:
            self._store.reserve()
        warehouse, project, changed = self._store.warehouse, self._store.project, sorted(self._changed)
        for first in range(0, len(changed), _ROWS_PER_STATEMENT):
            keys = changed[first : first + _ROWS_PER_STATEMENT]
            warehouse.execute(_delete(self.table, len(keys), warehouse.dialect), [project, *chain(*keys)])
            records = ((scope, name, self._known[scope][name]) for scope, name in keys)
            rows = [
                (project, *key, msgspec.json.encode(record).decode()) for *key, record in records if record is not None
            ]
            if rows:
                warehouse.execute(_insert(self.table, len(rows), warehouse.dialect), list(chain(*rows)))
        self._changed.clear()

    def forget(self) -> None:
        self._known.clear()
        self._whole_scopes.clear()
        self._changed.clear()
        self._whole = False

    def forget_absences(self) -> None:
        """Keeps the records that it has, and asks again for any other."""
        self._whole = False
        self._whole_scopes.clear()

    def _read(self, *key: str) -> None:
        for scope, name, body in self._fetch(("scope", "name", "body"), *key):
            if name not in self._known[scope]:
                self._known[scope][name] = self._decoder.decode(body)

    def _fetch(self, columns: tuple[str, ...], *key: str) -> list[tuple[str, ...]]:
        if not self.exists:
            return []
        warehouse = self._store.warehouse
        return warehouse.fetch(_select(self.table, columns, len(key), warehouse.dialect), [self._store.project, *key])


class Store:
    def __init__(self, warehouse: Warehouse, project: str, *, exists: bool) -> None:
        self.warehouse, self.project, self.exists = warehouse, project, exists
        self.models_warehouse = warehouse
        """Another one, if that cannot keep the state."""
        self.collections: list[Collection[Any]] = []
        self._reservation: ExitStack | None = None
        self._keeps_reservation = False

    def reserve(self) -> None:
        """From here to the next commit nobody else writes the project's state, so what is read stays true."""
        if self.warehouse.is_shared and self._reservation is None:
            self._reservation = ExitStack()
            self._reservation.enter_context(self.warehouse.lock(f"the state of {self.project}"))
            self._refresh()

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """As `reserve`, across several commits."""
        self.reserve()
        self._keeps_reservation = True
        try:
            yield
        finally:
            self._keeps_reservation = False
            self._release()

    @contextmanager
    def lock(self, name: str, *, reading: Iterable[str] = ()) -> Iterator[None]:
        """Keeps others from writing a model or an environment, and from rewriting the models that it reads."""
        with ExitStack() as locks:
            if self.warehouse.is_shared:
                for other in sorted(reading):
                    locks.enter_context(self.warehouse.lock(other, shared=True))
                locks.enter_context(self.warehouse.lock(name))
                self._refresh()
            yield

    @contextmanager
    def transaction(self, *, writes: str = "") -> Iterator[None]:
        """The records put inside it commit with what is written to the table `writes`, where the warehouse can."""
        together = self.models_warehouse.commits_with_state(writes)
        try:
            with self.models_warehouse.transaction():
                yield
                if together:
                    self.flush()
            if not together:
                with self.warehouse.transaction():
                    self.flush()
        except BaseException:
            self.forget()
            raise
        finally:
            self._release()

    def forget(self) -> None:
        for collection in self.collections:
            collection.forget()

    def _refresh(self) -> None:
        for collection in self.collections:
            if collection.by_content:
                collection.forget_absences()
            else:
                collection.forget()

    def _release(self) -> None:
        if self._reservation and not self._keeps_reservation:
            reservation, self._reservation = self._reservation, None
            reservation.close()

    def flush(self) -> None:
        """Writes the records that were put, in the caller's transaction."""
        for collection in self.collections:
            collection.flush()


def state_table(name: str) -> exp.Table:
    return exp.table_(name, SCHEMA, quoted=True)


def _matches(*columns: str) -> exp.Expr:
    return exp.and_(*(sql.column(name).eq(exp.Placeholder()) for name in columns))


@cache
def _select(table: str, columns: tuple[str, ...], keys: int, dialect: str) -> str:
    return sql.select(map(sql.column, columns), state_table(table)).where(_matches(*COLUMNS[: keys + 1])).sql(dialect)


def _placeholders(width: int, rows: int) -> list[exp.Tuple]:
    return [exp.Tuple(expressions=[exp.Placeholder() for _ in range(width)]) for _ in range(rows)]


@cache
def _delete(table: str, rows: int, dialect: str) -> str:
    key = exp.Tuple(expressions=[sql.column("scope"), sql.column("name")])
    listed = exp.In(this=key, query=exp.Subquery(this=exp.Values(expressions=_placeholders(2, rows))))
    return sql.delete(
        state_table(table), exp.and_(_matches("project"), listed if rows > 1 else _matches("scope", "name"))
    ).sql(dialect)


@cache
def _insert(table: str, rows: int, dialect: str) -> str:
    return sql.insert(state_table(table), COLUMNS, exp.Values(expressions=_placeholders(len(COLUMNS), rows))).sql(
        dialect
    )
