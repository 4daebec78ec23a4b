"""Tests that any warehouse adapter has to pass. Subclass `WarehouseSuite`, and give pytest a fixture `warehouse`."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Diagnosis, MeshError
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import Cancelled, LocalRows, Warehouse, WarehouseError
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff
from airflow_provider_mesh.core.warehouse.scratch import Scratch
from airflow_provider_mesh.core.warehouse.writes import (
    SOURCE,
    Append,
    Merge,
    ReplacePartitions,
    ReplaceTable,
    ReplaceWhere,
    Write,
)

_COLUMNS = ["k", "v"]
_KEY = [sql.column("k")]
_STORED = [(1, "a"), (2, "b"), (None, "c")]


class WarehouseSuite:
    """The tests of an adapter. `warehouse` is an open `Warehouse`, in which they may fill the schema `mesh_suite`."""

    def test_each_write_leaves_the_rows_that_it_means(self, warehouse: Warehouse) -> None:
        new = [(2, "x"), (None, "y"), (3, "z")]
        rows, update = _query(new), exp.Update(expressions=[sql.column("v").eq(sql.column("v", SOURCE))])
        whens = [
            exp.When(matched=True, then=update),
            sql.when_new(_COLUMNS, [sql.column(name, SOURCE) for name in _COLUMNS]),
        ]
        cases: list[tuple[Write, list[Any]]] = [
            (ReplaceTable(rows), new),
            (Append(rows, _COLUMNS), _STORED + new),
            (ReplaceWhere(rows, _COLUMNS, sql.column("k") < 2), _STORED[1:] + new),
            (ReplacePartitions(rows, _COLUMNS, _KEY, rows), _STORED[:1] + new),
            (Merge(rows, _KEY, whens), _STORED[:1] + new),
        ]
        for write, expected in cases:
            table = _table(warehouse)
            with warehouse.transaction(with_ddl=isinstance(write, ReplaceTable)):
                warehouse.apply(table, write)
            assert _rows(warehouse, table) == Counter(expected), type(write).__name__

    def test_a_rollback_or_a_checkpoint_undoes_a_write(self, warehouse: Warehouse) -> None:
        table, write = _table(warehouse), Append(_query([(9, "x")]), _COLUMNS)
        if warehouse.transactions != "none":
            warehouse.begin()
            warehouse.apply(table, write)
            warehouse.rollback()
        mark = warehouse.checkpoint(table)
        warehouse.apply(table, write)
        with warehouse.another() as other:
            other.restore(table, mark)
            other.drop_checkpoint(table)
        assert _rows(warehouse, table) == Counter(_STORED)

    def test_columns_change_and_a_view_shows_them(self, warehouse: Warehouse) -> None:
        table, view = _table(warehouse), names.table("mesh_suite.shown")
        warehouse.replace_view(view, sql.everything(table))
        with warehouse.transaction(with_ddl=True):
            warehouse.alter_table(table, SchemaDiff({"n": warehouse.columns(table)["k"]}, ("v",), {}))
            warehouse.replace_view(view, sql.everything(table))
        assert [name.lower() for name in warehouse.columns(view)] == ["k", "n"]
        assert warehouse.relations("mesh_suite.t") == {"mesh_suite.t": "TABLE", "mesh_suite.shown": "VIEW"}
        warehouse.drop("VIEW", view)
        assert not warehouse.has_table(view)

    def test_local_rows_arrive_as_they_are(self, warehouse: Warehouse) -> None:
        given = [(1, "O'Neil \\ é"), (None, None)]
        with closing(Scratch(warehouse, _table(warehouse))) as scratch:
            warehouse.load(table := scratch.new_name(), LocalRows(_query(given)))
            assert _rows(warehouse, table) == Counter(given)

    def test_a_missing_column_is_explained(self, warehouse: Warehouse) -> None:
        error = _error(lambda: warehouse.fetch(sql.select([sql.column("absent")], _table(warehouse))))
        assert getattr(error, "diagnosis", None) == Diagnosis("unknown_column", "absent")

    def test_a_connection_that_reads_or_was_cancelled_writes_nothing(self, warehouse: Warehouse) -> None:
        table, write = _table(warehouse), Append(_query([(9, "x")]), _COLUMNS)
        with warehouse.another() as reading, warehouse.another() as cancelled:
            reading.forbid_writes()
            cancelled.cancel()
            assert isinstance(_error(lambda: reading.apply(table, write)), WarehouseError)
            assert isinstance(_error(lambda: cancelled.apply(table, write)), Cancelled)
        assert _rows(warehouse, table) == Counter(_STORED)


def _query(rows: Sequence[tuple[Any, ...]]) -> exp.Query:
    casts = [exp.cast(sql.column(name), kind).as_(name) for name, kind in zip(_COLUMNS, ("int", "text"), strict=True)]
    return exp.select(*casts).from_(exp.values(rows, "given", _COLUMNS))


def _table(warehouse: Warehouse) -> exp.Table:
    warehouse.create_schema_of("mesh_suite.t")
    warehouse.drop("TABLE", table := names.table("mesh_suite.t"))
    warehouse.replace_table(table, _query(_STORED))
    return table


def _rows(warehouse: Warehouse, table: exp.Table) -> Counter[tuple[Any, ...]]:
    return Counter(warehouse.fetch(sql.everything(table)))


def _error(action: Callable[[], object]) -> BaseException | None:
    try:
        action()
    except (MeshError, Cancelled) as error:
        return error
    return None
