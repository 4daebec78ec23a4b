"""The state's tables in the warehouse's `mesh` schema, and a cache of what was read from each."""

import threading
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import astuple
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.state.memory import Key
from airflow_provider_mesh.core.state.records import BatchRecord, Table
from airflow_provider_mesh.core.warehouse.base import Row, Warehouse

T = TypeVar("T")

SCHEMA = "mesh"
_ROWS_PER_STATEMENT = 200
_SQL_TYPES = {int: "bigint", float: "double", datetime: "timestamp"}


def state_table(name: str) -> exp.Table:
    """Returns one of the state's tables."""
    return exp.table_(name, SCHEMA, quoted=True)


def columns_of(table: str) -> sql.Columns:
    """Returns a table's columns. The first three are its key. Batches have one for each field, and the rest JSON."""
    if table != "batches":
        return dict.fromkeys(("project", "scope", "name", "body"), "text")
    fields = {field.name: _SQL_TYPES.get(field.type, "text") for field in msgspec.structs.fields(BatchRecord)}
    return dict.fromkeys(("project", "run", "id"), "text") | fields


class Cache(Generic[T]):
    """What is known of one table. Several threads may share it."""

    def __init__(self) -> None:
        self.known: dict[str, dict[str, T | None]] = {}
        self.complete: set[tuple[str, ...]] = set()
        """The scopes of which every record is known. The empty key stands for the whole table."""
        self.lock = threading.Lock()

    def put(self, records: Mapping[Key, T | None]) -> None:
        """Takes in records that were committed."""
        with self.lock:
            for (scope, name), record in records.items():
                self.known.setdefault(scope, {})[name] = record

    def clear(self, *, keep_records: bool) -> None:
        """Forgets what is known. With `keep_records`, it forgets only that a record was absent."""
        with self.lock:
            self.complete = set()
            if not keep_records:
                self.known = {}


class SqlRecords(Generic[T]):
    """One project's `Records` in one table."""

    def __init__(self, warehouse: Warehouse, project: str, name: str, table: Table, cache: Cache[T]) -> None:
        self._warehouse, self._project, self._name, self._table = warehouse, project, name, table
        self._columns, self.cache = tuple(columns_of(name)), cache

    def get(self, scope: str, name: str) -> T | None:
        cache = self.cache
        if name not in cache.known.get(scope, ()):
            self._load(scope, name)
        return cache.known.get(scope, {}).get(name)

    def within(self, scope: str) -> dict[str, T]:
        self._load(scope)
        return {name: record for name, record in self.cache.known.get(scope, {}).copy().items() if record is not None}

    def all(self) -> dict[Key, T]:
        self._load()
        return {(scope, name): record for scope in [*self.cache.known] for name, record in self.within(scope).items()}

    def keys(self) -> set[Key]:
        return {(scope, name) for scope, name in self._select(self._columns[1:3])}

    def write(self, records: Mapping[Key, T | None], *, are_new: bool = False) -> None:
        """Replaces, adds and deletes records, in the caller's transaction."""
        warehouse, keys = self._warehouse, sorted(records)
        for first in range(0, len(keys), _ROWS_PER_STATEMENT):
            part = keys[first : first + _ROWS_PER_STATEMENT]
            rows = [
                (self._project, *key, *self._encode(record)) for key in part if (record := records[key]) is not None
            ]
            if len(rows) < len(part) or not (are_new or self._table.record is BatchRecord):
                warehouse.execute(_delete(self._name, len(part), warehouse.dialect), [self._project, *chain(*part)])
            if rows:
                warehouse.execute(_insert(self._name, len(rows), warehouse.dialect), [*chain(*rows)])

    def _load(self, *key: str) -> None:
        cache = self.cache
        if any(key[:length] in cache.complete for length in range(len(key) + 1)):
            return
        rows = self._select(self._columns[1:], *key)
        with cache.lock:
            for scope, name, *values in rows:
                # What is in the cache may have been committed after this connection's transaction began.
                if name not in (known := cache.known.setdefault(scope, {})):
                    known[name] = self._decode(values)
            cache.complete.add(key)

    def _select(self, columns: tuple[str, ...], *key: str) -> list[Row]:
        query = _select(self._name, columns, len(key), self._warehouse.dialect)
        return self._warehouse.fetch(query, [self._project, *key])

    def _encode(self, record: T) -> tuple[Any, ...]:
        return astuple(record) if isinstance(record, BatchRecord) else (msgspec.json.encode(record).decode(),)

    def _decode(self, values: list[Any]) -> Any:
        if self._table.record is BatchRecord:
            return BatchRecord(**dict(zip(self._columns[3:], values, strict=True)))
        return _decoder(self._table.record).decode(values[0])


_decoder = cache(msgspec.json.Decoder)


def _matches(table: str, parts: int) -> exp.Expr:
    return exp.and_(*(sql.column(name).eq(exp.Placeholder()) for name in [*columns_of(table)][:parts]))


def _placeholders(width: int, rows: int) -> exp.Values:
    return exp.Values(
        expressions=[exp.Tuple(expressions=[exp.Placeholder() for _ in range(width)]) for _ in range(rows)]
    )


@cache
def _select(table: str, columns: tuple[str, ...], keys: int, dialect: str) -> str:
    return sql.select(map(sql.column, columns), state_table(table)).where(_matches(table, keys + 1)).sql(dialect)


@cache
def _delete(table: str, rows: int, dialect: str) -> str:
    key = exp.Tuple(expressions=[*map(sql.column, columns_of(table))][1:3])
    listed = exp.and_(_matches(table, 1), exp.In(this=key, query=exp.Subquery(this=_placeholders(2, rows))))
    return sql.delete(state_table(table), listed if rows > 1 else _matches(table, 3)).sql(dialect)


@cache
def _insert(table: str, rows: int, dialect: str) -> str:
    columns = columns_of(table)
    return sql.insert(state_table(table), columns, _placeholders(len(columns), rows)).sql(dialect)
