"""What a Python model or signal is given. Its names are those that SQLMesh projects use."""

from typing import TYPE_CHECKING, Any

from sqlglot import exp

from airflow_provider_mesh.core.macros.evaluator import Evaluator
from airflow_provider_mesh.core.warehouse import Warehouse

if TYPE_CHECKING:
    from airflow_provider_mesh.core.rendering import Rendering


class EngineAdapter:
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self.dialect = warehouse.dialect

    def execute(self, statement: exp.Expr | str, **_options: Any) -> None:
        self._warehouse.execute(statement)

    def fetchall(self, query: exp.Expr | str, **_options: Any) -> list[tuple[Any, ...]]:
        return self._warehouse.fetch(query)

    def fetchone(self, query: exp.Expr | str, **_options: Any) -> tuple[Any, ...] | None:
        return next(iter(self.fetchall(query)), None)

    def fetchdf(self, query: exp.Expr | str, **_options: Any) -> Any:
        return self._warehouse.fetch_frame(query)


class ExecutionContext(Evaluator):
    def __init__(self, rendering: "Rendering", warehouse: Warehouse) -> None:
        super().__init__(rendering.expander)
        self.engine_adapter = EngineAdapter(warehouse)
        self.fetchdf = self.engine_adapter.fetchdf
        self.table = self.resolve_table
        self.default_catalog = warehouse.catalog
        self.default_dialect = self.dialect
