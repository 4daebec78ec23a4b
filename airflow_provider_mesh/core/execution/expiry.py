"""Guards against expired sources: holds a reload or a rebuild that would lose rows which nothing could bring back.

If a source keeps 30 days, restating January in June would replace January's rows with none.
"""

import time

from sqlglot import exp

from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach, traverse
from airflow_provider_mesh.core.common.time.spans import (
    ALWAYS,
    EARLIEST,
    Span,
    Spans,
    describe,
    hull,
    intersect,
    subtract,
    union,
)
from airflow_provider_mesh.core.execution import losses
from airflow_provider_mesh.core.execution.auditing import Waivers
from airflow_provider_mesh.core.execution.batch import Batch
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.row_changes import times_in
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning import inputs
from airflow_provider_mesh.core.planning.staleness import mark_stale

_CAUSE = "Its source may have expired"
_INCOMPLETE = "The source has them again: try again, once any FULL model in between has been refreshed"


class ReloadGuard:
    """Finds the rows that a batch would lose from prod's table. Create it before the write, and ask it afterwards."""

    def __init__(self, context: RunContext, batch: Batch, span: Span) -> None:
        graph, name = context.graph, batch.model.name
        self._context, self._graph, self._name, self._span = context, graph, name, span
        self._model, self._rows = batch.model, batch.rows
        self._occupied: Spans = ()
        self._rows_before: exp.Table | None = None
        table, kind = graph.table_state(name), self._model.kind
        if not (span.start < table.end and graph.is_live(name) and _is_guarded(graph, name)):
            return
        if not graph.version(name).reads_source:
            return
        if kind.time:
            if stored := intersect([span], [Span(EARLIEST, table.end)]):
                self._occupied = losses.intervals_with_rows(context, self._model, graph.table(name), stored)
        elif table.reset and kind.identity and not kind.keeps_history:
            self._rows_before = batch.scratch.of(batch.table)

    def results(self) -> list[AuditResult]:
        """Returns a failure if the batch has lost rows, and otherwise nothing."""
        if self._rows_before:
            return self._of_keys(self._rows_before)
        return _emptying(self._model, self._emptied(), self._span) if self._occupied else []

    def _emptied(self) -> Spans:
        """Returns the intervals that had rows and now have none, except where that is to be expected."""
        context, name, model = self._context, self._name, self._model
        emptied = subtract(self._occupied, losses.intervals_with_rows(context, model, self._rows(), (self._span,)))
        rebuild = losses.FromSources(context.session, self._graph.snapshots, self._graph.now)
        # Sources lose their oldest rows first. Other rows that vanish within the lookback were deleted on purpose.
        expired = rebuild.expired_part(name, subtract(emptied, self._accepted_above()))
        older = intersect(emptied, [Span(EARLIEST, self._lookback_start(name))])
        if expired:
            return union(expired, older)
        return self._unexplained(rebuild, older) if older else ()

    def _unexplained(self, rebuild: losses.FromSources, emptied: Spans) -> Spans:
        """Returns those of the emptied intervals that no change in a parent accounts for."""
        context, graph, name, model = self._context, self._graph, self._name, self._model
        drivers = {
            parent: read.reads for parent, read in graph.version(name).upstream.items() if read.reads != (inputs.AS_OF,)
        }
        if not drivers:
            return emptied if inputs.sources_of(graph, name) else subtract(emptied, self._emptied_above())
        emptied = subtract(emptied, self._emptied_above())
        if not emptied or any(graph.model(parent).kind.replaces_table for parent in drivers):
            return emptied
        for parent, reads in drivers.items():
            for column in {read.column for read in reads if read.column and not (read.joined or read.back)}:
                filled = times_in(context.warehouse, graph.table(parent), column, model.unit)
                emptied = intersect(emptied, model.unit.widen(filled))
        return emptied if emptied and self._has_lost_its_oldest_rows(rebuild, emptied) else ()

    def _has_lost_its_oldest_rows(self, rebuild: losses.FromSources, emptied: Spans) -> bool:
        """Tells whether the query no longer gives the first interval, as when an unfiltered source expires."""
        context, graph, name, model = self._context, self._graph, self._name, self._model
        if not model.has_sql:
            return True
        reads = inputs.reads_of(graph, context.schemas, name)
        of_sources = [read for source in inputs.sources_of(graph, name) for read in reads.get(source, [inputs.UNSEEN])]
        if all(read.how == "by_time" for read in of_sources):
            return False
        occupied = losses.intervals_with_rows(context, model, self._rows(), graph.table_state(name).loaded)
        start = union(occupied, emptied)[0].start
        return bool(rebuild.lost_intervals(name, (Span(start, model.unit.shift(start, 1)),)))

    def _emptied_above(self) -> Spans:
        """Returns the time that a lookback or a person let an ancestor empty. Its readers may empty that too."""
        lookbacks = [Span(self._lookback_start(name), self._span.end) for name in self._ancestors()]
        return self._model.unit.widen([*lookbacks, *self._accepted_above()])

    def _accepted_above(self) -> Spans:
        """Returns the time for which a person has accepted an ancestor's loss of rows."""
        graph, found = self._graph, []
        for name in self._ancestors():
            for acceptance in graph.table_state(name).accepted:
                if acceptance.key == EXPIRY and acceptance.spent and not acceptance.withdrew:
                    found.append(acceptance.span)
            if name in graph.run.allow_destructive:
                found.append(ALWAYS)
        # An ancestor's acceptance does not cover a source that this model reads itself.
        return () if graph.version(self._name).sources else self._model.unit.widen(found)

    def _ancestors(self) -> set[str]:
        return reach(self._graph.parents, [self._name]) - {self._name}

    def _of_keys(self, before: exp.Table) -> list[AuditResult]:
        """Returns a failure if a keyed table that was emptied and built again lacks keys that it had."""
        context, graph, name, model = self._context, self._graph, self._name, self._model
        lost = losses.count_rows(context, losses.without_match(context, model, before, self._rows()))
        if lost and not (graph.table_state(name).reset_by_name and losses.count_rows(context, self._rows())):
            return _losing(model, lost, self._span)
        # A person who restates a keyed model by name wants deleted keys gone. Only a lost beginning shows expiry.
        is_in_doubt = model.windowed and (lost or model.accumulates)
        if is_in_doubt and losses.FromSources(context.session, graph.snapshots, graph.now).has_lost_its_beginning(name):
            return _losing(model, lost, self._span)
        return []

    def _lookback_start(self, name: str) -> int:
        model, end = self._graph.model(name), self._graph.table_state(self._name).end
        return model.unit.shift(end, -model.lookback) if model.lookback else end


def beginnings_for(context: RunContext, name: str, start: int) -> dict[str, int]:
    """Returns where a keyed model's sources begin, to keep with its first batch. Its own rows cannot show that."""
    graph = context.graph
    model = graph.model(name)
    is_keyed = model.replays_at_once or (model.windowed and model.accumulates)
    if graph.is_trial or not graph.version(name).reads_source or not is_keyed:
        return {}
    try:
        return losses.FromSources(context.session, graph.snapshots, graph.now).beginnings(name, start)
    except MeshError:
        # If a source cannot be read, the batch itself fails and says so.
        return {}


def check_rebuild(context: RunContext, name: str) -> list[AuditResult]:
    """Compares a version that is to replace prod's table with that table, and records a loss that nobody accepted."""
    graph = context.graph
    if graph.environment != PROD or graph.is_live(name) or name not in graph.live:
        return []
    waivers, (found, spans) = Waivers(graph, name, graph.run.id), _losses(context, name)
    results = [result for result in found if not waivers.excuses(result, ALWAYS)]
    if results or graph.table_state(name).is_held_for_expiry:
        others = [result for result in graph.table_state(name).failing if result.key != EXPIRY]
        with context.session.store.update():
            graph.amend(name, lambda old: old.with_failing([*others, *results], int(time.time())))
            # The next try then finds out whether the source's rows are back.
            mark_stale(graph.state, graph.version(name), spans if results else ())
    return results


def _losses(context: RunContext, name: str) -> tuple[list[AuditResult], Spans]:
    """Returns what the new version lacks of prod's rows, as failures, and the intervals to try again.

    Rows that the published query still gives are no loss: the edit has left them out, and a revert brings them back.
    """
    graph = context.graph
    if not (_is_guarded(graph, name) and graph.model(name).kind.has_relation and graph.table_state(name).created):
        return [], ()
    above = traverse(lambda parent: graph.live[parent].reads, graph.live[name].reads)
    stored = (parent for parent in above if graph.state.model(graph.live[parent].definition).kind.incremental)
    going = {parent for parent in stored if parent not in graph.snapshots or not graph.model(parent).kind.has_relation}
    published = losses.FromSources(context.session, graph.live, graph.now, going)
    old, loaded = published.graph.model(name), published.graph.table_state(name).loaded
    is_exposed = published.graph.version(name).reads_source or going
    if not (is_exposed and loaded and old.kind.incremental) or old.keeps_history:
        return [], ()
    span, rebuilt = hull(loaded), graph.table_state(name).loaded
    if old.kind.time:
        occupied = losses.intervals_with_rows(context, old, published.graph.table(name), loaded)
        if old.lookback and graph.model(name).windowed and graph.table_state(name).end > span.end:
            occupied = subtract(occupied, [Span(old.unit.shift(span.end, -old.lookback), span.end)])
        gaps = losses.lacked_by(context, old, [graph.table(name)], occupied)
        if emptied := published.lost_intervals(name, gaps):
            return _emptying(old, emptied, span), union(emptied, subtract(rebuilt, loaded))
        missed = _missed_intervals(context, name, old, gaps)
        return _emptying(old, missed, span, _INCOMPLETE), rebuilt
    if old.accumulates and published.has_lost_its_beginning(name):
        return _losing(old, 0, span), rebuilt
    if not old.kind.identity:
        return [], ()
    unmatched = _unmatched(context, old, published.graph.table(name))
    if lost := published.lost_keys(name, unmatched):
        return _losing(old, lost, span), rebuilt
    missed_keys = _missed_keys(context, name, old, unmatched)
    return (_losing(old, missed_keys, span, _INCOMPLETE), rebuilt) if missed_keys else ([], ())


def _unmatched(context: RunContext, old: Model, stored: exp.Table) -> exp.Expr:
    """Builds a query of the stored rows whose key the new table lacks: all, if it has not got the key's columns."""
    unmatched = losses.without_match(context, old, stored, context.graph.table(old.name))
    try:
        context.warehouse.columns(unmatched)
    except MeshError:
        return stored
    return unmatched


def _missed_intervals(context: RunContext, name: str, old: Model, gaps: Spans) -> Spans:
    """Returns those of the new table's gaps for which its own query has rows now."""
    graph = context.graph
    gaps = intersect(gaps, graph.table_state(name).done)
    if graph.model(name).kind != old.kind or not gaps:
        return ()
    return subtract(gaps, _as_rebuilt(context).lost_intervals(name, gaps))


def _missed_keys(context: RunContext, name: str, old: Model, unmatched: exp.Expr) -> int:
    """Counts the rows that the new table lacks although its own query gives them now."""
    is_comparable = context.graph.model(name).kind == old.kind and not context.graph.table_state(name).stale
    count = losses.count_rows(context, unmatched) if is_comparable else 0
    return count - _as_rebuilt(context).lost_keys(name, unmatched) if count else 0


def _as_rebuilt(context: RunContext) -> losses.FromSources:
    graph = context.graph
    new = [name for name in graph.snapshots if not graph.is_live(name) and graph.model(name).kind.time]
    return losses.FromSources(context.session, graph.snapshots, graph.now, new)


def _is_guarded(graph: StartedRun, name: str) -> bool:
    return graph.environment == PROD and not graph.is_trial and name not in graph.run.allow_destructive


def _emptying(model: Model, emptied: Spans, span: Span, cause: str = _CAUSE) -> list[AuditResult]:
    if not emptied:
        return []
    problem = f"this would empty {describe(emptied)}, where there are rows now. {cause}"
    count = sum(1 for part in emptied for _ in model.unit.cut(part, 1))
    return [AuditResult(audit=EXPIRY, key=EXPIRY, span=span, rows=count, error=problem)]


def _losing(model: Model, lost: int, span: Span, cause: str = _CAUSE) -> list[AuditResult]:
    what = "keys" if model.kind.unique_by else "rows"
    problem = (
        f"the rebuilt table lacks {lost:,} of the {what} that the published one has"
        if lost
        else "the oldest rows that it read are gone, so the rebuilt totals may lack what they had"
    )
    error = f"{problem}. {cause}"
    return [AuditResult(audit=EXPIRY, key=EXPIRY, span=span if model.windowed else None, rows=lost, error=error)]
