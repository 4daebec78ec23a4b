"""Equal rows have equal checksums, and rows that differ in any way do not."""

import pytest
from sqlglot import exp

from airflow_provider_mesh.core.execution.session import open_session
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.warehouse.trino.checksum import checksum as trino_checksum

PAIRS = [
    "(0, 0)",
    "(0, 0), (0, 0)",
    "(0, 0), (0, 0), (0, 0)",
    "(1, 1)",
    "(1, 2)",
    "(2, 1)",
    "(1, NULL)",
    "(NULL, 1)",
    "(NULL, NULL)",
    "(1, 2), (3, 4)",
    "(1, 4), (3, 2)",
    "(1, 23)",
    "(12, 3)",
]
EVERYWHERE = {
    "TEXT": ["''", "'NULL'", "'a'", "'A'", "'a '"],
    "BOOLEAN": ["TRUE", "FALSE"],
    "DOUBLE PRECISION": ["0", "0.3", "0.30000000000000004"],
    "DECIMAL(38, 0)": ["0", "-1", "18446744073709551617"],
    "INTERVAL": ["'1 month'", "'30 days'"],
    "TIMESTAMPTZ": ["'2024-01-01 00:00:00'", "'2024-01-01 00:00:00.000001'"],
    "JSON": ["'null'", "'{}'", """'{"a": 1}'"""],
    "TEXT[]": ["ARRAY[]", "ARRAY[NULL]", "ARRAY['NULL']", "ARRAY['']", "ARRAY['a', 'b']", "ARRAY['a, b']"],
}
ON_DUCKDB = {
    "INT[][]": ["[[1], [2]]", "[[1, 2]]", "[[1, 2], []]"],
    "STRUCT(a INT, b TEXT)": ["{a: NULL, b: NULL}", "{a: NULL, b: 'NULL'}", "{a: 1, b: NULL}"],
    "MAP(TEXT, INT)": ["MAP {'a': 1, 'b': 2}", "MAP {'a': 2, 'b': 1}"],
    "BLOB": ["''", r"'\x00'"],
}


@pytest.fixture
def warehouse(project):
    with open_session(load_config(project.folder)) as session:
        yield session.warehouse


def checksum(warehouse, query):
    aggregate = warehouse.text(warehouse.checksum(dict(warehouse.describe(query))))
    [(value,)] = warehouse.fetch(f"SELECT {aggregate} FROM ({query}) AS checked")
    return value


def pairs(rows, kind="INT"):
    return f'SELECT a::{kind} AS "Order", b::{kind} AS "b c" FROM (VALUES {rows}) AS given(a, b)'


def test_the_order_of_rows_does_not_count(warehouse):
    assert checksum(warehouse, pairs("(1, 2), (3, 4), (1, 2)")) == checksum(warehouse, pairs("(3, 4), (1, 2), (1, 2)"))


@pytest.mark.parametrize("kind", ["INT", "TEXT"])
def test_repeated_rows_and_moved_values_count(warehouse, kind):
    nothing = checksum(warehouse, pairs("(1, 2)", kind) + " WHERE FALSE")
    found = {checksum(warehouse, pairs(rows, kind)) for rows in PAIRS}
    assert (nothing, len(found - {nothing})) == (0, len(PAIRS))


def test_values_of_any_type_are_told_apart(warehouse):
    for kind, values in (EVERYWHERE | (ON_DUCKDB if warehouse.dialect == "duckdb" else {})).items():
        found = {checksum(warehouse, f"SELECT CAST({value} AS {kind}) AS v") for value in ("NULL", *values)}
        assert len(found) == len(values) + 1, kind


@pytest.mark.parametrize(
    "kind, text",
    [
        ("timestamp with time zone", 'CAST("v" AS VARCHAR)'),
        ("json", 'JSON_FORMAT("v")'),
        ("array(varbinary)", 'JSON_FORMAT(CAST(TRANSFORM("v", _item_0 -> TO_HEX(_item_0)) AS JSON))'),
        (
            "row(a uuid, b varbinary)",
            'CASE WHEN NOT "v" IS NULL THEN JSON_FORMAT(CAST(ARRAY[CAST("v"[1] AS VARCHAR), TO_HEX("v"[2])] AS JSON)) END',  # noqa: E501
        ),
        (
            "map(date, varbinary)",
            'JSON_FORMAT(CAST(ARRAY_SORT(TRANSFORM(MAP_ENTRIES("v"), _item_0 -> '
            "JSON_FORMAT(CAST(ARRAY[CAST(_item_0[1] AS VARCHAR), TO_HEX(_item_0[2])] AS JSON)))) AS JSON))",
        ),
    ],
)
def test_trino_hashes_a_text_that_every_type_has(kind, text):
    hashed = f"FROM_BIG_ENDIAN_64(XXHASH64(TO_UTF8(JSON_FORMAT(CAST(ARRAY[{text}] AS JSON)))))"
    assert trino_checksum({"v": kind}).sql("trino") == f"COALESCE(SUM(CAST({hashed} AS DECIMAL(38, 0))), 0)"


def test_trino_gets_a_wide_row_in_short_arrays():
    aggregate = trino_checksum({f"c{number}": "integer" for number in range(450)})
    assert [len(array.expressions) for array in aggregate.find_all(exp.Array)] == [3, 200, 200, 50]
