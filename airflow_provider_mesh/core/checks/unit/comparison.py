"""Compares a result with the rows that were expected, and shows how they differ."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.checks.unit.fixtures import Fixture
from airflow_provider_mesh.core.checks.unit.sandbox import Sandbox
from airflow_provider_mesh.core.checks.unit.values import literal
from airflow_provider_mesh.core.common.errors import located

Row = tuple[Any, ...]
_MOST_ROWS_SHOWN = 20


def difference(
    sandbox: Sandbox, result: exp.Table, types: dict[str, exp.DataType], expected: Fixture, *, ordered: bool
) -> str:
    """Empty if there is none."""
    with located(expected.at):
        if expected.query:
            names = [name.lower() for name in sandbox.columns(expected.query)]
            found = sandbox.values(list(map(sql.column, names)), expected.query)
            expected = replace(expected, rows=[dict(zip(names, row, strict=True)) for row in found])
        expected.require_columns_among(list(types))
        named = {name for row in expected.rows for name in row}
        compared = {name: kind for name, kind in types.items() if name in named or not (expected.partial and named)}
        wanted = [
            sandbox.values([literal(row.get(name), kind) for name, kind in compared.items()])[0]
            for row in expected.rows
        ]
    actual = sandbox.values(list(map(sql.column, compared)), result)
    inexact = [_holds_floats(kind) for kind in compared.values()]
    missing, unexpected = _unmatched(wanted, actual, inexact)
    if missing or unexpected:
        heading = f"{len(missing)} row(s) missing (-), {len(unexpected)} unexpected (+)"
        if len(missing) == len(unexpected) == 1:
            cells = zip(compared, missing[0], unexpected[0], inexact, strict=True)
            heading += f"; they differ in {', '.join(name for name, *pair in cells if not _is_same(*pair))}"
        return _table(heading, list(compared), missing, unexpected)
    if ordered and not all(_is_same_row(a, b, inexact) for a, b in zip(wanted, actual, strict=True)):
        return _table("the rows are right, but ORDER BY gives another order (+)", list(compared), wanted, actual)
    return ""


def _holds_floats(kind: exp.DataType) -> bool:
    return any(part.is_type(*exp.DataType.FLOAT_TYPES) for part in kind.find_all(exp.DataType))


def _unmatched(wanted: list[Row], actual: list[Row], inexact: list[bool]) -> tuple[list[Row], list[Row]]:
    """Equal rows are paired first: that is quick, and a near one then cannot take an equal one's partner."""
    want, have = (Counter(json.dumps(row, sort_keys=True) for row in rows) for rows in (wanted, actual))
    missing, unexpected = [], [tuple(json.loads(row)) for row in (have - want).elements()]
    for row in (tuple(json.loads(one)) for one in (want - have).elements()):
        partner = next((other for other in unexpected if _is_same_row(row, other, inexact)), None)
        if partner is None:
            missing.append(row)
        else:
            unexpected.remove(partner)
    return missing, unexpected


def _is_same_row(one: Row, other: Row, inexact: list[bool]) -> bool:
    return all(map(_is_same, one, other, inexact))


def _is_same(one: Any, other: Any, inexact: bool) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(_is_same(a, b, inexact) for a, b in zip(one, other, strict=True))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key], inexact) for key in one)
    if inexact and isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-5, abs_tol=1e-8)
    return bool(one == other)


def _table(heading: str, columns: Sequence[str], missing: list[Row], unexpected: list[Row]) -> str:
    cells = [[" ", *columns]]
    for mark, rows in (("-", missing), ("+", unexpected)):
        cells += [[mark, *map(_shown, row)] for row in rows[:_MOST_ROWS_SHOWN]]
        cells += [[mark, *["..."] * len(columns)]] * (len(rows) > _MOST_ROWS_SHOWN)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join([f"{heading}:", *("    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)])


def _shown(value: Any) -> str:
    return "NULL" if value is None else json.dumps(value, ensure_ascii=False)
