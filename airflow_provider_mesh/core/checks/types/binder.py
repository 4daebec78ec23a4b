"""Has the warehouse resolve the names and types in each query, without running it."""

import re
from collections.abc import Iterable

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError, located
from airflow_provider_mesh.core.common.time.spans import DAY, Span
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.columns import as_declared, first_columns
from airflow_provider_mesh.core.render.macros.scope import Trace
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.render.seeds import seed_columns
from airflow_provider_mesh.core.sql.lexer import Fragment
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Snapshots
from airflow_provider_mesh.core.state.resolver import GraphResolver, WarehouseSchemas
from airflow_provider_mesh.core.warehouse.base import WarehouseError

_MISSING_OBJECT = re.compile(r"^(?!.*\b(?:[Cc]olumn|operator) ).*(?:does not exist|No files found)")
_PLAIN_NAMES = re.compile(r"[(\[]?\s*(?!current_)[^\W\d]\w*(\s*,\s*[^\W\d]\w*)*\s*[)\]]?", re.IGNORECASE)


class _UnknownColumns(Exception):
    """A parent's columns cannot be known before it runs."""


def changed_since(base: Snapshots, snapshots: Snapshots) -> list[str]:
    """Returns the models whose query, or an ancestor's, is not the one in `base`."""
    return [
        name
        for name, snapshot in snapshots.items()
        if name not in base or base[name].fingerprint != snapshot.fingerprint
    ]


def _require_named_columns(model: Model, columns: sql.Columns) -> None:
    """Raises if the model's key or one of its built-in audits names a column that it lacks."""
    for key in filter(str.isidentifier, model.kind.unique_by):
        sql.find_column(key, columns, "key column")
    for audit in model.audits:
        listed = [] if audit.query else [text for name, text in audit.arguments.items() if "column" in name]
        with located(audit.at):
            for name in (word for text in listed if _PLAIN_NAMES.fullmatch(text) for word in re.findall(r"\w+", text)):
                sql.find_column(name, columns, "audited column")


def _run_sql(statements: Iterable[Fragment]) -> bool:
    """Tells whether any of the statements does more than define a macro variable."""
    return any(not statement.text.lower().startswith("@def") for statement in statements)


class QueryBinder(GraphResolver):
    """Finds each model's columns, or its error, with empty tables in place of the parents that are not built yet."""

    only_checks = True

    def __init__(self, graph: ModelGraph, schemas: WarehouseSchemas, config: Config, now: int) -> None:
        super().__init__(graph, schemas)
        self.config, self._now = config, now
        self.found: dict[str, sql.Columns] = {}
        """The columns of each table, as they will be."""
        self.errors: dict[str, MeshError] = {}
        self.tentative_errors: dict[str, MeshError] = {}
        """Errors that may be gone by the time the model runs."""
        self._changed: set[str] = set()
        self._unbound: set[str] = set()
        self._traces: dict[str, list[Trace]] = {}
        """What the macros did in each model that was bound, and in the models embedded in it."""
        self._current = ""

    def bind(self, changed: Iterable[str], *, unchanged: Iterable[str] = ()) -> "QueryBinder":
        """Binds these models, parents first, and fills `found`, `errors` and `tentative_errors`.

        The readers of an unchanged model see its table as it stands, whatever its query would give now.
        """
        self._changed = set(changed)
        chosen = self._changed | {
            name for name in unchanged if name in self.graph.snapshots and self.graph.model(name).has_sql
        }
        for name in self.graph.order if len(chosen) > 1 else chosen:
            if name in chosen and (model := self.graph.model(name)).kind.has_relation:
                self._current = name
                try:
                    with located(model.at):
                        columns = model.kind.stored_columns(self._columns(name), self.warehouse.dialect)
                        _require_named_columns(model, columns)
                        self.found[name] = columns
                except _UnknownColumns:
                    pass
                except MeshError as error:
                    (self.tentative_errors if self._may_be_made_later(name, error) else self.errors)[name] = error
                if name not in self.found:
                    self._unbound.add(name)
        return self

    def render(self, name: str, span: Span, now: int, stage: str = "evaluating") -> Rendering:
        rendering = super().render(name, span, now, stage)
        self._traces.setdefault(self._current, []).append(rendering.trace)
        return rendering

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        if name in reader.model.parents and name in self.graph.snapshots and self.graph.model(name).kind.has_relation:
            is_broken_view = name in self._unbound and not self.graph.model(name).kind.stores_rows
            if name in self._changed or not self.graph.table_state(name).created or is_broken_view:
                if name not in self.found:
                    raise _UnknownColumns
                return sql.empty_table(self.found[name], self.warehouse.dialect)
        return super().relation(name, reader)

    def _columns(self, name: str) -> sql.Columns:
        model = self.graph.model(name)
        if model.seed:
            return seed_columns(model, self.files, self.warehouse)
        if not model.has_sql:
            if not model.columns:
                raise _UnknownColumns
            return sql.translated(model.columns, model.dialect, self.warehouse.dialect)
        today = self._now // DAY * DAY
        rendering = self.render(name, Span(today - DAY, today), self._now)
        if model.reads_itself and not self.graph.table_state(name).created:
            return first_columns(rendering, self.graph.table(name), self.warehouse)
        try:
            return as_declared(rendering.query, model, self.warehouse)[1]
        except WarehouseError:
            # DuckDB points at the mistake only in a statement that it is asked to run.
            self.warehouse.fetch(sql.everything(rendering.query).limit(0))
            raise

    def _may_be_made_later(self, name: str, error: MeshError) -> bool:
        """Tells whether a statement or a Python model may yet create what the query lacks."""
        skipping = {bound for bound, traces in self._traces.items() for trace in traces if trace.skipped_a_statement}
        if name in skipping or _run_sql(self.graph.model(name).before):
            return True
        if not _MISSING_OBJECT.search(error.message):
            return False
        models = map(self.graph.model, self.graph.snapshots)
        return bool(skipping or self.config.settings["before_all"].value) or any(
            model.function or _run_sql(model.before + model.after) for model in models
        )
