"""Edits under which a table is kept, taken up again, or must not be."""

import pytest

from tests.engine.harness import IN_BATCH, Shop, by_time, date

KEYED = "INCREMENTAL_BY_UNIQUE_KEY (unique_key ({}), forward_only true)"
HISTORY = "SCD_TYPE_2_BY_COLUMN (unique_key ({}), columns [v])"
PARTITIONED = "INCREMENTAL_BY_PARTITION, partitioned_by ({})"
BY_TIME = "INCREMENTAL_BY_TIME_RANGE (time_column {}, forward_only true)"
ROWS = f"SELECT id, day, day + 0 AS other, v FROM raw.events WHERE {IN_BATCH}"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.mark.parametrize(
    "kind, before, after",
    [
        (KEYED, "id, day", "id"),
        (KEYED, "id", "v"),
        (HISTORY, "id, day", "id"),
        (PARTITIONED, "id, day", "id"),
        (BY_TIME, "day", "other"),
    ],
)
def test_another_way_to_find_stored_rows_is_destructive(shop, kind, before, after):
    shop.model("a", ROWS, kind.format(before))
    shop.plan(4)
    shop.model("a", ROWS, kind.format(after))
    shop.plan(4, ok=False, mentions=["keeps its table", "--allow-destructive-model s.a"])
    shop.plan(4, "--allow-destructive-model s.a")
    assert shop.values("s.a") == [1, 2, 3]


@pytest.mark.parametrize("kind", [KEYED, HISTORY, PARTITIONED])
def test_a_key_may_be_respelt_or_gain_a_stored_column_but_not_a_new_one(shop, kind):
    for key in ("id", '"id"', "day, id", "ID, day"):
        shop.model("a", ROWS, kind.format(key))
        shop.plan(4)
    shop.model("a", ROWS.replace("id,", "id, 'eu' AS region,"), kind.format("id, day, region"))
    shop.plan(4, ok=False, mentions=["keeps its table"])
    assert shop.values("s.a") == [1, 2, 3]


def _hours_become_days(shop, kind):
    shop.sql(
        "CREATE TABLE raw.visits AS SELECT day + INTERVAL (h) HOUR AS t FROM raw.events, (VALUES (5), (17)) AS v(h)"
    )
    query = "SELECT DATE_TRUNC('{}', t) AS t, COUNT(*) AS v FROM raw.visits "
    query += "WHERE t BETWEEN @start_dt AND @end_dt GROUP BY 1"
    shop.model("a", query.format("hour"), kind.format("t"), "cron '@hourly'")
    shop.run(f"plan --auto-apply --execution-time '{date(2)} 08:00'")
    shop.model("a", query.format("day"), kind.format("t"))
    return f"plan --auto-apply --execution-time '{date(2)} 08:30'"


def test_a_time_range_loads_whole_the_interval_in_which_its_unit_grew(shop):
    shop.run(_hours_become_days(shop, BY_TIME))
    shop.load(4)
    assert shop.values("s.a") == [1, 1, 2, 2]


def test_a_partitioned_model_cannot_change_its_unit_in_mid_interval(shop):
    shop.run(_hours_become_days(shop, PARTITIONED), ok=False, mentions=["in the middle of"])


@pytest.mark.parametrize(
    "asks", ["@this_env", "@'@{this_env}'", "@IF(@runtime_stage = 'evaluating', @this_env, 'prod')"]
)
def test_prod_does_not_reuse_what_was_computed_for_dev(shop, asks):
    shop.model("sample", "FROM raw.events", "VIEW")
    shop.daily("a", source="s.sample")
    shop.plan(5)
    shop.model("sample", f"FROM raw.events WHERE {asks} = 'prod' OR id % 2 = 0", "VIEW")
    shop.plan(5, "dev")
    shop.plan(5)
    assert (shop.values("s.a"), shop.values("s__dev.a")) == ([1, 2, 3, 4], [2, 4])


@pytest.mark.parametrize("named", ["raw.events", "s.a"])
@pytest.mark.parametrize("first, second", [("VIEW", by_time()), (by_time(), "VIEW"), ("FULL", "VIEW")])
def test_a_rollback_to_another_kind_is_up_to_date_and_keeps_a_restatement(shop, first, second, named):
    shop.daily("b", source="s.a")
    shop.daily("c", source="s.b")
    for kind in (first, second):
        shop.model("a", "FROM raw.events", kind)
        shop.plan(3)
    shop.load(5)
    shop.sql("UPDATE raw.events SET v = 10 WHERE id = 1")
    shop.plan(5, f"--restate-model {named} --start {date(1)} --end {date(1)}")
    shop.run(f"rollback --auto-apply --execution-time {date(5)}")
    assert shop.values("s.c") == [2, 3, 4, 10]


def test_a_new_staging_model_from_dev_takes_in_a_restatement_of_prod(shop):
    shop.daily("a")
    shop.plan(4)
    shop.daily("staged")
    shop.daily("a", source="s.staged")
    shop.plan(4, "dev")
    shop.sql("UPDATE raw.events SET v = 10 WHERE id = 1")
    shop.plan(4, f"--restate-model s.a --start {date(1)} --end {date(1)}")
    shop.plan(4)
    assert shop.values("s.a") == [2, 3, 10]


@pytest.mark.parametrize("bound", [f"end '{date(2)}'", f"start '{date(3)}'"])
def test_intervals_that_a_bound_had_left_out_pass_through_a_whole_table(shop, bound):
    shop.daily("a", more=bound)
    shop.model("whole", "FROM s.a")
    shop.daily("b", source="s.whole")
    shop.plan(5)
    shop.daily("a")
    shop.plan(5)
    shop.load(6)
    assert shop.values("s.b") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("first", ["@IF(@runtime_stage = 'evaluating', @start_date - 2, @start_date)", "@first_day()"])
def test_a_window_that_is_wider_in_a_running_batch_is_followed(shop, first):
    macro = "return f\"DATE '{evaluator.locals['start_ds']}' - {2 * (evaluator.runtime_stage == 'evaluating')}\""
    shop.write({"macros/m.py": f"from sqlmesh import macro\n@macro()\ndef first_day(evaluator): {macro}"})
    shop.daily("a")
    query = f"SELECT @start_date AS day, SUM(v) AS v FROM s.a WHERE day BETWEEN {first} AND @end_date"
    shop.model("b", query, by_time("batch_size 1"))
    shop.plan(5)
    shop.sql("UPDATE raw.events SET v = 100 WHERE id = 1")
    shop.plan(5, f"--restate-model s.a --start {date(1)} --end {date(1)}")
    assert shop.values("s.b") == [9, 100, 102, 105]


@pytest.mark.parametrize("spelling, cron", [("%d/%m/%Y", "@hourly"), ("%m/%d/%Y", "@hourly"), ("%m/%Y", "@daily")])
def test_an_audit_sees_a_batch_that_is_shorter_than_its_text_column_can_tell(shop, spelling, cron):
    query = (
        f"SELECT STRFTIME(day, '{spelling}') AS c, v FROM raw.events "
        "WHERE day + INTERVAL 17 HOUR BETWEEN @start_dt AND @end_dt"
    )
    kind = f"INCREMENTAL_BY_TIME_RANGE (time_column (c, '{spelling}'))"
    shop.model("a", query, kind, f"cron '{cron}', audits (not_null(columns := (v)))")
    shop.run(f"plan --auto-apply --execution-time '{date(3)} 08:00'")
    shop.sql("UPDATE raw.events SET v = NULL WHERE id = 3")
    shop.load(4, ok=False, mentions=["not_null"])
    assert shop.values("s.a") == [1, 2]


@pytest.mark.parametrize(
    "kind",
    [
        "SCD_TYPE_2_BY_TIME (unique_key id, updated_at_as_valid_from true, invalidate_hard_deletes true)",
        "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v], updated_at_name updated_at, invalidate_hard_deletes true)",
    ],
)
def test_history_has_sound_times_when_the_source_has_none_or_is_ahead(shop, kind):
    shop.sql(f"CREATE TABLE raw.c AS FROM (VALUES (1, 1, NULL), (2, 2, TIMESTAMP '{date(9)}')) AS t(id, v, updated_at)")
    shop.model("a", "FROM raw.c", kind)
    shop.plan(2)
    shop.sql("DELETE FROM raw.c")
    shop.load(3)
    assert shop.values("s.a", "valid_from <= valid_to") == [True, True]


def test_a_restatement_that_builds_nothing_still_marks_an_earlier_table(shop):
    for kind in (by_time(), "VIEW"):
        shop.model("a", "FROM raw.events", kind)
        shop.plan(3)
    shop.sql("UPDATE raw.events SET v = 10 WHERE id = 1")
    shop.plan(3, f"--restate-model raw.events --start {date(1)} --end {date(1)}")
    shop.run(f"rollback --auto-apply --execution-time {date(3)}")
    assert shop.values("s.a") == [2, 10]


def test_a_view_in_dev_becomes_a_table_while_prod_is_behind(shop):
    shop.daily("a")
    shop.plan(3)
    for kind in ("VIEW", by_time()):
        shop.model("b", "FROM s.a", kind)
        shop.plan(6, "dev")
    assert shop.values("s__dev.b") == [1, 2]
