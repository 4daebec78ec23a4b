"""An audit as SQL."""

from dataclasses import dataclass

from sqlglot import exp

from airflow_provider_mesh.core import sql


@dataclass(frozen=True)
class Check:
    """The query that finds an audit's failing rows, and cheaper ways to learn that there are none."""

    offenders: exp.Query
    """The audit fails if this returns a row."""
    rows: exp.Expr | None = None
    tally: exp.Expr | None = None
    """An aggregate over `rows` that is above zero if there are offenders. Tallies of the same rows share a scan."""
    unique_keys: tuple[list[exp.Expr], ...] = ()
    """There are offenders only if one of these repeats in `rows`, which a warehouse can tell more cheaply."""


def no_row(rows: exp.Expr, is_bad: exp.Expr) -> Check:
    """Returns a check that fails for each row where `is_bad` is true."""
    return Check(sql.everything(rows).where(is_bad), rows, exp.Count(this=exp.case().when(is_bad, "1")))


def not_overall(rows: exp.Expr, is_bad: exp.Expr, **shown: exp.Expr) -> Check:
    """Returns a check that fails if the aggregate condition `is_bad` is true. `shown` are the figures to report."""
    figures = sql.select([figure.as_(name) for name, figure in shown.items()], rows)
    return Check(figures.having(is_bad), rows, exp.case().when(is_bad, "1").else_("0"))
