"""Writes one model's batches into its table. The caller holds the transaction."""

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.audits.evaluation import sample_of
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.row_changes import ChangeTracker
from airflow_provider_mesh.core.execution.stray_rows import refuse_stray_rows
from airflow_provider_mesh.core.model.kinds import Full, Seed, TimeRange
from airflow_provider_mesh.core.model.kinds.base import SOURCE, Load
from airflow_provider_mesh.core.render.columns import SchemaDiff, as_declared, first_columns, fits
from airflow_provider_mesh.core.render.python_models import python_rows
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.render.seeds import seed_query
from airflow_provider_mesh.core.sql import names, references


class Writer:
    def __init__(self, job: RunContext, name: str, tracker: ChangeTracker | None = None) -> None:
        self._job, self._warehouse = job, job.warehouse
        self._tracker = tracker or ChangeTracker(job.warehouse)
        self._name, self._model, self._table = name, job.model(name), job.table(name)
        self._warehouse.partition(self._table, self._model.partitioned_by, self._model.dialect)
        table = job.table_state(name)
        self._exists, self._is_first = table.created, not table.loaded or table.reset
        self._temporary: list[exp.Table] = []
        self.sent: list[exp.Expr | str] = []
        """The queries that a Python model has sent."""
        job.statements.clear()
        self.now = max(job.run.now, table.executed_at) if self._model.keeps_history else job.run.now

    def load(self, span: Span) -> int:
        """Returns the number of rows that the last statement wrote."""
        model, is_new = self._model, not self._exists
        rendering = self._job.render(self._name, span, self.now)
        if not model.kind.has_relation:
            return 0
        self._prepare(rendering)
        rows, columns = self._rows(rendering)
        if (replaced := self._replaced_by(span, columns)) != span:
            span, rendering = replaced, self._job.render(self._name, replaced, self.now)
            rows, columns = self._rows(rendering)
        if model.kind.stores_rows and (not isinstance(model.kind, Full) or (self._exists and model.forward_only)):
            columns = self._fit_table(columns, rows)
        if (model.kind.stages or (model.kind.appends and self._tracker.columns)) and isinstance(rows, exp.Query):
            rows = self._stage(rows)
        load = Load(
            self._table, rows, columns, span, self.now, self._is_first, self._warehouse.dialect, rendering.parse
        )
        self._refuse_duplicate_keys(load)
        self._create_missing_indexes(rendering)
        with self._tracker.watching(model.kind, load):
            written = [self._warehouse.write(statement) for statement in model.kind.statements(load)]
        if isinstance(model.kind, TimeRange):
            self._tracker.note(model.kind.time_column, (span,))
            if not written[-1]:
                refuse_stray_rows(self._job, self._name, model.kind, load)
        self._exists, self._is_first = True, False
        self._finish(rendering, is_new)
        return written[-1]

    def shape(self, span: Span, *, final: bool = False) -> None:
        """Creates the table empty, or fits its columns to the query. Only a `final` fitting drops any."""
        model = self._model
        rendering = self._job.render(self._name, span, self.now, "creating")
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
            self._warehouse.write(sql.create("VIEW", self._table, rows, replace=True))

    def empty(self) -> None:
        self._warehouse.write(sql.delete(self._table))
        for column in self._tracker.columns:
            self._tracker.note(column, (ALWAYS,))

    def copy(self, source: str) -> None:
        self._warehouse.create_schema_of(self._job.table_key(self._name))
        self._warehouse.write(sql.create("TABLE", self._table, sql.everything(names.table(source)), replace=True))

    def _replaced_by(self, span: Span, columns: sql.Columns) -> Span:
        """An hourly batch in a column of dates deletes its whole day, so it has to load that day's other hours too."""
        if not isinstance(kind := self._model.kind, TimeRange):
            return span
        whole, first = kind.whole_steps(span, columns, self._warehouse.dialect), self._job.run.wanted[self._name].start
        return Span(
            max(whole.start, min(first, span.start)),
            min(whole.end, max(span.end, self._job.table_state(self._name).end)),
        )

    def _prepare(self, rendering: Rendering) -> None:
        model, dialect = self._model, self._warehouse.dialect
        mentions_itself = any(one.name == self._table.name for s in rendering.before for one in references.tables(s))
        if not self._exists:
            self._warehouse.create_schema_of(self._job.table_key(self._name))
            if model.kind.stores_rows and (model.reads_itself or mentions_itself) and (model.has_sql or model.columns):
                columns = (
                    first_columns(rendering, self._table, self._warehouse)
                    if model.has_sql
                    else sql.translated(model.columns, model.dialect, dialect)
                )
                self._fit_table(columns, sql.empty_table(columns, dialect))
        for statement in rendering.before:
            self._warehouse.write(statement)

    def _rows(self, rendering: Rendering) -> tuple[exp.Expr, sql.Columns]:
        model = self._model
        if model.has_sql:
            rows: exp.Expr = rendering.query
        elif isinstance(model.kind, Seed):
            with seed_query(model, self._job.session.files) as query:
                self._warehouse.stage(rows := self._temporary_table(), query)
        else:
            rows = python_rows(rendering, self._warehouse, self._temporary_table)
            self.sent += rendering.trace.sent
        return as_declared(rows, model, self._warehouse)

    def _create_missing_indexes(self, rendering: Rendering) -> None:
        """Runs each `CREATE INDEX IF NOT EXISTS` ahead of a batch after which it could not create the index."""
        if self._model.after and self._model.kind.unique_by and not self._warehouse.indexes_updated_tables:
            for statement in rendering.statements(self._model.after):
                if isinstance(statement, exp.Create) and statement.kind == "INDEX" and statement.args.get("exists"):
                    self._warehouse.write(statement)

    def _finish(self, rendering: Rendering, is_new: bool) -> None:
        after = rendering.statements(self._model.after)
        if is_new and self._model.after:
            creating = self._job.render(self._name, rendering.span, self.now, "creating")
            after = [one for one in creating.statements(self._model.after) if one not in after] + after
        for statement in after:
            self._warehouse.write(statement)
        while self._temporary:
            self._warehouse.execute(sql.drop("TABLE", self._temporary.pop()))

    def _fit_table(self, columns: sql.Columns, rows: exp.Expr, *, final: bool = False) -> sql.Columns:
        """Returns those of the columns that the table has afterwards."""
        model, dialect = self._model, self._warehouse.dialect
        wanted = model.kind.stored_columns(columns, dialect)
        if not self._exists:
            self._warehouse.write(sql.create("TABLE", self._table, self._no_rows(wanted, columns, rows), replace=True))
            self._exists = True
            return columns
        needed = SchemaDiff.between(self._warehouse.columns(self._table), wanted, dialect)
        for statement in self._permitted(needed.as_allowed_by(model), final).statements(self._table, dialect):
            self._warehouse.write(statement)
        return {
            name: kind
            for name, kind in columns.items()
            if model.on_additive_change != "ignore" or name not in needed.added
        }

    def _no_rows(self, wanted: sql.Columns, columns: sql.Columns, rows: exp.Expr) -> exp.Query:
        """The query's own columns keep types that cannot be spelt, such as an enum's."""
        empty = sql.empty_table(wanted, self._warehouse.dialect)
        own = [
            sql.column(name) if name in columns and "(" in kind else empty.expressions[n]
            for n, (name, kind) in enumerate(wanted.items())
        ]
        return sql.select(own, rows).limit(0) if any(isinstance(one, exp.Column) for one in own) else empty

    def _permitted(self, needed: SchemaDiff, final: bool) -> SchemaDiff:
        job, name, model, dialect = self._job, self._name, self._model, self._warehouse.dialect
        is_planned = job.is_candidate(name)
        widened = {column: pair for column, pair in needed.retyped.items() if fits(*pair, dialect)}
        clashing = {
            c: pair
            for c, pair in needed.retyped.items()
            if c not in widened and (final or not fits(*pair[::-1], dialect))
        }
        # Without a `*`, a column that only the table has was not dropped by a source.
        dropped = needed.dropped if is_planned or model.starred else ()
        refusal = SchemaDiff(needed.added, dropped, clashing).refusal(
            model,
            allow_destructive=name in job.run.allow_destructive,
            allow_additive=name in job.run.allow_additive,
        )
        if refusal:
            drift = "The columns of its source have changed. "
            raise MeshError(refusal if is_planned else drift + refusal)
        may_drop = final or not job.is_live(name) or job.environment != PROD or name in job.run.allow_destructive
        return SchemaDiff(needed.added, dropped if may_drop else (), widened | clashing)

    def _stage(self, rows: exp.Expr) -> exp.Table:
        table = self._temporary_table()
        self._warehouse.write(sql.create("TABLE", table, rows, temporary=True))
        return table

    def _temporary_table(self) -> exp.Table:
        self._temporary.append(exp.table_(f"_mesh_batch_{len(self._temporary)}", quoted=True))
        return self._temporary[-1].copy()

    def _refuse_duplicate_keys(self, load: Load) -> None:
        if not (keys := [load.on(SOURCE, key) for key in self._model.kind.unique_by]):
            return
        if not self._warehouse.may_repeat(load.rows, [load.on("_rows", key) for key in self._model.kind.unique_by]):
            return
        shown = [key.as_(f"key_{position}") for position, key in enumerate(keys)]
        repeated = (
            sql.select([*shown, sql.count().as_("times")], load.rows, SOURCE).group_by(*keys).having(sql.count() > 1)
        )
        if sample := sample_of(self._warehouse, repeated):
            listed = "; ".join(
                f"({', '.join(str(v) for v in list(row.values())[:-1])}) {row['times']} times" for row in sample
            )
            raise MeshError(
                f"duplicate values of the unique key ({', '.join(self._model.kind.unique_by)}) in one batch: {listed}. "
                "Keep one row for each key, for instance with QUALIFY ROW_NUMBER() OVER (...) = 1."
            )
