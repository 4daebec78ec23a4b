"""Which intervals of its readers a change to a table's rows makes stale."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.time import cron
from airflow_provider_mesh.core.common.time.spans import (
    ALWAYS,
    EARLIEST,
    LATEST,
    Span,
    Spans,
    intersect,
    subtract,
    union,
)
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.state.records import REFRESH, Read, Snapshots, TableState, Version
from airflow_provider_mesh.core.state.state import State

ANY_COLUMN = "*"


@dataclass(frozen=True, kw_only=True)
class RowChanges:
    """What one batch, or the switch to another version, did to a table."""

    written: Spans = ()
    rewritten: Spans = ()
    """The intervals that were loaded again. For a whole table, those that a restatement asked for."""
    filled: Spans = ()
    """The intervals that were loaded for the first time."""
    is_append: bool = False
    """True if nothing was written before the end of what the table had."""
    by_column: Mapping[str, Spans] = field(default_factory=dict)
    """The old and new times of the rows that changed, where they were compared. `ANY_COLUMN` is empty if none did."""
    due_from: int = EARLIEST
    """Where the new rows begin. A whole table that read this one after they were due has missed them."""
    now: int = EARLIEST


def mark_stale(state: State, version: Version, spans: Iterable[Span]) -> None:
    """Marks as stale those of the spans that the version has loaded."""
    model = state.model(version.definition)
    spans = model.unit.widen(spans) if model.windowed else tuple(spans)

    def marked(old: TableState) -> TableState:
        # A whole table read all that there was when it ran, however far behind its own cron's horizon lies.
        read = old.loaded if model.windowed or not old.loaded else [ALWAYS]
        return replace(old, stale=union(old.stale, intersect(spans, read)), marks=old.marks + 1)

    if spans:
        state.amend(model.name, version.id, marked)


def mark_unpublished(state: State, sources: Iterable[str], spans: Spans, in_use: Snapshots) -> None:
    """Marks spans stale in the unpublished readers of sources that prod has read again, lest old rows come back.

    A model whose published version reads the source too is left out: it is marked when that version is reloaded.
    """
    live = state.published(PROD)
    for source in sources:
        readers = state.readers_of(source)
        published = {
            version.model for version in readers if version.model in live and live[version.model].version == version.id
        }
        for reader in readers:
            is_in_use = reader.model in in_use and in_use[reader.model].version == reader.id
            if reader.model not in published and not is_in_use and state.model(reader.definition).can_recompute:
                mark_stale(state, reader, spans)


def redo_provisional(state: State, version: Version) -> None:
    """Marks for prod to compute again what a preview loaded from inputs that may have been incomplete."""
    model, table = state.model(version.definition), state.table_state(version.model, version.id)
    if not table.provisional:
        return
    if model.can_replay:
        mark_stale(state, version, with_lookback(model, table.provisional) if model.windowed else (ALWAYS,))
    elif not version.was_live:
        state.amend(model.name, version.id, TableState.emptied)
    state.amend(model.name, version.id, lambda old: replace(old, provisional=()))


def with_lookback(model: Model, spans: Spans) -> Spans:
    """Extends each span back by the model's lookback. A model that takes each interval once has none."""
    lookback = model.lookback if model.can_replay else 0
    return union(Span(model.unit.shift(span.start, -lookback), span.end) for span in spans)


def mark_readers(state: State, version: Version, parent: Model, changes: RowChanges) -> set[str]:
    """Marks what each reader of the version has to redo. Returns the readers that cannot follow."""
    readers = state.readers_of(version.table)
    return {reader.model for reader in readers if not follow(state, reader, parent, changes)}


def follow(state: State, reader: Version, parent: Model, changes: RowChanges) -> bool:
    """Marks what one reader has to redo. Returns False if it has read rows that changed and cannot be recomputed."""
    model, table = state.model(reader.definition), state.table_state(reader.model, reader.id)
    if not table.loaded:
        return True
    reads = reader.upstream[parent.name].reads if parent.name in reader.upstream else (Read(how="everything"),)
    spans = stale_in(model, table, reads, parent, changes)
    if not spans:
        if not model.windowed and model.kind.stores_rows and changes.by_column.get(ANY_COLUMN, True):
            state.amend(reader.model, reader.id, lambda old: replace(old, outdated=True))
        return True
    if model.can_recompute:
        mark_stale(state, reader, spans)
    elif not (reader.was_live or reader.copy_of or reader.preview):
        # Nobody relies on it yet, so prod can still start it afresh.
        state.amend(reader.model, reader.id, lambda old: replace(old, provisional=old.loaded))
    return model.can_recompute


def stale_in(reader: Model, table: TableState, reads: Iterable[Read], parent: Model, changes: RowChanges) -> Spans:
    """Returns the loaded intervals of a reader that were computed from rows which have changed."""
    if not reader.windowed:
        if not _missed(table, parent, changes):
            return changes.rewritten
        # Its own readers were loaded as far as the parent seemed complete, as under an `end` that is now lifted.
        trusted = parent.unit.floor(table.lagging.get(parent.name, table.executed_at))
        return union(changes.rewritten, intersect(changes.filled, [Span(EARLIEST, trusted)])) or REFRESH
    return intersect(union(changes.rewritten, *(_affected(read, parent, changes) for read in reads)), table.loaded)


def why_not_recomputed(model: Model) -> str:
    """Returns why neither a change in its parents nor a backfill recomputes the model."""
    if model.keeps_history:
        return "its history cannot be rebuilt"
    if model.accumulates:
        return f"it would count those intervals twice. `mesh plan --restate-model {model.name}` builds it afresh"
    return "it has disable_restatement"


def columns_to_compare(state: State, version: Version, parent: Model) -> set[str]:
    """Returns the columns by whose times a batch's changed rows must be found, as loaded readers filter on them."""
    if parent.kind.replaces_table:
        return set()
    found = set()
    for reader in state.readers_of(version.table):
        if state.model(reader.definition).windowed and state.table_state(reader.model, reader.id).loaded:
            found |= {column_of(read) for read in reader.upstream[parent.name].reads if read.how != "as_of"}
    # A time-range batch's span says which times it has changed, so its time column needs no comparison.
    return found - {"", parent.kind.time.name, ANY_COLUMN} if parent.kind.time else found - {""}


def column_of(read: Read) -> str:
    """Returns the column that a read filters by time, or `ANY_COLUMN` if it has no such filter."""
    return read.column if read.how == "by_time" else ANY_COLUMN


def _affected(read: Read, parent: Model, changes: RowChanges) -> Spans:
    """Returns the reader's time from which one read reaches the rows that changed."""
    if read.how == "as_of":
        return ()
    if parent.kind.replaces_table:
        changed = subtract(changes.rewritten, REFRESH)
    elif read.how == "unseen" and parent.kind.time and changes.is_append:
        changed = ()
    else:
        changed = changes.by_column.get(column_of(read), changes.written)
    if read.how != "by_time":
        return (ALWAYS,) if changed else ()
    return union(
        Span(
            EARLIEST if read.ahead is None else max(span.start - read.ahead, EARLIEST),
            LATEST if read.back is None else min(span.end + read.back, LATEST),
        )
        for span in changed
    )


def _missed(reader: TableState, parent: Model, changes: RowChanges) -> bool:
    """Tells whether a whole table ran without these rows although they were due.

    If a FULL model ran on 4 January while its parent lacked the 3rd, it is refreshed once that day is loaded. Rows that
    were not due yet wait for its own cron.
    """
    if not changes.by_column.get(ANY_COLUMN, True):
        return False
    horizon = cron.horizon(parent.cron, parent.cron_tz, parent.unit, reader.executed_at, whole=not parent.windowed)
    return reader.executed_at >= changes.now or horizon > changes.due_from
