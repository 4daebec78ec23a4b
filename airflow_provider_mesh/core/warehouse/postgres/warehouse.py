"""Postgres behind the `Warehouse` protocol."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import psycopg
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import (
    JOINS_KEYS,
    Busy,
    Row,
    Statement,
    Warehouse,
    WarehouseError,
    frame_of,
)
from airflow_provider_mesh.core.warehouse.connection import IN_MEMORY
from airflow_provider_mesh.core.warehouse.postgres import PostgresConnection
from airflow_provider_mesh.core.warehouse.postgres.views import Views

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


class Postgres(Warehouse):
    dialect = "postgres"
    is_shared = True
    longest_name = 63

    def __init__(self, connection: PostgresConnection) -> None:
        self._settings, self.catalog = connection, connection.catalog
        self._db = self._connect()
        self.address = f"postgres://{self._db.info.host}:{self._db.info.port}/{self.catalog}"
        self._views = Views(self)
        self._schemas: set[str] = set()

    def _connect(self) -> psycopg.Connection[Row]:
        given = {"application_name": "mesh", "connect_timeout": "10", **self._settings.parameters}
        with _translated():
            db = psycopg.connect(dbname=self.catalog, autocommit=True, prepare_threshold=None, **given)
            # The last of these makes the server cancel a query whose task was killed.
            db.execute("SET TimeZone = 'UTC'; SET DateStyle = ISO; SET client_connection_check_interval = '1s'")
            if self._settings.role:
                db.execute("SELECT set_config('role', %s, false)", [self._settings.role])
        return db

    def text(self, statement: Statement) -> str:
        if isinstance(statement, exp.Expr) and any(
            JOINS_KEYS in node.meta for node in statement.find_all(exp.NullSafeEQ)
        ):
            statement = statement.transform(_hashable)
        return super().text(statement)

    def fetch(self, statement: Statement, parameters: Sequence[Any] = ()) -> list[Row]:
        cursor = self._run(statement, parameters)
        return cursor.fetchall() if cursor.description else []

    def execute(self, statement: Statement, parameters: Sequence[Any] = ()) -> int:
        return max(self._run(statement, parameters).rowcount, 0)

    def fetch_text(self, query: Statement) -> tuple[list[str], list[tuple[str | None, ...]]]:
        cursor = self._run(query)
        result, header = cursor.pgresult, [column.name for column in cursor.description or ()]
        values = (
            ([result.get_value(row, n) for n in range(len(header))] for row in range(result.ntuples)) if result else ()
        )
        return header, [tuple(value if value is None else value.decode() for value in row) for row in values]

    def fetch_frame(self, query: Statement) -> Any:
        cursor = self._run(query)
        return frame_of([column.name for column in cursor.description or ()], cursor.fetchall())

    def describe(self, query: Statement) -> list[tuple[str, str]]:
        cursor = self._run(f"SELECT * FROM (\n{self.text(query)}\n) AS described LIMIT 0")
        assert cursor.pgresult is not None
        columns = cursor.description or []
        sizes = [cursor.pgresult.fmod(n) for n in range(len(columns))]
        types = self.fetch(_TYPE_NAMES, [[column.type_code for column in columns], sizes])
        return [(column.name, kind) for column, (kind,) in zip(columns, types, strict=True)]

    def relations(self, beside: str) -> dict[str, str]:
        catalog, schema, _ = names.split(beside)
        return {names.join(catalog, schema, name): kind for name, kind in self.fetch(_RELATIONS, [schema])}

    def forbid_writes(self) -> None:
        super().forbid_writes()
        self.execute("SET default_transaction_read_only = on")

    def write(self, statement: exp.Expr) -> int:
        if isinstance(statement, exp.Alter) and not statement.find(exp.AlterRename):
            adds = all(isinstance(action, exp.ColumnDef) for action in statement.actions)
            with (self._views.extended if adds else self._views.set_aside)(self.text(statement.this)):
                return super().write(statement)
        if isinstance(statement, exp.Drop):
            with nullcontext() if self.in_transaction else self.transaction(), self._views.impatient():
                return super().write(statement)
        if not isinstance(statement, exp.Create):
            return super().write(statement)
        if statement.kind == "VIEW" and statement.args.get("replace") and isinstance(statement.this, exp.Table):
            self._noted(statement)
            self._views.replace(self.text(statement.this), self.text(statement.expression))
            return 0
        if statement.kind != "TABLE" or not isinstance(statement.this, exp.Table) or not statement.expression:
            return super().write(statement)
        rows = self._replace_table(statement) if statement.args.get("replace") else super().write(statement)
        self.execute(f"ANALYZE {self.text(statement.this)}")
        return rows

    def _replace_table(self, statement: exp.Create) -> int:
        table, query = statement.this, statement.expression
        if not self.exists(self.text(table)):
            return super().write(sql.create("TABLE", table, query.copy()))
        columns, stored = self.describe(query), self.describe(sql.everything(table))
        if columns[: len(stored)] == stored:
            for name, kind in columns[len(stored) :]:
                added = exp.ColumnDef(this=sql.column(name).this, kind=sql.data_type(kind, self.dialect))
                self.write(sql.alter("TABLE", table, added))
            # One statement, so that a query which reads this table sees its old rows. Readers are never blocked.
            refill = sql.insert(table, dict(columns), sql.everything(query)).with_("_old", sql.delete(table))
            return super().write(refill)
        draft = exp.table_(f"_replaces_{digest(table.name)}", table.db, quoted=True)
        rows = super().write(sql.create("TABLE", draft, query.copy()))
        with self._views.set_aside(self.text(table)):
            self.execute(sql.drop("TABLE", table))
            self.execute(sql.alter("TABLE", draft, exp.AlterRename(this=exp.Table(this=table.this.copy()))))
        return rows

    def exists(self, quoted_name: str) -> bool:
        return bool(self.fetch("SELECT to_regclass(%s) IS NOT NULL", [quoted_name])[0][0])

    def stage(self, table: exp.Table, query: exp.Query, frames: Mapping[str, Any] | None = None) -> None:
        with closing(IN_MEMORY.open(Path())) as local:
            local.stage(table, query, frames)
            columns = local.columns(table)
            self.execute(sql.drop("TABLE", exp.table_(table.this.copy(), "pg_temp")))
            self.execute(sql.create("TABLE", table, sql.empty_table(columns, local.dialect), temporary=True))
            # DuckDB gives a zoned time to Python only with a library that is not installed.
            text = exp.DataType.build("text")
            values = [
                sql.cast(sql.column(n), text.copy()) if "ZONE" in kind else sql.column(n) for n, kind in columns.items()
            ]
            with _translated(), self._db.cursor().copy(f"COPY {self.text(table)} FROM STDIN") as copy:
                for row in local.fetch(sql.select(values, table)):
                    copy.write_row(row)

    def checksum(self, columns: sql.Columns) -> exp.Expr:
        # Every type has a text, and that of a row tells NULL from ''.
        row = sql.cast(sql.call("ROW", *map(sql.column, columns)), exp.DataType.build("text"))
        return sql.total(sql.call("HASHTEXTEXTENDED", row, exp.convert(0)))

    def create_schema_of(self, key: str) -> None:
        _, schema, _ = names.split(key)
        if schema not in self._schemas and not self.fetch("SELECT FROM pg_namespace WHERE nspname = %s", [schema]):
            # On a connection of its own: inside a batch's transaction it would hold up the schema's other models.
            with closing(Postgres(self._settings)) as other, other.lock("schemas"):
                Warehouse.create_schema_of(other, key)
        self._schemas.add(schema)

    def index(self, table: exp.Table, columns: Iterable[str]) -> None:
        self.execute(
            f"CREATE INDEX ON {self.text(table)} ({', '.join(self.text(sql.column(name)) for name in columns)})"
        )

    @contextmanager
    def lock(self, name: str, *, shared: bool = False) -> Iterator[None]:
        key, mode = [int(digest(["mesh", name])[:15], 16)], "_shared" * shared
        if not self.fetch(f"SELECT pg_try_advisory_lock{mode}(%s)", key)[0][0]:
            log.info("Waiting for a turn on %s.", name)
            self.execute(f"SELECT pg_advisory_lock{mode}(%s)", key)
        try:
            yield
        finally:
            if not self._db.closed:
                self.execute(f"SELECT pg_advisory_unlock{mode}(%s)", key)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._views = Views(self)
        with super().transaction():
            yield
            self._views.require_all_restored()

    def rollback(self) -> None:
        if not self._db.closed:
            super().rollback()

    def close(self) -> None:
        self._db.close()

    def _run(self, statement: Statement, parameters: Sequence[Any] = ()) -> psycopg.Cursor[Row]:
        if self._db.closed:
            raise WarehouseError(f"the connection to {self.address} was lost. The next try resumes from here.")
        try:
            with _translated():
                return self._db.execute(self.text(statement).encode(), parameters or None)
        except BaseException as error:
            if not isinstance(error, Exception):
                # A timeout or a signal. The server notices, and cancels the query.
                self._db.close()
            raise


def _hashable(node: exp.Expr) -> exp.Expr:
    """Postgres can only loop over IS NOT DISTINCT FROM. It hashes arrays, in which NULL equals NULL."""
    if not isinstance(node, exp.NullSafeEQ) or JOINS_KEYS not in node.meta:
        return node

    def wrapped(value: exp.Expr, other: exp.Expr) -> exp.Expr:
        # The branch that is never taken gives both arrays one type.
        return exp.Array(expressions=[exp.case().when(exp.false(), other).else_(value)])

    return wrapped(node.left, node.right).eq(wrapped(node.right, node.left))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        hint = next((ours for kind, ours in _HINTS.items() if isinstance(error, kind)), error.diag.message_hint)
        parts = (error.diag.message_primary or str(error).strip(), error.diag.message_detail, hint)
        is_busy = isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected)
        raise (Busy if is_busy else WarehouseError)("\n".join(filter(None, parts))) from error
