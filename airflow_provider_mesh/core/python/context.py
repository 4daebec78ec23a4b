"""What a Python model or signal is given. Its names are those that SQLMesh projects use."""

from typing import TYPE_CHECKING

from airflow_provider_mesh.core.macros.evaluator import Evaluator
from airflow_provider_mesh.core.warehouse import Warehouse

if TYPE_CHECKING:
    from airflow_provider_mesh.core.rendering import Rendering


class ExecutionContext(Evaluator):
    def __init__(self, rendering: "Rendering", warehouse: Warehouse) -> None:
        super().__init__(rendering.expander)
        self._warehouse = warehouse
        self.fetchdf = self.engine_adapter.fetchdf
        self.table = self.resolve_table
        self.default_dialect = self.dialect
