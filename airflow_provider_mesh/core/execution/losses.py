"""Asks the warehouse which stored rows a rebuild lacks, and whether a model's query could give them again."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import EARLIEST, LATEST, Span, Spans, hull, intersect, subtract
from airflow_provider_mesh.core.execution.row_changes import times_in
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning import inputs
from airflow_provider_mesh.core.render.columns import as_declared
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Snapshots
from airflow_provider_mesh.core.state.resolver import GraphResolver
from airflow_provider_mesh.core.warehouse.writes import TARGET


class FromSources(GraphResolver):
    """Runs models' queries as a rebuild would: through whole tables and the `going` models, down to their sources."""

    only_checks = True

    def __init__(self, session: Session, snapshots: Snapshots, now: int, going: Collection[str] = ()) -> None:
        super().__init__(ModelGraph(session.state, snapshots, PROD), session.schemas)
        self._now, self._going = now, going

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        if name in self.graph.snapshots and name != reader.model.name:
            model = self.graph.model(name)
            is_passing = model.kind.replaces_table or not model.kind.stores_rows or name in self._going
            if is_passing and model.has_sql and not (model.reads_itself or model.before):
                return self.render(name, reader.span, reader.now, reader.stage).query
        return super().relation(name, reader)

    def lost_intervals(self, name: str, spans: Spans) -> Spans:
        """Returns those of a time-range model's intervals for which its query is not known to give a row today."""
        return lacked_by(self, self.graph.model(name), self._batches(self.graph.model(name), spans), spans)

    def lost_keys(self, name: str, rows: exp.Expr) -> int:
        """Counts those of a keyed model's rows that have no match in its query today."""
        model, count = self.graph.model(name), count_rows(self, rows)
        if not count:
            return 0
        with suppress(MeshError):
            for given in self._batches(replace(model, batch_size=None), self.graph.table_state(name).loaded):
                count = count_rows(self, rows := without_match(self, model, rows, given))
        return count

    def has_lost_its_beginning(self, name: str) -> bool:
        """Tells whether a keyed model's source begins later than it did, or else if its first interval is empty."""
        model, table = self.graph.model(name), self.graph.table_state(name)
        start = table.loaded[0].start
        first, now = Span(start, model.unit.shift(start, 1)), self.beginnings(name, start)
        if now:
            return any(at > table.sources_began.get(source, first.end - 1) for source, at in now.items())
        probes = (sql.select([exp.true()], rows).limit(1) for rows in self._batches(model, (first,)))
        return not any(map(self.warehouse.fetch, probes))

    def beginnings(self, name: str, start: int) -> dict[str, int]:
        """Returns the time of the first row from `start` on, by `table.column`, in each source that is read by time.

        A whole table through which the filter cannot be followed counts as a source.
        """
        return self._beginnings(name, start, into_whole_tables=True) or self._beginnings(name, start)

    def expired_part(self, name: str, spans: Spans) -> Spans:
        """Returns the intervals that are over before the first row of a source which the model reads by time."""
        began = self._beginnings(name, EARLIEST, into_whole_tables=True).values() if spans else ()
        return intersect(spans, [Span(EARLIEST, max(began, default=EARLIEST))])

    def _beginnings(self, name: str, start: int, *, into_whole_tables: bool = False) -> dict[str, int]:
        reader, found = self.render(name, Span(self._now - 1, self._now), self._now), {}
        by_table = inputs.reads_of(self.graph, self.schemas, name, into_whole_tables=into_whole_tables)
        for table, reads in by_table.items():
            kind = self.graph.model(table).kind if table in self.graph.snapshots else None
            if kind is None or kind.is_external or (kind.replaces_table and not into_whole_tables):
                rows = self.relation(table, reader) or names.table(table)
                for column in {read.column for read in reads if read.how == "by_time"}:
                    spans = intersect(times_in(self.warehouse, rows, column, reader.model.unit), [Span(start, LATEST)])
                    found[f"{table}.{column}"] = spans[0].start if spans else LATEST
        return found

    def _batches(self, model: Model, spans: Spans) -> Iterator[exp.Expr]:
        """Yields the model's query for each batch of these spans. Nothing for a model that has no SQL."""
        if model.has_sql and spans:
            for batch in model.unit.cut(hull(spans), model.batch_size) if model.windowed else [hull(spans)]:
                if intersect([batch], spans):
                    yield as_declared(self.render(model.name, batch, self._now).query, model, self.warehouse)[0]


def intervals_with_rows(resolver: GraphResolver, model: Model, rows: exp.Expr, spans: Spans) -> Spans:
    """Returns those intervals of a time-range model in which these rows have a time."""
    column, warehouse = model.kind.time, resolver.warehouse
    assert column is not None
    found = warehouse.fetch(column.occupied(rows, spans, model.unit.step, warehouse.columns(rows), warehouse.dialect))
    return model.unit.widen(Span(at, at + 1) for at in (column.seconds(value) for (value,) in found))


def lacked_by(resolver: GraphResolver, model: Model, candidates: Iterable[exp.Expr], spans: Spans) -> Spans:
    """Returns those of the intervals in which none of the candidates is known to have a row."""
    with suppress(MeshError):
        for rows in candidates if spans else ():
            spans = subtract(spans, intervals_with_rows(resolver, model, rows, spans)) if spans else ()
    return spans


def without_match(resolver: GraphResolver, model: Model, rows: exp.Expr, others: exp.Expr) -> exp.Query:
    """Returns the rows whose key or partition is not among the others."""
    rendering = Rendering(model, resolver.files, resolver)
    keys = [sql.unqualified(rendering.parse(key)) for key in model.kind.identity]
    return sql.everything(rows, TARGET).where(exp.not_(resolver.warehouse.has_match(others, keys)))


def count_rows(resolver: GraphResolver, rows: exp.Expr) -> int:
    """Counts the rows of a table or a query."""
    return int(resolver.warehouse.fetch(sql.select([sql.count()], rows))[0][0])


def cannot_be_rebuilt(resolver: FromSources, name: str) -> bool:
    """Tells whether an incremental model's table has rows that its query no longer gives. In doubt, it has."""
    model, loaded = resolver.graph.model(name), resolver.graph.table_state(name).loaded
    table = resolver.graph.table(name)
    try:
        if model.kind.time:
            return bool(resolver.lost_intervals(name, intervals_with_rows(resolver, model, table, loaded)))
        return bool((model.accumulates and resolver.has_lost_its_beginning(name)) or resolver.lost_keys(name, table))
    except MeshError:
        return True
