"""The columns that a model's query gives."""

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Diagnosis, MeshError, did_you_mean
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.sql import references
from airflow_provider_mesh.core.warehouse.base import Warehouse


def as_declared(rows: exp.Expr, model: Model, warehouse: Warehouse) -> tuple[exp.Expr, sql.Columns]:
    """Returns the rows cast to the names and types that the model declares, and the resulting columns."""
    found = warehouse.columns(rows)
    if not model.columns:
        return rows, found
    by_name = {name.lower(): name for name in found}
    declared = dict(model.columns)
    for added in model.kind.validity:
        declared.pop(added, None)
    absent = [name for name in declared if name.lower() not in by_name]
    in_place = len(found) == len(declared) and all(
        name in absent or name.lower() == actual for name, actual in zip(declared, by_name, strict=True)
    )
    if absent and not in_place:
        problem = f"the declared column '{absent[0]}' is not in the result. {did_you_mean(absent[0], found)}"
        raise MeshError(problem, diagnosis=Diagnosis("missing_output", absent[0]))
    sources = list(found) if absent else [by_name[name.lower()] for name in declared]
    casts = [
        sql.cast(sql.column(source), sql.data_type(kind, model.dialect)).as_(name, quoted=True)
        for source, (name, kind) in zip(sources, declared.items(), strict=True)
    ]
    query = sql.select(casts, rows)
    return query, warehouse.columns(query)


def first_columns(rendering: Rendering, own: exp.Table, warehouse: Warehouse) -> sql.Columns:
    """Returns the columns of a model that reads itself, before it has a table to read."""
    model, query = rendering.model, rendering.query
    if model.columns:
        return sql.translated(model.columns, model.dialect, warehouse.dialect)

    def is_own(table: exp.Table) -> bool:
        return (table.db, table.name) == (own.db, own.name)

    def reading(placeholder: exp.Query) -> exp.Expr:
        return references.redirect(query.copy(), lambda table: placeholder.copy() if is_own(table) else None)

    if "*" in query.named_selects and (rest := references.apart_from(query, is_own)):
        blank = rest
    elif warehouse.dialect == "duckdb":
        # Only DuckDB lets a column of NULLs take any type. Elsewhere each use of it must become a literal NULL.
        blank = reading(_untyped_row(query))
    else:
        blank = references.with_nulls_from(query, is_own, _untyped_row(query))
    first_guess = model.kind.stored_columns(warehouse.columns(blank), warehouse.dialect)
    return warehouse.columns(reading(sql.empty_table(first_guess, warehouse.dialect)))


def _untyped_row(query: exp.Query) -> exp.Select:
    """Returns a SELECT of one NULL for each column that the query may have."""
    guessed = query.named_selects
    if "*" in guessed:
        guessed = [node.output_name for node in query.find_all(exp.Column, exp.Alias) if not node.is_star] or ["_"]
    spellings = {name.lower(): name for name in guessed if name}
    return exp.select(*(exp.null().as_(name, quoted=True) for name in spellings.values()))
