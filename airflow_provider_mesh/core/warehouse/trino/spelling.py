"""What sqlglot's Trino dialect leaves to be done for Iceberg."""

import re

from sqlglot import exp

from airflow_provider_mesh.core import sql

_STORED_AS = {
    r"\b(var)?char\(\d+\)": "varchar",
    r"\b(tinyint|smallint|unknown)\b": "integer",
    r"\b(timestamp|time)\(\d+\)": r"\1",
}


def stored_type(kind: str) -> str:
    """Returns the type that Iceberg keeps such values in.

    >>> stored_type("array(varchar(3))"), stored_type("timestamp(3) with time zone")
    ('array(varchar)', 'timestamp with time zone')
    """
    for pattern, stored in _STORED_AS.items():
        kind = re.sub(pattern, stored, kind)
    return kind


def for_iceberg(statement: exp.Expr) -> exp.Expr:
    """Gives times microseconds, and has GREATEST and LEAST skip NULLs where they did. It changes the tree in place.

    >>> for_iceberg(sql.parse("SELECT GREATEST(a, b::TIMESTAMP)", "duckdb")).sql("trino")
    'SELECT GREATEST(COALESCE(a, CAST(b AS TIMESTAMP(6))), COALESCE(CAST(b AS TIMESTAMP(6)), a))'
    """
    for node in reversed(list(statement.find_all(exp.DataType, exp.Greatest, exp.Least))):
        if isinstance(node, exp.DataType):
            # Trino's default is milliseconds, which would round the last instant of a day into the next.
            if node.is_type("timestamp", "timestampntz", "timestamptz", "datetime", "time") and not node.expressions:
                node.set("expressions", [exp.DataTypeParam(this=exp.convert(6))])
        elif node.args.get("ignore_nulls") and node.expressions:
            values = [node.this, *node.expressions]
            first, *rest = [
                exp.func("COALESCE", value, *(other for other in values if other is not value)) for value in values
            ]
            node.replace(type(node)(this=first, expressions=rest, ignore_nulls=False))
    return statement


def partition_field(expression: exp.Expr) -> str:
    """Returns a partitioning expression as Iceberg spells it.

    >>> [partition_field(sql.parse(text, "trino")) for text in ("Region", "DATE_TRUNC('day', at)", "BUCKET(id, 8)")]
    ['"region"', 'day("at")', 'bucket("id", 8)']
    """
    if not (column := expression.find(exp.Column)):
        return expression.sql("trino")
    name = sql.column(column.name.lower()).sql("trino")
    if column is expression:
        return name
    if isinstance(expression, exp.DateTrunc | exp.TimestampTrunc):
        return f"{expression.text('unit').lower()}({name})"
    function = expression.sql("trino").partition("(")[0].lower()
    return f"{function}({', '.join([name, *(size.name for size in expression.find_all(exp.Literal))])})"
