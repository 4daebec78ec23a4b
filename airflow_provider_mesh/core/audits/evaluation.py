"""Runs a model's audits over some rows, with as few scans as their rules allow."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.audits.builtin import builtin_check
from airflow_provider_mesh.core.audits.check import Check
from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.common import row_values, secrets
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.model.definition import Audit
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.warehouse.base import Warehouse

SAMPLE_ROWS = 5
_SAMPLE_WIDTH = 200
_MOST_DIGESTS = 1000
_VOLATILE = re.compile(r"(?:execution|latest)_|current_(?:date|time)|\b(?:now|today|rand|random|uuid\w*|\w+_uuid)\s*\(")


def check_for(audit: Audit, rendering: Rendering, rows: exp.Expr) -> Check:
    """Returns the SQL of an audit, built in or the user's, over the rows."""
    if audit.query:
        return Check(rendering.audit_query(audit, rows))
    arguments = {name: rendering.parse(text, audit.at) for name, text in audit.arguments.items()}
    return builtin_check(audit.name, rows, arguments)


def evaluate(
    warehouse: Warehouse, rendering: Rendering, audited: Iterable[tuple[Audit, exp.Expr]], *, fused: bool = True
) -> list[AuditResult]:
    """Runs each audit over its rows, and returns the results of those that fail or cannot run.

    With `fused`, audits share scans. An error aborts a transaction, so in one the first error ends the evaluation. An
    error in a shared scan names no audit: in a transaction it is raised, for the caller to try again unfused.
    """
    audited = list(audited)
    try:
        passed = _passed_in_shared_scans(warehouse, rendering, audited) if fused else set()
    except MeshError:
        if warehouse.in_transaction:
            raise
        passed = set()
    results = []
    for audit, rows in audited:
        if audit.label not in passed and (result := _run_audit(warehouse, rendering, audit, rows)):
            results.append(result)
            if result.error and warehouse.in_transaction:
                break
    return results


def _passed_in_shared_scans(
    warehouse: Warehouse, rendering: Rendering, audited: list[tuple[Audit, exp.Expr]]
) -> set[str]:
    scans: dict[exp.Expr, dict[str, exp.Expr]] = defaultdict(dict)
    passed: set[str] = set()
    keyed, sizes = [], {}
    for audit, rows in audited:
        if audit.query:
            continue
        check = check_for(audit, rendering, rows)
        if check.rows and check.tally:
            scans[check.rows][audit.label] = check.tally
        elif check.rows and check.unique_keys:
            keyed.append((audit.label, check.rows, check.unique_keys))
    for rows, tallies in scans.items():
        [(sizes[rows], *counts)] = warehouse.fetch(sql.select([sql.count(), *tallies.values()], rows))
        passed.update(label for label, count in zip(tallies, counts, strict=True) if not count)
    for label, rows, keys in keyed:
        if not any(warehouse.may_repeat(rows, key, sizes.get(rows)) for key in keys):
            passed.add(label)
    return passed


def _run_audit(warehouse: Warehouse, rendering: Rendering, audit: Audit, rows: exp.Expr) -> AuditResult | None:
    """Runs one audit by itself. Returns None if it passes."""
    count, text, sample, problem = 0, "", [], ""
    digests: tuple[str, ...] = ()
    try:
        offenders = check_for(audit, rendering, rows).offenders
        text = as_shown(offenders, warehouse)
        [(count,)] = warehouse.fetch(sql.select([sql.count()], offenders))
        if not count:
            return None
        sample = sample_of(warehouse, offenders)
        if audit.blocking and count <= _MOST_DIGESTS and _is_repeatable(rendering, offenders):
            digests = _digests(warehouse, offenders, apart_from=rendering.model.kind.validity)
    except MeshError as error:
        problem = row_values.for_the_state(str(error))
        if not problem.startswith(str(error)):
            log.warning("The audit %s cannot run: %s", audit.label, error)
    return AuditResult(
        audit=audit.label,
        key=audit.key,
        blocking=audit.blocking,
        span=rendering.span if rendering.model.windowed else None,
        rows=count,
        digests=digests,
        sql=text,
        sample=tuple(sample),
        error=problem,
    )


def as_shown(offenders: exp.Query, warehouse: Warehouse) -> str:
    """Writes an audit's query for a person to read and run."""
    return secrets.mask(offenders.sql(warehouse.dialect, pretty=True))


def _is_repeatable(rendering: Rendering, offenders: exp.Query) -> bool:
    """Tells whether the batch would fail with the same rows next time. If not, only their number can be compared."""
    model = rendering.model
    texts = [model.query.text if model.query else "", *(audit.query.text for audit in model.audits if audit.query)]
    return model.has_sql and not _VOLATILE.search(" ".join([*texts, offenders.sql()]).lower())


def _digests(warehouse: Warehouse, offenders: exp.Query, apart_from: Collection[str]) -> tuple[str, ...]:
    names, rows = warehouse.fetch_text(offenders)
    kept = [position for position, name in enumerate(names) if name.lower() not in apart_from]
    return tuple(sorted(digest([row[position] for position in kept])[:8] for row in rows))


def sample_of(warehouse: Warehouse, query: exp.Query) -> list[dict[str, str | None]]:
    """Returns the first few rows of a query as text, masked and shortened."""
    names, rows = warehouse.fetch_text(sql.everything(query).limit(SAMPLE_ROWS, copy=False))
    return [
        {name: value and secrets.mask(value)[:_SAMPLE_WIDTH] for name, value in zip(names, row, strict=True)}
        for row in rows
    ]
