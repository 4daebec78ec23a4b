"""Plays a run through in memory, to tell what it will compute and to mark what its lookbacks reload."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.time.spans import Span, Spans, hull, intersect, subtract, union
from airflow_provider_mesh.core.planning import bookkeeping, intervals, staleness, waiting
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.planning.switches import switched_parents
from airflow_provider_mesh.core.state.records import TableState
from airflow_provider_mesh.core.state.state import State


@dataclass
class Forecast:
    """What a run is expected to build, audit and wait for."""

    builds: dict[str, Spans] = field(default_factory=dict)
    """The intervals to build, by model. One with none is created empty, or has its columns altered."""
    whole: set[str] = field(default_factory=set)
    """The models among them that have no intervals of their own."""
    may_build: set[str] = field(default_factory=set)
    """The models that redo more if rows turn out to differ, which only building their parents can show."""
    audits: set[str] = field(default_factory=set)
    left_alone: set[str] = field(default_factory=set)
    waiting: dict[str, str] = field(default_factory=dict)


def look_back_and_forecast(graph: RunGraph, chosen: set[str]) -> Forecast:
    """Returns the forecast. In the graph's state it marks only the lookbacks and the audits that precede a build."""
    forecast = Forecast()
    # As the run will be once its changes are published.
    played = RunGraph(State(graph.state), graph.snapshots, graph.run, graph.wanted)
    lookbacks: dict[str, Spans] = {}
    for name in graph.ordered(chosen):
        model = graph.model(name)
        if played.may_write(name) and (model.kind.has_relation or model.audits):
            lookbacks[name] = _play(played, name, forecast)
        if model.audits and (name in forecast.builds or intervals.unchecked(model, played.table_state(name))):
            forecast.audits.add(name)
    forecast.may_build = graph.downstream(forecast.may_build) & chosen
    for name, spans in lookbacks.items():
        if graph.may_write(name):
            staleness.mark_stale(graph.state, graph.version(name), spans)
    _audit_before_reading(graph, chosen, forecast)
    return forecast


def _play(graph: RunGraph, name: str, forecast: Forecast) -> Spans:
    """Simulates one model's build and adds it to the forecast. Returns the intervals that its lookback reloads."""
    model, state, version = graph.model(name), graph.state, graph.version(name)
    if graph.environment == PROD:
        staleness.redo_provisional(state, version)
    lookback: Spans = ()
    if model.lookback:
        never_loaded = subtract(waiting.missing_intervals(graph, name), graph.table_state(name).loaded)
        lookback = staleness.with_lookback(model, never_loaded)
    if model.windowed:
        withdrawn = [acceptance.span for acceptance in graph.table_state(name).accepted if acceptance.withdrew]
        lookback = subtract(intersect(lookback, [graph.span(name)]), withdrawn)
        staleness.mark_stale(state, version, lookback)
    else:
        forecast.whole.add(name)
    if set(switched_parents(graph, name)).difference(graph.run.forward.get(name, ())):
        forecast.may_build.add(name)
    spans = waiting.missing_intervals(graph, name)
    if spans or not graph.table_state(name).created:
        forecast.builds[name] = spans
    if spans:
        if model.kind.stores_rows and staleness.columns_to_compare(state, version, model):
            forecast.may_build |= graph.snapshots.keys() & {reader.model for reader in state.readers_of(version.table)}
        is_emptied = graph.table_state(name).reset
        forecast.left_alone |= bookkeeping.record(graph, name, spans, graph.table_state(name), {})
        if is_emptied:
            forecast.left_alone.discard(name)
    elif reason := waiting.reason(graph, name):
        forecast.waiting[name] = reason
    return lookback if model.windowed else ()


def _audit_before_reading(graph: RunGraph, chosen: set[str], forecast: Forecast) -> None:
    """Makes the audits of views and sources due before each build that reads them, as they can change at any time."""
    read: dict[str, Spans] = {}
    for name, spans in forecast.builds.items():
        if spans and graph.model(name).kind.stores_rows and graph.may_write(name):
            for parent in graph.read_through_views(name) & chosen:
                read[parent] = union(read.get(parent, ()), spans)
    for name, spans in read.items():
        model = graph.model(name)
        keys = [audit.key for audit in model.audits if audit.blocking or model.kind.is_external]
        if keys and not model.kind.stores_rows:
            _ask_again(graph, name, keys, hull(spans))
            forecast.audits.add(name)


def _ask_again(graph: RunGraph, name: str, keys: list[str], span: Span) -> None:
    def asked(old: TableState) -> TableState:
        return replace(old, unchecked=old.unchecked | dict.fromkeys(keys, (span,)))

    graph.amend(name, asked)
