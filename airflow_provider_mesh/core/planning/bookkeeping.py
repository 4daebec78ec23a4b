"""What a finished batch does to the state. Forecasts and builds both use this."""

from collections.abc import Mapping

from msgspec.structs import replace

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.time import cron
from airflow_provider_mesh.core.common.time.spans import (
    ALWAYS,
    EARLIEST,
    LATEST,
    Span,
    Spans,
    hull,
    intersect,
    subtract,
    union,
)
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning import intervals, staleness, waiting
from airflow_provider_mesh.core.planning.inputs import AS_OF
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.state.records import Snapshot, TableState


def record(graph: RunGraph, name: str, spans: Spans, before: TableState, by_column: Mapping[str, Spans]) -> set[str]:
    """Records a batch as loaded, and marks what its readers have to redo. Returns those that cannot be recomputed.

    `before` is the table's state when the batch began. `by_column` is as in `RowChanges`; a forecast has none.
    """
    model, version, state = graph.model(name), graph.version(name), graph.state
    graph.amend(name, lambda table: _recorded(graph, name, table, before, spans))
    if not model.kind.stores_rows:
        return set()
    changes = staleness.RowChanges(
        written=spans,
        rewritten=intersect(spans, before.loaded) if model.windowed else before.stale,
        filled=subtract(spans, before.loaded) if model.windowed else (),
        is_append=spans[0].start >= before.end,
        by_column=by_column,
        due_from=spans[0].start if model.windowed else before.end,
        now=graph.now,
    )
    if changes.rewritten and version.reads_source and graph.is_live(name, PROD):
        # A version that is published later must not bring back the source's old rows. This run's own is up to date.
        planned = graph.snapshots | state.snapshots(graph.run.snapshots_id)
        for other in state.versions.within(name).values():
            if other.id not in (version.id, planned[name].version) and state.model(other.definition).can_recompute:
                staleness.mark_stale(state, other, changes.rewritten)
        staleness.mark_unpublished(state, version.sources, changes.rewritten, planned)
    return staleness.mark_readers(state, version, model, changes)


def _recorded(graph: RunGraph, name: str, table: TableState, before: TableState, spans: Spans) -> TableState:
    """Returns the state after a batch. What was marked stale while it ran stays so, as it may have read old rows."""
    recorded = _with_batch(graph, name, replace(table, reset=before.reset), spans)
    if table.marks == before.marks:
        return recorded
    if table.reset:
        return replace(recorded.emptied(), reset_by_name=table.reset_by_name)
    again = intersect(spans, recorded.loaded) if graph.model(name).can_replay else ()
    return replace(recorded, stale=union(recorded.stale, table.stale, again))


def _with_batch(graph: RunGraph, name: str, table: TableState, spans: Spans) -> TableState:
    model, end = graph.model(name), spans[-1].end
    if model.windowed:
        whole = intersect(spans, [Span(EARLIEST, model.unit.floor(end))])
        later = intersect(table.loaded, [Span(end, LATEST)]) if model.order_matters and model.can_replay else ()
        stale = union(subtract(table.stale, spans), later)
    else:
        whole, stale = (Span(EARLIEST, end),), ()
    replaced = spans if model.windowed and not table.reset else (ALWAYS,)
    return replace(
        _with_audits_due(model, graph.snapshots[name], table, spans),
        created=True,
        loaded=whole if table.reset and model.windowed else union(table.loaded, whole),
        stale=() if table.reset else stale,
        provisional=union(subtract(table.provisional, replaced), _provisional(graph, name, whole)),
        partial_until=end if model.windowed and model.unit.floor(end) < end else table.partial_until,
        loaded_since={left: union(since, spans) for left, since in table.loaded_since.items()},
        outdated=False,
        lagging={} if model.windowed or not model.kind.stores_rows else waiting.lagging(graph, name),
        reset=False,
        reset_by_name=False,
        holds=tuple(hold for hold in table.holds if subtract([hold.span], replaced)),
        restated_at=table.restated_at or graph.now,
        executed_at=max(table.executed_at, graph.now),
    )


def _with_audits_due(model: Model, snapshot: Snapshot, table: TableState, spans: Spans) -> TableState:
    """Notes which audits have seen the batch inside its transaction, and which have yet to check it."""
    gated, by_time, batch = intervals.gates(model, snapshot), model.kind.time, hull(spans)
    due = {}
    for audit in model.audits:
        is_partial = by_time or audit.uses_window
        earlier = table.unchecked.get(audit.key, ()) if is_partial else ()
        earlier = tuple(span for span in earlier if not batch.contains(span))
        added = spans if is_partial else (batch,)
        if pending := earlier if audit in gated else (*earlier, *added):
            due[audit.key] = pending
    saw_everything = not by_time or not subtract(table.loaded, spans)
    mended = {audit.key for audit in gated if audit.key not in due and (saw_everything or audit.key in table.audited)}
    return replace(
        table,
        audited=tuple(audit.key for audit in model.audits if saw_everything or audit.key in table.audited),
        unchecked=due,
        failing=tuple(result for result in table.failing if result.key not in mended),
    )


def _provisional(graph: RunGraph, name: str, spans: Spans) -> Spans:
    """Returns those of a preview's intervals whose inputs may be incomplete in a way that no later batch marks."""
    model, live = graph.model(name), graph.state.published(PROD).get(name)
    if graph.environment == PROD or not model.kind.stores_rows:
        return ()
    for parent, read in graph.version(name).upstream.items():
        is_cut_short = graph.run.narrowed_to and graph.model(parent).windowed and not graph.is_shared_with_prod(parent)
        if is_cut_short and not (model.windowed and AS_OF not in read.reads):
            return spans
    # Prod has not got that far, so the sources may not have either.
    reached = graph.state.table_state(name, live.version).end if live else EARLIEST
    if not live and graph.run.prod_reached > EARLIEST:
        reached = cron.horizon(model.cron, model.cron_tz, model.unit, graph.run.prod_reached, whole=not model.windowed)
    return intersect(spans, [Span(reached, LATEST)]) if reached > EARLIEST else ()
