"""Connects a graph of models with the tables that hold their rows."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.render.renderer import ProjectFiles, Rendering, TableResolver
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.view import StateView
from airflow_provider_mesh.core.warehouse.base import Warehouse


class SchemaResolver:
    """What planning may ask about tables. This one answers from `tables`, and so needs no database."""

    def __init__(self, files: ProjectFiles, dialect: str, tables: Mapping[str, sql.Columns] = {}) -> None:
        self.dialect, self._files, self._tables = dialect, files, tables

    def files(self, state: StateView) -> ProjectFiles:
        """Returns what it takes to render the models that this state has."""
        return replace(self._files, read_file=state.file)

    def columns(self, key: str) -> sql.Columns:
        """Returns a table's columns. Raises `MeshError` if they cannot be had."""
        if key not in self._tables:
            raise MeshError(f"the columns of {key} are not known.")
        return self._tables[key]

    def existing(self, keys: Iterable[str]) -> dict[str, str]:
        """Returns TABLE or VIEW for at least those of the keys that exist."""
        return dict.fromkeys(self._tables, "TABLE")


class WarehouseSchemas(SchemaResolver):
    """Answers from a warehouse, which it only reads."""

    def __init__(self, files: ProjectFiles, warehouse: Warehouse) -> None:
        super().__init__(files, warehouse.dialect)
        self.warehouse = warehouse

    def columns(self, key: str) -> sql.Columns:
        return self.warehouse.columns(names.table(key))

    def existing(self, keys: Iterable[str]) -> dict[str, str]:
        return self.warehouse.existing(keys)


class GraphResolver(TableResolver):
    """Renders a graph's models so that each reads the tables of its parents' versions."""

    def __init__(self, graph: ModelGraph, schemas: WarehouseSchemas) -> None:
        self.graph, self.schemas, self.environment = graph, schemas, graph.environment
        self.warehouse, self.files = schemas.warehouse, schemas.files(graph.state)

    def render(self, name: str, span: Span, now: int, stage: str = "evaluating") -> Rendering:
        """Returns the rendering of a model for one span."""
        return Rendering(self.graph.model(name), self.files, self, span, now, stage)

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        if name not in self.graph.snapshots:
            return None
        model = self.graph.model(name)
        if model.kind.is_inlined:
            return self.render(name, reader.span, reader.now, reader.stage).query
        if model.kind.is_external:
            if model.columns and name in reader.model.starred:
                return exp.select(*map(sql.column, model.columns)).from_(names.table(name), copy=False)
            return None
        return self.graph.table(name)

    def open_warehouse(self) -> Warehouse:
        return self.warehouse

    def columns(self, name: str, reader: Rendering) -> dict[str, exp.DataType] | None:
        found = self.warehouse.columns(self.relation(name, reader) or names.table(name))
        return {column: sql.data_type(kind, self.warehouse.dialect) for column, kind in found.items()}
