"""On any sqlglot, SQL keeps its meaning or is refused. It is refused only if that sqlglot would change it."""

import duckdb
import psycopg
import pytest
import sqlglot

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Location, MeshError
from tests.postgres.server import running_postgres

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("misread")]

# What some sqlglot changes, among SQL that looks like it and that every sqlglot keeps.
QUERIES = {
    "duckdb": [
        "SUM(n) FROM (FROM range(3) SELECT COUNT(*) AS n UNION ALL SELECT 1)",
        "SUM(n) FROM (WITH a AS (FROM range(3) SELECT COUNT(*) AS n UNION ALL SELECT 1) FROM a)",
        "[(SELECT 1), 2]",
        "[coalesce(NULL, (SELECT 1)), 2]",
        "[{'a': (SELECT 1)}]",
        "list_value((SELECT 1), 2)",
        "[abs(2), (SELECT 1)], ARRAY(SELECT 1), '[(SELECT 1), 2]'",
        "MAP {'a': 1, t.k: 2} FROM (SELECT 'b' AS k) AS t",
        "MAP {'a': 1, lower(k): 2}, {k: 1} FROM (SELECT 'b' AS k)",
        "list_reverse_sort([1, NULL, 2], 'NULLS FIRST')",
        "list_reverse_sort([1, NULL, 2])",
        "false = b IS NOT NULL FROM (SELECT true AS b)",
        "NULL IS NOT NULL IS NULL",
        "false = (b IS NOT NULL), b = true AND b IS NOT NULL, 'a IS NOT NULL IS NULL' FROM (SELECT true AS b)",
        "TIMESTAMP '2024-01-05' - date_add(TIMESTAMP '2024-01-01', INTERVAL 1 DAY)",
        "TIMESTAMP '2024-01-05' - (date_add(TIMESTAMP '2024-01-01', INTERVAL 1 DAY))",
        "([1, 2, 3, 4, 5])[4:-:-2]",
        "([1, 2, 3, 4, 5])[4:1:-2]",
        "INTERVAL '1.5 days'",
        "INTERVAL '1 day 02:00:00'",
        "INTERVAL '1 day ago'",
        "CAST('1.5 days' AS INTERVAL), INTERVAL '1 day 2 hours', INTERVAL '02:00:00'",
        "INTERVAL 1 DAY + 2 * INTERVAL 1 HOUR",
        "INTERVAL 1 DAY + (2 * INTERVAL 1 HOUR)",
        "[1.0, 0.0] <=> [0.0, 1.0]",
        "'xabc' ~ 'abc'",
        "~1, 2 & ~1, 1 IN (SELECT 1 WHERE ~1 < 0 AND ~1 < 0), 'a' ~~ 'a', regexp_matches('xabc', 'abc')",
    ],
    "postgres": [
        "ARRAY[(SELECT 1), 2]",
        "ARRAY[abs(2), (SELECT 1)], ARRAY(SELECT 1), (ARRAY[7])[(SELECT 1)]",
        "NULL IS NOT NULL IS NULL, 1 IS NOT NULL IS FALSE",
        "ROW(1, NULL) IS NOT NULL",
        "INTERVAL '1 day 02:00:00'",
        "INTERVAL '1 day ago'",
        "INTERVAL '1 day' + 2 * INTERVAL '1 hour'",
        "INTERVAL '1 day' + (2 * INTERVAL '1 hour'), INTERVAL '1.5 days', CAST('1 day ago' AS INTERVAL)",
        "date_trunc('day', TIMESTAMPTZ '2024-01-01 20:00Z', 'Asia/Tokyo')",
        "date_trunc('day', coalesce(NULL, TIMESTAMPTZ '2024-01-01 20:00Z'))",
        """jsonb_contains('{"a": 1}'::JSONB, '{"a": 1}')""",
        "CURRENT_TIMESTAMP(0) = CURRENT_TIMESTAMP::TIMESTAMPTZ(0)",
        "|/ 16 + 9",
        "pg_typeof(date_part('year', DATE '2024-01-01'))::TEXT",
    ],
}
# These need a Trino, an extension or Postgres 16. Each has the part of the text sent that shows its meaning.
TEXTS = [
    ("postgres", "1_000_000", "1000000"),
    ("postgres", "0xFF", "255"),
    ("postgres", "a <=> b", "<=>"),
    ("trino", "TIME '01:02:03 -08:00'", "WITH TIME ZONE"),
    ("trino", "TIMESTAMP '2024-01-01 00:00:00.123456'", "TIMESTAMP(6)"),
    ("trino", "TIMESTAMP '2024-01-01 00:00:00.123'", ".123"),
    ("trino", "LISTAGG(a) WITHIN GROUP (ORDER BY a)", "''"),
    ("trino", "LISTAGG(a, '-') WITHIN GROUP (ORDER BY a)", "'-'"),
]


@pytest.fixture(scope="module")
def connections():
    with running_postgres() as server, server.connect("postgres") as postgres, duckdb.connect() as duck:
        yield {"duckdb": duck, "postgres": postgres}


def as_sent(query, dialect):
    """Returns None if the query is refused, with its line."""
    try:
        return sql.parse(f"\n{query}", dialect, Location("models/a.sql", 3)).sql(dialect)
    except MeshError as error:
        assert str(error).startswith(f"models/a.sql:4: sqlglot {sqlglot.__version__} would change the meaning of `")
        return None


@pytest.mark.parametrize("dialect, query", [(name, f"SELECT {text}") for name in QUERIES for text in QUERIES[name]])
def test_rows_are_those_of_the_query_by_hand(connections, dialect, query):
    def rows(text):
        return connections[dialect].execute(text).fetchall()

    by_hand = rows(query)
    if sent := as_sent(query, dialect):
        assert rows(sent) == by_hand
    else:
        with pytest.raises((AssertionError, duckdb.Error, psycopg.Error)):
            assert rows(sqlglot.transpile(query, dialect)[0]) == by_hand


@pytest.mark.parametrize("dialect, text, meaning", TEXTS)
def test_text_keeps_its_meaning(dialect, text, meaning):
    query = f"SELECT {text}"
    if sent := as_sent(query, dialect):
        assert meaning in sent
    else:
        assert meaning not in sqlglot.transpile(query, dialect)[0]
