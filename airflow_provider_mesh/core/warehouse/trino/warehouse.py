"""Trino behind the `Warehouse` protocol. It has no transactions and no temporary tables, so both are imitated."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import Draft, Row, Statement, Warehouse, WarehouseError, frame_of
from airflow_provider_mesh.core.warehouse.connection import IN_MEMORY
from airflow_provider_mesh.core.warehouse.trino import TrinoConnection
from airflow_provider_mesh.core.warehouse.trino.checksum import checksum
from airflow_provider_mesh.core.warehouse.trino.client import Client, Result
from airflow_provider_mesh.core.warehouse.trino.draft import IcebergDraft
from airflow_provider_mesh.core.warehouse.trino.local_rows import as_literals
from airflow_provider_mesh.core.warehouse.trino.spelling import for_iceberg, partition_field, stored_type

SCRATCH = "mesh_scratch"
_WRAPPED = "_made_by_mesh"
"""The alias by which a view of ours is known."""


class Trino(Warehouse):
    dialect = "trino"
    is_shared = True

    def __init__(self, connection: TrinoConnection) -> None:
        self.client, self.catalog = Client(connection), connection.catalog
        self.address = "trino://{host}:{port}/".format_map(connection.parameters) + self.catalog
        self._draft: IcebergDraft | None = None
        self._partitioning: dict[tuple[str, str], list[str]] = {}
        self._schemas: set[tuple[str, str]] = set()
        self._scratch: list[exp.Table] = []
        self._temporary: dict[str, exp.Table] = {}
        self._numbers = count()

    def text(self, statement: Statement) -> str:
        return super().text(statement if isinstance(statement, str) else for_iceberg(statement.copy()))

    def fetch(self, statement: Statement, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._run(self._drafted(statement), parameters).rows

    def execute(self, statement: Statement, parameters: Sequence[Any] = ()) -> int:
        if isinstance(statement, str):
            return self._run(statement, parameters).written
        if isinstance(statement, exp.Create) and statement.find(exp.TemporaryProperty) and statement.expression:
            self._temporary[statement.this.name], rows = self.scratch(statement.expression)
            return rows
        if isinstance(statement, exp.Drop) and (table := statement.find(exp.Table)) and self._is_temporary(table):
            # The scratch table goes with the others, once the batch is over.
            self._temporary.pop(table.name, None)
            return 0
        if self._draft and (taken := self._draft.take(statement)) is not None:
            return taken
        if isinstance(statement, exp.Create) and isinstance(statement.expression, exp.Query):
            statement = statement.copy()
            if isinstance(statement.this, exp.Table):
                statement.set("expression", self._with_named_columns(statement.expression, statement.kind == "TABLE"))
            statement = self.laid_out(statement)
        return self._run(self._drafted(statement), parameters).written

    def write(self, statement: exp.Expr) -> int:
        self._noted(statement)
        return self.execute(statement)

    def send(self, statement: exp.Expr) -> int:
        """Runs a statement on the stored tables, past the draft."""
        return self._run(statement).written

    def fetch_text(self, query: Statement) -> tuple[list[str], list[tuple[str | None, ...]]]:
        result = self._run(self._drafted(query))
        return [name for name, _ in result.columns], [tuple(map(_as_text, row)) for row in result.rows]

    def fetch_frame(self, query: Statement) -> Any:
        result = self._run(self._drafted(query))
        return frame_of([name for name, _ in result.columns], result.rows)

    def describe(self, query: Statement) -> list[tuple[str, str]]:
        result = self.client.run(f"SELECT * FROM (\n{self._resolved(self._drafted(query))}\n) LIMIT 0")
        return [(name, stored_type(kind)) for name, kind in result.columns]

    def relations(self, beside: str) -> dict[str, str]:
        catalog, schema, _ = names.split(beside)
        found = self._listed("tables", beside, "table_name", "table_type")
        return {names.join(catalog, schema, name): kind.removeprefix("BASE ") for name, kind in found}

    def is_stray_view(self, key: str) -> bool:
        name = names.split(key)[2]
        views = self._listed("views", key, "table_name", "view_definition")
        return any(found == name and _WRAPPED in query for found, query in views)

    def stage(self, table: exp.Table, query: exp.Query, frames: Mapping[str, Any] | None = None) -> None:
        with closing(IN_MEMORY.open(Path())) as local:
            local.stage(table, query, frames)
            self._temporary[table.name], _ = self.scratch(sql.empty_table(local.columns(table), local.dialect))
            for rows in as_literals(local, table):
                self.send(exp.Insert(this=table.copy(), expression=rows))

    def create_schema_of(self, key: str) -> None:
        if (schema := names.split(key)[:2]) not in self._schemas:
            try:
                super().create_schema_of(key)
            except WarehouseError:
                # Of two tasks that create it at once, one may fail in spite of IF NOT EXISTS.
                super().create_schema_of(key)
            self._schemas.add(schema)

    def partition(self, table: exp.Table, by: Sequence[str], dialect: str) -> None:
        self._partitioning[table.db, table.name] = [partition_field(sql.parse(one, dialect)) for one in by]

    def laid_out(self, create: exp.Create) -> exp.Create:
        if create.kind == "TABLE" and (fields := self._partitioning.get((create.this.text("db"), create.this.name))):
            listed = exp.Property(this=exp.var("partitioning"), value=exp.convert(fields))
            create.set("properties", exp.Properties(expressions=[listed]))
        return create

    def checksum(self, columns: sql.Columns) -> exp.Expr:
        return checksum(columns)

    def commits_with_state(self, key: str) -> bool:
        return False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        yield

    @contextmanager
    def draft(self, table: exp.Table) -> Iterator[Draft]:
        self._draft = IcebergDraft(self, table)
        try:
            # The caller has the model's lock, so these were left by a task that died.
            left = [key for key in self.relations(f"{SCRATCH}._") if key.startswith(f"{SCRATCH}.{self._owner()}")]
            self._scratch += map(names.table, left)
            yield self._draft
        finally:
            self._draft = None
            self._drop_scratch()

    def scratch(self, query: exp.Expr) -> tuple[exp.Table, int]:
        """A table of the query's rows, and their number."""
        key = names.join(SCRATCH, f"{self._owner()}_{self.client.id}_{next(self._numbers)}")
        self.create_schema_of(key)
        self._scratch.append(table := names.table(key))
        create = sql.create("TABLE", table, self._with_named_columns(query, is_stored=True))
        return table, self._run(self._drafted(create)).written

    def snapshot(self, table: exp.Table) -> str:
        """The id of the current one, or nothing if there is no such table."""
        refs = exp.table_(f"{table.name}$refs", table.db, table.catalog or None, quoted=True)
        try:
            found = self._run(sql.select([sql.column("snapshot_id")], refs).where(sql.column("name").eq("main"))).rows
        except WarehouseError:
            if self.relation_kind(names.key_of(table, self.catalog)):
                raise
            return ""
        return str(found[0][0]) if found else ""

    def roll_back(self, table: exp.Table, snapshot: int) -> None:
        procedure = exp.table_("rollback_to_snapshot", "system", table.catalog or self.catalog, quoted=True)
        self.client.call(procedure, table.db, table.name, snapshot)

    def close(self) -> None:
        self._drop_scratch()
        self.client.close()

    def _owner(self) -> str:
        return f"t{digest(self.text(self._draft.table))[:12]}" if self._draft else "loose"

    def _drop_scratch(self) -> None:
        self._temporary.clear()
        while self._scratch:
            with suppress(WarehouseError):
                self.send(sql.drop("TABLE", self._scratch.pop()))

    def _with_named_columns(self, query: exp.Expr, is_stored: bool) -> exp.Query:
        """A view with a `*` breaks when its table gains a column, and Iceberg lacks some of Trino's types."""
        columns = [
            sql.cast(sql.column(name), sql.data_type(kind, self.dialect)).as_(name, quoted=True)
            if is_stored
            else sql.column(name)
            for name, kind in self.columns(query).items()
        ]
        return sql.select(columns, query, _WRAPPED)

    def _listed(self, what: str, beside: str, *columns: str) -> list[Row]:
        catalog, schema, _ = names.split(beside)
        listing = exp.table_(what, "information_schema", catalog or None, quoted=True)
        return self.fetch(sql.select(map(sql.column, columns), listing).where(sql.column("table_schema").eq(schema)))

    def _is_temporary(self, table: exp.Table) -> bool:
        return not table.db and (table.name in self._temporary or table.name.startswith("_mesh_"))

    def _drafted(self, statement: Statement) -> Statement:
        return self._draft.seen_by(statement.copy()) if self._draft and isinstance(statement, exp.Expr) else statement

    def _resolved(self, statement: Statement) -> str:
        """The text, with scratch tables in place of temporary ones."""
        if self._temporary and isinstance(statement, exp.Expr):
            statement = statement.copy()
            for table in statement.find_all(exp.Table):
                if not table.db and (scratch := self._temporary.get(table.name)):
                    table.set("this", scratch.this.copy())
                    table.set("db", scratch.args["db"].copy())
        return self.text(statement)

    def _run(self, statement: Statement, parameters: Sequence[Any] = ()) -> Result:
        return self.client.run(self._resolved(self._allowed(statement)), parameters)


def _as_text(value: Any) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
