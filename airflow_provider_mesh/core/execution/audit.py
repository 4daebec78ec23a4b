"""An audit sensor's work: reports a held batch or tries it again, and runs the audits that cannot keep rows out."""

from collections.abc import Collection

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.common.errors import located
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, hull, intersect
from airflow_provider_mesh.core.execution.auditing import run_audits
from airflow_provider_mesh.core.execution.build import build
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.standing import accepted_of
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.execution.stored_audits import check_stored_rows
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.state.batches import batches_of
from airflow_provider_mesh.core.state.resolver import GraphResolver


def audit(context: RunContext, name: str, labels: Collection[str] | None = None) -> Outcome:
    """Runs or reports the audits with these labels. By default, all of the model's that wait for no descendant."""
    graph = context.graph
    if not graph.includes(name):
        return Outcome(model=name)
    model = graph.model(name)
    labels = {audit.label for audit in model.audits} - graph.snapshots[name].late.keys() if labels is None else labels
    builds = not model.kind.has_relation or _resumes(graph, name, labels)
    outcome = build(context, name) if builds else Outcome(model=name)
    if outcome.failures:
        return outcome
    try:
        with context.lock(name), located(model.at):
            results = _report_hold(context, name, labels)
            pending = intervals.unchecked(model, graph.table_state(name))
            due = {label: spans for label, spans in pending.items() if label in labels}
            failed, passed = check_stored_rows(context, name, due) if due else ([], [])
    except Exception as error:
        return replace(outcome, failures=(model_failure(context, name, error),))
    failures = tuple(audit_failure(context, name, result) for result in results + failed)
    passed_audits = {*outcome.passed_audits, *passed} - {result.audit for result in results}
    return replace(
        outcome,
        failures=failures,
        passed_audits=tuple(sorted(passed_audits)),
        accepted=tuple(each for each in accepted_of(graph, name, graph.run.id) if each.audit in labels),
        awaits_audit=False,
    )


def audit_all(resolver: GraphResolver, name: str, window: Span | None, now: int) -> list[AuditResult]:
    """Runs every audit of the model over its stored rows, and returns the failures. It records nothing."""
    model, table = resolver.graph.model(name), resolver.graph.table_state(name)
    spans = intersect(table.loaded or [ALWAYS], [window or ALWAYS]) if model.windowed else (window or ALWAYS,)
    if not spans or (model.kind.has_relation and not table.created):
        return []
    return run_audits(resolver, resolver.render(name, hull(spans), now, "auditing"), model.audits, None)


def _resumes(graph: StartedRun, name: str, labels: Collection[str]) -> bool:
    """Tells whether to go on with a build that a hold has stopped: once it was reported, or another run ended it."""
    if hold := graph.held_batch(name, labels):
        return all(result.audit in hold.reported for result in hold.results if result.audit in labels)
    if graph.held_batch(name) or not graph.has_more_to_load(name):
        return False
    return any((batch.model, batch.result) == (name, "held") for batch in batches_of(graph.state, graph.run))


def _report_hold(context: RunContext, name: str, labels: Collection[str]) -> list[AuditResult]:
    if not (hold := context.graph.held_batch(name, labels)):
        return []
    results = [result for result in hold.results if result.audit in labels]
    reported = replace(hold, reported=tuple(sorted({*hold.reported, *(result.audit for result in results)})))
    with context.session.store.update():
        holds = tuple(reported if other == hold else other for other in context.graph.table_state(name).holds)
        context.graph.amend(name, lambda old: replace(old, holds=holds))
    return results
