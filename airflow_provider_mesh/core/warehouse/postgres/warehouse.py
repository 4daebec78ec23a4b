"""Postgres behind the `Warehouse` protocol."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import psycopg
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import (
    NAME,
    Busy,
    LocalRows,
    Result,
    Row,
    Statement,
    Warehouse,
    WarehouseError,
)
from airflow_provider_mesh.core.warehouse.duckdb import IN_MEMORY
from airflow_provider_mesh.core.warehouse.postgres.views import Views
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff
from airflow_provider_mesh.core.warehouse.writes import NO_LAYOUT, Layout

_RELATIONS = """
SELECT relname, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE nspname = %s AND relkind IN ('r', 'p', 'v', 'm', 'f')
"""
_TYPE_NAMES = (
    "SELECT format_type(kind, size) FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS t(kind, size, n) ORDER BY n"
)
_HINTS = {
    psycopg.errors.DependentObjectsStillExist: "Nothing was dropped. Drop that yourself, and make it again later.",
    psycopg.errors.InsufficientPrivilege: "The user needs CREATE on the database, and the right to read the sources.",
}


_PHRASES = {
    "unknown_column": (rf"column {NAME} does not exist", rf"missing FROM-clause entry for table {NAME}"),
    "ambiguous_column": (rf"column reference {NAME} is ambiguous",),
    "unknown_table": (rf"relation {NAME} does not exist",),
    "unknown_function": (rf"(?:function|type) {NAME}(?:\(.*\))? does not exist",),
    "ungrouped_column": (rf"{NAME} must appear in the GROUP BY",),
    "type_mismatch": (r"operator does not exist|cannot be matched|cannot cast type",),
    "failed_cast": (r"invalid input syntax for",),
}
# What two sessions get that create or grant the same thing at once.
_RACE_IN_CATALOG = re.compile(r'violates unique constraint "pg_|tuple concurrently (updated|deleted)')


class Postgres(Warehouse):
    """A connection to Postgres."""

    dialect = "postgres"
    transactions = "ddl"
    phrases = _PHRASES
    longest_name = 63

    def __init__(self, catalog: str, role: str, parameters: Mapping[str, Any]) -> None:
        self.catalog, self._role, self._parameters = catalog, role, parameters
        self._db = self._open()
        self.address = f"postgres://{self._db.info.host}:{self._db.info.port}/{self.catalog}"
        self._views = Views(self)
        self._schemas: set[str] = set()

    def _open(self) -> psycopg.Connection[Row]:
        given = {"application_name": "mesh", "connect_timeout": "10", **self._parameters}
        with _translated():
            db = psycopg.connect(dbname=self.catalog, autocommit=True, prepare_threshold=None, **given)
            # The last of these makes the server cancel a query whose task was killed.
            db.execute("SET TimeZone = 'UTC'; SET DateStyle = ISO; SET client_connection_check_interval = '1s'")
            if self._role:
                db.execute("SELECT set_config('role', %s, false)", [self._role])
        return db

    def connect(self) -> "Postgres":
        return Postgres(self.catalog, self._role, self._parameters)

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._db.cancel_safe(timeout=5)

    def send(self, text: str, parameters: Sequence[Any] = ()) -> Result:
        cursor = self._run(text, parameters)
        columns = [column.name for column in cursor.description or ()]
        return Result(columns, [] if cursor.description is None else cursor.fetchall(), max(cursor.rowcount, 0))

    def fetch_text(self, query: Statement) -> tuple[list[str], list[tuple[str | None, ...]]]:
        cursor = self._run(self.checked_text(query))
        result, header = cursor.pgresult, [column.name for column in cursor.description or ()]
        if not result:
            return header, []
        values = ([result.get_value(row, column) for column in range(len(header))] for row in range(result.ntuples))
        return header, [tuple(value if value is None else value.decode() for value in row) for row in values]

    def describe(self, query: Statement) -> list[tuple[str, str]]:
        cursor = self._run(f"SELECT * FROM (\n{self.checked_text(query)}\n) AS described LIMIT 0")
        assert cursor.pgresult is not None
        columns = cursor.description or []
        sizes = [cursor.pgresult.fmod(position) for position in range(len(columns))]
        types = self.fetch(_TYPE_NAMES, [[column.type_code for column in columns], sizes])
        return [(column.name, kind) for column, (kind,) in zip(columns, types, strict=True)]

    def relations(self, beside: str) -> dict[str, str]:
        catalog, schema, _ = names.split(beside)
        return {names.join(catalog, schema, name): kind for name, kind in self.fetch(_RELATIONS, [schema])}

    def forbid_writes(self) -> None:
        super().forbid_writes()
        self.execute("SET default_transaction_read_only = on")

    def same_key(self, left: exp.Expr, right: exp.Expr) -> exp.Expr:
        """Postgres can only loop over IS NOT DISTINCT FROM. It hashes arrays, in which NULL equals NULL."""

        def wrapped(value: exp.Expr, other: exp.Expr) -> exp.Expr:
            # The branch that is never taken gives both arrays one type.
            return exp.Array(expressions=[exp.case().when(exp.false(), other).else_(value)])

        return wrapped(left, right).eq(wrapped(right, left))

    def has_table(self, table: exp.Table) -> bool:
        return bool(self.fetch("SELECT to_regclass(%s) IS NOT NULL", [self.text(table)])[0][0])

    def create_table(self, table: exp.Table, rows: exp.Expr) -> int:
        written = super().create_table(table, rows)
        self.execute(f"ANALYZE {self.text(table)}")
        return written

    def replace_table(self, table: exp.Table, rows: exp.Expr, layout: Layout = NO_LAYOUT) -> int:
        """Refills the table if its columns stay or only grow, so that no reader is blocked and no view is dropped."""
        query = sql.as_query(rows)
        if not self.has_table(table):
            written = self.change(sql.create("TABLE", table, query))
        elif (columns := self.describe(query))[: len(stored := self.describe(sql.everything(table)))] == stored:
            self.alter_table(table, SchemaDiff(dict(columns[len(stored) :]), (), {}))
            # One statement, so that a query which reads this table sees its old rows.
            written = self.change(
                sql.insert(table, dict(columns), sql.everything(query)).with_("_old", sql.delete(table))
            )
        else:
            new = exp.table_(f"_replaces_{digest(table.name)}", table.db or None, quoted=True)
            written = self.change(sql.create("TABLE", new, query))
            with self._views.set_aside(self.text(table)):
                self.execute(sql.drop("TABLE", table))
                self.execute(sql.alter("TABLE", new, exp.AlterRename(this=exp.Table(this=table.this.copy()))))
        self.execute(f"ANALYZE {self.text(table)}")
        return written

    def replace_view(self, view: exp.Table, query: exp.Expr) -> None:
        self.logged(sql.create("VIEW", view, query, replace=True))
        with self._in_some_transaction():
            self._views.replace(self.text(view), self.text(query))

    def alter_table(self, table: exp.Table, diff: SchemaDiff) -> None:
        for action in diff.actions(self.dialect):
            self._alter(sql.alter("TABLE", table, action))

    def drop(self, kind: str, relation: exp.Table) -> None:
        with self._in_some_transaction(), self._views.impatient():
            super().drop(kind, relation)

    def run_users_statement(self, statement: exp.Expr) -> None:
        """Translates what other dialects have and Postgres lacks: CREATE OR REPLACE, and ALTER beneath a view."""
        match statement, statement.args:
            case exp.Create(kind="TABLE"), {
                "replace": True,
                "this": exp.Table() as table,
                "expression": exp.Expr() as query,
            }:
                self.replace_table(table, query)
            case exp.Create(kind="VIEW"), {"replace": True, "this": exp.Table() as view, "expression": query}:
                self.replace_view(view, query)
            case exp.Alter() as alter, _ if not alter.find(exp.AlterRename):
                self._alter(alter)
            case _:
                self.change(statement)

    def _alter(self, statement: exp.Alter) -> None:
        only_adds = all(isinstance(action, exp.ColumnDef) for action in statement.actions)
        around = self._views.extended if only_adds else self._views.set_aside
        with self._in_some_transaction(), around(self.text(statement.this)):
            self.change(statement)

    def _in_some_transaction(self) -> AbstractContextManager[None]:
        return nullcontext() if self.in_transaction else self.transaction()

    def load(self, table: exp.Table, rows: LocalRows) -> None:
        with closing(IN_MEMORY.open(Path())) as local:
            local.load(staged := exp.table_("staged"), rows)
            columns = local.columns(staged)
            self.execute(sql.create("TABLE", table, sql.empty_table(columns, local.dialect), temporary=not table.db))
            # DuckDB gives a zoned time to Python only with a library that is not installed.
            text = exp.DataType.build("text")
            values = [
                sql.cast(sql.column(name), text.copy()) if "ZONE" in kind else sql.column(name)
                for name, kind in columns.items()
            ]
            with _translated(), self._db.cursor().copy(f"COPY {self.text(table)} FROM STDIN") as copy:
                for row in local.fetch(sql.select(values, staged)):
                    copy.write_row(row)

    def checksum(self, columns: sql.Columns) -> exp.Expr:
        # Every type has a text, and that of a row tells NULL from ''.
        row = sql.cast(sql.call("ROW", *map(sql.column, columns)), exp.DataType.build("text"))
        return sql.total(sql.call("HASHTEXTEXTENDED", row, exp.convert(0)))

    def create_schema_of(self, key: str) -> None:
        _, schema, _ = names.split(key)
        if schema not in self._schemas and not self.fetch("SELECT FROM pg_namespace WHERE nspname = %s", [schema]):
            # Not inside a transaction, where it would hold up the schema's other models.
            with closing(self.connect()) if self.in_transaction else nullcontext(self) as other, other.lock("schemas"):
                Warehouse.create_schema_of(other, key)
        self._schemas.add(schema)

    def index(self, table: exp.Table, columns: Iterable[str]) -> None:
        self.execute(
            f"CREATE INDEX ON {self.text(table)} ({', '.join(self.text(sql.column(name)) for name in columns)})"
        )

    @contextmanager
    def lock(self, name: str, *, shared: bool = False) -> Iterator[None]:
        key, mode = [int(digest(["mesh", name])[:15], 16)], "_shared" if shared else ""
        if not self.fetch(f"SELECT pg_try_advisory_lock{mode}(%s)", key)[0][0]:
            log.info("Waiting for a turn on %s.", name)
            self.execute(f"SELECT pg_advisory_lock{mode}(%s)", key)
        try:
            yield
        finally:
            if not self._db.closed:
                self.send(f"SELECT pg_advisory_unlock{mode}(%s)", key)

    def commit(self) -> None:
        self._views.require_all_restored()
        self._views.forget()
        super().commit()

    def rollback(self) -> None:
        self._views.forget()
        self.in_transaction &= not self._db.closed
        super().rollback()

    def close(self) -> None:
        self._db.close()

    def _run(self, text: str, parameters: Sequence[Any] = ()) -> psycopg.Cursor[Row]:
        if self._db.closed:
            raise WarehouseError(f"the connection to {self.address} was lost. The next try resumes from here.")
        try:
            with _translated():
                return self._db.execute(text.encode(), parameters or None)
        except BaseException as error:
            if not isinstance(error, Exception):
                # A timeout or a signal. The server notices, and cancels the query.
                self._db.close()
            raise


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        hint = next((ours for kind, ours in _HINTS.items() if isinstance(error, kind)), error.diag.message_hint)
        parts = (error.diag.message_primary or str(error).strip(), error.diag.message_detail, hint)
        message = "\n".join(filter(None, parts))
        is_locked = isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected)
        is_busy = is_locked or _RACE_IN_CATALOG.search(message)
        raise (Busy if is_busy else WarehouseError)(message, diagnosis=Postgres.explain(message)) from error
