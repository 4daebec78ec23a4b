"""Trino on Iceberg. It has no transactions, so each write is one statement, and a checkpoint is a snapshot."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import NAME, LocalRows, Result, Statement, Warehouse, WarehouseError
from airflow_provider_mesh.core.warehouse.duckdb import IN_MEMORY
from airflow_provider_mesh.core.warehouse.trino.checksum import checksum
from airflow_provider_mesh.core.warehouse.trino.client import Client, Reply
from airflow_provider_mesh.core.warehouse.trino.local_rows import as_literals
from airflow_provider_mesh.core.warehouse.trino.locations import location_of
from airflow_provider_mesh.core.warehouse.trino.spelling import for_iceberg, partition_field, stored_type
from airflow_provider_mesh.core.warehouse.writes import (
    NO_LAYOUT,
    TARGET,
    Layout,
    Merge,
    ReplacePartitions,
    ReplaceWhere,
)

_PHRASES = {
    "unknown_column": (rf"Column {NAME} cannot be resolved",),
    "ambiguous_column": (rf"Column {NAME} is ambiguous",),
    "unknown_table": (rf"(?:Table|Schema|Catalog) {NAME} does not exist",),
    "unknown_function": (rf"Function {NAME} not registered",),
    "ungrouped_column": (rf"{NAME} must be an aggregate expression",),
    "type_mismatch": (r"Cannot apply operator|Unexpected parameters",),
    "failed_cast": (r"Cannot cast",),
}
_DELETES = "_mesh_deletes"


class Trino(Warehouse):
    """A connection to Trino."""

    dialect = "trino"
    transactions = "none"
    has_temporary_tables = False
    phrases = _PHRASES

    def __init__(self, new_client: Callable[[], Client], locations: Mapping[str, str]) -> None:
        self._new_client, self._client, self._locations = new_client, new_client(), locations
        self.catalog = self._client.catalog
        self.address = f"trino://{self._client.server}/{self.catalog}"
        self._schemas: set[tuple[str, str]] = set()

    def text(self, statement: Statement) -> str:
        return super().text(statement if isinstance(statement, str) else for_iceberg(statement.copy()))

    def send(self, text: str, parameters: Sequence[Any] = ()) -> Result:
        columns, rows, written = self._run(text, parameters)
        return Result([name for name, _ in columns], rows, written)

    def describe(self, query: Statement) -> list[tuple[str, str]]:
        reply = self._run(f"SELECT * FROM (\n{self.checked_text(query)}\n) LIMIT 0")
        return [(name, stored_type(kind)) for name, kind in reply.columns]

    def relations(self, beside: str) -> dict[str, str]:
        catalog, schema, _ = names.split(beside)
        tables = exp.table_("tables", "information_schema", catalog or None, quoted=True)
        query = sql.select(map(sql.column, ("table_name", "table_type")), tables)
        found = self.fetch(query.where(sql.column("table_schema").eq(schema)))
        return {names.join(catalog, schema, name): kind.removeprefix("BASE ") for name, kind in found}

    def load(self, table: exp.Table, rows: LocalRows) -> None:
        with closing(IN_MEMORY.open(Path())) as local:
            local.load(staged := exp.table_("staged"), rows)
            self.create_table(table, sql.empty_table(local.columns(staged), local.dialect))
            for literals in as_literals(local, staged):
                self.execute(exp.Insert(this=table.copy(), expression=literals))

    def connect(self) -> "Trino":
        return Trino(self._new_client, self._locations)

    def interrupt(self) -> None:
        self._client.interrupt()

    def close(self) -> None:
        self._client.close()

    def checksum(self, columns: sql.Columns) -> exp.Expr:
        return checksum(columns)

    def same_key(self, left: exp.Expr, right: exp.Expr) -> exp.Expr:
        """Trino can only loop over IS NOT DISTINCT FROM, so an equality that it implies goes first."""

        def as_text(value: exp.Expr) -> exp.Expr:
            return exp.func("COALESCE", sql.cast(value.copy(), exp.DataType.build("text")), exp.convert(""))

        return exp.paren(exp.and_(as_text(left).eq(as_text(right)), super().same_key(left, right)))

    def create_schema_of(self, key: str) -> None:
        if (schema := names.split(key)[:2]) not in self._schemas:
            try:
                super().create_schema_of(key)
            except WarehouseError:
                # Of two that create it at once, one may fail in spite of IF NOT EXISTS.
                super().create_schema_of(key)
            self._schemas.add(schema)

    def schema_properties(self, catalog: str, schema: str) -> list[exp.Expr]:
        location = location_of(self._locations, catalog, schema)
        return [exp.Property(this=exp.var("location"), value=exp.convert(location))] if location else []

    def create_table(self, table: exp.Table, rows: exp.Expr) -> int:
        return super().create_table(table, self._in_stored_types(rows))

    def replace_table(self, table: exp.Table, rows: exp.Expr, layout: Layout = NO_LAYOUT) -> int:
        create = sql.create("TABLE", table, self._in_stored_types(rows), replace=True)
        if fields := [*map(partition_field, layout.partitioned_by)]:
            partitioning = exp.Property(this=exp.var("partitioning"), value=exp.convert(fields))
            create.set("properties", exp.Properties(expressions=[partitioning]))
        return self.change(create)

    def replace_view(self, view: exp.Table, query: exp.Expr) -> None:
        """Names each column, as a view with a `*` breaks when its table gains one."""
        super().replace_view(view, sql.select(map(sql.column, self.columns(query)), query))

    def replace_where(self, table: exp.Table, write: ReplaceWhere) -> int:
        return self._delete_and_insert(table, exp.select(exp.true()), [], write.condition, write)

    def replace_partitions(self, table: exp.Table, write: ReplacePartitions) -> int:
        keys = [sql.column(f"_mesh_key_{position}") for position in range(len(write.keys))]
        doomed = sql.select([exp.true(), *(key.copy() for key in write.keys)], write.partitions).distinct()
        pairs = zip(write.keys, keys, strict=True)
        same = exp.and_(exp.true(), *(self.same_key(sql.qualified(own, TARGET), given) for own, given in pairs))
        return self._delete_and_insert(table, doomed, [key.name for key in keys], same, write)

    def checkpoint(self, table: exp.Table) -> str:
        return f"{self._client.id} {self._snapshot(table)}"

    def restore(self, table: exp.Table, mark: str, layout: Layout = NO_LAYOUT) -> None:
        client_id, _, snapshot = mark.partition(" ")
        self._client.end_queries_of(client_id)
        if snapshot and self._snapshot(table) not in (snapshot, ""):
            self._client.roll_back(table, int(snapshot))

    def drop_checkpoint(self, table: exp.Table) -> None:
        """Does nothing: a snapshot goes when the table's owner expires it."""

    def _delete_and_insert(
        self,
        table: exp.Table,
        doomed: exp.Select,
        keys: list[str],
        on: exp.Expr,
        write: ReplaceWhere | ReplacePartitions,
    ) -> int:
        """Runs one MERGE, whose source has the new rows and also flagged rows that match those to delete."""
        values = [sql.column(f"_mesh_{position}") for position in range(len(write.columns))]
        new = sql.select(
            [
                exp.false().as_(_DELETES),
                *(exp.null().as_(key) for key in keys),
                *(sql.column(name).as_(value.this) for name, value in zip(write.columns, values, strict=True)),
            ],
            write.rows,
        )
        source = new.union(doomed.select(*(exp.null() for _ in values)), distinct=False)
        deletes = sql.column(_DELETES)
        whens = [exp.When(matched=True, then=exp.var("DELETE")), sql.when_new(write.columns, values, exp.not_(deletes))]
        return self.merge(table, Merge(source, (), whens, exp.and_(deletes, on)))

    def _snapshot(self, table: exp.Table) -> str:
        """Returns the id of the table's current Iceberg snapshot, or nothing if there is no such table."""
        refs = exp.table_(f"{table.name}$refs", table.db, table.catalog or None, quoted=True)
        try:
            found = self.fetch(sql.select([sql.column("snapshot_id")], refs).where(sql.column("name").eq("main")))
        except WarehouseError:
            if self.has_table(table):
                raise
            return ""
        return str(found[0][0]) if found else ""

    def _in_stored_types(self, rows: exp.Expr) -> exp.Query:
        """Casts the rows to the types that Iceberg has, which are fewer than Trino's."""
        casts = [
            sql.cast(sql.column(name), sql.data_type(kind, self.dialect)).as_(name, quoted=True)
            for name, kind in self.columns(rows).items()
        ]
        return sql.select(casts, rows)

    def _run(self, text: str, parameters: Sequence[Any] = ()) -> Reply:
        try:
            return self._client.run(text, parameters)
        except WarehouseError as error:
            error.diagnosis = self.explain(error.message)
            raise
