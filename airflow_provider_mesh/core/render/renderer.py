"""A model's source, at one moment and against one set of tables, as sqlglot trees."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.model.definition import Audit, Model
from airflow_provider_mesh.core.render.macros.evaluator import Evaluator
from airflow_provider_mesh.core.render.macros.expander import Expander
from airflow_provider_mesh.core.render.macros.scope import Scope, Sql, Trace, time_variables
from airflow_provider_mesh.core.render.python.code import Code, code_for, waiting_for_warehouse
from airflow_provider_mesh.core.sql import names, outputs, references
from airflow_provider_mesh.core.sql.lexer import Fragment
from airflow_provider_mesh.core.warehouse.base import Warehouse

# Times that differ in every format, so that swapping one time macro for another is seen as a change.
_ANY_SPAN, _ANY_TIME = Span(981_173_106, 1_015_218_368), 1_049_522_828


@dataclass(frozen=True)
class ProjectFiles:
    """A project's folder, stored files and secret variables, which every rendering needs."""

    root: Path
    catalog: str
    read_file: Callable[[str], bytes]
    """Returns a stored file's content, given its digest."""
    secret_variables: Mapping[str, Any] = field(default_factory=dict)

    def code(self, model: Model) -> Code:
        """Returns the Python files that were stored with a model."""
        return self.code_of({path: name for path, name in model.files.items() if path != model.seed})

    def code_of(self, files: Mapping[str, str]) -> Code:
        """Returns these Python files, given as each path's digest."""
        return code_for(self.root, files, self.read_file)


class TableResolver:
    """Finds the table behind each model's name. This base knows of none, as suits a project that is loading."""

    environment = PROD
    only_checks = False
    """Queries are rendered to be checked or shown, so macros must not change the warehouse."""

    def relation(self, name: str, reader: "Rendering") -> exp.Expr | None:
        """Returns the table or query to read in place of a name, or None to leave the name as it is."""
        return None

    def columns(self, name: str, reader: "Rendering") -> dict[str, exp.DataType] | None:
        """Returns a table's columns, or None if they are not known."""
        return None

    def open_warehouse(self) -> Warehouse | None:
        """Returns the warehouse that macros may query, if there is one."""
        return None


class Rendering:
    """Renders one model for one span and time. Without `tables`, its secret variables are masked."""

    def __init__(
        self,
        model: Model,
        project_files: ProjectFiles,
        tables: TableResolver | None = None,
        span: Span = _ANY_SPAN,
        now: int = _ANY_TIME,
        stage: str = "loading",
    ) -> None:
        self.model, self.files, self.span, self.now, self.stage = model, project_files, span, now, stage
        self.tables = tables or TableResolver()
        self.trace = Trace()
        self._secrets = {
            name: project_files.secret_variables.get(name) if tables else secrets.MASK
            for name in model.secret_variables
        }

    @cached_property
    def _opening(self) -> tuple[Expander, list[exp.Expr]]:
        """Expands the statements before the query first, as they may define macros for all the rest."""
        model = self.model
        sees_window = model.kind.incremental or model.kind.is_inlined
        expander = self._expander(model.dialect, time_variables(self.span if sees_window else None, self.now))
        return expander, self._statements(model.before, expander)

    @property
    def expander(self) -> Expander:
        """Returns the expander, with the macros that the statements before the query define."""
        return self._opening[0]

    @property
    def before(self) -> list[exp.Expr]:
        """Returns the statements that run before the query."""
        return self._opening[1]

    @cached_property
    def query(self) -> exp.Query:
        """Returns the model's query, with its macros expanded and its tables resolved."""
        fragment = self.model.query or self._returned_sql()
        query = sql.parse(self.expander.expand(fragment), self.model.dialect, fragment.at)
        if isinstance(query, exp.Values | exp.Pivot):
            query = sql.everything(query)
        if not isinstance(query, exp.Query):
            raise fragment.error(f"expected a SELECT, but found: {fragment.text[:40]}")
        outputs.name_columns(query, self.model.dialect, keep_case=self.model.plain)
        return self._resolve(query.unnest() if isinstance(query, exp.Subquery) else query)  # type: ignore[return-value]

    @property
    def function(self) -> Callable[..., Any]:
        """Returns a Python model's function."""
        return self.files.code(self.model).declarations(self.model.at.path)[self.model.declaration].function

    def statements(self, fragments: Iterable[Fragment]) -> list[exp.Expr]:
        """Returns the statements in the fragments, rendered as the query is."""
        return self._statements(fragments, self.expander)

    def _statements(self, fragments: Iterable[Fragment], expander: Expander) -> list[exp.Expr]:
        return [
            self._resolve(statement)
            for fragment in fragments
            for statement in sql.parse_all(expander.expand(fragment), self.model.dialect, fragment.at)
        ]

    def parse(self, text: str, at: Location | None = None) -> exp.Expr:
        """Renders a piece of the model's SQL that stands outside its query, such as a key or an audit's argument."""
        at = at or self.model.at
        return self._resolve(sql.parse(self.expander.expand(Fragment(text, at)), self.model.dialect, at))

    def audit_query(self, audit: Audit, rows: exp.Expr) -> exp.Query:
        """Returns the query of a user's audit, with `rows` in place of `@this_model`."""
        assert audit.query is not None
        placeholder = "__audited_rows__"
        arguments = {name: Sql(self.parse(text, audit.at).sql(audit.dialect)) for name, text in audit.arguments.items()}
        own = self.expander.scope.variables | time_variables(self.span, self.now)
        expander = self._expander(audit.dialect, own | arguments | {"this_model": Sql(placeholder)})
        for fragment in audit.preamble:
            expander.expand(fragment)
        query = sql.parse(expander.expand(audit.query), audit.dialect, audit.query.at)
        if not isinstance(query, exp.Query):
            raise audit.query.error("an audit is one SELECT, which returns the bad rows.")
        references.redirect(self._resolve(query), lambda table: rows.copy() if table.name == placeholder else None)
        return query

    def key(self, table: exp.Table | str) -> str:
        """Returns the key of the model or table that a name means in this model."""
        if isinstance(table, str):
            key = names.read_key(table, self.model.dialect, self.files.catalog)
        else:
            key = names.key_of(table, self.files.catalog)
        return self.model.aliases.get(key, key)

    def locate(self, table: str) -> str:
        """Returns the SQL that reads a model's rows in this environment, and records that in the trace."""
        key = self.key(table)
        self.trace.located.add(key)
        relation = self.tables.relation(key, self) or names.table(key)
        return (relation.subquery() if isinstance(relation, exp.Query) else relation).sql(self.model.dialect)

    def _returned_sql(self) -> Fragment:
        with self.files.code(self.model).running():
            result = self.function(Evaluator(self.expander))
        if not isinstance(result, str | exp.Expr):
            raise MeshError("with is_sql=True the function returns SQL, as text or as a sqlglot tree.", self.model.at)
        return Fragment(result if isinstance(result, str) else result.sql(self.model.dialect), self.model.at)

    def _resolve(self, tree: exp.Expr) -> exp.Expr:
        if kept := self.trace.kept:
            references.redirect(tree, lambda table: kept[table.name].copy() if table.name in kept else None)
        return references.redirect(tree, lambda table: self.tables.relation(self.key(table), self))

    def _expander(self, dialect: str, variables: Mapping[str, Any]) -> Expander:
        model = self.model
        blueprint = {name: Sql(value) for name, value in model.blueprint.items()}
        own = self.tables.relation(model.name, self) if model.kind.has_relation else None
        table = names.key_of(own, "") if isinstance(own, exp.Table) else model.name
        about = {
            "runtime_stage": self.stage,
            "this_model": Sql(names.quoted_name(table, dialect)),
            "this_model_fqn": Sql(names.quoted_name(model.name, dialect)),
            "this_env": self.tables.environment,
            "default_catalog": self.files.catalog,
        }
        warehouse = self.tables.open_warehouse()
        scope = Scope(
            dialect=dialect,
            variables={**model.variables, **self._secrets, **blueprint, **about, **variables},
            blueprint=blueprint,
            jinja_macros=model.jinja_macros,
            python_macro=self.files.code(model).macro,
            describe=lambda table: self.tables.columns(self.key(table), self),
            locate=self.locate,
            warehouse=warehouse,
            waiting=waiting_for_warehouse,
            only_checks=self.tables.only_checks or (warehouse is None and self.stage == "evaluating"),
            trace=self.trace,
        )
        return Expander(scope)
