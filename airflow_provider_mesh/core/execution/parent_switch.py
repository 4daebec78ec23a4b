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


def mark_switched_parents(job: RunContext, name: str) -> None:
    """Compares each parent's table with the one that it replaces, and takes back what a preview left unsure."""
    state, version = job.state, job.version(name)
    if version.analysed == job.snapshots[name].fingerprint and not job.has_unmarked_changes(name):
        return
    # Until the commit, what is put into the state would hold up every other model's.
    upstream = inputs.upstream_of(job, name)
    changes = _parents_changes(job, name, upstream)
    with state.transaction():
        switch_upstream(job, name, upstream)
        for parent, changed in changes.items():
            if not staleness.follow(state, job.version(name), job.model(parent), changed):
                log.info("%s does not follow %s: %s.", name, parent, staleness.why_not_recomputed(job.model(name)))
        if job.environment == PROD:
            staleness.redo_provisional(state, job.version(name))


def would_redo(job: RunContext, name: str) -> bool:
    """Whether a table that is kept has intervals to redo once its parents' new tables are published."""
    if not (job.model(name).can_recompute and switched_parents(job, name)):
        return False
    upstream = inputs.upstream_of(job, name)
    return any(
        staleness.stale_in(
            job.model(name), job.table_state(name), upstream.inputs[parent].reads, job.model(parent), changed
        )
        for parent, changed in _parents_changes(job, name, upstream).items()
    )


def _parents_changes(job: RunContext, name: str, upstream: inputs.Upstream) -> dict[str, RowChanges]:
    known = job.version(name).upstream
    return {
        parent: _changes(job, name, parent, known.get(parent), upstream.inputs[parent])
        for parent in switched_parents(job, name)
    }


def _changes(job: RunContext, name: str, parent: str, old: Input | None, new: Input) -> RowChanges:
    reader, model, earlier = job.model(name), job.model(parent), old and job.state.table_state(parent, old.version)
    follows_rows = not (model.kind.replaces_table and reader.windowed)
    if not (old and earlier and earlier.created):
        return RowChanges(written=(ALWAYS,), rewritten=(ALWAYS,) if follows_rows else ())
    columns = {staleness.column_of(read) or ANY_COLUMN for read in new.reads if read.how != "as_of"}
    by_column: dict[str, Spans] = dict.fromkeys(columns, (ALWAYS,))
    if reader.can_recompute and follows_rows:
        with suppress(MeshError):
            by_column = _compare(job, name, parent, old.version, columns)
    written = by_column.get(ANY_COLUMN, ())
    return RowChanges(written=written, rewritten=earlier.stale, by_column=by_column)


def _compare(job: RunContext, name: str, parent: str, old_version: str, by: set[str]) -> dict[str, Spans]:
    warehouse, unit = job.warehouse, job.model(name).unit
    tables = names.table(names.physical(parent, old_version)), job.table(parent)
    old, new = map(warehouse.columns, tables)
    shared = {column: kind for column, kind in new.items() if column in old}
    before, after = (checksums(warehouse, table, shared, by, unit) for table in tables)
    return differing(before, after, unit)
