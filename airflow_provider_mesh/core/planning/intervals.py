"""What a model owes, and what a finished batch does to the ledgers. Forecasts and builds both use this."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.kinds import TimeRange
from airflow_provider_mesh.core.model import Audit, Model
from airflow_provider_mesh.core.state.records import Binding, Ledger, Version
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.time.moments import read_end
from airflow_provider_mesh.core.time.spans import (
    ALWAYS,
    EARLIEST,
    LATEST,
    Span,
    Spans,
    complement,
    hull,
    intersect,
    subtract,
    union,
)

Wanted = Mapping[str, Span]


def missing(catalog: Catalog, name: str, wanted: Wanted, now: int) -> Spans:
    """The intervals that were never loaded, and for which its upstream is ready."""
    model, ledger, span = catalog.model(name), catalog.ledger(name), wanted[name]
    if not model.windowed:
        return union([Span(max(ledger.end, span.start), span.end)])
    whole = Span(span.start, model.unit.floor(span.end))
    ready = model.unit.narrow(intersect(subtract([whole], ledger.loaded), _cover(catalog, name, wanted, now)))
    begun = [Span(max(whole.end, span.start), span.end)] if span.end > ledger.partial_until else []
    return union(ready, subtract(begun, ledger.loaded))


def owed(catalog: Catalog, name: str, wanted: Wanted, now: int) -> Spans:
    model, ledger, span = catalog.model(name), catalog.ledger(name), wanted[name]
    new = missing(catalog, name, wanted, now)
    if not model.windowed:
        again = intersect(ledger.stale, ledger.loaded) or [Span(ledger.end - 1, ledger.end)] * bool(ledger.stale)
        return union(new, again)
    covered = model.unit.narrow(_cover(catalog, name, wanted, now))
    spans = union(new, intersect(intersect(ledger.stale, [span]), covered))
    if not spans or not (model.order_matters or ledger.reset):
        return spans
    if (present := max([one.end for one in ledger.loaded if one.start <= span.end], default=0)) > span.end:
        # A later run has loaded more. A replay that stopped short would leave old values in place of new ones.
        return owed(catalog, name, {**wanted, name: Span(span.start, present)}, now)
    # What follows a rewritten interval depends on it, and nothing may overtake an interval that has to wait.
    undone = union(subtract([span], ledger.loaded), intersect(ledger.stale, [span]))
    onward = intersect(union(spans, intersect(ledger.loaded, covered)), [Span(undone[0].start, span.end)])
    is_whole = onward[0].end >= min(ledger.end, span.end) or not (model.replays_at_once or ledger.reset)
    return onward[:1] if onward[0].start == undone[0].start and is_whole else ()


def lacking(catalog: Catalog, name: str, wanted: Wanted, now: int) -> Spans:
    """What it owes, and what it will owe as soon as its upstream has loaded some intervals again."""
    spans, model = owed(catalog, name, wanted, now), catalog.model(name)
    if not model.windowed:
        return spans
    ledger = catalog.ledger(name)
    undone = model.unit.narrow(subtract([wanted[name]], ledger.done))
    return union(spans, intersect(undone, model.unit.narrow(_cover(catalog, name, wanted, now, stale_too=True))))


def transactions(model: Model, ledger: Ledger, spans: Spans) -> Iterator[list[Span]]:
    """The batches, oldest first, grouped as they commit."""
    if not spans:
        return
    if not model.windowed:
        yield [hull(spans)]
        return
    replay: list[Span] = []
    for batch in (batch for span in spans for batch in model.unit.cut(span, model.batch_size)):
        replay.append(batch)
        if batch.end >= min(ledger.end, spans[-1].end) or not (model.replays_at_once or ledger.reset):
            yield replay
            replay = []


def record(catalog: Catalog, name: str, batch: Span, wanted: Wanted, now: int, *, is_late: bool = False) -> set[str]:
    """Books a batch, and what it rewrote as owed downstream. Returns the readers that cannot follow.

    A batch is late if its readers may have had their turn in this run already. Then all of it is news to them, as are
    the intervals that a reader has had to do without.
    """
    model, binding, before = catalog.model(name), catalog.lineup[name], catalog.ledger(name)
    catalog.amend(name, lambda ledger: _with_batch(ledger, model, binding, batch, now, before.stale))
    if not model.kind.stores_rows:
        return set()
    rewritten = intersect([batch], [Span(EARLIEST, before.end)]) if model.windowed else before.stale
    if not model.windowed:
        _await_overdue(catalog, name, wanted)
    missed = ALWAYS if is_late else Span(EARLIEST, before.awaited_until)
    if news := intersect(subtract([batch], before.loaded), [missed]):
        owe_downstream(catalog.state, catalog.version(name), news)
    return owe_downstream(catalog.state, catalog.version(name), rewritten) if rewritten else set()


def _await_overdue(catalog: Catalog, name: str, wanted: Wanted) -> None:
    for parent in catalog.read_through_views(name) & wanted.keys():
        model, ledger = catalog.model(parent), catalog.ledger(parent)
        overdue = model.unit.narrow(subtract([wanted[parent]], ledger.loaded)) if model.windowed else ()
        if overdue and (end := overdue[-1].end) > ledger.awaited_until:
            catalog.amend(parent, partial(replace, awaited_until=end))


def start_from_copy(catalog: Catalog, name: str, source: str) -> None:
    """What a preview, or a take-over that failed, has put into the table gives way to the rows of `source`."""
    version = catalog.version(name)
    if not version.was_live:
        catalog.state.update_version(name, version.id, copy_of=source)
        catalog.amend(name, lambda _: Ledger())
        owe_downstream(catalog.state, version, (ALWAYS,))


def owe(state: State, version: Version, spans: Iterable[Span]) -> None:
    model = state.model(version.definition)
    spans = model.unit.widen(spans) if model.windowed else tuple(spans)

    def owing(old: Ledger) -> Ledger:
        # A whole table read all that there was when it ran, however far behind its own cron's horizon lies.
        read = old.loaded if model.windowed or not old.loaded else [ALWAYS]
        return replace(old, stale=union(old.stale, intersect(spans, read)))

    state.amend(model.name, version.id, owing)


def owe_downstream(state: State, version: Version, spans: Spans) -> set[str]:
    """Returns the readers that cannot follow."""
    left_alone: set[str] = set()
    waiting, seen = list(version.readers.items()), set(version.readers)
    while waiting:
        reader_id, reader_name = waiting.pop()
        if not (reader := state.versions.get(reader_name, reader_id)):
            continue
        model = state.model(reader.definition)
        if not model.can_recompute:
            left_alone.add(reader_name)
            continue
        if model.kind.stores_rows or model.audits:
            owe(state, reader, with_next_lookback(model, spans))
        if not model.kind.stores_rows:
            waiting += [pair for pair in reader.readers.items() if pair[0] not in seen]
            seen.update(reader.readers)
    return left_alone


def with_next_lookback(model: Model, spans: Spans) -> Spans:
    if not model.lookback:
        return spans
    return union(Span(span.start, model.unit.shift(span.end, model.lookback)) for span in model.unit.widen(spans))


def with_lookback(model: Model, spans: Spans) -> Spans:
    return union(Span(model.unit.shift(span.start, -model.lookback), span.end) for span in spans)


def gates(model: Model, binding: Binding) -> list[Audit]:
    """The audits that run inside a batch's transaction, as they can keep its rows out."""
    return [
        audit for audit in model.audits if audit.blocking and model.kind.stores_rows and audit.label not in binding.late
    ]


def unchecked(model: Model, ledger: Ledger) -> dict[str, tuple[Span, ...]]:
    """By label, the batches that each audit has yet to pass. A new audit has all stored rows before it."""
    everything = (hull(ledger.loaded),) if ledger.loaded else ()
    pending = {
        a.label: ledger.unchecked.get(a.key, ()) if a.key in ledger.audited else everything for a in model.audits
    }
    return {label: spans for label, spans in pending.items() if spans}


def _with_batch(ledger: Ledger, model: Model, binding: Binding, batch: Span, now: int, seen_stale: Spans) -> Ledger:
    if model.windowed:
        whole = Span(batch.start, model.unit.floor(batch.end))
        later = intersect(ledger.loaded, [Span(batch.end, LATEST)]) if model.order_matters else ()
        stale = union(subtract(ledger.stale, [batch]), later)
    else:
        whole, stale = Span(EARLIEST, batch.end), subtract(ledger.stale, seen_stale)
    gated = gates(model, binding)
    waiting = {}
    for audit in model.audits:
        earlier = ledger.unchecked.get(audit.key, ()) if isinstance(model.kind, TimeRange) else ()
        earlier = tuple(span for span in earlier if subtract([span], [batch]))
        if spans := earlier if audit in gated else (*earlier, batch):
            waiting[audit.key] = spans
    saw_everything = not isinstance(model.kind, TimeRange) or not subtract(ledger.loaded, [batch])
    return replace(
        ledger,
        created=True,
        loaded=union(ledger.loaded, [whole]),
        stale=stale,
        partial_until=batch.end if whole.end < batch.end else ledger.partial_until,
        reset=False,
        hold=None,
        accepted=ledger.accepted if model.windowed else tuple(replace(one, spent=True) for one in ledger.accepted),
        audited=tuple(audit.key for audit in model.audits if saw_everything or audit.key in ledger.audited),
        unchecked=waiting,
        restated_at=ledger.restated_at or now,
        executed_at=max(ledger.executed_at, now),
    )


def _cover(catalog: Catalog, name: str, wanted: Wanted, now: int, *, stale_too: bool = False) -> Spans:
    """The time for which every windowed model that this one reads, through views too, is up to date."""
    covered: Spans = (ALWAYS,)
    for parent in catalog.read_through_views(name) & wanted.keys():
        model, ledger = catalog.model(parent), catalog.ledger(parent)
        if model.kind.stores_rows and model.windowed:
            life = Span(wanted[parent].start, model.unit.ceil(read_end(model.end, now)) if model.end else LATEST)
            held = ledger.loaded if stale_too else ledger.done
            covered = intersect(covered, union(held, complement([life])))
    return covered
