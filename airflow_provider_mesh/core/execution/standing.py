"""What is still wrong or missing when a run ends. It comes from the state, whatever the run's tasks did."""

import time

from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, subtract
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.planning import waiting
from airflow_provider_mesh.core.planning.acceptance import blockers


def open_failures(job: RunContext) -> OpenFailures:
    """What keeps an earlier failure of each model from being over."""
    undone, failing, accepted = {}, [], []
    for name in sorted(job.snapshots.keys() & job.wanted.keys()):
        model, table = job.model(name), job.table_state(name)
        if model.windowed:
            ended = Span(job.span(name).start, model.unit.floor(max(int(time.time()), job.now)))
            spans = subtract([ended], table.done)
        else:
            spans = (ALWAYS,) if model.kind.stores_rows and job.due(name) else ()
        if spans:
            undone[name] = spans
        own = {audit.key for audit in model.audits}
        results = [*blockers(job, name), *(result for result in table.failing if result.key in own)]
        failing += [(name, result.audit) for result in results]
        accepted += [(name, each.audit, each.span) for each in table.accepted if each.spent]
    live, runs = job.state.published(job.environment), [job.run, job.state.unfinished_apply(job.environment)]
    planned = [job.state.snapshots(run.snapshots_id) for run in runs if run and run.snapshots_id != run.base]
    changes = {name for snapshots in planned for name, snapshot in snapshots.items() if snapshot != live.get(name)}
    return OpenFailures(
        undone=undone,
        audits=tuple(dict.fromkeys(failing)),
        accepted=tuple(accepted),
        changes=tuple(sorted({*changes, *job.run.refused})),
    )


def waiting_models(job: RunContext) -> dict[str, str]:
    """What each of the run's models waits for."""
    chosen = [name for name in job.order if job.includes(name) and job.may_write(name)]
    return {name: reason for name in chosen if (reason := waiting.reason(job, name))}
