"""What is still wrong or missing when a run ends. It comes from the state, whatever the run's tasks did."""

import time

from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.planning import intervals, waiting
from airflow_provider_mesh.core.planning.acceptance import blockers


def open_failures(graph: StartedRun) -> OpenFailures:
    """What keeps an earlier failure of each model from being over."""
    undone, failing, accepted = {}, [], []
    for name in sorted(graph.snapshots.keys() & graph.wanted.keys()):
        model, table = graph.model(name), graph.table_state(name)
        if model.windowed:
            ended = Span(graph.span(name).start, model.unit.floor(max(int(time.time()), graph.now)))
            spans = intervals.gaps(table, ended)
        else:
            spans = (ALWAYS,) if model.kind.stores_rows and graph.due(name) else ()
        if spans:
            undone[name] = spans
        own = {audit.key for audit in model.audits}
        results = [*blockers(graph, name), *(result for result in table.failing if result.key in own)]
        failing += [(name, result.audit) for result in results]
        accepted += [(name, each.audit, each.span) for each in table.accepted if each.spent]
    live, runs = graph.state.published(graph.environment), [graph.run, graph.state.unfinished_apply(graph.environment)]
    planned = [graph.state.snapshots(run.snapshots_id) for run in runs if run and run.snapshots_id != run.base]
    changes = {name for snapshots in planned for name, snapshot in snapshots.items() if snapshot != live.get(name)}
    return OpenFailures(
        missing=undone,
        audits=tuple(dict.fromkeys(failing)),
        accepted=tuple(accepted),
        changes=tuple(sorted({*changes, *graph.run.refused})),
    )


def waiting_models(graph: StartedRun) -> dict[str, str]:
    """What each of the run's models waits for."""
    chosen = [name for name in graph.order if graph.includes(name) and graph.may_write(name)]
    return {name: reason for name in chosen if (reason := waiting.reason(graph, name))}
