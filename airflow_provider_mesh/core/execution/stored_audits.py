"""Audits rows that are visible already: those of a view, of a source, or of batches that have committed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from airflow_provider_mesh.core.execution.auditing import run_audits
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.kinds import TimeRange
from airflow_provider_mesh.core.model import Audit, Model
from airflow_provider_mesh.core.planning.acceptance import Waivers
from airflow_provider_mesh.core.state.records import Ledger, Verdict
from airflow_provider_mesh.core.time.spans import ALWAYS, Span, hull, intersect, subtract, union


def check_stored_rows(job: Job, name: str, due: Mapping[str, Sequence[Span]]) -> tuple[list[Verdict], list[str]]:
    """Runs audits, given by label, over their spans and records what they find.

    Returns the failures, and the labels of the audits that no stored row is known to fail any more.
    """
    model, waivers = job.model(name), Waivers(job, name, job.run.id)
    audits = [audit for audit in model.audits if audit.label in due]
    found = _failures(job, name, {audit.key: due[audit.label] for audit in audits}, waivers)
    older = _still_failing(job, name, {audit.key: due[audit.label] for audit in audits if not audit.blocking})
    failing = [_together([*older.get(key, ()), *found.get(key, ())]) for key in {*found, *older}]
    keys, blocking = {audit.key for audit in audits}, {audit.key for audit in model.audits if audit.blocking}
    # A blocking audit keeps asking until it passes. One that only reports has done so.
    asking = {key: tuple(verdict.parts[0] for verdict in found[key]) for key in found.keys() & blocking}
    is_cleared = not model.kind.stores_rows and blocking <= keys and not asking

    def checked(old: Ledger) -> Ledger:
        for audit in audits:
            for span in due[audit.label] if audit.key not in found else ():
                old = waivers.spend(old, span, [audit.key])
        return replace(
            old,
            audited=tuple(sorted({*old.audited, *keys})),
            unchecked={key: spans for key, spans in old.unchecked.items() if key not in keys} | asking,
            failing=(*(verdict for verdict in old.failing if verdict.key not in keys), *sorted(failing, key=str)),
            passed_in=job.run.id if is_cleared else "" if asking else old.passed_in,
        )

    with job.state.transaction():
        job.amend(name, checked)
    if is_cleared:
        job.audited.add((name, None))
    bad = {*found, *older, *(acceptance.key for acceptance in waivers.used)}
    return [_together(verdicts) for verdicts in found.values()], [a.label for a in audits if a.key not in bad]


def check_before_reading(job: Job, name: str, span: Span, *, trust_sensors: bool) -> dict[str, list[Verdict]]:
    """Runs the blocking audits of each view and source that the model reads. Returns those that fail.

    With `trust_sensors`, one that has passed earlier in this run is not audited again.
    """
    failed = {}
    read = job.read_through_views(name)
    for parent in filter(read.__contains__, job.order if any(job.model(each).audits for each in read) else ()):
        model, late = job.model(parent), job.lineup[parent].late
        labels = [audit.label for audit in model.audits if audit.blocking and audit.label not in late]
        if model.kind.stores_rows or not labels:
            continue
        has_passed = (parent, None) in job.audited or (trust_sensors and job.ledger(parent).passed_in == job.run.id)
        if (has_passed and not _depends_on_batch(model)) or (parent, span) in job.audited:
            continue
        if verdicts := check_stored_rows(job, parent, dict.fromkeys(labels, (span,)))[0]:
            failed[parent] = verdicts
        else:
            job.audited.add((parent, span))
    return failed


def _depends_on_batch(model: Model) -> bool:
    return model.uses_window or any(audit.uses_window for audit in model.audits)


def _failures(
    job: Job, name: str, due: Mapping[str, Sequence[Span]], waivers: Waivers | None
) -> dict[str, list[Verdict]]:
    by_span: dict[Span, list[Audit]] = defaultdict(list)
    for audit in job.model(name).audits:
        for span in due.get(audit.key, ()):
            by_span[span].append(audit)
    found: dict[str, list[Verdict]] = defaultdict(list)
    for span, audits in sorted(by_span.items()):
        for verdict in run_audits(job, job.render(name, span, job.now, "auditing"), audits, waivers):
            found[verdict.key].append(replace(verdict, parts=(span,)))
    return dict(found)


def _still_failing(job: Job, name: str, checked: Mapping[str, Sequence[Span]]) -> dict[str, list[Verdict]]:
    """What these audits found earlier outside the spans that they have just seen, as far as it still holds."""
    found: dict[str, list[Verdict]] = {}
    by_time = isinstance(job.model(name).kind, TimeRange)
    partial = {audit.key for audit in job.model(name).audits if by_time or audit.uses_window}
    for verdict in job.ledger(name).failing:
        if verdict.key not in checked.keys() & partial:
            continue
        parts = verdict.parts or (verdict.span or ALWAYS,)
        # A batch that rewrote some of a failed span may have mended all of it. One of another kind may mend any row.
        touched = [part for part in parts if not by_time or intersect([part], checked[verdict.key])]
        again = _failures(job, name, {verdict.key: subtract(touched, checked[verdict.key])}, None).get(verdict.key, [])
        untouched = subtract(parts, touched)
        if kept := [*([replace(verdict, parts=untouched)] if untouched else []), *again]:
            found[verdict.key] = kept
    return found


def _together(verdicts: list[Verdict]) -> Verdict:
    parts = union(*(verdict.parts for verdict in verdicts))
    has_digests = all(verdict.digests for verdict in verdicts)
    return replace(
        verdicts[-1],
        span=hull(parts) if verdicts[-1].span else None,
        parts=parts,
        rows=sum(verdict.rows for verdict in verdicts),
        digests=tuple(digest for verdict in verdicts for digest in verdict.digests) if has_digests else (),
    )
