"""The built-in audits. Each takes the rows and the user's parsed arguments, and its docstring says what passes."""

import inspect
from collections.abc import Callable, Iterable, Mapping

from sqlglot import exp
from sqlglot.expressions import Expr

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.audits.check import Check, no_row, not_overall
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean

BUILTIN: dict[str, Callable[..., Check]] = {}

_UUID = "^[0-9a-f]{8}-[0-9a-f]{4}-[1-5][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$"
_EMAIL = r"^[a-zA-Z0-9_.+-]+@[a-zA-Z0-9-]+\.[a-zA-Z0-9.-]+$"
_URL = r"^(https?|ftp)://[^\s/$.?#][^\s]+$"
_METHODS = ("GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "TRACE", "CONNECT")
_OTHER_NAMES = {
    "chi_square": {"column_a": "column", "column_b": "target_column"},
    "kl_divergence": {"source_column": "column"},
}
_TRUE, _ONE = exp.true(), exp.convert(1)


def check_arguments(audit: str, given: Iterable[str]) -> None:
    """Raises if a built-in audit is given an unknown argument, or lacks one that it needs."""
    parameters = dict(list(inspect.signature(BUILTIN[audit]).parameters.items())[1:])
    names = [_OTHER_NAMES.get(audit, {}).get(name, name) for name in given if name != "condition"]
    for name in names:
        if name not in parameters:
            raise MeshError(
                f"audit {audit} has no parameter '{name}'. {did_you_mean(name, [*parameters, 'condition'])}"
            )
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in names:
            raise MeshError(f"audit {audit} needs '{name}'. Write {audit}({name} := ...).")
    if "min_v" in parameters and not {"min_v", "max_v"} & set(names):
        raise MeshError(f"audit {audit} needs min_v, max_v or both.")


def builtin_check(audit: str, rows: Expr, arguments: Mapping[str, Expr]) -> Check:
    """Returns the SQL of a built-in audit over the rows, or over those that meet its `condition`."""
    given = {_OTHER_NAMES.get(audit, {}).get(name, name): value for name, value in arguments.items()}
    if condition := given.pop("condition", None):
        rows = sql.everything(rows).where(condition)
    return BUILTIN[audit](rows, **given)


def _audit(function: Callable[..., Check]) -> Callable[..., Check]:
    BUILTIN[function.__name__] = function
    return function


def _list(value: Expr) -> list[Expr]:
    items = value.expressions if isinstance(value, exp.Tuple | exp.Array) else [value.unnest()]
    if not items:
        raise MeshError("an audit was given an empty list.")
    return [item.copy() for item in items]


def _column(value: Expr) -> Expr:
    """Reads a string as a column's name. It would otherwise be audited as a constant, and always pass."""
    return exp.column(value.name) if value.is_string else value.copy()


def _columns(value: Expr) -> list[Expr]:
    return [_column(item) for item in _list(value)]


def _call(name: str, *arguments: Expr) -> Expr:
    return exp.func(name, *arguments)


def _cast(value: Expr, kind: str) -> Expr:
    return sql.cast(value.copy(), exp.DataType.build(kind))


def _is_true(flag: Expr) -> bool:
    return flag.sql().strip("'").lower() not in ("false", "0")


def _is_null(value: Expr) -> Expr:
    return value.is_(exp.null())


def _outside(value: Expr, min_v: Expr | None, max_v: Expr | None, inclusive: Expr) -> Expr:
    closed = _is_true(inclusive)
    below = [value < min_v if closed else value <= min_v] if min_v else []
    above = [value > max_v if closed else value >= max_v] if max_v else []
    return exp.or_(*below, *above)


def _matches(column: Expr, pattern: Expr | str) -> Expr:
    return exp.RegexpLike(this=_cast(_column(column), "text"), expression=exp.convert(pattern))


def _window(function: Expr, *, partition: Iterable[Expr] = (), order: Iterable[Expr] = ()) -> Expr:
    keys = [exp.Ordered(this=key.copy(), nulls_first=False) for key in order]
    ordering = exp.Order(expressions=keys) if keys else None
    return exp.Window(this=function, partition_by=[key.copy() for key in partition], order=ordering)


def _adding(rows: Expr, **added: Expr) -> exp.Select:
    return sql.everything(rows).select(*(value.as_(name) for name, value in added.items()))


def _no_repeats(rows: Expr, keys: list[list[Expr]]) -> Check:
    ranks = {f"_rank_{number}": _window(exp.RowNumber(), partition=key) for number, key in enumerate(keys)}
    offenders = sql.everything(_adding(rows, **ranks)).where(exp.or_(*(exp.column(rank) > 1 for rank in ranks)))
    return Check(offenders, rows, unique_keys=tuple(keys))


@_audit
def forall(rows: Expr, criteria: Expr) -> Check:
    """Requires every row to meet all the criteria."""
    return no_row(rows, exp.not_(_call("COALESCE", exp.and_(*_list(criteria)), exp.false())))


@_audit
def number_of_rows(rows: Expr, threshold: Expr) -> Check:
    """Requires more rows than the threshold."""
    return not_overall(rows, sql.count() <= threshold, row_count=sql.count())


@_audit
def not_null(rows: Expr, columns: Expr) -> Check:
    """Requires the columns to hold no NULL."""
    return no_row(rows, exp.or_(*map(_is_null, _columns(columns))))


@_audit
def at_least_one(rows: Expr, column: Expr) -> Check:
    """Requires a value that is not NULL, if there are any rows."""
    return not_overall(rows, exp.and_(sql.count() > 0, _call("COUNT", _column(column)).eq(0)), row_count=sql.count())


@_audit
def not_null_proportion(rows: Expr, column: Expr, threshold: Expr) -> Check:
    """Requires the share of NULLs to be at most the threshold."""
    nulls = _cast(sql.count() - _call("COUNT", _column(column)), "double")
    share = nulls / _call("NULLIF", sql.count(), exp.convert(0))
    return not_overall(rows, share > threshold, null_share=share)


@_audit
def not_constant(rows: Expr, column: Expr) -> Check:
    """Requires at least two distinct values."""
    values = exp.Count(this=exp.Distinct(expressions=[_column(column)]))
    return not_overall(rows, values < 2, distinct_values=values)


@_audit
def unique_values(rows: Expr, columns: Expr) -> Check:
    """Requires each of the columns to be unique by itself."""
    return _no_repeats(rows, [[column] for column in _columns(columns)])


@_audit
def unique_combination_of_columns(rows: Expr, columns: Expr) -> Check:
    """Requires the columns to be unique together."""
    return _no_repeats(rows, [_columns(columns)])


def _listed(column: Expr, values: Expr) -> Expr:
    if isinstance(values, exp.Subquery):
        return exp.In(this=_column(column), query=values.copy())
    # One NULL in the list would make NOT IN unknown for every row.
    return _column(column).isin(*[value for value in _list(values) if not isinstance(value, exp.Null)] or [exp.null()])


@_audit
def accepted_values(rows: Expr, column: Expr, is_in: Expr) -> Check:
    """Requires every value but NULL to be in the list."""
    unlisted = exp.not_(_call("COALESCE", _listed(column, is_in), exp.false()))
    return no_row(rows, exp.and_(exp.not_(_is_null(_column(column))), unlisted))


@_audit
def not_accepted_values(rows: Expr, column: Expr, is_in: Expr) -> Check:
    """Requires no value to be in the list."""
    return no_row(rows, _listed(column, is_in))


@_audit
def sequential_values(rows: Expr, column: Expr, interval: Expr = _ONE) -> Check:
    """Requires each value, in order, to be `interval` above the one before it."""
    value = _column(column)
    neighbours = _adding(rows, _previous=_window(exp.Lag(this=value.copy()), order=[value]))
    return Check(sql.everything(neighbours).where(value.neq(exp.column("_previous") + interval)))


@_audit
def accepted_range(
    rows: Expr, column: Expr, min_v: Expr | None = None, max_v: Expr | None = None, inclusive: Expr = _TRUE
) -> Check:
    """Requires every value to lie within the bounds."""
    return no_row(rows, _outside(_column(column), min_v, max_v, inclusive))


@_audit
def mutually_exclusive_ranges(
    rows: Expr, lower_bound_column: Expr, upper_bound_column: Expr, partition_clause: Expr | None = None
) -> Check:
    """Requires the rows' ranges to be well formed, and not to overlap within a partition."""
    lower, upper = _column(lower_bound_column), _column(upper_bound_column)
    groups = _columns(partition_clause) if partition_clause else []
    neighbours = _adding(rows, _next_lower=_window(exp.Lead(this=lower.copy()), partition=groups, order=[lower, upper]))
    is_bad = exp.or_(_is_null(lower), _is_null(upper), lower > upper, upper > exp.column("_next_lower"))
    return Check(sql.everything(neighbours).where(is_bad))


@_audit
def not_empty_string(rows: Expr, column: Expr) -> Check:
    """Requires no value to be the empty string."""
    return no_row(rows, _column(column).eq(exp.convert("")))


@_audit
def string_length_equal(rows: Expr, column: Expr, v: Expr) -> Check:
    """Requires every value to have `v` characters."""
    return no_row(rows, exp.Length(this=_column(column)).neq(v))


@_audit
def string_length_between(
    rows: Expr, column: Expr, min_v: Expr | None = None, max_v: Expr | None = None, inclusive: Expr = _TRUE
) -> Check:
    """Requires every value's length to lie within the bounds."""
    return no_row(rows, _outside(exp.Length(this=_column(column)), min_v, max_v, inclusive))


@_audit
def valid_uuid(rows: Expr, column: Expr) -> Check:
    """Requires every value to be a UUID."""
    return no_row(rows, exp.not_(_matches(exp.Lower(this=_cast(_column(column), "text")), _UUID)))


@_audit
def valid_email(rows: Expr, column: Expr) -> Check:
    """Requires every value to be a mail address."""
    return no_row(rows, exp.not_(_matches(column, _EMAIL)))


@_audit
def valid_url(rows: Expr, column: Expr) -> Check:
    """Requires every value to be an HTTP or FTP URL."""
    return no_row(rows, exp.not_(_matches(column, _URL)))


@_audit
def valid_http_method(rows: Expr, column: Expr) -> Check:
    """Requires every value to be an HTTP method."""
    return no_row(rows, exp.not_(_column(column).isin(*_METHODS)))


def _any_regex(column: Expr, patterns: Expr) -> Expr:
    return exp.or_(*(_matches(column, pattern) for pattern in _list(patterns)))


def _any_like(column: Expr, patterns: Expr) -> Expr:
    return exp.or_(*(_column(column).like(pattern) for pattern in _list(patterns)))


@_audit
def match_regex_pattern_list(rows: Expr, column: Expr, patterns: Expr) -> Check:
    """Requires every value to match one of the regular expressions."""
    return no_row(rows, exp.not_(_any_regex(column, patterns)))


@_audit
def not_match_regex_pattern_list(rows: Expr, column: Expr, patterns: Expr) -> Check:
    """Requires no value to match any of the regular expressions."""
    return no_row(rows, _any_regex(column, patterns))


@_audit
def match_like_pattern_list(rows: Expr, column: Expr, patterns: Expr) -> Check:
    """Requires every value to match one of the LIKE patterns."""
    return no_row(rows, exp.not_(_any_like(column, patterns)))


@_audit
def not_match_like_pattern_list(rows: Expr, column: Expr, patterns: Expr) -> Check:
    """Requires no value to match any of the LIKE patterns."""
    return no_row(rows, _any_like(column, patterns))


@_audit
def mean_in_range(
    rows: Expr, column: Expr, min_v: Expr | None = None, max_v: Expr | None = None, inclusive: Expr = _TRUE
) -> Check:
    """Requires the mean to lie within the bounds."""
    mean = exp.Avg(this=_column(column))
    return not_overall(rows, _outside(mean, min_v, max_v, inclusive), mean=mean)


@_audit
def stddev_in_range(
    rows: Expr, column: Expr, min_v: Expr | None = None, max_v: Expr | None = None, inclusive: Expr = _TRUE
) -> Check:
    """Requires the sample standard deviation to lie within the bounds."""
    deviation = exp.StddevSamp(this=_column(column))
    return not_overall(rows, _outside(deviation, min_v, max_v, inclusive), deviation=deviation)


@_audit
def z_score(rows: Expr, column: Expr, threshold: Expr) -> Check:
    """Requires every value to lie within `threshold` standard deviations of the mean."""
    value = _column(column)
    mean, deviation = (sql.select([_call(name, value)], rows).subquery() for name in ("AVG", "STDDEV_SAMP"))
    distance = exp.Abs(this=value - mean) / _call("NULLIF", deviation, exp.convert(0))
    return Check(sql.everything(rows).where(distance > threshold))


def _counts(rows: Expr, **keys: Expr) -> exp.Select:
    """Returns a query that counts each combination of values, as `n`. Rows with a NULL are left out."""
    present = exp.not_(exp.or_(*map(_is_null, keys.values())))
    columns = [key.as_(name) for name, key in keys.items()]
    return sql.select([*columns, _cast(sql.count(), "double").as_("n")], rows).where(present).group_by(*keys.values())


@_audit
def kl_divergence(rows: Expr, column: Expr, target_column: Expr, threshold: Expr) -> Check:
    """Requires the symmetric Kullback-Leibler divergence of the two columns to be at most the threshold."""
    n = exp.column("n")
    first, second = (
        sql.select([exp.column("v"), (n / _window(_call("SUM", n))).as_(share)], _counts(rows, v=_column(values)))
        for share, values in (("p", column), ("q", target_column))
    )
    p, q = exp.column("p"), exp.column("q")
    divergence = _call("SUM", (p - q) * _call("LN", p / q))
    # A value that only one side has makes the sum infinite.
    one_sided = exp.or_(_call("COUNT", p) < sql.count(), _call("COUNT", q) < sql.count())
    both = sql.select([divergence.as_("divergence")], first, "a").join(
        sql.source(second, "b"), using="v", join_type="full"
    )
    return Check(both.having(exp.or_(divergence > threshold, one_sided)))


@_audit
def chi_square(rows: Expr, column: Expr, target_column: Expr, critical_value: Expr, dependent: Expr = _TRUE) -> Check:
    """Requires the chi-square statistic to exceed the critical value, or not to if `dependent` is false."""
    n = exp.column("n")
    totals = {f"{key}_total": _window(_call("SUM", n), partition=[exp.column(key)]) for key in "ab"}
    cells = _adding(_counts(rows, a=_column(column), b=_column(target_column)), **totals)
    # This form of the statistic needs no row for the cells that are empty.
    statistic = _call("SUM", n) * (_call("SUM", n * n / (exp.column("a_total") * exp.column("b_total"))) - 1)
    is_bad = statistic <= critical_value if _is_true(dependent) else statistic > critical_value
    return Check(sql.select([statistic.as_("statistic")], cells).having(is_bad))
