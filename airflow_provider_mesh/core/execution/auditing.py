"""Runs audits over the rows that each is to see, and leaves out the failures that a person has accepted."""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.audits.evaluation import as_shown, check_for, evaluate
from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span
from airflow_provider_mesh.core.model.definition import Audit, Model
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Acceptance, TableState
from airflow_provider_mesh.core.state.resolver import GraphResolver


class Waivers:
    """The acceptances that can let one batch, or one audit of stored rows, through."""

    def __init__(self, graph: ModelGraph, name: str, run_id: str) -> None:
        model, self._run_id = graph.model(name), run_id
        self._has_intervals = model.windowed and not model.kind.keeps_history
        self._open = [
            acceptance
            for acceptance in graph.table_state(name).accepted
            if acceptance.environment == graph.environment
            and (not acceptance.spent or _lasts(acceptance, model, run_id))
        ]
        self.used: list[Acceptance] = []

    def skips(self, key: str, span: Span) -> bool:
        """Tells whether an audit that cannot run was accepted, and is to be left out."""
        found = [acceptance for acceptance in self._naming(key, span) if acceptance.cannot_run]
        self.used += found
        return bool(found)

    def excuses(self, result: AuditResult, span: Span) -> bool:
        """Tells whether the failure was accepted, and has not grown since."""
        for acceptance in self._naming(result.key, span):
            are_new_rows = acceptance.digests and Counter(result.digests) - Counter(acceptance.digests)
            if result.rows <= acceptance.rows and not are_new_rows and (result.key == EXPIRY or not result.error):
                self.used.append(acceptance)
                return True
            log.warning("The failure of %s is no longer the one that %s accepted.", result.audit, acceptance.by)
        return False

    def spend(self, table: TableState, span: Span, keys: Collection[str]) -> TableState:
        """Ends the acceptances of these audits for the span. One that was used stays as a record of bad rows."""
        kept = [
            replace(acceptance, spent=True, run=self._run_id) if acceptance in self.used else acceptance
            for acceptance in table.accepted
            if acceptance in self.used or acceptance.key not in keys or not self._is_ended_by(acceptance, span)
        ]
        return replace(table, accepted=tuple(kept))

    def _naming(self, key: str, span: Span) -> list[Acceptance]:
        span = span if self._has_intervals else ALWAYS
        return [acceptance for acceptance in self._open if acceptance.key == key and acceptance.span.overlaps(span)]

    def _is_ended_by(self, acceptance: Acceptance, span: Span) -> bool:
        if not self._has_intervals:
            return True
        return span.contains(acceptance.span) if acceptance.spent else span.overlaps(acceptance.span)


def _lasts(spent: Acceptance, model: Model, run_id: str) -> bool:
    """Tells whether a used acceptance still applies: to SCD2 rows for good, to others in its run, also once cleared."""
    return bool(spent.digests) if model.kind.keeps_history else spent.run == run_id


def run_audits(
    resolver: GraphResolver,
    rendering: Rendering,
    audits: Iterable[Audit],
    waivers: Waivers | None,
    *,
    fused: bool = True,
) -> list[AuditResult]:
    """Audits the rendering's span of a time-range model, and all rows of any other."""
    warehouse, span, rows = resolver.warehouse, rendering.span, _audited_rows(resolver, rendering)
    audited = [(audit, rows) for audit in audits if not (waivers and waivers.skips(audit.key, span))]
    results = evaluate(warehouse, rendering, audited, fused=fused)
    return [result for result in results if not (waivers and waivers.excuses(result, span))]


def with_sql_for_table(resolver: GraphResolver, rendering: Rendering, result: AuditResult) -> AuditResult:
    """Gives a result the SQL that audits the model's own table, in place of a working table that is soon dropped."""
    audit = next(audit for audit in rendering.model.audits if audit.label == result.audit)
    with suppress(MeshError):
        offenders = check_for(audit, rendering, _audited_rows(resolver, rendering)).offenders
        return replace(result, sql=as_shown(offenders, resolver.warehouse))
    return result


def _audited_rows(resolver: GraphResolver, rendering: Rendering) -> exp.Expr:
    model, warehouse = rendering.model, resolver.warehouse
    rows = resolver.relation(model.name, rendering) or names.table(model.name)
    if not (column := model.kind.time):
        return rows
    return sql.everything(rows).where(column.within([rendering.span], warehouse.columns(rows), warehouse.dialect))
