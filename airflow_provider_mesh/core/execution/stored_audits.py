"""Audits rows that are visible already: those of a view, of a source, or of batches that have committed."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, hull, intersect, subtract, union
from airflow_provider_mesh.core.execution.auditing import Waivers, run_audits
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.model.definition import Audit, Model
from airflow_provider_mesh.core.state.records import TableState


def check_stored_rows(
    context: RunContext, name: str, due: Mapping[str, Sequence[Span]]
) -> tuple[list[AuditResult], list[str]]:
    """Runs audits, given by label, over their spans and records what they find.

    Returns the failures, and the labels of the audits that no stored row is known to fail any more.
    """
    graph = context.graph
    model, waivers = graph.model(name), Waivers(graph, name, graph.run.id)
    audits = [audit for audit in model.audits if audit.label in due]
    found = _failures(context, name, {audit.key: due[audit.label] for audit in audits}, waivers)
    older = _still_failing(context, name, {audit.key: due[audit.label] for audit in audits if not audit.blocking})
    reported = {key: _as_reported(context, name, results) for key, results in found.items()}
    failing = [_together([*older.get(key, ()), *reported.get(key, ())]) for key in {*found, *older}]
    keys, blocking = {audit.key for audit in audits}, {audit.key for audit in model.audits if audit.blocking}
    # A blocking audit stays due until it passes. A non-blocking one is done once it has reported.
    still_due = {key: tuple(result.parts[0] for result in found[key]) for key in found.keys() & blocking}
    is_cleared = not model.kind.stores_rows and blocking <= keys and not still_due

    def checked(old: TableState) -> TableState:
        for audit in audits:
            for span in due[audit.label] if audit.key not in found else ():
                old = waivers.spend(old, span, [audit.key])
        others = (result for result in old.failing if result.key not in keys)
        return replace(
            old.with_failing([*others, *sorted(failing, key=str)], int(time.time())),
            audited=tuple(sorted({*old.audited, *keys})),
            unchecked={key: spans for key, spans in old.unchecked.items() if key not in keys} | still_due,
            passed_in=graph.run.id if is_cleared else "" if still_due else old.passed_in,
        )

    with context.session.store.update():
        graph.amend(name, checked)
    if is_cleared:
        context.audited.add((name, None))
    bad = {*found, *older, *(acceptance.key for acceptance in waivers.used)}
    passed = [audit.label for audit in audits if audit.key not in bad]
    return [result for results in reported.values() for result in results], passed


def check_before_reading(
    context: RunContext, name: str, span: Span, *, trust_sensors: bool
) -> dict[str, list[AuditResult]]:
    """Runs the blocking audits of each view and source that the model reads. Returns those that fail.

    With `trust_sensors`, one that has passed earlier in this run is not audited again.
    """
    graph, failed = context.graph, {}
    read = graph.read_through_views(name)
    if not any(graph.model(parent).audits for parent in read):
        return {}
    for parent in graph.ordered(read):
        model, late = graph.model(parent), graph.snapshots[parent].late
        labels = [audit.label for audit in model.audits if audit.blocking and audit.label not in late]
        if model.kind.stores_rows or not labels:
            continue
        has_passed = (parent, None) in context.audited or (
            trust_sensors and graph.table_state(parent).passed_in == graph.run.id
        )
        if (has_passed and not _depends_on_batch(model)) or (parent, span) in context.audited:
            continue
        if results := check_stored_rows(context, parent, dict.fromkeys(labels, (span,)))[0]:
            failed[parent] = results
        else:
            context.audited.add((parent, span))
    return failed


def _depends_on_batch(model: Model) -> bool:
    return model.uses_window or any(audit.uses_window for audit in model.audits)


def _failures(
    context: RunContext, name: str, due: Mapping[str, Sequence[Span]], waivers: Waivers | None
) -> dict[str, list[AuditResult]]:
    by_span: dict[Span, list[Audit]] = defaultdict(list)
    for audit in context.graph.model(name).audits:
        for span in due.get(audit.key, ()):
            by_span[span].append(audit)
    found: dict[str, list[AuditResult]] = defaultdict(list)
    for span, audits in sorted(by_span.items()):
        for result in run_audits(context, context.render(name, span, context.graph.now, "auditing"), audits, waivers):
            found[result.key].append(replace(result, parts=(span,)))
    return dict(found)


def _still_failing(
    context: RunContext, name: str, checked: Mapping[str, Sequence[Span]]
) -> dict[str, list[AuditResult]]:
    """Returns what these audits found earlier outside the spans that they have just seen, as far as it still holds."""
    graph = context.graph
    found: dict[str, list[AuditResult]] = {}
    by_time = graph.model(name).kind.time
    partial = {audit.key for audit in graph.model(name).audits if by_time or audit.uses_window}
    for result in graph.table_state(name).failing:
        if result.key not in checked.keys() & partial:
            continue
        parts = result.parts or (result.span or ALWAYS,)
        # A batch that rewrote some of a failed span may have mended all of it. One of another kind may mend any row.
        touched = [part for part in parts if not by_time or intersect([part], checked[result.key])]
        again = _failures(context, name, {result.key: subtract(touched, checked[result.key])}, None).get(result.key, [])
        untouched = subtract(parts, touched)
        if kept := [*([replace(result, parts=untouched)] if untouched else []), *again]:
            found[result.key] = kept
    return found


def _as_reported(context: RunContext, name: str, results: list[AuditResult]) -> list[AuditResult]:
    """Merges one audit's failures in several spans, if one query over all of that time finds just those rows."""
    if len(results) > 1:
        merged = _together(results)
        for whole in _failures(context, name, {merged.key: [hull(merged.parts)]}, None).get(merged.key, ()):
            if (whole.rows, whole.error) == (merged.rows, merged.error):
                return [replace(merged, sql=whole.sql, sample=whole.sample)]
    return results


def _together(results: list[AuditResult]) -> AuditResult:
    """Merges one audit's failures in several spans into one."""
    parts = union(*(result.parts for result in results))
    has_digests = all(result.digests for result in results)
    return replace(
        results[-1],
        span=hull(parts) if results[-1].span else None,
        parts=parts,
        rows=sum(result.rows for result in results),
        digests=tuple(digest for result in results for digest in result.digests) if has_digests else (),
    )
