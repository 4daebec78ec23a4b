"""What a model of a run has to build now."""

from itertools import chain

from airflow_provider_mesh.core.common.time.spans import LATEST, Span, Spans, intersect, subtract, union
from airflow_provider_mesh.core.planning import intervals, waiting
from airflow_provider_mesh.core.planning.run_graph import RunGraph


def missing_intervals(graph: RunGraph, name: str) -> Spans:
    """The intervals to build now: those that are due and whose parents are ready, with all that must go with them."""
    model, table, due = graph.model(name), graph.table_state(name), graph.due(name)
    partial = intervals.partial(model, table, graph.span(name))
    if not (due := union(due, partial)):
        return ()
    blocked = subtract(chain(*waiting.blocked(graph, name).values()), partial)
    if not model.windowed:
        return () if blocked else due
    held = intervals.held_spans(model, table, max(graph.wanted[name].end, table.end))
    due = union(due, [span for span in held if intersect([span], due)])
    if (model.order_matters and model.can_replay) or table.reset:
        # What follows a rewritten interval depends on it, also where a later run has loaded more than this one wants.
        due = union(due, intersect(table.loaded, [Span(due[0].start, LATEST)]))
    return intervals.ready_part(model, table, due, subtract(due, blocked))


def never_loaded(graph: RunGraph, name: str) -> Spans:
    """The intervals that it owes and has never loaded."""
    return subtract(missing_intervals(graph, name), graph.table_state(name).loaded)
