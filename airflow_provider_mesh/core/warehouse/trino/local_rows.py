"""Seeds and frames reach Trino as literals, as it cannot read the worker's files."""

from collections.abc import Iterator

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.warehouse.base import Warehouse

_CHARACTERS_PER_QUERY = 400_000
"""Trino's default limit is a million, and quotes may be doubled."""


def as_literals(local: Warehouse, table: exp.Table) -> Iterator[exp.Query]:
    """Yields queries of literals that together give the rows of a DuckDB table."""
    columns = local.columns(table)
    written, read = zip(*(_through_text(name, kind) for name, kind in columns.items()), strict=True)
    rows, size = [], 0
    found = local.fetch(sql.select(written, table))
    for number, row in enumerate(found, 1):
        rows.append(row)
        size += sum(len(value or "") + 6 for value in row)
        if size > _CHARACTERS_PER_QUERY or number == len(found):
            values = exp.values(rows)
            values.set("alias", exp.TableAlias(this="_rows", columns=[sql.column(name).this for name in columns]))
            yield exp.select(*read).from_(values, copy=False)
            rows, size = [], 0


def _through_text(name: str, type_name: str) -> tuple[exp.Expr, exp.Expr]:
    """Returns how DuckDB writes a column as text, and how Trino reads that."""
    column, kind = sql.column(name), sql.data_type(type_name, "duckdb")
    if kind.is_type("varbinary", "blob"):
        return exp.Hex(this=column), exp.Unhex(this=column.copy())
    if kind.is_type(*exp.DataType.NESTED_TYPES):
        return sql.cast(column, exp.DataType.build("json")), sql.cast(exp.ParseJSON(this=column.copy()), kind)
    text: exp.Expr = sql.cast(column, exp.DataType.build("text"))
    for duckdbs, trinos in (("inf", "Infinity"), ("nan", "NaN")) if kind.is_type("float", "double") else ():
        text = exp.func("REPLACE", text, exp.convert(duckdbs), exp.convert(trinos))
    return text, sql.cast(column.copy(), kind)
