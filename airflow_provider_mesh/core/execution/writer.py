"""Turns a model into the writes and statements of a batch."""

from collections.abc import Collection
from dataclasses import replace

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.audits.evaluation import sample_of
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import Diagnosis, MeshError
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span
from airflow_provider_mesh.core.execution.batch import Batch
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.row_changes import ChangeTracker
from airflow_provider_mesh.core.execution.stray_rows import refuse_stray_rows
from airflow_provider_mesh.core.model import column_policy
from airflow_provider_mesh.core.model.kinds.base import Load
from airflow_provider_mesh.core.render.columns import as_declared, first_columns
from airflow_provider_mesh.core.render.python_models import python_rows
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.render.seeds import seed_query
from airflow_provider_mesh.core.sql import references
from airflow_provider_mesh.core.warehouse.base import LocalRows
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff, fits
from airflow_provider_mesh.core.warehouse.writes import ReplaceWhere


class Writer:
    """Renders a model, fits its table to its query, and hands what its kind makes of that to a batch."""

    def __init__(self, context: RunContext, batch: Batch, tracker: ChangeTracker | None = None) -> None:
        self._context, self._graph, self._warehouse, self._batch = context, context.graph, context.warehouse, batch
        self._tracker = tracker or ChangeTracker(context.warehouse)
        self._name, self._model, self._table = batch.model.name, batch.model, batch.table
        table = self._graph.table_state(self._name)
        self._exists, self._is_first = table.created, not table.loaded or table.reset
        self.sent: list[exp.Expr | str] = []
        """The queries that a Python model has sent."""
        self.now = max(self._graph.now, table.executed_at) if self._model.keeps_history else self._graph.now

    def load(self, span: Span) -> int:
        """Writes one span, with the statements around the query. Returns the number of rows written."""
        model, is_new = self._model, not self._exists
        if not model.kind.has_relation:
            return 0
        self._batch.start_span()
        rendering = self._context.render(self._name, span, self.now)
        self._prepare(rendering)
        rows, columns = self._rows(rendering)
        if (replaced := self._replaced_by(span, columns)) != span:
            rendering = self._context.render(self._name, replaced, self.now)
            rows, columns = self._rows(rendering)
        if model.kind.stores_rows:
            written = self._store(rendering, rows, columns)
        else:
            written = 0
            self._warehouse.replace_view(self._table, rows)
        self._exists, self._is_first = True, False
        self._finish(rendering, is_new)
        return written

    def shape(self, span: Span, *, final: bool = False) -> None:
        """Creates the table empty, or fits its columns to the query. Only a `final` fitting drops any."""
        model = self._model
        rendering = self._context.render(self._name, span, self.now, "creating")
        if not model.kind.has_relation or not (model.has_sql or model.columns):
            return
        self._prepare(rendering)
        if model.has_sql:
            rows, columns = as_declared(rendering.query, model, self._warehouse)
        else:
            columns = sql.translated(model.columns, model.dialect, self._warehouse.dialect)
            rows = sql.empty_table(columns, self._warehouse.dialect)
        if model.kind.stores_rows:
            self._fit_table(columns, rows, final=final)
        else:
            self._warehouse.replace_view(self._table, rows)

    def empty(self) -> None:
        """Deletes all rows."""
        columns = [*self._warehouse.columns(self._table)]
        self._batch.write(ReplaceWhere(sql.everything(self._table).limit(0), columns, exp.true()))
        for column in self._tracker.columns:
            self._tracker.note(column, (ALWAYS,))

    def _store(self, rendering: Rendering, rows: exp.Expr, columns: sql.Columns) -> int:
        model, kind, span = self._model, self._model.kind, rendering.span
        if not kind.replaces_table or (self._exists and model.forward_only):
            columns = self._fit_table(columns, rows)
        is_read_once = kind.time or kind.replaces_table or (kind.appends and not self._tracker.columns)
        if isinstance(rows, exp.Query) and not is_read_once:
            rows = self._batch.stage(rows)
        load = Load(rows, columns, self._table, span, self.now, self._is_first, self._warehouse, rendering.parse)
        self._refuse_duplicate_keys(load)
        self._create_missing_indexes(rendering)
        with self._tracker.watching(kind, load, self._batch.rows):
            written = self._batch.write(kind.write(load))
        if kind.time:
            self._tracker.note(kind.time.name, (span,))
            if not written:
                refuse_stray_rows(self._context, self._name, kind.time, replace(load, stored=self._batch.rows()))
        return written

    def _replaced_by(self, span: Span, columns: sql.Columns) -> Span:
        """Widens a span to all that its write deletes. An hourly batch in a column of dates replaces its whole day."""
        if not (column := self._model.kind.time):
            return span
        whole = column.whole_steps(span, columns, self._warehouse.dialect)
        first, loaded_end = self._graph.run.wanted[self._name].start, self._graph.table_state(self._name).end
        return Span(max(whole.start, min(first, span.start)), min(whole.end, max(span.end, loaded_end)))

    def _prepare(self, rendering: Rendering) -> None:
        model, dialect = self._model, self._warehouse.dialect
        named = {table.name for statement in rendering.before for table in references.tables(statement)}
        is_needed = not self._exists and model.kind.stores_rows and (model.reads_itself or self._table.name in named)
        if is_needed and (model.has_sql or model.columns):
            if model.has_sql:
                columns = first_columns(rendering, self._table, self._warehouse)
            else:
                columns = sql.translated(model.columns, model.dialect, dialect)
            self._fit_table(columns, sql.empty_table(columns, dialect))
        for statement in rendering.before:
            self._batch.run(statement)

    def _rows(self, rendering: Rendering) -> tuple[exp.Expr, sql.Columns]:
        model = self._model
        if model.has_sql:
            rows: exp.Expr = rendering.query
        elif model.seed:
            with seed_query(model, self._context.files) as query:
                self._warehouse.load(rows := self._batch.scratch.new_name(), LocalRows(query))
        else:
            if model.reads_itself and self._batch.rows() != self._table:
                rendering = self._context.seeing(self._batch).render(self._name, rendering.span, self.now)
            rows = python_rows(rendering, self._warehouse, self._batch.scratch.new_name)
            self.sent += rendering.trace.sent
        return as_declared(rows, model, self._warehouse)

    def _create_missing_indexes(self, rendering: Rendering) -> None:
        """Runs each `CREATE INDEX IF NOT EXISTS` ahead of a batch after which it could not create the index."""
        if self._model.after and self._model.kind.unique_by and not self._warehouse.indexes_updated_tables:
            for statement in rendering.statements(self._model.after):
                if isinstance(statement, exp.Create) and statement.kind == "INDEX" and statement.args.get("exists"):
                    self._batch.run(statement)

    def _finish(self, rendering: Rendering, is_new: bool) -> None:
        after = rendering.statements(self._model.after)
        if is_new and self._model.after:
            creating = self._context.render(self._name, rendering.span, self.now, "creating")
            once = [statement for statement in creating.statements(self._model.after) if statement not in after]
            after = once + after
        for statement in after:
            self._batch.run(statement)

    def _fit_table(self, columns: sql.Columns, rows: exp.Expr, *, final: bool = False) -> sql.Columns:
        """Creates or alters the table for these columns. Returns those of them that it has afterwards."""
        model, dialect = self._model, self._warehouse.dialect
        wanted = model.kind.stored_columns(columns, dialect)
        if not self._exists:
            self._batch.create(self._no_rows(wanted, columns, rows))
            self._exists = True
            return columns
        needed = SchemaDiff.between(self._warehouse.columns(self._table), wanted, dialect)
        self._batch.alter(self._permitted(column_policy.without_ignored(needed, model), final))
        ignored = needed.added if model.on_additive_change == "ignore" else {}
        return {name: kind for name, kind in columns.items() if name not in ignored}

    def _no_rows(self, wanted: sql.Columns, columns: sql.Columns, rows: exp.Expr) -> exp.Query:
        """Builds an empty query of these columns. Those whose type may have no spelling, as enums, come from `rows`."""
        empty = sql.empty_table(wanted, self._warehouse.dialect)
        own = [
            sql.column(name) if name in columns and "(" in kind else empty.expressions[position]
            for position, (name, kind) in enumerate(wanted.items())
        ]
        return sql.select(own, rows).limit(0) if any(isinstance(column, exp.Column) for column in own) else empty

    def _permitted(self, needed: SchemaDiff, final: bool) -> SchemaDiff:
        """Returns the part of a change of columns to make now. Raises if the model's settings forbid the change."""
        graph, name, model, dialect = self._graph, self._name, self._model, self._warehouse.dialect
        is_planned = graph.is_candidate(name)
        widened = {column: pair for column, pair in needed.retyped.items() if fits(*pair, dialect)}
        clashing = {
            column: pair
            for column, pair in needed.retyped.items()
            if column not in widened and (final or not fits(*pair[::-1], dialect))
        }
        # Without a `*`, a column that only the table has was not dropped by a source.
        dropped = needed.dropped if is_planned or model.starred else ()
        refusal = column_policy.refusal(
            SchemaDiff(needed.added, dropped, clashing),
            model,
            allow_destructive=name in graph.run.allow_destructive,
            allow_additive=name in graph.run.allow_additive,
        )
        if refusal and is_planned:
            raise MeshError(refusal)
        if refusal:
            raise MeshError(f"The columns of its source have changed. {refusal}", diagnosis=_drift(clashing, dropped))
        may_drop = final or not graph.is_live(name) or graph.environment != PROD or name in graph.run.allow_destructive
        return SchemaDiff(needed.added, dropped if may_drop else (), widened | clashing)

    def _refuse_duplicate_keys(self, load: Load) -> None:
        keys = load.keys(self._model.kind.unique_by)
        if not keys or not self._warehouse.may_repeat(load.rows, keys):
            return
        shown = [key.as_(f"key_{position}") for position, key in enumerate(keys)]
        repeated = sql.select([*shown, sql.count().as_("times")], load.rows).group_by(*keys).having(sql.count() > 1)
        if sample := sample_of(self._warehouse, repeated):
            listed = "; ".join(
                f"({', '.join(str(value) for value in list(row.values())[:-1])}) {row['times']} times" for row in sample
            )
            raise MeshError(
                f"duplicate values of the unique key ({', '.join(self._model.kind.unique_by)}) in one batch: {listed}. "
                "Keep one row for each key, for instance with QUALIFY ROW_NUMBER() OVER (...) = 1.",
                values=listed,
            )


def _drift(retyped: Collection[str], dropped: Collection[str]) -> Diagnosis | None:
    if retyped:
        return Diagnosis("upstream_type_changed", [*retyped][-1])
    return Diagnosis("upstream_column_dropped") if dropped else None
