"""Runs audits over the rows that each is to see, and leaves out the failures that a person has accepted."""

from collections.abc import Iterable

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.audits.evaluation import evaluate
from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.execution.waivers import Waivers
from airflow_provider_mesh.core.model.definition import Audit
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.resolver import GraphResolver


def run_audits(
    resolver: GraphResolver,
    rendering: Rendering,
    audits: Iterable[Audit],
    waivers: Waivers | None,
    *,
    fused: bool = True,
) -> list[AuditResult]:
    """Audits the rendering's span of a time-range model, and all rows of any other."""
    model, warehouse, span = rendering.model, resolver.warehouse, rendering.span
    rows = resolver.relation(model.name, rendering) or names.table(model.name)
    if model.kind.time:
        rows = sql.everything(rows).where(model.kind.time.within([span], warehouse.columns(rows), warehouse.dialect))
    audited = [(audit, rows) for audit in audits if not (waivers and waivers.skips(audit.key, span))]
    results = evaluate(warehouse, rendering, audited, fused=fused)
    return [result for result in results if not (waivers and waivers.excuses(result, span))]
