"""What a backfill, a restatement or a manual trigger marks as stale."""

from collections.abc import Iterable

from msgspec.structs import replace

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.common.time import cron
from airflow_provider_mesh.core.common.time.spans import ALWAYS, LATEST, Span, hull, instant, intersect, union
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning.horizons import end_of, horizon, never_changes
from airflow_provider_mesh.core.planning.request import RepeatLatest, RequestError, Restatement, blamed_on_request
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.planning.staleness import mark_stale, mark_unpublished


def named_by(graph: RunGraph, asked: Restatement | RepeatLatest, chosen: set[str]) -> set[str]:
    """Returns the models and sources that a person has named, or else those of the run that can have changed.

    Raises `RequestError` if none of the run's models, `chosen`, would be recomputed.
    """
    with blamed_on_request():
        named = graph.select(asked.select, sources=isinstance(asked, Restatement))
    children = reverse({name: graph.model(name).parents for name in graph.snapshots})
    affected = reach(children, named or chosen) & chosen
    if named and not affected:
        raise RequestError(f"{', '.join(asked.select)} is neither in this run's selection, nor read by what is.")
    if isinstance(asked, Restatement) and not asked.may_miss:
        _require_history(graph, affected, asked.span)
    # A seed's rows change only with its file. Loading it again would redo intervals outside the window.
    return named or {name for name in chosen if not graph.model(name).seed}


def _require_history(graph: RunGraph, models: Iterable[str], window: Span) -> None:
    """Raises if the window lies outside the time of every model that has intervals."""
    lives: list[Span] = []
    for name in models:
        if (model := graph.model(name)).windowed:
            ended = graph.now if model.allow_partials else model.unit.floor(graph.now)
            due = Span(graph.wanted[name].start, min(ended, end_of(model, graph.now)))
            lives += union([due], graph.table_state(name).loaded)
    if lives and not intersect(lives, [window]):
        start, end = hull(union(lives))
        raise RequestError(
            "there is nothing to recompute in that window. "
            f"The models have intervals from {instant(start).date()} to {instant(end - 1).date()}."
        )


def recompute(graph: RunGraph, chosen: Iterable[str], window: Span, *, from_nothing: bool) -> set[str]:
    """Marks a window of these tables as stale. Returns the models that are left alone."""
    children = reverse({name: graph.model(name).parents for name in graph.snapshots})
    chosen, left_alone = set(chosen), set()
    if graph.environment == PROD:
        mark_unpublished(graph.state, chosen, (window,), graph.snapshots)
    waiting, seen = [(name, True) for name in chosen], set()
    while waiting:
        name, is_marked = step = waiting.pop()
        if step in seen:
            continue
        seen.add(step)
        model = graph.model(name) if name in graph.snapshots else None
        if model is None or not model.kind.stores_rows:
            waiting += [(child, is_marked) for child in children.get(name, ())]
        elif graph.is_shared_with_prod(name):
            left_alone |= {name} & chosen
        elif not model.can_recompute and not _is_emptied(model, from_nothing, is_named=name in chosen):
            left_alone.add(name)
        else:
            _mark(graph, name, window if is_marked else None, from_nothing, is_named=name in chosen)
            waiting += [(child, False) for child in children[name] if from_nothing]
    return left_alone


def _is_emptied(model: Model, from_nothing: bool, *, is_named: bool) -> bool:
    """Tells whether a restatement starts the model's table afresh."""
    if not from_nothing or model.disable_restatement or model.kind.time:
        return False
    # A plain SQL file's key keeps history, as does a running total. These are emptied only if they are named.
    is_history = model.plain or (model.keeps_history and not model.kind.keeps_history)
    return (model.kind.incremental or model.reads_itself) and (is_named or not is_history)


def _mark(graph: RunGraph, name: str, window: Span | None, from_nothing: bool, *, is_named: bool) -> None:
    state, start = graph.state, graph.wanted[name].start
    # In prod, every version: one that is promoted later must not bring the old rows back.
    versions = state.versions.within(name).values() if graph.environment == PROD else [graph.version(name)]
    for version in versions:
        stored = state.model(version.definition)
        if _is_emptied(stored, from_nothing, is_named=is_named):
            state.amend(name, version.id, lambda old: replace(old.emptied(), reset_by_name=is_named))
        elif window and stored.can_recompute:
            mark_stale(state, version, [Span(max(window.start, start), window.end) if stored.windowed else window])


def repeat_latest(graph: RunGraph, chosen: Iterable[str]) -> None:
    """Marks each model's latest interval, with its lookback."""
    for name in chosen:
        model = _filled_by(graph, name)
        can_repeat = model.can_recompute and model.kind.has_relation and not never_changes(model)
        if can_repeat and not graph.is_shared_with_prod(name):
            end = model.unit.floor(horizon(model, graph.run))
            mark_stale(graph.state, graph.version(name), [Span(model.unit.shift(end, -1 - model.lookback), end)])


def auto_restate(graph: RunGraph, chosen: Iterable[str]) -> None:
    """Marks what each model's `auto_restatement_cron` asks for, if that has ticked."""
    for name in chosen:
        model, table, now = _filled_by(graph, name), graph.table_state(name), graph.now
        if not model.auto_restatement_cron or not table.loaded or graph.is_shared_with_prod(name):
            continue
        if cron.latest_tick(model.auto_restatement_cron, model.cron_tz, now) > table.restated_at:
            count = model.auto_restatement_intervals
            _mark(graph, name, Span(model.unit.shift(now, -count), LATEST) if count else ALWAYS, True, is_named=True)
            graph.amend(name, lambda old: replace(old, restated_at=graph.now))


def _filled_by(graph: RunGraph, name: str) -> Model:
    """Returns the definition that fills the model's table, which is the published one while a change is deferred."""
    return graph.state.model(graph.version(name).definition) if name in graph.deferred else graph.model(name)
