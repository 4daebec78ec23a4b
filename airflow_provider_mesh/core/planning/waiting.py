"""Which of a model's intervals have to wait, and for what."""

from airflow_provider_mesh.core import graph
from airflow_provider_mesh.core.kinds import Seed, TimeRange
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.planning.inputs import UNSEEN, holds_up
from airflow_provider_mesh.core.planning.scope import RunScope
from airflow_provider_mesh.core.state.records import Input, Read
from airflow_provider_mesh.core.time.moments import read_end
from airflow_provider_mesh.core.time.spans import (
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


def blocked(scope: RunScope, name: str) -> dict[str, Spans]:
    """For each parent that is not ready, the model's time that it keeps waiting."""
    model = scope.model(name)
    found = _stale_above(scope, name) if _is_final(scope, model) else {}
    for parent, read in _upstream(scope, name).items():
        if spans := _blocked_by(scope, model, parent, read.reads):
            found[parent] = union(found.get(parent, ()), spans)
    return {parent: model.unit.widen(spans) for parent, spans in found.items()}


def complete_until(scope: RunScope, name: str) -> int:
    """The moment up to which a stored model has all of its rows, as far as its own loading goes."""
    if scope.model(name).windowed:
        return next((span.start for span in lacking(scope, name)), LATEST)
    model, ledger, span = scope.model(name), scope.ledger(name), scope.wanted[name]
    if not ledger.loaded:
        return EARLIEST if span.start < span.end else LATEST
    return LATEST if isinstance(model.kind, Seed) or ledger.end >= _end_of(model, scope.now) else ledger.executed_at


def lagging(scope: RunScope, name: str) -> dict[str, int]:
    """How far each model above a whole table is complete, if that is not up to now."""
    found: dict[str, int] = {}
    for parent in _upstream(scope, name):
        for table, until in (scope.ledger(parent).lagging | {parent: complete_until(scope, parent)}).items():
            found[table] = min(until, found.get(table, LATEST))
    refreshed_at = max(scope.now, scope.ledger(name).executed_at)
    return {table: until for table, until in sorted(found.items()) if until < refreshed_at}


def reason(scope: RunScope, name: str) -> str:
    """What keeps intervals that are due from being loaded, to follow "waits for". Empty if nothing does."""
    model = scope.model(name)
    if not model.kind.stores_rows or not (due := scope.due(name)):
        return ""
    causes = {parent: intersect(due, spans) for parent, spans in blocked(scope, name).items()}
    if model.signals:
        signals = " and ".join(signal.name for signal in model.signals)
        causes[f"the signal {signals}"] = intersect(due, scope.ledger(name).unsignalled)
    return "; ".join(
        f"{cause}, to load {describe(spans)}" if model.windowed else cause for cause, spans in causes.items() if spans
    )


def _upstream(scope: RunScope, name: str) -> dict[str, Input]:
    """Without the models that a change has removed, and those that were published after this run was planned."""
    upstream = scope.version(name).upstream
    return {parent: read for parent, read in upstream.items() if parent in scope.lineup and parent in scope.wanted}


def _blocked_by(scope: RunScope, model: Model, name: str, reads: tuple[Read, ...]) -> Spans:
    parent, ledger = scope.model(name), scope.ledger(name)
    timed = holds_up(reads, parent) if model.windowed else []
    if timed and parent.windowed:
        return _reaching(lacking(scope, name), timed, is_final=_is_final(scope, model))
    if (_is_final(scope, model) or (model.windowed and not ledger.loaded)) and scope.due(name):
        return _while_behind(scope, model, name)
    if timed:
        behind = [until for table, until in ledger.lagging.items() if table in scope.version(model.name).through]
        return union([Span(min([complete_until(scope, name), *behind]), LATEST)])
    if model.windowed and isinstance(parent.kind, TimeRange):
        # Facts joined by a key. They hold the reader up only while they are behind their own schedule.
        return intersect(lacking(scope, name), scope.due(name))
    return ()


def _is_final(scope: RunScope, model: Model) -> bool:
    """True if no later batch of a parent could mend what the model takes in now."""
    return not model.can_replay and not scope.is_trial


def _reaching(spans: Spans, reads: list[Read], *, is_final: bool) -> Spans:
    """The reader's time from which these spans of a parent are read, as far as it has to wait for them."""
    backs = [read.back if read.how == "by_time" else None for read in reads if is_final or read != UNSEEN]
    back = LATEST if None in backs else max(filter(None, backs), default=0)
    ahead = max(read.ahead or 0 for read in reads) if is_final else 0
    return union(Span(span.start - ahead, min(span.end + back, LATEST)) for span in spans)


def _while_behind(scope: RunScope, model: Model, name: str) -> Spans:
    """A parent that waits for a change to be published cannot catch up first, so a rebuild reads it as it stands."""
    if name not in scope.deferred or not scope.ledger(name).loaded:
        return (ALWAYS,)
    live = scope.state.published(scope.environment).get(model.name)
    if not model.windowed:
        return () if live else (ALWAYS,)
    published = scope.state.ledger(model.name, live.version).end if live else EARLIEST
    return (Span(max(published, scope.ledger(name).end), LATEST),)


def _stale_above(scope: RunScope, name: str) -> dict[str, Spans]:
    """From when on each model above has rows that are known to be stale, and that would reach this one."""
    above = graph.follow(
        lambda table: _upstream(scope, table) if scope.model(table).can_recompute else (), _upstream(scope, name)
    )
    stale = {table: scope.ledger(table).stale for table in sorted(above)}
    return {table: (Span(spans[0].start, LATEST),) for table, spans in stale.items() if spans and scope.due(table)}


def lacking(scope: RunScope, name: str) -> Spans:
    """All the time, past and future, that a windowed model has yet to load or to load again."""
    ledger, life = scope.ledger(name), Span(scope.span(name).start, _end_of(scope.model(name), scope.now))
    # A table that waits for a change to be published cannot catch up first. Its readers follow when it does.
    stale = () if name in scope.deferred else intersect(ledger.stale, [life])
    return union(subtract([life], ledger.loaded), stale)


def _end_of(model: Model, now: int) -> int:
    return model.unit.ceil(read_end(model.end, now)) if model.end else LATEST
