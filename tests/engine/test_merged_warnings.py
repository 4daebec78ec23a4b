"""A warning's interval, count, SQL and sample agree when an audit fails in several spans."""

from tests.engine.harness import Shop, days

SMALL = "audits (accepted_range(column := v, max_v := 100, blocking := false))"


def warnings_of(shop, more, bad):
    """Loads days 1 to 3 of a change in dev, and returns the failures of the run that adds day 4 and publishes it."""
    shop.sql(f"UPDATE raw.events SET v = 60 WHERE id IN {bad}")
    shop.daily("a", more=more)
    shop.plan(4)
    shop.daily("a", "v * 2", more=more)
    shop.plan(4, "dev")
    return shop.dag(5).failures


def test_one_query_finds_the_rows_of_all_spans(tmp_path):
    shop = Shop(tmp_path, "alerts: {include_rows: true}")
    [warning] = warnings_of(shop, SMALL, (1, 4))
    assert (warning.span, warning.rows) == (days(1, 4), 2)
    assert sorted(row["id"] for row in warning.sample) == ["1", "4"]
    assert shop.values(f"({warning.sql})", "id") == [1, 4]


def test_spans_are_reported_apart_if_one_query_would_find_other_rows(shop):
    warnings = warnings_of(shop, "audits (number_of_rows(threshold := 3, blocking := false))", (1, 4))
    assert [(warning.span, warning.rows) for warning in warnings] == [(days(1, 3), 1), (days(4), 1)]
    assert [len(shop.values(f"({warning.sql})", "1")) for warning in warnings] == [1, 1]
