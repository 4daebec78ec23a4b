"""A model's columns as far as the files tell, so that a test needs no warehouse and means the same everywhere."""

from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.graph import in_order, reach
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.renderer import Rendering, TableResolver
from airflow_provider_mesh.core.render.seeds import seed_columns
from airflow_provider_mesh.core.sql import references
from airflow_provider_mesh.core.warehouse.base import Warehouse

Types = dict[str, exp.DataType | None]
"""Each column's type, by its name in lower case. None where only the name is known."""

_UNKNOWN = exp.DataType.build("unknown")


class KnownColumns(TableResolver):
    """Works out models' columns from their declarations, their seeds or their queries."""

    def __init__(self, project: Project, sandbox: Warehouse) -> None:
        self._project, self._sandbox = project, sandbox
        self._parents = {name: model.parents for name, model in project.models.items()}
        self._found: dict[str, Types] = {}
        self._with_open_star: set[str] = set()

    def of(self, name: str) -> Types:
        """Returns a model's columns, or none if the files do not tell."""
        if name not in self._found:
            # Parents first, as a long chain of models is deeper than Python may recurse.
            needs = {key: () if self._declares(key) else parents for key, parents in self._parents.items()}
            for key in in_order({key: needs[key] for key in reach(needs, [name]) if key in needs}):
                if key not in self._found:
                    self._found[key] = self._read(self._project.models[key])
        return self._found.get(name, {})

    def may_have_more(self, name: str) -> bool:
        """Tells whether the model selects a `*` whose columns are unknown."""
        return name in self._with_open_star

    def columns(self, name: str, reader: Rendering) -> dict[str, exp.DataType] | None:
        if self.may_have_more(name):
            return None
        return {column: kind or _UNKNOWN for column, kind in self._found.get(name, {}).items()} or None

    def _declares(self, name: str) -> bool:
        return bool(self._project.models[name].columns)

    def _read(self, model: Model) -> Types:
        dialect = self._sandbox.dialect
        if model.columns:
            found: Types = {name: sql.data_type(kind, model.dialect) for name, kind in model.columns.items()}
        elif model.seed:
            columns = seed_columns(model, self._project.files, self._sandbox)
            found = {name: sql.data_type(kind, dialect) for name, kind in columns.items()}
        else:
            found = self._infer(Rendering(model, self._project.files, self)) if model.has_sql else {}
        added = model.kind.stored_columns({}, dialect) if found and model.kind.keeps_history else {}
        found = found | {name: sql.data_type(kind, dialect) for name, kind in added.items()}
        return {name.lower(): kind for name, kind in found.items()}

    def _infer(self, rendering: Rendering) -> Types:
        schema: dict[str, object] = {}

        def placeholder(table: exp.Table) -> exp.Table | None:
            if not (columns := self.columns(key := rendering.key(table), rendering)):
                return None
            schema[name := f"t_{digest(key)}"] = columns
            return exp.table_(name)

        query = rendering.query
        if not all(isinstance(projection.unalias(), exp.Cast) for projection in query.selects):
            references.redirect(query, placeholder)
            with suppress(SqlglotError):
                dialect = rendering.model.dialect
                qualified = qualify(query.copy(), dialect=dialect, schema=schema, validate_qualify_columns=False)
                query = annotate_types(qualified, schema=schema, dialect=dialect)
        if query.is_star:
            self._with_open_star.add(rendering.model.name)
        return {item.output_name: _type(item) for item in query.selects if item.output_name and not item.is_star}


def _type(projection: exp.Expr) -> exp.DataType | None:
    value = projection.unalias()
    kind = value.to if isinstance(value, exp.Cast) else projection.type
    is_known = kind and not any(part.is_type("unknown", "null") for part in kind.find_all(exp.DataType))
    return kind if is_known else None
