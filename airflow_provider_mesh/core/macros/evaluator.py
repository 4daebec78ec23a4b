"""The first argument of every Python macro. Its names are those that SQLMesh projects use."""

from typing import TYPE_CHECKING, Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.errors import Location
from airflow_provider_mesh.core.macros.lexer import Fragment
from airflow_provider_mesh.core.macros.scope import Sql

if TYPE_CHECKING:
    from airflow_provider_mesh.core.macros.expander import Expander


def literal_value(node: exp.Expr) -> Any:
    """The Python value of a constant; any other expression as it is."""
    if isinstance(node, exp.Cast) and node.this.is_string:
        return node.this.name
    if node.is_number:
        return node.to_py() if node.is_int else float(node.to_py())
    return node.to_py() if isinstance(node, exp.Literal | exp.Boolean | exp.Null) else node


class Evaluator:
    def __init__(self, expander: "Expander") -> None:
        self._expander = expander
        self.scope = expander.scope
        self.dialect = self.scope.dialect

    @property
    def locals(self) -> dict[str, Any]:
        return {name: self._as_python(value) for name, value in self.scope.variables.items()}

    @property
    def runtime_stage(self) -> str:
        return str(self.scope.get("runtime_stage"))

    @property
    def gateway(self) -> str:
        return str(self.scope.get("gateway"))

    @property
    def this_model(self) -> str:
        return str(self.scope.get("this_model"))

    @property
    def this_model_fqn(self) -> str:
        return str(self.scope.get("this_model_fqn"))

    @property
    def this_env(self) -> str:
        return str(self.scope.get("this_env"))

    def var(self, name: str, default: Any = None) -> Any:
        return self._as_python(self.scope.get(name, default))

    def blueprint_var(self, name: str, default: Any = None) -> Any:
        return self._as_python(self.scope.blueprint.get(name.lower(), default))

    def columns_to_types(self, table: str | exp.Expr) -> dict[str, exp.DataType]:
        return self.scope.columns(self._name(table)) or {
            "__schema_unavailable_at_load__": exp.DataType.build("unknown")
        }

    def resolve_table(self, table: str | exp.Expr) -> str:
        return self.scope.locate(self._name(table))

    def parse_one(self, text: str, into: Any = None) -> exp.Expr:
        parsed: exp.Expr = exp.maybe_parse(text, into=into, dialect=self.dialect)
        return parsed

    def eval_expression(self, node: Any) -> Any:
        return (
            self._expander.value(Fragment(node.sql(self.dialect), Location(""))) if isinstance(node, exp.Expr) else node
        )

    def transform(self, node: exp.Expr) -> exp.Expr:
        return sql.parse(self._expander.expand_result(node.sql(self.dialect)), self.dialect)

    def _name(self, table: str | exp.Expr) -> str:
        return table if isinstance(table, str) else table.name if table.is_string else table.sql(self.dialect)

    def _as_python(self, value: Any) -> Any:
        return sql.parse(value, self.dialect) if isinstance(value, Sql) and value else value
