"""Marks what is stale in a table that was computed from other tables than those it reads now."""

from contextlib import suppress

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Spans
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.row_changes import checksums, differing
from airflow_provider_mesh.core.planning import inputs, staleness
from airflow_provider_mesh.core.planning.staleness import ANY_COLUMN, RowChanges
from airflow_provider_mesh.core.planning.switches import switch_upstream, switched_parents
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.records import Input


def mark_switched_parents(context: RunContext, name: str) -> None:
    """Marks stale what differs between each parent's old and new table, and in prod what a preview left provisional."""
    graph = context.graph
    state, version = graph.state, graph.version(name)
    if version.analysed == graph.snapshots[name].fingerprint and not graph.has_unmarked_changes(name):
        return
    # The slow comparison comes first, as the state's lock would hold up every other model's commit.
    upstream = inputs.upstream_of(graph, context.schemas, name)
    changes = _parents_changes(context, name, upstream)
    with context.session.store.update():
        switch_upstream(graph, name, upstream)
        for parent, changed in changes.items():
            if not staleness.follow(state, graph.version(name), graph.model(parent), changed):
                log.info("%s does not follow %s: %s.", name, parent, staleness.why_not_recomputed(graph.model(name)))
        if graph.environment == PROD:
            staleness.redo_provisional(state, graph.version(name))


def would_redo(context: RunContext, name: str) -> bool:
    """Tells whether a table that is kept has intervals to redo once its parents' new tables are published."""
    graph = context.graph
    model, table = graph.model(name), graph.table_state(name)
    if not (model.can_recompute and switched_parents(graph, name)):
        return False
    upstream = inputs.upstream_of(graph, context.schemas, name)
    return any(
        staleness.stale_in(model, table, upstream.inputs[parent].reads, graph.model(parent), changed)
        for parent, changed in _parents_changes(context, name, upstream).items()
    )


def _parents_changes(context: RunContext, name: str, upstream: inputs.Upstream) -> dict[str, RowChanges]:
    known = context.graph.version(name).upstream
    return {
        parent: _changes(context, name, parent, known.get(parent), upstream.inputs[parent])
        for parent in switched_parents(context.graph, name)
    }


def _changes(context: RunContext, name: str, parent: str, old: Input | None, new: Input) -> RowChanges:
    graph = context.graph
    reader, model = graph.model(name), graph.model(parent)
    earlier = graph.state.table_state(parent, old.version) if old else None
    follows_rows = not (model.kind.replaces_table and reader.windowed)
    if not (old and earlier and earlier.created):
        return RowChanges(written=(ALWAYS,), rewritten=(ALWAYS,) if follows_rows else ())
    columns = {staleness.column_of(read) or ANY_COLUMN for read in new.reads if read.how != "as_of"}
    by_column: dict[str, Spans] = dict.fromkeys(columns, (ALWAYS,))
    if reader.can_recompute and follows_rows:
        with suppress(MeshError):
            by_column = _compare(context, name, parent, old.version, columns)
    written = by_column.get(ANY_COLUMN, ())
    return RowChanges(written=written, rewritten=earlier.stale, by_column=by_column)


def _compare(context: RunContext, name: str, parent: str, old_version: str, by: set[str]) -> dict[str, Spans]:
    warehouse, unit = context.warehouse, context.graph.model(name).unit
    tables = names.table(names.physical(parent, old_version)), context.graph.table(parent)
    old, new = map(warehouse.columns, tables)
    shared = {column: kind for column, kind in new.items() if column in old}
    before, after = (checksums(warehouse, table, shared, by, unit) for table in tables)
    return differing(before, after, unit)
