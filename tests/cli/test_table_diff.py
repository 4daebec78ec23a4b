import pytest

from tests.engine.harness import Shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.model("a", "SELECT id, v, day, 'x' AS gone FROM raw.events WHERE id < 6", more="grain id")
    shop.model("same", "SELECT 1 AS v")
    shop.model("total", "SELECT SUM(v) AS v FROM s.a")
    shop.plan(3)
    changed = "SELECT id, NULLIF(v, 3)::BIGINT AS v, day, 1 AS come FROM raw.events WHERE id BETWEEN 2 AND 7"
    shop.model("a", changed, more="grain id")
    shop.model("new", "SELECT 1 AS v")
    shop.plan(3, "dev")
    shop.sql(
        "CREATE TABLE raw.l AS FROM (VALUES (1, 0.1::DOUBLE, '1'), (NULL, 0.2, 'x')) AS t(K, f, s);"
        "CREATE TABLE raw.r AS FROM (VALUES (1, 0.1001::DOUBLE, 1), (NULL, 0.2, 2)) AS t(k, f, s);"
        "CREATE TABLE raw.twice AS FROM raw.l UNION ALL FROM raw.l"
    )
    return shop


def test_a_model_is_compared_by_its_grain(shop):
    assert shop.run("table_diff prod:dev s.a --show-sample --limit 1").splitlines() == [
        "s.a",
        "  + come INTEGER",
        "  - gone",
        "  ~ v INTEGER -> BIGINT",
        "  rows: 5 in prod, 6 in dev",
        "  3 identical, 1 differ by (id), 1 only in prod, 2 only in dev",
        "  v: 75% match",
        "  day: 100% match",
        *("", "Only in the source:", "id  v  day         gone", "1   1  2024-01-01  x"),
        *("", "Only in the target:", "id  v  day         come", "6   6  2024-01-06  1"),
        *("", "Differing:", "id  v (source)  v (target)", "3   3           NULL", ""),
    ]


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ("prod:dev -m '*'", ["s.new: only dev has it", "s.same: both show the same table", "0 identical, 1 only in"]),
        ("prod:dev a -s v --where 'id > 1'", ["4 identical, 0 differ by (id), 0 only in prod"]),
        ("raw.l:raw.r -o k", ["1 identical, 1 differ", "f: 100% match", "s: 50% match"]),
        ("raw.l:raw.r -o k --decimals 4", ["f: 50% match"]),
        ("raw.l:raw.twice -o k --show-sample", ["(k) is not unique", "2 identical, 0 only in raw.l, 2 only in raw.t"]),
    ],
)
def test_comparisons(shop, arguments, expected):
    shop.run(f"table_diff {arguments}", mentions=expected)


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ("prod", "two sides"),
        ("prod:qa", "qa has not been planned"),
        ("prod:dev s.totl", "Did you mean 's.total'"),
        ("prod:dev -m 'x*'", "no model"),
        ("raw.l:raw.none -o k", "does not exist"),
        ("raw.l:raw.r -o kk", "Did you mean 'k'"),
        ("raw.l:raw.r --where 'k >'", "syntax error"),
    ],
)
def test_mistakes(shop, arguments, expected):
    shop.run(f"table_diff {arguments}", ok=False, mentions=[expected])
