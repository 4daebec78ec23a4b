"""The built-in macros that write SQL for the user."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.render.macros.evaluator import Evaluator
from airflow_provider_mesh.core.render.macros.scope import Sql

MACROS: dict[str, Callable[..., Any]] = {}
_EARTH_DIAMETER_MILES = 7922
_PER_MILE = {"mi": 1.0, "km": 1.60934}
_SPINE_STEPS = {
    "day": (1, "DAY"),
    "week": (7, "DAY"),
    "month": (1, "MONTH"),
    "quarter": (3, "MONTH"),
    "year": (1, "YEAR"),
}


def _macro(function: Callable[..., Any]) -> Callable[..., Any]:
    MACROS[function.__name__.rstrip("_")] = function
    return function


def _choose(word: str, choices: dict[str, Any]) -> Any:
    if str(word).lower() not in choices:
        raise MeshError(f"'{word}' is not allowed here. {did_you_mean(str(word), choices)}")
    return choices[word.lower()]


def _columns(evaluator: Evaluator, relation: exp.Expr, *settings: object) -> dict[str, exp.DataType] | None:
    evaluator.scope.trace.choices.append(repr(settings).lower())
    return evaluator.scope.columns(relation.sql(evaluator.dialect))


@_macro
def star(
    evaluator: Evaluator,
    relation: exp.Table,
    alias: str = "",
    exclude: tuple[str, ...] = (),
    prefix: str = "",
    suffix: str = "",
    quote_identifiers: bool = True,
    except_: tuple[str, ...] = (),
) -> list[exp.Expr]:
    """Expands `@STAR` to a table's columns, or to `table.*` while they are not known."""
    left_out = sorted(str(name).lower() for name in (*exclude, *except_))
    table = alias or relation.name
    if (columns := _columns(evaluator, relation, left_out, prefix, suffix)) is None:
        return [exp.Column(this=exp.Star(), table=exp.to_identifier(table))]
    return [
        exp.column(exp.to_identifier(name, quoted=True), table).as_(f"{prefix}{name}{suffix}", quoted=quote_identifiers)
        for name in columns
        if name.lower() not in left_out
    ]


@_macro
def union(evaluator: Evaluator, *arguments: exp.Expr) -> exp.Expr:
    """Expands `@UNION` to the union of the tables, over the columns that they share."""
    tables, wanted = list(arguments), True
    if tables and not tables[0].is_string:
        wanted = evaluator.eval_expression(tables.pop(0))
    if len(tables) < 2:
        raise MeshError("@UNION takes 'all' or 'distinct', and then the tables.")
    distinct = _choose(tables.pop(0).name, {"all": False, "distinct": True})
    tables = [
        exp.to_table(table.name if table.is_string else table.sql(evaluator.dialect), evaluator.dialect)
        for table in tables
    ]
    first, *others = [_columns(evaluator, table) or {} for table in tables]
    shared = [name for name in first if all(name.lower() in map(str.lower, other) for other in others)]
    if first and not shared:
        raise MeshError("the tables of @UNION have no column in common.")
    selects: list[exp.Query] = [
        exp.select(*(map(sql.column, shared) if shared else [exp.Star()])).from_(table) for table in tables
    ]
    return reduce(lambda left, right: left.union(right, distinct=distinct), selects if wanted else selects[:1])


@_macro
def generate_surrogate_key(evaluator: Evaluator, *fields: exp.Expr, hash_function: str = "MD5") -> exp.Expr:
    """Expands to a hash of the fields, with the separator and the NULL marker that SQLMesh uses."""
    parts: list[exp.Expr] = []
    for field in fields:
        text = sql.cast(field, exp.DataType.build("text"))
        parts += [exp.convert("|"), exp.Coalesce(this=text, expressions=[exp.convert("_sqlmesh_surrogate_key_null_")])]
    joined = exp.Concat(expressions=parts[1:])
    if hash_function.upper() == "MD5":
        return exp.MD5(this=joined)
    return exp.func(hash_function, joined, dialect=evaluator.dialect)


def _ignoring_nulls(combine: Callable[[Any, Any], Any], fields: tuple[exp.Expr, ...]) -> exp.Expr:
    if not fields:
        raise MeshError("give at least one column.")
    total = reduce(combine, (exp.Coalesce(this=field.copy(), expressions=[exp.convert(0)]) for field in fields))
    return exp.case().when(exp.and_(*(field.is_(exp.null()) for field in fields)), exp.null()).else_(total)


@_macro
def safe_add(_: Evaluator, *fields: exp.Expr) -> exp.Expr:
    """Expands to the sum of the fields, in which NULL counts as 0 unless all are NULL."""
    return _ignoring_nulls(operator.add, fields)


@_macro
def safe_sub(_: Evaluator, *fields: exp.Expr) -> exp.Expr:
    """Expands to the first field less the others, in which NULL counts as 0 unless all are NULL."""
    return _ignoring_nulls(operator.sub, fields)


@_macro
def safe_div(_: Evaluator, numerator: exp.Expr, denominator: exp.Expr) -> exp.Expr:
    """Expands to a division that gives NULL for a denominator of 0."""
    return numerator / exp.Nullif(this=denominator, expression=exp.convert(0))


@_macro
def haversine_distance(
    _: Evaluator, lat1: exp.Expr, lon1: exp.Expr, lat2: exp.Expr, lon2: exp.Expr, unit: str = "mi"
) -> exp.Expr:
    """Expands to the great-circle distance between two points, in miles or kilometres."""

    def haversine(angle: exp.Expr) -> exp.Expr:
        return exp.func("POWER", exp.func("SIN", exp.func("RADIANS", angle / 2)), exp.convert(2))

    cosines = exp.func("COS", exp.func("RADIANS", lat1)) * exp.func("COS", exp.func("RADIANS", lat2))
    chord = haversine(lat2 - lat1) + cosines * haversine(lon2 - lon1)
    return exp.paren(exp.func("ASIN", exp.func("SQRT", chord)) * _EARTH_DIAMETER_MILES * _choose(unit, _PER_MILE))


@_macro
def pivot(
    evaluator: Evaluator,
    column: Sql,
    values: list[exp.Expr],
    alias: bool = True,
    agg: str = "SUM",
    cmp: str = "=",
    prefix: str = "",
    suffix: str = "",
    then_value: Sql = Sql(1),  # noqa: B008
    else_value: Sql = Sql(0),  # noqa: B008
    quote: bool = True,
    distinct: bool = False,
) -> list[exp.Expr]:
    """Expands `@PIVOT` to one aggregate column for each of the values."""
    dialect, results = evaluator.dialect, []
    for value in values:
        test = sql.parse(f"{column} {cmp} {value.sql(dialect)}", dialect)
        case: exp.Expr = exp.case().when(test, then_value, dialect=dialect).else_(else_value, dialect=dialect)
        total: exp.Expr = exp.func(agg, exp.Distinct(expressions=[case]) if distinct else case, dialect=dialect)
        results.append(total.as_(f"{prefix}{value.name}{suffix}", quoted=quote) if alias else total)
    return results


@_macro
def and_(_: Evaluator, *conditions: exp.Expr) -> exp.Expr:
    """Joins the conditions that are not NULL with AND. With none, it gives TRUE."""
    present = [condition for condition in conditions if not isinstance(condition, exp.Null)]
    return exp.paren(exp.and_(*present)) if present else exp.true()


@_macro
def or_(_: Evaluator, *conditions: exp.Expr) -> exp.Expr:
    """Joins the conditions that are not NULL with OR. With none, it gives TRUE."""
    present = [condition for condition in conditions if not isinstance(condition, exp.Null)]
    return exp.paren(exp.or_(*present)) if present else exp.true()


@_macro
def deduplicate(
    evaluator: Evaluator, relation: exp.Expr, partition_by: list[exp.Expr], order_by: list[str]
) -> exp.Expr:
    """Expands to a query for the first row of each partition."""
    order = exp.select("1").order_by(*order_by, dialect=evaluator.dialect).args["order"]
    first = exp.Window(this=exp.RowNumber(), partition_by=partition_by, order=order).eq(1)
    return exp.select("*").from_(relation.sql(evaluator.dialect), dialect=evaluator.dialect).qualify(first)


@_macro
def date_spine(evaluator: Evaluator, datepart: str, start_date: exp.Expr, end_date: exp.Expr) -> exp.Expr:
    """Expands to a query with a row for each day, week, month, quarter or year between two dates."""
    size, unit = _choose(datepart, _SPINE_STEPS)
    name, day = f"date_{datepart.lower()}", exp.DataType.build("date")
    step = exp.Interval(this=exp.convert(str(size)), unit=exp.var(unit))
    days = exp.GenerateSeries(start=sql.cast(start_date, day), end=sql.cast(end_date, day.copy()), step=step)
    alias = exp.TableAlias(this=exp.to_identifier("_spine"), columns=[exp.to_identifier(name)])
    spine = exp.select(sql.cast(exp.column(name), day.copy()).as_(name)).from_(exp.Table(this=days, alias=alias))
    return exp.select(name).from_(evaluator.scope.placeholder_for(spine))


@_macro
def resolve_template(evaluator: Evaluator, template: str, mode: str = "literal") -> exp.Expr:
    """Fills the parts of the model's physical name into a template, and gives a string or a table."""
    table = exp.to_table(evaluator.this_model, evaluator.dialect)
    catalog = table.catalog or str(evaluator.scope.get("default_catalog", ""))
    for name, part in {"catalog_name": catalog, "schema_name": table.db, "table_name": table.name}.items():
        template = template.replace(f"@{{{name}}}", part)
    return exp.to_table(template, evaluator.dialect) if mode.lower() == "table" else exp.convert(template)
