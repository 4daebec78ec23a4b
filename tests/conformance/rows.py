"""Compares the rows that DuckDB returns with rows written in YAML."""

import datetime as dt
import math
import re
from decimal import Decimal


def fetch(connection, query):
    relation = connection.sql(query)
    # DuckDB needs pytz to hand over a zoned timestamp.
    columns = [
        f"#{position}::TIMESTAMP" if str(kind) == "TIMESTAMP WITH TIME ZONE" else f"#{position}"
        for position, kind in enumerate(relation.types, 1)
    ]
    return plain(relation.project(", ".join(columns)).fetchall())


def plain(value):
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Decimal():
            return float(value)
        case dt.date() | dt.time():
            return value.isoformat()
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            return {str(key): plain(item) for key, item in value.items()}
    return str(value)


def alike(left, right):
    """
    >>> alike([1, 0.1 + 0.2], [1.0, 0.3]), alike(1, True), alike(1, "1")
    (True, False, False)
    """
    kinds = {type(left), type(right)}
    if kinds == {list}:
        return len(left) == len(right) and all(map(alike, left, right))
    if float in kinds and kinds <= {int, float}:
        return (math.isnan(left) and math.isnan(right)) or math.isclose(left, right, abs_tol=1e-9)
    return len(kinds) == 1 and left == right


def is_ordered(query):
    """
    >>> is_ordered("SELECT a FROM t ORDER BY a"), is_ordered("SELECT sum(abs(a)) OVER (ORDER BY a) FROM t")
    (True, False)
    """
    outer = re.sub(r"'[^']*'", "", query)
    return any(
        outer.count("(", 0, clause.start()) == outer.count(")", 0, clause.start())
        for clause in re.finditer(r"(?i)\border\s+by\b", outer)
    )


def differences(expected, found, *, ordered):
    """
    >>> differences([[1], [1]], [[2], [1]], ordered=False)
    ['missing    [1]', 'unexpected [2]']
    >>> differences([[1], [2]], [[2], [1]], ordered=True)
    ['wrong order [[2], [1]]']
    """
    expected, missing, spare = plain(expected), [], list(found)
    for row in expected:
        if matches := [position for position, other in enumerate(spare) if alike(row, other)]:
            del spare[matches[0]]
        else:
            missing.append(row)
    if missing or spare:
        return [f"missing    {row}" for row in missing] + [f"unexpected {row}" for row in spare]
    return [f"wrong order {found}"] if ordered and not alike(expected, found) else []
