"""Interval arithmetic on a model and the state of its table: values in, values out."""

from collections.abc import Iterator

from airflow_provider_mesh.core.common.time.spans import EARLIEST, LATEST, Span, Spans, hull, intersect, subtract, union
from airflow_provider_mesh.core.model.definition import Audit, Model
from airflow_provider_mesh.core.state.records import REFRESH, Snapshot, TableState


def due(model: Model, table: TableState, span: Span, *, is_narrowed: bool = False) -> Spans:
    """Returns the whole intervals that a table lacks or has to load again, if it is to have `span`.

    >>> table = TableState(loaded=(Span(0, 3 * DAY),), stale=(Span(0, DAY),))
    >>> print(describe(due(daily_model, table, Span(0, 5 * DAY + 60))))
    1970-01-01, 1970-01-04 to 1970-01-05
    """
    stale = table.stale if model.can_replay or table.reset else ()
    # Rows from before a start that was moved later are still shown, so they follow their parents too.
    again = intersect(stale, [Span(span.start if is_narrowed or table.reset else EARLIEST, span.end)])
    ended = Span(span.start, model.unit.floor(span.end))
    wanted = union(subtract([ended], table.loaded), again)
    # A table that was kept through a change of unit may have a part of an interval.
    return intersect(model.unit.widen(wanted), [Span(EARLIEST, ended.end)]) if model.can_replay else wanted


def due_refresh(model: Model, table: TableState, span: Span, *, ran_early: bool = False) -> Spans:
    """Returns the time that a whole table's next refresh stands for, or nothing if none is due."""
    stale = table.stale if model.can_replay or table.reset else ()
    asked = subtract(intersect(stale, table.loaded), REFRESH) or [Span(table.end - 1, table.end)]
    since = table.end if table.loaded and span.start < span.end else max(table.end, span.start)
    return union([Span(since, span.end)], asked if stale or ran_early else ())


def gaps(table: TableState, span: Span) -> Spans:
    """Returns the parts of the span that a table has never loaded, or that are stale.

    >>> print(describe(gaps(TableState(loaded=(Span(DAY, 2 * DAY),)), Span(0, 3 * DAY))))
    1970-01-01, 1970-01-03
    """
    return subtract([span], table.done)


def loadable(model: Model, table: TableState, span: Span) -> Span:
    """Returns the span without the time that a model which takes each interval once, oldest first, has gone past."""
    if model.can_replay or not model.windowed or not table.loaded or table.reset:
        return span
    start = max(span.start, table.loaded[0].start if model.kind.appends else table.end)
    return Span(start, max(start, span.end))


def ready_part(model: Model, table: TableState, due: Spans, ready: Spans) -> Spans:
    """Returns what may be built of the intervals that are due, when only some of them are ready."""
    if not model.windowed:
        return due if ready else ()
    if not (unready := subtract(due, ready)):
        return due
    # Nothing overtakes an interval that waits, if it is held or if order matters.
    stops = [hold.span.start for hold in table.holds if intersect([hold.span], unready)]
    if model.order_matters or table.reset:
        stops.append(unready[0].start)
        if (model.replays_at_once or table.reset) and unready[0].start < table.end:
            return ()
    return intersect(ready, [Span(EARLIEST, min(stops, default=LATEST))])


def held_spans(model: Model, table: TableState, until: int) -> list[Span]:
    """Returns the bounds of the held batches. One that ended in an unfinished interval grows with that interval."""
    return [
        Span(hold.span.start, max(hold.span.end, min(model.unit.ceil(hold.span.end), until))) for hold in table.holds
    ]


def batches(model: Model, table: TableState, spans: Spans) -> Iterator[list[Span]]:
    """Cuts the spans into batches, oldest first, grouped as they commit. A held batch keeps its bounds."""
    if not spans:
        return
    if not model.windowed:
        yield [hull(spans)]
        return
    held = [span for span in held_spans(model, table, spans[-1].end) if not subtract([span], spans)]
    group: list[Span] = []
    for span in sorted([*subtract(spans, held), *held]):
        is_one_batch = span in held and model.kind.time
        for batch in model.unit.cut(span, None if is_one_batch and not model.reads_itself else model.batch_size):
            group.append(batch)
            if batch.end >= min(table.end, spans[-1].end) or not (model.replays_at_once or table.reset):
                yield group
                group = []


def gates(model: Model, snapshot: Snapshot) -> list[Audit]:
    """Returns the audits that run inside a batch's transaction, where they can keep its rows out."""
    audits = model.audits if model.kind.stores_rows else ()
    return [audit for audit in audits if audit.blocking and audit.label not in snapshot.late]


def unchecked(model: Model, table: TableState) -> dict[str, tuple[Span, ...]]:
    """Returns, by label, the batches that each audit has yet to pass. For a new audit that is all stored rows."""
    everything = (hull(table.loaded),) if table.loaded else ()
    pending = {
        audit.label: table.unchecked.get(audit.key, ()) if audit.key in table.audited else everything
        for audit in model.audits
    }
    return {label: spans for label, spans in pending.items() if spans}


def partial(model: Model, table: TableState, span: Span) -> Spans:
    """Returns the interval that is not over yet, if the model wants more of it than it has."""
    if not (model.windowed and model.allow_partials and model.can_replay) or span.end <= table.partial_until:
        return ()
    return subtract([Span(max(model.unit.floor(span.end), span.start), span.end)], table.loaded)
