"""The first argument of every Python macro. Its names are those that SQLMesh projects use."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, Protocol, TypeVar

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.render.macros.scope import Scope, Sql
from airflow_provider_mesh.core.sql.lexer import Fragment, Lexer
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.read_only import writes

T = TypeVar("T")


class Expanding(Protocol):
    """The part of `Expander` that macros use. It is a protocol because the expander imports this module."""

    scope: Scope
    lexer: Lexer

    def expand(self, fragment: Fragment) -> str:
        """Returns the fragment's SQL with its macros expanded."""

    def expand_result(self, text: str) -> str:
        """Expands the SQL that a Python macro returned."""

    def value(self, fragment: Fragment) -> Any:
        """Evaluates a constant expression."""


def literal_value(node: exp.Expr) -> Any:
    """Returns the Python value of a constant, and any other expression as it is."""
    if isinstance(node, exp.Cast) and node.this.is_string:
        return node.this.name
    if node.is_number:
        return node.to_py() if node.is_int else float(node.to_py())
    return node.to_py() if isinstance(node, exp.Literal | exp.Boolean | exp.Null) else node


class EngineAdapter:
    """Lets a macro query the warehouse. It changes nothing while a query is only being checked."""

    def __init__(self, warehouse: Warehouse | None, scope: Scope) -> None:
        self._warehouse, self._scope = warehouse, scope
        self.dialect = warehouse.dialect if warehouse else scope.dialect

    def execute(self, statement: exp.Expr | str, **_options: Any) -> None:
        """Runs a statement, unless the query is only being checked or it would write on a read-only connection."""
        if self._scope.only_checks or (self._opened().is_read_only and writes(statement, self.dialect)):
            self._scope.trace.skipped_a_statement = True
        else:
            self._send(self._opened().execute, statement)

    def fetchall(self, query: exp.Expr | str, **_options: Any) -> list[tuple[Any, ...]]:
        """Returns all of a query's rows."""
        return self._send(self._opened().fetch, query)

    def fetchone(self, query: exp.Expr | str, **_options: Any) -> tuple[Any, ...] | None:
        """Returns a query's first row, or None."""
        return next(iter(self.fetchall(query)), None)

    def fetchdf(self, query: exp.Expr | str, **_options: Any) -> Any:
        """Returns a query's rows as a pandas frame."""
        return self._send(self._opened().fetch_frame, query)

    def _opened(self) -> Warehouse:
        if self._warehouse is None:
            raise MeshError("this command opens no warehouse for macros, so they cannot fetch rows.")
        return self._warehouse

    def _send(self, run: Callable[[exp.Expr | str], T], query: exp.Expr | str) -> T:
        if self._scope.only_checks and writes(query, self.dialect):
            self._scope.trace.skipped_a_statement = True
            raise MeshError("a macro fetches from a statement that writes, which is not run while a query is checked.")
        self._scope.trace.sent.append(query)
        with self._scope.waiting():
            return run(query)


class Evaluator:
    """Gives a Python macro its variables, tables and warehouse. Projects import it as SQLMesh's `MacroEvaluator`."""

    def __init__(self, expander: Expanding) -> None:
        self._expander = expander
        self.scope = expander.scope
        self.dialect = self.scope.dialect
        self.default_catalog = self.scope.variables.get("default_catalog")
        self._warehouse = self.scope.warehouse

    @property
    def engine_adapter(self) -> EngineAdapter:
        """Returns the adapter through which to query the warehouse. There is none while a project loads."""
        if self._warehouse is None and not self.scope.only_checks:
            raise MeshError("no warehouse is open while a project loads. Test evaluator.runtime_stage != 'loading'.")
        return EngineAdapter(self._warehouse, self.scope)

    @property
    def locals(self) -> MutableMapping[str, Any]:
        """Returns the macro variables as a mapping that a macro may change."""
        return _Locals(self)

    @property
    def runtime_stage(self) -> str:
        """Returns why the model is being rendered, such as `loading` or `evaluating`."""
        return str(self.scope.get("runtime_stage"))

    @property
    def gateway(self) -> str:
        """Returns the gateway's name."""
        return str(self.scope.get("gateway"))

    @property
    def this_model(self) -> str:
        """Returns the quoted name of the model's physical table."""
        return str(self.scope.get("this_model"))

    @property
    def this_model_fqn(self) -> str:
        """Returns the model's own quoted name."""
        return str(self.scope.get("this_model_fqn"))

    @property
    def this_env(self) -> str:
        """Returns the environment's name."""
        return str(self.scope.get("this_env"))

    @property
    def schemas(self) -> list[str]:
        """Returns the environment's schemas, in `before_all` and `after_all`."""
        return list(self.scope.get("schemas", ()))

    @property
    def views(self) -> list[str]:
        """Returns the environment's views, in `before_all` and `after_all`."""
        return list(self.scope.get("views", ()))

    def var(self, name: str, default: Any = None) -> Any:
        """Returns a variable's value."""
        return self._as_python(self.scope.get(name, default))

    def blueprint_var(self, name: str, default: Any = None) -> Any:
        """Returns a blueprint variable's value."""
        return self._as_python(self.scope.blueprint.get(name.lower(), default))

    def columns_to_types(self, table: str | exp.Expr) -> dict[str, exp.DataType]:
        """Returns a table's columns, or SQLMesh's placeholder column while they are not known."""
        return self.scope.columns(self._name(table)) or {
            "__schema_unavailable_at_load__": exp.DataType.build("unknown")
        }

    def resolve_table(self, table: str | exp.Expr) -> str:
        """Returns the SQL that reads a model's rows in this environment."""
        return self.scope.locate(self._name(table))

    def parse_one(self, text: str, into: Any = None) -> exp.Expr:
        """Parses SQL in the model's dialect."""
        parsed: exp.Expr = exp.maybe_parse(text, into=into, dialect=self.dialect)
        return parsed

    def eval_expression(self, node: Any) -> Any:
        """Returns the Python value of a constant expression."""
        if not isinstance(node, exp.Expr):
            return node
        return self._expander.value(Fragment(node.sql(self.dialect), Location("")))

    def transform(self, node: exp.Expr) -> exp.Expr:
        """Returns the tree with its macros expanded."""
        return sql.parse(self._expander.expand_result(node.sql(self.dialect)), self.dialect)

    def _name(self, table: str | exp.Expr) -> str:
        return table if isinstance(table, str) else table.name if table.is_string else table.sql(self.dialect)

    def _as_python(self, value: Any) -> Any:
        return sql.parse(value, self.dialect) if isinstance(value, Sql) and value else value


class _Locals(MutableMapping[str, Any]):
    """The mapping behind `evaluator.locals`. What a macro stores here is a variable for the rest of the model."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._variables = evaluator, evaluator.scope.variables

    def __getitem__(self, name: str) -> Any:
        if name.lower() not in self._variables:
            raise KeyError(name)
        return self._evaluator.var(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self._variables[name.lower()] = value

    def __delitem__(self, name: str) -> None:
        del self._variables[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)


class ExecutionContext(Evaluator):
    """The first argument of a Python model or signal."""

    def __init__(self, expander: Expanding, warehouse: Warehouse) -> None:
        super().__init__(expander)
        self._warehouse = warehouse
        self.fetchdf = self.engine_adapter.fetchdf
        self.table = self.resolve_table
        self.default_dialect = self.dialect
