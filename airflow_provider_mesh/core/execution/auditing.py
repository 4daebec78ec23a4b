"""Runs audits over the rows that each is to see, and leaves out the failures that a person has accepted."""

from collections.abc import Iterable

from airflow_provider_mesh.core import names, sql
from airflow_provider_mesh.core.audits.evaluation import evaluate
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.kinds import TimeRange
from airflow_provider_mesh.core.model import Audit
from airflow_provider_mesh.core.planning.acceptance import Waivers
from airflow_provider_mesh.core.rendering import Rendering
from airflow_provider_mesh.core.state.records import Verdict


def run_audits(
    catalog: Catalog, rendering: Rendering, audits: Iterable[Audit], waivers: Waivers | None, *, fused: bool = True
) -> list[Verdict]:
    """Audits the rendering's span of a time-range model, and all rows of any other."""
    model, warehouse, span = rendering.model, catalog.warehouse, rendering.span
    rows = catalog.relation(model.name, rendering) or names.table(model.name)
    if isinstance(model.kind, TimeRange):
        rows = sql.everything(rows).where(model.kind.within([span], warehouse.columns(rows), warehouse.dialect))
    audited = [(audit, rows) for audit in audits if not (waivers and waivers.skips(audit.key, span))]
    verdicts = evaluate(warehouse, rendering, audited, fused=fused)
    return [verdict for verdict in verdicts if not (waivers and waivers.excuses(verdict, span))]
