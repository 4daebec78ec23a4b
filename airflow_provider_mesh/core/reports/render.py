"""A model's query as its file has it, with macros expanded and models under their own names."""

from sqlglot import Dialect, exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.errors import MeshError, located
from airflow_provider_mesh.core.common.time.spans import EARLIEST, LATEST, Span
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.render.renderer import Rendering, TableResolver
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import Warehouse


def render(project: Project, warehouse: Warehouse, name: str, window: Span | None, now: int, dialect: str = "") -> str:
    """Returns a model's query as SQL. By default the window is the latest complete interval."""
    chosen = selectors.select([name], dict.fromkeys([*project.models, *project.problems], ()), {})
    if len(chosen) != 1:
        raise MeshError(f"'{name}' matches {len(chosen)} models. Name one.")
    if (name := chosen.pop()) in project.problems:
        raise project.problems[name]
    model = project.models[name]
    if not model.has_sql:
        raise MeshError(f"{name} has no SQL query to render.", model.at)
    try:
        output_dialect = Dialect.get_or_raise(dialect or warehouse.dialect)
    except ValueError as error:
        raise MeshError(str(error)) from None
    start, end = window or (EARLIEST, LATEST)
    end = end if end < LATEST else max(model.unit.floor(now), model.unit.shift(start, 1))
    span = Span(start if start > EARLIEST else model.unit.shift(end - 1, 0), end)
    with located(model.at):
        query = Rendering(model, project.files, _FileResolver(project, warehouse), span, now, "evaluating").query
    return query.sql(output_dialect, pretty=True)


class _FileResolver(TableResolver):
    """Resolves models from their files, so that a macro can ask for the columns of one that is not built."""

    def __init__(self, project: Project, warehouse: Warehouse, *, inlines_all: bool = False) -> None:
        self._project, self._warehouse, self._inlines_all = project, warehouse, inlines_all

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        model = self._project.models.get(name)
        if not model or name == reader.model.name or not (self._inlines_all or model.kind.is_inlined):
            return None
        if model.columns and self._inlines_all:
            dialect = self._warehouse.dialect
            return sql.empty_table(sql.translated(model.columns, model.dialect, dialect), dialect)
        if not model.has_sql:
            return None
        return Rendering(model, self._project.files, self, reader.span, reader.now, reader.stage).query

    def columns(self, name: str, reader: Rendering) -> dict[str, exp.DataType] | None:
        rows = _FileResolver(self._project, self._warehouse, inlines_all=True).relation(name, reader) or names.table(
            name
        )
        dialect = self._warehouse.dialect
        return {column: sql.data_type(kind, dialect) for column, kind in self._warehouse.columns(rows).items()}
