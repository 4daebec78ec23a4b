"""Builds and audits many models in one process, parents first. A failure stops only what depends on it."""

from collections.abc import Callable, Collection, Iterable

from airflow_provider_mesh.core.execution.audit import audit
from airflow_provider_mesh.core.execution.build import build
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.planning import intervals

Listener = Callable[[Outcome], None]


def build_models(
    job: RunContext, chosen: Iterable[str], *, failed: Collection[str] = (), listen: Listener = lambda _: None
) -> list[Outcome]:
    """`failed` names the models that are known to have failed already."""
    chosen, outcomes = set(chosen), []
    causes: dict[str, set[str]] = {name: {name} for name in failed}

    def finish(outcome: Outcome) -> None:
        if outcome.failed:
            causes[outcome.model] = {outcome.model}
        if outcome.built or outcome.failures or outcome.passed_audits or outcome.blocked_by:
            outcomes.append(outcome)
            listen(outcome)

    for name in job.order:
        if name in causes:
            continue
        if upstream := {cause for parent in job.waits_for[name] for cause in causes.get(parent, ())}:
            causes[name] = upstream
            if name in chosen and job.model(name).kind.has_relation:
                finish(Outcome(model=name, blocked_by=tuple(sorted(upstream))))
        elif name in chosen and _has_work(job, name):
            finish(_build_and_audit(job, name))
    for name in job.order:
        late = job.snapshots[name].late
        if labels := [label for label, reads in late.items() if name in chosen and not causes.keys() & {name, *reads}]:
            finish(audit(job, name, labels))
    return outcomes


def _has_work(job: RunContext, name: str) -> bool:
    if name in job.refused:
        return True
    model, table = job.model(name), job.table_state(name)
    if not job.includes(name) or not (model.kind.has_relation or model.audits):
        return False
    if intervals.unchecked(model, table):
        return True
    return job.may_write(name) and bool(
        job.may_alter(name) or table.holds or job.has_unmarked_changes(name) or job.missing_intervals(name)
    )


def _build_and_audit(job: RunContext, name: str) -> Outcome:
    outcome = build(job, name)
    if outcome.awaits_audit and not outcome.failures:
        audited = audit(job, name)
        outcome.failures, outcome.awaits_audit = audited.failures, False
        outcome.passed_audits += audited.passed_audits
    return outcome
