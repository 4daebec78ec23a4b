"""Whether a published model may be read."""

from airflow_provider_mesh.core.common.time.cron import horizon
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, describe, intersect
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.planning.acceptance import blockers
from airflow_provider_mesh.core.planning.horizons import never_changes
from airflow_provider_mesh.core.state.model_graph import ModelGraph


def is_audited(graph: ModelGraph, name: str, span: Span = ALWAYS) -> bool:
    """Tells whether every blocking audit has run, and passed, on that span of the model."""
    model = graph.model(name)
    pending = intervals.unchecked(model, graph.table_state(name))
    unaudited = [result.span or ALWAYS for result in blockers(graph, name)]
    unaudited += [unchecked for audit in model.audits if audit.blocking for unchecked in pending.get(audit.label, ())]
    return not intersect(unaudited, [span if model.windowed else ALWAYS])


def why_incomplete(graph: ModelGraph, name: str, span: Span) -> str:
    """Returns why the model is not loaded and audited for the span, or "" if it is.

    An empty span stands for the last interval that the model's cron loads by then.
    """
    model, table = graph.model(name), graph.table_state(name)
    unit = model.unit
    due = unit.floor(horizon(model.cron, model.cron_tz, unit, unit.shift(span.end, 1) - 1, whole=not model.windowed))
    needed = unit.widen([span])[0] if span.start < span.end else Span(unit.shift(due, -1), due)
    if not is_audited(graph, name, needed):
        return f"a blocking audit of {name} has not passed"
    if model.kind.has_relation and not table.created:
        return f"{name} is not built yet"
    if not model.kind.stores_rows:
        return next(filter(None, (why_incomplete(graph, parent, span) for parent in graph.parents[name])), "")
    if model.windowed:
        missing = intervals.gaps(table, needed)
        return f"{name} lacks {describe(missing)}" if missing else ""
    is_fresh = not table.stale and (table.end >= needed.end or never_changes(model))
    return "" if is_fresh else f"{name} has not been refreshed for {needed}"
