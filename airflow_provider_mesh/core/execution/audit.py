"""The third verb: reports a held batch or tries it again, and runs the audits that cannot keep rows out."""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.evaluation import evaluate
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import located
from airflow_provider_mesh.core.execution.build import build
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.scope import audited_rows
from airflow_provider_mesh.core.model import Audit
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.state.records import Ledger, Verdict
from airflow_provider_mesh.core.time.spans import ALWAYS, Span, hull, intersect


def audit(job: Job, name: str, labels: Collection[str] | None = None) -> Outcome:
    """By default, every audit of the model that does not wait for a descendant."""
    if not job.includes(name):
        return Outcome(model=name)
    model = job.model(name)
    labels = {one.label for one in model.audits} - job.lineup[name].late.keys() if labels is None else labels
    hold = job.ledger(name).hold
    is_news = hold and any(one.audit in labels and one.audit not in hold.reported for one in hold.verdicts)
    retries = hold and not is_news and any(one.audit in labels for one in hold.verdicts)
    outcome = build(job, name) if retries or not model.kind.has_relation else Outcome(model=name)
    if outcome.failures:
        return outcome
    try:
        with job.lock(name), located(model.at):
            verdicts = _report_hold(job, name, labels)
            failed, passed = _check_stored_rows(job, name, labels)
    except Exception as error:
        return replace(outcome, failures=(model_failure(job, name, error),))
    failures = tuple(audit_failure(job, name, verdict) for verdict in verdicts + failed)
    passed_audits = {*outcome.passed_audits, *passed} - {verdict.audit for verdict in verdicts}
    return replace(outcome, failures=failures, passed_audits=tuple(sorted(passed_audits)), awaits_audit=False)


def audit_all(catalog: Catalog, name: str, window: Span | None, now: int) -> list[Verdict]:
    """Every audit of the model over what it holds, recording nothing."""
    model, ledger = catalog.model(name), catalog.ledger(name)
    spans = intersect(ledger.loaded or [ALWAYS], [window or ALWAYS]) if model.windowed else (Span(now - 1, now),)
    if not spans or (model.kind.has_relation and not ledger.created):
        return []
    return _evaluate(catalog, name, list(model.audits), hull(spans), now, honour_acceptance=False)


def _evaluate(
    catalog: Catalog, name: str, audits: list[Audit], span: Span, now: int, *, honour_acceptance: bool
) -> list[Verdict]:
    rendering = catalog.render(name, span, now, "auditing")
    return evaluate(
        catalog.warehouse, rendering, audited_rows(catalog, rendering, audits, honour_acceptance=honour_acceptance)
    )


def _report_hold(job: Job, name: str, labels: Collection[str]) -> list[Verdict]:
    hold = job.ledger(name).hold
    verdicts = [one for one in hold.verdicts if one.audit in labels] if hold and job.may_write(name) else []
    if hold and verdicts:
        told = replace(hold, reported=(*hold.reported, *(one.audit for one in verdicts)))
        with job.state.transaction():
            job.amend(name, lambda old: replace(old, hold=told))
    return verdicts


def _check_stored_rows(job: Job, name: str, labels: Collection[str]) -> tuple[list[Verdict], list[str]]:
    model = job.model(name)
    pending = {label: spans for label, spans in intervals.unchecked(model, job.ledger(name)).items() if label in labels}
    audits = [one for one in model.audits if one.label in pending]
    if not audits:
        return [], []
    by_batch: dict[Span, list[Audit]] = defaultdict(list)
    for one in audits:
        for span in pending[one.label]:
            by_batch[span].append(one)
    found: dict[str, list[tuple[Span, Verdict]]] = defaultdict(list)
    for span, due in sorted(by_batch.items()):
        for verdict in _evaluate(job, name, due, span, job.run.now, honour_acceptance=True):
            found[verdict.key].append((span, verdict))
    verdicts = [_together([verdict for _, verdict in failed]) for failed in found.values()]
    keys = {one.key for one in audits}
    # A blocking audit keeps asking until it passes. One that only reports has done so.
    still = {key: tuple(span for span, _ in failed) for key, failed in found.items() if failed[0][1].blocking}

    def checked(old: Ledger) -> Ledger:
        return replace(
            old,
            audited=tuple(sorted({*old.audited, *keys})),
            unchecked={key: spans for key, spans in old.unchecked.items() if key not in keys} | still,
            failing=(*(one for one in old.failing if one.audit not in pending), *verdicts),
        )

    with job.state.transaction():
        job.amend(name, checked)
    return verdicts, [one.label for one in audits if one.key not in found]


def _together(verdicts: list[Verdict]) -> Verdict:
    first, last = verdicts[0], verdicts[-1]
    span = Span(first.span.start, last.span.end) if first.span and last.span else None
    return replace(first, span=span, rows=sum(verdict.rows for verdict in verdicts))
