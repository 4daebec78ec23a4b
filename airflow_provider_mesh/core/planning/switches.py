"""What a table has to do when a deploy, a revert or a rollback gives its parents other tables."""

from itertools import chain

from msgspec.structs import replace

from airflow_provider_mesh.core.common.time.spans import intersect, subtract, union
from airflow_provider_mesh.core.planning import inputs, staleness
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.resolver import SchemaResolver


def analyse_where_possible(graph: ModelGraph, schemas: SchemaResolver, chosen: set[str]) -> None:
    """Works out what these models read, except where rows have to be compared first."""
    for name in graph.ordered(chosen):
        if graph.version(name).analysed != graph.snapshots[name].fingerprint and not switched_parents(graph, name):
            switch_upstream(graph, name, inputs.upstream_of(graph, schemas, name))


def switched_parents(graph: ModelGraph, name: str) -> list[str]:
    """Returns the parents whose table is not the one from which the model's stored rows were computed."""
    version = graph.version(name)
    if version.analysed == graph.snapshots[name].fingerprint:
        return []
    if not (graph.model(name).kind.stores_rows and graph.table_state(name).loaded):
        return []
    known = {parent: read.version for parent, read in version.upstream.items()}
    followed = [parent for parent in graph.stored_parents(name) if parent not in version.unfollowed]
    return [parent for parent in followed if known.get(parent) != graph.snapshots[parent].version]


def switch_upstream(graph: ModelGraph, name: str, upstream: inputs.Upstream) -> None:
    """Records on the model's version what it reads. From then on a change to those tables marks it stale."""
    state, version = graph.state, graph.version(name)
    for parent in version.upstream.keys() & set(version.unfollowed) & upstream.inputs.keys():
        _mark_late_rows(graph, name, parent)
        _mark_rows_of_undone_change(graph, name, parent)
    state.set_upstream(version, upstream.inputs)
    state.set_sources(version, upstream.sources)
    state.update_version(
        name,
        version.id,
        through=upstream.through,
        reads_source=upstream.reads_source,
        analysed=graph.snapshots[name].fingerprint,
        unfollowed=(),
    )


def _mark_rows_of_undone_change(graph: ModelGraph, name: str, parent: str) -> None:
    """When a parent returns to an earlier table, marks what was loaded from the tables in between.

    A forward-only reader keeps its history through a parent's change, but not the rows of a change that is taken back.
    """
    version, model = graph.version(name), graph.model(name)
    left, entered = names.physical(parent, version.upstream[parent].version), graph.table_key(parent)
    if left == entered or not (model.windowed and model.can_recompute):
        return
    versions = (graph.state.versions.within(above).values() for above in graph.stored_parents(name))
    stored = {other.table for other in chain(*versions)}
    since = {table: spans for table, spans in graph.table_state(name).loaded_since.items() if table in stored}
    staleness.mark_stale(graph.state, version, since.pop(entered, ()))
    graph.amend(name, lambda old: replace(old, loaded_since={left: ()} | since))


def _mark_late_rows(graph: ModelGraph, name: str, parent: str) -> None:
    """Marks the intervals that the parent's old table was about to reload, as its new table has those late rows."""
    version, model = graph.version(name), graph.model(parent)
    old = graph.state.table_state(parent, version.upstream[parent].version)
    further = subtract(graph.table_state(parent).loaded, old.loaded) if model.windowed else ()
    if late := union(old.stale, intersect(staleness.with_lookback(model, further), old.loaded)):
        staleness.follow(graph.state, version, model, staleness.RowChanges(written=late, rewritten=late))
