"""SQL means on its own warehouse what it says, and is refused where it has no translation."""

from types import SimpleNamespace

import pytest

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.warehouse.base import Warehouse
from tests.project.support import CONFIG, model, rows

CASES = {
    "top_k": ("approx_top_k(x, 1) FROM (VALUES (1), (1), (2)) t(x)", [1]),
    "any_value": ("any_value(x IGNORE NULLS) OVER () FROM (VALUES (NULL), (1)) t(x) LIMIT 1", 1),
    "last": ("last(x IGNORE NULLS) OVER () FROM (VALUES (1), (NULL)) t(x) LIMIT 1", 1),
    "first": ("first(x RESPECT NULLS) OVER () FROM (VALUES (NULL), (1)) t(x) LIMIT 1", None),
    "literal_flag": ("regexp_replace('a.b.', '.', '-', 'gl')", "a-b-"),
    "computed_flag": ("regexp_extract('A', 'a', 0, lower('I'))", "A"),
    "computed_flags": ("regexp_extract_all('Aa', 'a', 0, lower('I'))", ["A", "a"]),
    "unit": ("date_diff(part, DATE '2024-01-01', DATE '2024-03-01') FROM (VALUES ('month')) t(part)", 2),
    "cutoff": ("jaro_winkler_similarity('abc', 'ABC', 0.1)", 0.0),
    "decoded": (r"decode('a\xFF'::BLOB, 'ignore')", "a"),
    "reduced": ("reduce([1, 2], lambda a, b: a + b, 10)", 13),
    "descendants": ("""json_extract_string('{"b": {"a": "x"}}', '$..a')""", ["x"]),
    "arrow": ("""'{"b": {"a": "x"}}' ->> '$..a'""", ["x"]),
}
FILES = CONFIG | {
    f"models/{name}.sql": model(f"s.{name}", f"SELECT v FROM (SELECT {query}) t(v)")
    for name, (query, _) in CASES.items()
}


def written(query, read, write):
    return Warehouse.text(SimpleNamespace(dialect=write), sql.parse(query, read))


@pytest.mark.parametrize("name", CASES)
def test_it_runs_as_written(built, name):
    assert rows(built, f"FROM s.{name}") == [(CASES[name][1],)]


@pytest.mark.parametrize(
    ("query", "read", "write"),
    [
        ("j ->> '$..a'", "duckdb", "postgres"),
        ("approx_top_k(x, 1)", "duckdb", "trino"),
        ("approx_top_k(x, 1)", "snowflake", "duckdb"),
        ("regexp_replace(a, b, c, flags)", "postgres", "duckdb"),
    ],
)
def test_what_has_no_translation_is_refused(query, read, write):
    with pytest.raises(MeshError, match=f"cannot be written for {write}"):
        written(query, read, write)


def test_trino_keeps_its_own_path():
    assert written("JSON_EXTRACT(j, '$..a')", "trino", "trino") == "JSON_EXTRACT(j, '$..a')"


def test_ordinary_calls_are_still_translated():
    assert written("regexp_replace(a, 'b', 'c', 'g')", "duckdb", "postgres") == "REGEXP_REPLACE(a, 'b', 'c', 'g')"
    assert written("date_trunc(week, d)", "duckdb", "postgres") == "DATE_TRUNC('WEEK', d)"
