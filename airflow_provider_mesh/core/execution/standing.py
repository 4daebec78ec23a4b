"""What the state shows to be wrong, and to be right, when a run ends. An alert ends only once its cause has."""

import time
from collections.abc import Iterable

from airflow_provider_mesh.core.alerts.events import Accepted, OpenFailures
from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, Spans
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.planning.acceptance import blockers
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Run


def open_failures(graph: StartedRun) -> OpenFailures:
    """Returns what is still missing, failing or unpublished. An old run that is cleared answers for later ones too."""
    missing, failing, accepted = {}, [], list[Accepted]()
    furthest = graph.state.runs.get("", graph.state.runs_beside(graph.run).furthest) or graph.run
    for name in sorted(graph.snapshots.keys() & graph.wanted.keys()):
        if spans := _missing(graph, name, furthest):
            missing[name] = spans
        failing += [(name, result.audit) for result in _failing(graph, name)]
        accepted += accepted_of(graph, name)
    live, runs = graph.state.published(graph.environment), _planning(graph)
    planned = [graph.state.snapshots(run.snapshots_id) for run in runs if run.snapshots_id != run.base]
    changes = {name for snapshots in planned for name, snapshot in snapshots.items() if snapshot != live.get(name)}
    changes.update(name for run in runs for name in run.refused)
    models: dict[str, tuple[str, ...]] = dict.fromkeys(changes, ())
    for name, snapshot in (entry for snapshots in (live, *planned) for entry in snapshots.items()):
        labels = (audit.label for audit in graph.state.model(snapshot.definition).audits)
        models[name] = tuple(sorted({EXPIRY, *labels, *models.get(name, ())}))
    return OpenFailures(
        missing=missing,
        audits=tuple(dict.fromkeys(failing)),
        accepted=tuple(accepted),
        changes=tuple(sorted(changes)),
        models=models,
    )


def passing(graph: StartedRun, finished: Iterable[str]) -> tuple[Outcome, ...]:
    """Returns an outcome for each of these finished models, with the audits that its rows are not known to fail."""
    outcomes = []
    for name in finished:
        failing = {result.audit for result in _failing(graph, name)}
        labels = (EXPIRY, *(audit.label for audit in graph.model(name).audits))
        outcomes.append(Outcome(model=name, passed_audits=tuple(label for label in labels if label not in failing)))
    return tuple(outcomes)


def accepted_of(graph: ModelGraph, name: str, run_id: str = "") -> tuple[Accepted, ...]:
    """Returns the failures that a person has let into the model's rows: in that run, or in any."""
    return tuple(
        Accepted(name, acceptance.audit, acceptance.span, acceptance.by, acceptance.rows, acceptance.withdrew)
        for acceptance in graph.table_state(name).accepted
        if acceptance.spent and run_id in ("", acceptance.run)
    )


def _failing(graph: ModelGraph, name: str) -> list[AuditResult]:
    """Returns the failures of the model's audits. The table may also have those of an audit's unpublished edit."""
    own = {audit.key for audit in graph.model(name).audits}
    return [*blockers(graph, name), *(result for result in graph.table_state(name).failing if result.key in own)]


def _missing(graph: StartedRun, name: str, furthest: Run) -> Spans:
    model, table = graph.model(name), graph.table_state(name)
    if model.windowed:
        return intervals.gaps(table, Span(graph.span(name).start, model.unit.floor(max(int(time.time()), graph.now))))
    wanted = furthest.wanted.get(name) if furthest.due_until > graph.run.due_until else None
    is_behind = graph.due(name) or (wanted and wanted.start < wanted.end and table.end < wanted.end)
    return (ALWAYS,) if model.kind.stores_rows and is_behind else ()


def _planning(graph: StartedRun) -> list[Run]:
    """Returns the runs whose changes are still wanted: the DAG's latest, or else this one, and a person's last plan."""
    state = graph.state
    latest = state.runs.get("", state.runs_beside(graph.run).latest) or graph.run
    return list(filter(None, [latest, state.unfinished_apply(graph.environment)]))
