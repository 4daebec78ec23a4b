"""A loader empties a source before it fills it again, and some command comes in between."""

from contextlib import contextmanager

import pytest

from tests.engine.harness import IN_BATCH, Shop, by_time

KEYED = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"
TOTALS = (
    "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, "
    "when_matched (WHEN MATCHED THEN UPDATE SET target.v = target.v + source.v))"
)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@contextmanager
def truncated(shop):
    shop.sql("CREATE OR REPLACE TABLE raw.saved AS FROM raw.events; TRUNCATE raw.events")
    yield
    shop.sql("INSERT INTO raw.events FROM raw.saved")


def _write(shop, kind, parent_kind, factor):
    """The edit is in the parent, if there is one."""
    value = f"v * {factor}"
    if parent_kind:
        shop.model("parent", f"SELECT id, day, {value} AS v FROM raw.events", parent_kind)
    source, value = ("s.parent", "v") if parent_kind else ("raw.events", value)
    shop.model("a", f"SELECT id, day, {value} AS v FROM {source} WHERE {IN_BATCH}", kind)


@pytest.mark.parametrize("parent_kind", ["", "VIEW", "FULL"])
@pytest.mark.parametrize("kind", [by_time(), KEYED, TOTALS])
def test_a_preview_of_the_empty_source_is_built_again_before_it_is_published(shop, kind, parent_kind):
    _write(shop, kind, parent_kind, 1)
    shop.plan(4)
    _write(shop, kind, parent_kind, 2)
    with truncated(shop):
        shop.plan(4, "dev")
    shop.plan(4, ok=False, mentions=["try again"])
    assert shop.values("s.a") == [1, 2, 3]
    shop.plan(4)
    assert shop.values("s.a") == [2, 4, 6]


@pytest.mark.parametrize("parent_kind", ["", "FULL"])
@pytest.mark.parametrize("kind", [by_time(), KEYED, TOTALS])
def test_a_held_deploy_is_right_once_the_rows_are_back(shop, kind, parent_kind):
    _write(shop, kind, parent_kind, 1)
    shop.plan(4)
    _write(shop, kind, parent_kind, 2)
    with truncated(shop):
        shop.plan(5, ok=False, mentions=["source_expired"])
    shop.plan(5)
    assert shop.values("s.a") == [2, 4, 6, 8]


def test_a_reader_is_not_rebuilt_from_a_whole_table_that_was_caught_empty(shop):
    shop.model("whole", "FROM raw.events")
    shop.daily("a", source="s.whole")
    shop.plan(4)
    with truncated(shop):
        shop.load(5)
    shop.daily("a", "v * 2", source="s.whole")
    shop.plan(5, ok=False, mentions=["FULL model"])
    shop.load(6)
    shop.plan(6)
    assert shop.values("s.a") == [2, 4, 6, 8, 10]


@pytest.mark.parametrize("source", ["raw.events", "s.whole"])
def test_a_lookback_keeps_its_rows_until_the_source_is_back(shop, source):
    shop.model("whole", "FROM raw.events")
    shop.daily("a", source=source, options="lookback 2")
    shop.plan(5)
    with truncated(shop):
        shop.load(6, ok=False, mentions=["source_expired"])
    assert shop.values("s.a") == [1, 2, 3, 4]
    shop.load(7)
    assert shop.values("s.a") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("decision, kept", [("withdraw", [1, 2, 3, 4]), ("accept", [1, 2])])
def test_a_lookback_goes_on_once_a_person_has_decided(shop, decision, kept):
    shop.daily("a", options="lookback 2")
    shop.daily("b", source="s.a")
    shop.plan(5)
    shop.sql("DELETE FROM raw.events WHERE id < 5")
    shop.load(6, ok=False, mentions=["source_expired"])
    shop.run(f"{decision} s.a")
    shop.load(6)
    shop.load(7)
    assert shop.values("s.b") == [*kept, 5, 6]


def test_a_lookback_takes_in_the_deletion_of_a_whole_day(shop):
    shop.daily("a", options="lookback 2")
    shop.plan(5)
    shop.sql("DELETE FROM raw.events WHERE id = 3")
    shop.load(6)
    assert shop.values("s.a") == [1, 2, 4, 5]


def test_naming_a_keyed_model_does_not_empty_it(shop):
    shop.model("a", "FROM raw.events WHERE id < 4", KEYED)
    shop.plan(4)
    with truncated(shop):
        shop.plan(4, "--restate-model s.a", ok=False, mentions=["source_expired"])
    assert shop.values("s.a") == [1, 2, 3]
