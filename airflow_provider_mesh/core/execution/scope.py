"""Which rows an audit sees."""

from collections.abc import Iterable

from sqlglot import exp

from airflow_provider_mesh.core import names, sql
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.kinds import TimeRange
from airflow_provider_mesh.core.model import Audit
from airflow_provider_mesh.core.planning.acceptance import accepted, is_waived
from airflow_provider_mesh.core.rendering import Rendering
from airflow_provider_mesh.core.time.spans import subtract


def audited_rows(
    catalog: Catalog, rendering: Rendering, audits: Iterable[Audit], *, honour_acceptance: bool
) -> list[tuple[Audit, exp.Expr]]:
    """Of a time-range model the rendering's span, of any other all. An audit with nothing left to see is left out."""
    model, warehouse = rendering.model, catalog.warehouse
    table, ledger = catalog.relation(model.name, rendering) or names.table(model.name), catalog.ledger(model.name)
    if not isinstance(model.kind, TimeRange):
        return [(a, table) for a in audits if not (honour_acceptance and is_waived(ledger, a.key, rendering.span))]
    columns = warehouse.columns(table)
    scopes = [(a, subtract([rendering.span], accepted(ledger, a.key) if honour_acceptance else ())) for a in audits]
    rows = {
        spans: sql.everything(table).where(model.kind.within(spans, columns, warehouse.dialect))
        for _, spans in scopes
        if spans
    }
    return [(audit, rows[spans]) for audit, spans in scopes if spans]
