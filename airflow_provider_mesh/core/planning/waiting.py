"""Which of a model's intervals can be built now, which have to wait, and for what."""

from itertools import chain

from airflow_provider_mesh.core.common.graph import traverse
from airflow_provider_mesh.core.common.time.spans import (
    ALWAYS,
    EARLIEST,
    LATEST,
    Span,
    Spans,
    describe,
    intersect,
    subtract,
    union,
)
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.planning.horizons import end_of
from airflow_provider_mesh.core.planning.inputs import UNSEEN, holds_up
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.state.records import Input, Read


def missing_intervals(graph: RunGraph, name: str) -> Spans:
    """Returns the intervals to build now: those that are due and whose parents are ready, and all that go with them."""
    model, table, due = graph.model(name), graph.table_state(name), graph.due(name)
    partial = intervals.partial(model, table, graph.span(name))
    if not (due := union(due, partial)):
        return ()
    unready = subtract(chain(*blocked(graph, name).values()), partial)
    if not model.windowed:
        return () if unready else due
    held = intervals.held_spans(model, table, max(graph.wanted[name].end, table.end))
    due = union(due, [span for span in held if intersect([span], due)])
    if (model.order_matters and model.can_replay) or table.reset:
        # What follows a rewritten interval depends on it, also where a later run has loaded more than this one wants.
        due = union(due, intersect(table.loaded, [Span(due[0].start, LATEST)]))
    return intervals.ready_part(model, table, due, subtract(due, unready))


def blocked(graph: RunGraph, name: str) -> dict[str, Spans]:
    """Returns, for each parent that is not ready, the model's intervals that wait for it."""
    model = graph.model(name)
    found = _stale_above(graph, name) if _is_final(graph, model) else {}
    for parent, read in _upstream(graph, name).items():
        if spans := _blocked_by(graph, model, parent, read.reads):
            found[parent] = union(found.get(parent, ()), spans)
    return {parent: model.unit.widen(spans) for parent, spans in found.items()}


def complete_until(graph: RunGraph, name: str) -> int:
    """Returns the moment up to which a stored model has all of its rows, whatever its ancestors lack."""
    if graph.model(name).windowed:
        return next((span.start for span in outstanding(graph, name)), LATEST)
    model, table, span = graph.model(name), graph.table_state(name), graph.wanted[name]
    if not table.loaded:
        return EARLIEST if span.start < span.end else LATEST
    return LATEST if model.seed or table.end >= end_of(model, graph.now) else table.executed_at


def lagging(graph: RunGraph, name: str) -> dict[str, int]:
    """Returns the ancestors of a whole table that are behind, each with how far it is complete."""
    found: dict[str, int] = {}
    for parent in _upstream(graph, name):
        for ancestor, until in (graph.table_state(parent).lagging | {parent: complete_until(graph, parent)}).items():
            found[ancestor] = min(until, found.get(ancestor, LATEST))
    refreshed_at = max(graph.now, graph.table_state(name).executed_at)
    return {ancestor: until for ancestor, until in sorted(found.items()) if until < refreshed_at}


def reason(graph: RunGraph, name: str) -> str:
    """Returns what due intervals are waiting for, in words that follow "waits for". Empty if none waits."""
    model = graph.model(name)
    if not model.kind.stores_rows or not (due := graph.due(name)):
        return ""
    causes = {parent: intersect(due, spans) for parent, spans in blocked(graph, name).items()}
    if model.signals:
        signals = " and ".join(signal.name for signal in model.signals)
        causes[f"the signal {signals}"] = intersect(due, graph.table_state(name).unsignalled)
    return "; ".join(
        f"{cause}, to load {describe(spans)}" if model.windowed else cause for cause, spans in causes.items() if spans
    )


def _upstream(graph: RunGraph, name: str) -> dict[str, Input]:
    """Returns the model's inputs, without those that a change removes or that were published after this plan."""
    upstream = graph.version(name).upstream
    return {parent: read for parent, read in upstream.items() if parent in graph.snapshots and parent in graph.wanted}


def _blocked_by(graph: RunGraph, model: Model, name: str, reads: tuple[Read, ...]) -> Spans:
    """Returns the time of `model` that has to wait for its parent `name`."""
    parent, table = graph.model(name), graph.table_state(name)
    timed = holds_up(reads, parent) if model.windowed else []
    if timed and parent.windowed:
        return _reaching(outstanding(graph, name), timed, is_final=_is_final(graph, model))
    if (_is_final(graph, model) or (model.windowed and not table.loaded)) and graph.due(name):
        return _while_behind(graph, model, name)
    if timed:
        behind = [until for ancestor, until in table.lagging.items() if ancestor in graph.version(model.name).through]
        return union([Span(min([complete_until(graph, name), *behind]), LATEST)])
    if model.windowed and parent.kind.time:
        # Facts joined by a key. They hold the reader up only while they are behind their own schedule.
        return intersect(outstanding(graph, name), graph.due(name))
    return ()


def _is_final(graph: RunGraph, model: Model) -> bool:
    """Tells whether the model cannot redo an interval, so that its parents have to be complete the first time."""
    return not model.can_replay and not graph.is_trial


def _reaching(spans: Spans, reads: list[Read], *, is_final: bool) -> Spans:
    """Returns the reader's time that has to wait for these spans of a parent.

    If the parent lacks 3 January and the reader looks back two days, the 3rd to the 5th wait.
    """
    backs = [read.back if read.how == "by_time" else None for read in reads if is_final or read != UNSEEN]
    back = LATEST if None in backs else max(filter(None, backs), default=0)
    ahead = max(read.ahead or 0 for read in reads) if is_final else 0
    return union(Span(span.start - ahead, min(span.end + back, LATEST)) for span in spans)


def _while_behind(graph: RunGraph, model: Model, name: str) -> Spans:
    """Returns the time of `model` that waits while its parent `name` has work due: as a rule, all of it.

    A deferred parent cannot catch up before the change is published, so a rebuild reads it as it is.
    """
    if name not in graph.deferred or not graph.table_state(name).loaded:
        return (ALWAYS,)
    live = graph.state.published(graph.environment).get(model.name)
    if not model.windowed:
        return () if live else (ALWAYS,)
    published = graph.state.table_state(model.name, live.version).end if live else EARLIEST
    return (Span(max(published, graph.table_state(name).end), LATEST),)


def _stale_above(graph: RunGraph, name: str) -> dict[str, Spans]:
    """Returns the ancestors whose stale rows would reach this model, each with the time from the first of them on."""
    above = traverse(
        lambda parent: _upstream(graph, parent) if graph.model(parent).can_recompute else (), _upstream(graph, name)
    )
    stale = {parent: graph.table_state(parent).stale for parent in sorted(above)}
    return {parent: (Span(spans[0].start, LATEST),) for parent, spans in stale.items() if spans and graph.due(parent)}


def outstanding(graph: RunGraph, name: str) -> Spans:
    """Returns all the time, past and future, that a model with intervals has yet to load or to load again."""
    table, life = graph.table_state(name), Span(graph.span(name).start, end_of(graph.model(name), graph.now))
    # A table that waits for a change to be published cannot catch up first. Its readers follow when it does.
    stale = () if name in graph.deferred else intersect(table.stale, [life])
    return union(subtract([life], table.loaded), stale)
