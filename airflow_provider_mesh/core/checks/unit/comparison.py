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
from airflow_provider_mesh.core.common.text_table import align_columns

ResultRow = tuple[Any, ...]
_MOST_ROWS_SHOWN = 20


def difference(
    sandbox: Sandbox, result: exp.Table, types: dict[str, exp.DataType], expected: Fixture, *, ordered: bool
) -> str:
    """Returns a table of the rows in which a result differs from what was expected, or "" if it does not."""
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
        return _show_rows(heading, list(compared), missing, unexpected)
    if ordered and not all(_is_same_row(*pair, inexact) for pair in zip(wanted, actual, strict=True)):
        return _show_rows("the rows are right, but ORDER BY gives another order (+)", list(compared), wanted, actual)
    return ""


def _holds_floats(kind: exp.DataType) -> bool:
    return any(part.is_type(*exp.DataType.FLOAT_TYPES) for part in kind.find_all(exp.DataType))


def _unmatched(
    wanted: list[ResultRow], actual: list[ResultRow], inexact: list[bool]
) -> tuple[list[ResultRow], list[ResultRow]]:
    """Returns the missing rows and the unexpected ones.

    Equal rows are paired first: that is quick, and a near one then cannot take an equal one's partner.
    """
    want, have = (Counter(json.dumps(row, sort_keys=True) for row in rows) for rows in (wanted, actual))
    missing, unexpected = [], [tuple(json.loads(row)) for row in (have - want).elements()]
    for row in (tuple(json.loads(text)) for text in (want - have).elements()):
        partner = next((other for other in unexpected if _is_same_row(row, other, inexact)), None)
        if partner is None:
            missing.append(row)
        else:
            unexpected.remove(partner)
    return missing, unexpected


def _is_same_row(left: ResultRow, right: ResultRow, inexact: list[bool]) -> bool:
    return all(map(_is_same, left, right, inexact))


def _is_same(left: Any, right: Any, inexact: bool) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(_is_same(*pair, inexact) for pair in zip(left, right, strict=True))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_is_same(left[key], right[key], inexact) for key in left)
    if inexact and isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-5, abs_tol=1e-8)
    return bool(left == right)


def _show_rows(heading: str, columns: Sequence[str], missing: list[ResultRow], unexpected: list[ResultRow]) -> str:
    cells = [[" ", *columns]]
    for mark, rows in (("-", missing), ("+", unexpected)):
        cells += [[mark, *map(_shown, row)] for row in rows[:_MOST_ROWS_SHOWN]]
        if len(rows) > _MOST_ROWS_SHOWN:
            cells.append([mark, *["..."] * len(columns)])
    return "\n    ".join([f"{heading}:", *align_columns(cells)])


def _shown(value: Any) -> str:
    return "NULL" if value is None else json.dumps(value, ensure_ascii=False)
