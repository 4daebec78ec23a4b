"""What a build works with: a session, and a run's graph."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from copy import copy
from typing import Self

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.checks.types.binder import QueryBinder
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.execution.batch import Batch
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.model import column_policy
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.state.records import Snapshots
from airflow_provider_mesh.core.state.resolver import GraphResolver
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff


class RunContext(GraphResolver):
    """One run on one session: what builds, audits and promotions are given."""

    graph: StartedRun

    def __init__(self, session: Session, graph: StartedRun) -> None:
        super().__init__(graph, session.schemas)
        self.session = session
        self.audited: set[tuple[str, Span | None]] = set()
        """The views and sources whose blocking audits this process has just seen pass."""
        self.statements: list[str] = []
        """The statements that wrote the latest batch."""
        self._batch: Batch | None = None

    @classmethod
    def open(
        cls, session: Session, run_id: str, *, published_only: bool = False, on_copies: Collection[str] = ()
    ) -> Self:
        """Finds a run in the state. The options are those of `StartedRun`."""
        if published_only:
            session.store.preload()
        return cls(session, StartedRun(session.state, run_id, published_only=published_only, on_copies=on_copies))

    def on(self, session: Session) -> "RunContext":
        """Returns the same run on another connection."""
        graph = copy(self.graph)
        graph.state = session.state
        context = RunContext(session, graph)
        context.audited = self.audited
        return context

    def once_published(self, snapshots: Snapshots) -> "RunContext":
        """Returns the run as it is while those snapshots are being published, when nothing is deferred any more."""
        context = self.on(self.session)
        context.graph.snapshots, context.graph.deferred = snapshots, frozenset()
        return context

    def seeing(self, batch: Batch) -> "RunContext":
        """Returns a context whose renderings read the batch's table as it would be after the batch."""
        context = copy(self)
        context._batch = batch
        return context

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Keeps other processes from writing the model, or what it reads."""
        store = self.session.store
        return store.lock(name, reading=() if store.warehouse.is_embedded else self.graph.read_through_views(name))

    def binder(self) -> QueryBinder:
        """Returns a new binder for the run's queries."""
        return QueryBinder(self.graph, self.schemas, self.session.config, self.graph.now)

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        """Reads the open batch as it would commit, and a deferred table with the columns that it will have."""
        if self._batch and name == self._batch.model.name:
            return self._batch.rows()
        graph = self.graph
        if name in graph.deferred and graph.run.altered and graph.is_candidate(name):
            if name in graph.run.altered:
                return self._as_altered(name)
            if (model := graph.model(name)).has_sql and not model.kind.stores_rows and name != reader.model.name:
                return self.render(name, reader.span, reader.now, reader.stage).query
        return super().relation(name, reader)

    def _as_altered(self, name: str) -> exp.Query:
        graph, dialect = self.graph, self.warehouse.dialect
        stored = self.warehouse.columns(table := graph.table(name))
        diff = SchemaDiff.between(stored, graph.run.altered[name], dialect)
        change = column_policy.without_ignored(diff, graph.model(name))
        kept = [
            sql.cast(sql.column(column), sql.data_type(change.retyped[column][1], dialect)).as_(column, quoted=True)
            if column in change.retyped
            else sql.column(column)
            for column in stored
            if column not in change.dropped
        ]
        return sql.select([*kept, *sql.empty_table(change.added, dialect).expressions], table)
