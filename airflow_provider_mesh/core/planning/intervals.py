"""What a model owes, and what a finished batch does to the ledgers. Forecasts and builds both use this."""

from collections.abc import Iterator, Mapping
from itertools import chain

from msgspec.structs import replace

from airflow_provider_mesh.core import names
from airflow_provider_mesh.core.kinds import TimeRange
from airflow_provider_mesh.core.model import Audit, Model
from airflow_provider_mesh.core.planning import staleness, waiting
from airflow_provider_mesh.core.planning.inputs import AS_OF
from airflow_provider_mesh.core.planning.scope import RunScope
from airflow_provider_mesh.core.state.records import Binding, Ledger
from airflow_provider_mesh.core.time import cron
from airflow_provider_mesh.core.time.spans import (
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


def owed(scope: RunScope, name: str) -> Spans:
    """The intervals to build now: those that are due and whose parents are ready, with all that must go with them."""
    model, ledger, due = scope.model(name), scope.ledger(name), union(scope.due(name), _partial(scope, name))
    if not due:
        return ()
    blocked = subtract(chain(*waiting.blocked(scope, name).values()), _partial(scope, name))
    if not model.windowed:
        return () if blocked else due
    held = held_spans(model, ledger, max(scope.wanted[name].end, ledger.end))
    due = union(due, [span for span in held if intersect([span], due)])
    if (model.order_matters and model.can_replay) or ledger.reset:
        # What follows a rewritten interval depends on it, also where a later run has loaded more than this one wants.
        due = union(due, intersect(ledger.loaded, [Span(due[0].start, LATEST)]))
    return ready_part(model, ledger, due, subtract(due, blocked))


def ready_part(model: Model, ledger: Ledger, due: Spans, ready: Spans) -> Spans:
    """What may be built of the intervals that are due, when only some of them are ready."""
    if not model.windowed:
        return due if ready else ()
    if not (unready := subtract(due, ready)):
        return due
    # Nothing overtakes an interval that waits, if it is held or if order matters.
    stops = [hold.span.start for hold in ledger.holds if intersect([hold.span], unready)]
    if model.order_matters or ledger.reset:
        stops.append(unready[0].start)
        if (model.replays_at_once or ledger.reset) and unready[0].start < ledger.end:
            return ()
    return intersect(ready, [Span(EARLIEST, min(stops, default=LATEST))])


def missing(scope: RunScope, name: str) -> Spans:
    """The intervals that it owes and has never loaded."""
    return subtract(owed(scope, name), scope.ledger(name).loaded)


def held_spans(model: Model, ledger: Ledger, until: int) -> list[Span]:
    """The bounds of the held batches. One that ended in an interval that was not over grows with that interval."""
    return [
        Span(hold.span.start, max(hold.span.end, min(model.unit.ceil(hold.span.end), until))) for hold in ledger.holds
    ]


def transactions(model: Model, ledger: Ledger, spans: Spans) -> Iterator[list[Span]]:
    """The batches, oldest first, grouped as they commit. A held batch keeps its bounds."""
    if not spans:
        return
    if not model.windowed:
        yield [hull(spans)]
        return
    held = [span for span in held_spans(model, ledger, spans[-1].end) if not subtract([span], spans)]
    group: list[Span] = []
    for span in sorted([*subtract(spans, held), *held]):
        is_one_batch = span in held and isinstance(model.kind, TimeRange)
        for batch in model.unit.cut(span, None if is_one_batch and not model.reads_itself else model.batch_size):
            group.append(batch)
            if batch.end >= min(ledger.end, spans[-1].end) or not (model.replays_at_once or ledger.reset):
                yield group
                group = []


def record(scope: RunScope, name: str, spans: Spans, before: Ledger, by_column: Mapping[str, Spans]) -> set[str]:
    """Books what was built, and marks what its readers have to redo. Returns the readers that cannot follow.

    `before` is the ledger as it was when the batch began. `by_column` is as in `RowChanges`; a forecast has none.
    """
    model, version, state = scope.model(name), scope.version(name), scope.state
    scope.amend(name, lambda ledger: _booked(scope, name, ledger, before, spans))
    if not model.kind.stores_rows:
        return set()
    changes = staleness.RowChanges(
        written=spans,
        rewritten=intersect(spans, before.loaded) if model.windowed else before.stale,
        filled=subtract(spans, before.loaded) if model.windowed else (),
        is_append=spans[0].start >= before.end,
        by_column=by_column,
        due_from=spans[0].start if model.windowed else before.end,
        now=scope.now,
    )
    if changes.rewritten and version.reads_source and scope.is_live(name, names.PROD):
        # A version that is published later must not bring back what the source had before. This run's own has not.
        planned = scope.lineup | state.lineup(scope.run.lineup)
        for other in state.versions.within(name).values():
            if other.id not in (version.id, planned[name].version) and state.model(other.definition).can_recompute:
                staleness.mark_stale(state, other, changes.rewritten)
        staleness.mark_unpublished(state, version.sources, changes.rewritten, planned)
    return staleness.mark_readers(state, version, model, changes)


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


def _partial(scope: RunScope, name: str) -> Spans:
    """The interval that is not over yet, if the model wants more of it than it has."""
    model, ledger, span = scope.model(name), scope.ledger(name), scope.span(name)
    if not (model.windowed and model.allow_partials and model.can_replay) or span.end <= ledger.partial_until:
        return ()
    return subtract([Span(max(model.unit.floor(span.end), span.start), span.end)], ledger.loaded)


def _booked(scope: RunScope, name: str, ledger: Ledger, before: Ledger, spans: Spans) -> Ledger:
    """A batch does not answer a request that came while it ran, as it may have read its input before that."""
    booked = _with_batch(scope, name, replace(ledger, reset=before.reset), spans)
    if ledger.marks == before.marks:
        return booked
    if ledger.reset:
        return replace(booked.emptied(), reset_by_name=ledger.reset_by_name)
    again = intersect(spans, booked.loaded) if scope.model(name).can_replay else ()
    return replace(booked, stale=union(booked.stale, ledger.stale, again))


def _with_batch(scope: RunScope, name: str, ledger: Ledger, spans: Spans) -> Ledger:
    model, end = scope.model(name), spans[-1].end
    if model.windowed:
        whole = intersect(spans, [Span(EARLIEST, model.unit.floor(end))])
        later = intersect(ledger.loaded, [Span(end, LATEST)]) if model.order_matters and model.can_replay else ()
        stale = union(subtract(ledger.stale, spans), later)
    else:
        whole, stale = (Span(EARLIEST, end),), ()
    replaced = spans if model.windowed and not ledger.reset else (ALWAYS,)
    return replace(
        _with_audits_due(model, scope.lineup[name], ledger, spans),
        created=True,
        loaded=whole if ledger.reset and model.windowed else union(ledger.loaded, whole),
        stale=() if ledger.reset else stale,
        provisional=union(subtract(ledger.provisional, replaced), _provisional(scope, name, whole)),
        partial_until=end if model.windowed and model.unit.floor(end) < end else ledger.partial_until,
        outdated=False,
        lagging={} if model.windowed or not model.kind.stores_rows else waiting.lagging(scope, name),
        reset=False,
        reset_by_name=False,
        holds=tuple(hold for hold in ledger.holds if subtract([hold.span], replaced)),
        restated_at=ledger.restated_at or scope.now,
        executed_at=max(ledger.executed_at, scope.now),
    )


def _with_audits_due(model: Model, binding: Binding, ledger: Ledger, spans: Spans) -> Ledger:
    gated, by_time, batch = gates(model, binding), isinstance(model.kind, TimeRange), hull(spans)
    due = {}
    for audit in model.audits:
        is_partial = by_time or audit.uses_window
        earlier = ledger.unchecked.get(audit.key, ()) if is_partial else ()
        earlier = tuple(span for span in earlier if not batch.contains(span))
        if pending := earlier if audit in gated else (*earlier, *spans) if is_partial else (batch,):
            due[audit.key] = pending
    saw_everything = not by_time or not subtract(ledger.loaded, spans)
    mended = {audit.key for audit in gated if audit.key not in due and (saw_everything or audit.key in ledger.audited)}
    return replace(
        ledger,
        audited=tuple(audit.key for audit in model.audits if saw_everything or audit.key in ledger.audited),
        unchecked=due,
        failing=tuple(verdict for verdict in ledger.failing if verdict.key not in mended),
    )


def _provisional(scope: RunScope, name: str, spans: Spans) -> Spans:
    """Those of a preview's intervals whose inputs may be incomplete in a way that no later batch would mark."""
    model, live = scope.model(name), scope.state.published(names.PROD).get(name)
    if scope.environment == names.PROD or not model.kind.stores_rows:
        return ()
    for parent, read in scope.version(name).upstream.items():
        is_cut_short = scope.run.narrowed_to and scope.model(parent).windowed and not scope.is_shared_with_prod(parent)
        if is_cut_short and not (model.windowed and AS_OF not in read.reads):
            return spans
    # Prod has not got that far, so the sources may not have either.
    reached = scope.state.ledger(name, live.version).end if live else EARLIEST
    if not live and scope.run.prod_reached > EARLIEST:
        reached = cron.horizon(model.cron, model.cron_tz, model.unit, scope.run.prod_reached, whole=not model.windowed)
    return intersect(spans, [Span(reached, LATEST)]) if reached > EARLIEST else ()
