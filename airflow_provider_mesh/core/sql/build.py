"""Parsing, and the few shapes of statement that every layer builds."""

import logging
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from airflow_provider_mesh.core.common.errors import Diagnosis, Location, MeshError, did_you_mean
from airflow_provider_mesh.core.sql import as_written
from airflow_provider_mesh.core.sql.misread import MisreadError

Columns = dict[str, str]
"""Each column's type, as the warehouse spells it."""

# Pre- and post-statements rely on being passed on as text, and this warning would quote them, secrets and all.
logging.getLogger("sqlglot").addFilter(lambda record: "Falling back to parsing as a 'Command'" not in str(record.msg))


def parse(text: str, dialect: str, at: Location | None = None) -> exp.Expr:
    """Parses exactly one statement or expression."""
    statements = parse_all(text, dialect, at)
    if len(statements) != 1:
        raise MeshError(f"expected one piece of SQL, but found {len(statements)}.", at)
    return statements[0]


def parse_all(text: str, dialect: str, at: Location | None = None) -> list[exp.Expr]:
    """Parses the statements in the text. `at` is where it begins, so that a syntax error names the file's line."""
    try:
        return [statement.copy() for statement in _parsed(text, dialect)]
    except ParseError as error:
        detail = error.errors[0] if error.errors else {}
        cause = re.sub(r" but got <Token.*| for <class.*", "", detail.get("description") or str(error)).rstrip(".")
        near = f" near '{detail['highlight']}'" if detail.get("highlight") else ""
        raise MeshError(f"syntax error{near}: {cause}.", at and at.below((detail.get("line") or 1) - 1)) from None
    except MisreadError as error:
        raise MeshError(str(error), at and at.below(error.line - 1)) from None
    except RecursionError:
        raise MeshError("the SQL is nested too deeply. Move the inner parts into CTEs.", at) from None
    except (SqlglotError, ValueError, TypeError, AttributeError, IndexError, KeyError) as error:
        # sqlglot's builders of functions raise these built-in errors when an argument is missing.
        raise MeshError(f"syntax error: {error}. Check the quotes and the arguments of functions.", at) from None


@lru_cache(maxsize=1024)
def _parsed(text: str, dialect: str) -> list[exp.Expr]:
    """Parses with a cache: loading, checking and building meet the same text, and a copy costs a quarter as much."""
    return as_written.statements(text, dialect)


def data_type(text: str, dialect: str) -> exp.DataType:
    """Parses the name of a type."""
    return _data_type(text, dialect).copy()


@lru_cache(maxsize=1024)
def _data_type(text: str, dialect: str) -> exp.DataType:
    try:
        return exp.DataType.build(text, dialect=dialect, udt=True)
    except (SqlglotError, ValueError):
        raise MeshError(f"'{text}' is not a type.") from None


def translated(columns: Mapping[str, str], read: str, write: str) -> Columns:
    """Returns the columns with their types translated from the dialect `read` to `write`."""
    return {name: data_type(kind, read).sql(write) for name, kind in columns.items()}


def column(name: str, table: str | None = None) -> exp.Column:
    """Builds a quoted reference to a column."""
    return exp.column(name, table, quoted=True)


def cast(value: exp.Expr, to: exp.DataType) -> exp.Cast:
    """Builds a CAST, without copying its arguments."""
    return exp.Cast(this=value, to=to)


def staged_as(kind: exp.DataType) -> exp.DataType:
    """Returns the type in which DuckDB carries a value to the warehouse: text, if DuckDB's own would lose some."""
    is_unbounded = kind.is_type("decimal") and (not kind.expressions or int(kind.expressions[0].name) > 38)
    return exp.DataType.build("text") if is_unbounded or kind.this is exp.DType.USERDEFINED else kind


def comparable(value: exp.Expr, kind: exp.DataType) -> exp.Expr:
    """Returns the value in a form that `=` accepts: JSON becomes text, as Postgres cannot compare it."""
    return cast(value, exp.DataType.build("text")) if kind.is_type("json") else value


def source(rows: exp.Expr, alias: str) -> exp.Expr:
    """Returns a table or a query with an alias, ready to stand after FROM."""
    named = exp.TableAlias(this=exp.to_identifier(alias, quoted=True))
    if isinstance(rows, exp.Table):
        table = rows.copy()
        table.set("alias", named)
        return table
    return exp.Subquery(this=rows.copy(), alias=named)


def select(projections: Iterable[exp.Expr], rows: exp.Expr, alias: str = "_rows") -> exp.Select:
    """Builds a SELECT from a table or a query."""
    return exp.Select(expressions=list(projections)).from_(source(rows, alias), copy=False)


def everything(rows: exp.Expr, alias: str = "_rows") -> exp.Select:
    """Builds `SELECT *` from a table or a query."""
    return select([exp.Star()], rows, alias)


def count() -> exp.Count:
    """Builds `COUNT(*)`."""
    return exp.Count(this=exp.Star())


def total(value: exp.Expr) -> exp.Expr:
    """Builds a SUM that is 0 for no rows."""
    return exp.Coalesce(this=exp.Sum(this=value), expressions=[exp.convert(0)])


def call(function: str, *arguments: exp.Expr) -> exp.Expr:
    """Builds a call of one warehouse's own function, which sqlglot does not translate."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def empty_table(columns: Mapping[str, str], dialect: str) -> exp.Select:
    """Builds a query with these columns and no rows."""
    nulls = [cast(exp.null(), data_type(kind, dialect)).as_(name, quoted=True) for name, kind in columns.items()]
    return exp.Select(expressions=nulls).where(exp.false(), copy=False)


def create(
    kind: str, name: exp.Table, query: exp.Expr, *, replace: bool = False, temporary: bool = False
) -> exp.Create:
    """Builds `CREATE kind name AS query`."""
    properties = exp.Properties(expressions=[exp.TemporaryProperty()]) if temporary else None
    return exp.Create(this=name.copy(), kind=kind, expression=query, replace=replace, properties=properties)


def drop(kind: str, name: exp.Table) -> exp.Expr:
    """Builds `DROP kind IF EXISTS name`."""
    statement = sqlglot.parse_one(f"DROP {kind} IF EXISTS _")
    return statement.transform(lambda node: name.copy() if isinstance(node, exp.Table) else node, copy=False)


def insert(table: exp.Table, columns: Iterable[str], query: exp.Expr) -> exp.Insert:
    """Builds an INSERT of the query's rows into these columns."""
    names = [exp.to_identifier(name, quoted=True) for name in columns]
    return exp.Insert(this=exp.Schema(this=table.copy(), expressions=names), expression=query)


def delete(table: exp.Expr, condition: exp.Expr | None = None) -> exp.Delete:
    """Builds a DELETE of the rows that meet the condition, or of all rows."""
    return exp.Delete(this=table.copy(), where=exp.Where(this=condition) if condition else None)


def alter(kind: str, name: exp.Table, action: exp.Expr) -> exp.Alter:
    """Builds `ALTER kind name action`."""
    return exp.Alter(this=name.copy(), kind=kind, actions=[action])


def drop_column(name: str) -> exp.Expr:
    """Builds the DROP COLUMN action for `alter`."""
    action: exp.Expr = sqlglot.parse_one("ALTER TABLE t DROP COLUMN c").args["actions"][0].pop()
    for identifier in list(action.find_all(exp.Identifier)):
        identifier.replace(exp.to_identifier(name, quoted=True))
    return action


def qualified(expression: exp.Expr, table: str) -> exp.Expr:
    """Returns a copy of the expression that reads each of its columns from `table`."""
    expression = expression.copy()
    for node in expression.find_all(exp.Column):
        node.set("table", exp.to_identifier(table, quoted=True))
    return expression


def as_query(rows: exp.Expr) -> exp.Query:
    """Returns a copy of a query, or `SELECT *` from a table."""
    return rows.copy() if isinstance(rows, exp.Query) else everything(rows)


def when_new(columns: Iterable[str], values: Iterable[exp.Expr], condition: exp.Expr | None = None) -> exp.When:
    """Builds the clause of a MERGE that inserts a row which has no match."""
    add = exp.Insert(this=exp.Tuple(expressions=[*map(column, columns)]), expression=exp.Tuple(expressions=[*values]))
    return exp.When(matched=False, condition=condition, then=add)


def unqualified(expression: exp.Expr) -> exp.Expr:
    """Returns a copy of the expression in which no column names its table."""
    return expression.transform(lambda node: exp.Column(this=node.this) if isinstance(node, exp.Column) else node)


def find_column(name: str, columns: Columns, role: str) -> str:
    """Returns a column's name as the query spells it. `role` is what to call it if it is missing."""
    for spelling in columns:
        if spelling.lower() == name.lower():
            return spelling
    problem = f"the {role} '{name}' is not among the query's columns. {did_you_mean(name, columns)}"
    raise MeshError(problem, diagnosis=Diagnosis("missing_output", name))
