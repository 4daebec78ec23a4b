"""The third verb: reports a held batch or tries it again, and runs the audits that cannot keep rows out."""

from collections.abc import Collection

from msgspec.structs import replace

from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import located
from airflow_provider_mesh.core.execution.auditing import run_audits
from airflow_provider_mesh.core.execution.build import build
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.stored_audits import check_stored_rows
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.state.records import Hold, Verdict
from airflow_provider_mesh.core.time.spans import ALWAYS, Span, hull, intersect


def audit(job: Job, name: str, labels: Collection[str] | None = None) -> Outcome:
    """By default, every audit of the model that does not wait for a descendant."""
    if not job.includes(name):
        return Outcome(model=name)
    model = job.model(name)
    labels = {each.label for each in model.audits} - job.lineup[name].late.keys() if labels is None else labels
    hold = _hold(job, name, labels)
    is_news = hold and any(verdict.audit in labels and verdict.audit not in hold.reported for verdict in hold.verdicts)
    outcome = build(job, name) if (hold and not is_news) or not model.kind.has_relation else Outcome(model=name)
    if outcome.failures:
        return outcome
    try:
        with job.lock(name), located(model.at):
            verdicts = _report_hold(job, name, labels)
            pending = intervals.unchecked(model, job.ledger(name))
            due = {label: spans for label, spans in pending.items() if label in labels}
            failed, passed = check_stored_rows(job, name, due) if due else ([], [])
    except Exception as error:
        return replace(outcome, failures=(model_failure(job, name, error),))
    failures = tuple(audit_failure(job, name, verdict) for verdict in verdicts + failed)
    passed_audits = {*outcome.passed_audits, *passed} - {verdict.audit for verdict in verdicts}
    return replace(outcome, failures=failures, passed_audits=tuple(sorted(passed_audits)), awaits_audit=False)


def audit_all(catalog: Catalog, name: str, window: Span | None, now: int) -> list[Verdict]:
    """Every audit of the model over what it holds, recording nothing."""
    model, ledger = catalog.model(name), catalog.ledger(name)
    spans = intersect(ledger.loaded or [ALWAYS], [window or ALWAYS]) if model.windowed else (window or ALWAYS,)
    if not spans or (model.kind.has_relation and not ledger.created):
        return []
    return run_audits(catalog, catalog.render(name, hull(spans), now, "auditing"), model.audits, None)


def _hold(job: Job, name: str, labels: Collection[str]) -> Hold | None:
    """The oldest batch that one of these audits holds, of those that this run has to load."""
    if not job.may_write(name) or not job.ledger(name).holds:
        return None
    due = job.due(name) if job.model(name).windowed else (ALWAYS,)
    own = [hold for hold in job.ledger(name).holds if job.environment in hold.environments]
    holds = [hold for hold in own if hold.run == job.run.id or intersect([hold.span], due)]
    return next((hold for hold in holds if any(verdict.audit in labels for verdict in hold.verdicts)), None)


def _report_hold(job: Job, name: str, labels: Collection[str]) -> list[Verdict]:
    if not (hold := _hold(job, name, labels)):
        return []
    verdicts = [verdict for verdict in hold.verdicts if verdict.audit in labels]
    told = replace(hold, reported=tuple(sorted({*hold.reported, *(verdict.audit for verdict in verdicts)})))
    with job.state.transaction():
        job.amend(name, lambda old: replace(old, holds=tuple(told if each == hold else each for each in old.holds)))
    return verdicts
