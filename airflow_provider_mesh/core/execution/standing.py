"""What is still wrong or missing when a run ends. It comes from the state, whatever the run's tasks did."""

import time

from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.planning import waiting
from airflow_provider_mesh.core.planning.acceptance import blockers
from airflow_provider_mesh.core.time.spans import ALWAYS, Span, subtract


def open_failures(job: Job) -> OpenFailures:
    """What keeps an earlier failure of each model from being over."""
    undone, failing, accepted = {}, [], []
    for name in sorted(job.lineup.keys() & job.wanted.keys()):
        model, ledger = job.model(name), job.ledger(name)
        if model.windowed:
            ended = Span(job.span(name).start, model.unit.floor(max(int(time.time()), job.now)))
            spans = subtract([ended], ledger.done)
        else:
            spans = (ALWAYS,) if model.kind.stores_rows and job.due(name) else ()
        if spans:
            undone[name] = spans
        own = {audit.key for audit in model.audits}
        verdicts = [*blockers(job, name), *(verdict for verdict in ledger.failing if verdict.key in own)]
        failing += [(name, verdict.audit) for verdict in verdicts]
        accepted += [(name, each.audit, each.span) for each in ledger.accepted if each.spent]
    live, runs = job.state.published(job.environment), [job.run, job.state.unfinished_apply(job.environment)]
    planned = [job.state.lineup(run.lineup) for run in runs if run and run.lineup != run.base]
    changes = {name for lineup in planned for name, binding in lineup.items() if binding != live.get(name)}
    return OpenFailures(
        undone=undone,
        audits=tuple(dict.fromkeys(failing)),
        accepted=tuple(accepted),
        changes=tuple(sorted({*changes, *job.run.refused})),
    )


def waiting_models(job: Job) -> dict[str, str]:
    """What each of the run's models waits for."""
    chosen = [name for name in job.order if job.includes(name) and job.may_write(name)]
    return {name: reason for name in chosen if (reason := waiting.reason(job, name))}
