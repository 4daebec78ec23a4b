"""Readers of every kind wait for, and follow, parents of every kind."""

import json
import random

import pytest

from airflow_provider_mesh.core.planning import bookkeeping
from tests.engine.harness import IN_BATCH, by_time, date, days

ORDERS = """
    CREATE TABLE raw.orders AS SELECT id, day, v, day AS updated FROM raw.events WHERE id < 9
"""
CHANGED = "updated BETWEEN @start_date AND @end_date"
PARENTS = {
    "keyed": ("INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", f"SELECT id, day, v FROM raw.orders WHERE {CHANGED}"),
    "keyed whole": ("INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", "SELECT id, day, v FROM raw.orders"),
    "partition": ("INCREMENTAL_BY_PARTITION, partitioned_by id", f"SELECT id, day, v FROM raw.orders WHERE {CHANGED}"),
    "append": ("INCREMENTAL_UNMANAGED", f"SELECT id, day, v FROM raw.orders WHERE {CHANGED}"),
    "by arrival": ("INCREMENTAL_BY_TIME_RANGE (time_column updated)", f"FROM raw.orders WHERE {CHANGED}"),
    "scd2": ("SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v, day])", "SELECT id, day, v FROM raw.orders"),
}
PYTHON = """
from sqlmesh import model

@model("s.b", kind=dict(name="INCREMENTAL_BY_TIME_RANGE", time_column="day"), columns={{"day": "date", "v": "int"}})
def execute(context, start, end, **kwargs):
    return context.fetchdf(f"SELECT day, SUM(v) AS v FROM {{context.resolve_table('s.a')}} WHERE {} GROUP BY day")
"""
SIGNAL = """
from sqlmesh import signal

@signal()
def landed(batch, context):
    days = {day for (day,) in context.engine_adapter.fetchall("SELECT day FROM raw.events")}
    return [span for span in batch if span[0].date() in days]
"""


def sums(shop, source="s.a", name="b", more=""):
    shop.model(name, f"SELECT day, SUM(v) AS v FROM {source} WHERE {IN_BATCH} GROUP BY day", by_time(), more)


def agrees(shop, until):
    expected = shop.rows(f"SELECT day, SUM(v) FROM s.a WHERE day < '{date(until)}' GROUP BY day ORDER BY day")
    return shop.rows("SELECT day, v FROM s.b ORDER BY day") == expected


def status(shop, moment):
    return {row["model"]: row for row in json.loads(shop.run(f"status --json --execution-time '{moment}'"))}


@pytest.mark.parametrize("through", ["s.a", "s.shown", "s.inlined"])
@pytest.mark.parametrize("kind, query", PARENTS.values(), ids=PARENTS)
def test_a_changed_row_reaches_its_old_and_its_new_day_and_no_other(shop, kind, query, through):
    shop.sql(ORDERS)
    shop.model("a", query, kind)
    shop.model("shown", "SELECT day AS placed, v FROM s.a", "VIEW")
    shop.model("inlined", "SELECT * FROM s.shown", "EMBEDDED")
    sums(shop, through if through == "s.a" else f"(SELECT placed AS day, v FROM {through})")
    shop.dag(9)
    shop.sql(f"UPDATE raw.orders SET day = '{date(5)}', v = 100, updated = '{date(9)}' WHERE id = 2")
    built = shop.dag(10).built["s.b"]
    assert agrees(shop, 10)
    keeps_the_old_row = "UNMANAGED" in kind or "TIME_RANGE" in kind
    assert built == [*([] if keeps_the_old_row else [days(2)]), days(5), days(9)]


@pytest.mark.parametrize(
    "where, redone",
    [("day BETWEEN '{start}' AND '{end}'", [days(3, 8)]), ("TRUE", [days(1, 8)])],
    ids=["filtered in SQL", "unfiltered"],
)
def test_a_python_reader_follows_an_upsert(shop, where, redone):
    shop.sql(ORDERS)
    shop.model("a", *reversed(PARENTS["keyed"]))
    shop.write({"models/b.py": PYTHON.format(where)})
    shop.dag(8)
    shop.sql(f"UPDATE raw.orders SET v = 100, updated = '{date(8)}' WHERE id = 3")
    assert shop.dag(9).built["s.b"] == redone
    assert agrees(shop, 9)


def test_a_python_reader_is_rebuilt_when_its_parent_gains_a_column(shop):
    shop.daily("a")
    shop.write({"models/b.py": PYTHON.format("TRUE")})
    shop.plan(3)
    shop.daily("a", "7 AS w, v")
    shop.plan(3, mentions=["s.b (breaking)", "built s.b"])


def test_a_window_that_reaches_back_redoes_the_days_that_read_the_row(shop):
    shop.daily("a")
    window = "SUM(v) OVER (ORDER BY day RANGE INTERVAL 2 DAYS PRECEDING)"
    shop.model("b", f"SELECT day, {window} AS v FROM s.a WHERE day BETWEEN @start_date - 2 AND @end_date", by_time())
    shop.dag(9)
    shop.sql("UPDATE raw.events SET v = 103 WHERE id = 3")
    assert shop.trigger(9, start=date(3), end=date(3), select="s.a").built["s.b"] == [days(3, 5)]
    assert shop.rows("FROM s.b ORDER BY day") == shop.rows(f"SELECT day, {window} FROM s.a ORDER BY day")


def test_a_filter_that_cannot_be_followed_reads_everything(shop):
    shop.daily("a")
    shop.model("b", "SELECT day, LEAD(v) OVER (ORDER BY day) AS v FROM s.a", by_time())
    shop.dag(3)
    shop.dag(4)
    assert shop.values("s.b") == [2, 3, None]


def test_a_snapshot_keeps_what_it_saw(shop):
    shop.sql(ORDERS)
    shop.model("a", *reversed(PARENTS["keyed"]))
    shop.model("b", "SELECT @start_date AS day, SUM(v) AS v FROM s.a", by_time("batch_size 1"))
    shop.dag(2)
    shop.sql(f"UPDATE raw.orders SET v = 100, updated = '{date(2)}' WHERE id = 1")
    shop.dag(3)
    assert shop.values("s.b") == [1, 102]


@pytest.mark.parametrize("kind", ["FULL", PARENTS["keyed whole"][0]])
def test_a_reader_waits_until_a_whole_table_is_refreshed_past_its_interval(shop, kind):
    shop.sql("DELETE FROM raw.events WHERE id > 1")
    shop.model("a", "FROM raw.events", kind, "cron '0 6 * * *'")
    sums(shop)
    shop.dag(2.25)
    shop.sql(f"INSERT INTO raw.events VALUES (2, '{date(2)}', 2)")
    assert f"s.b waits for s.a, to load {date(2)}" in shop.dag(3).log
    assert status(shop, date(3))["s.b"]["waits_for"] == f"s.a, to load {date(2)}"
    shop.dag(3.25)
    assert shop.values("s.b") == [1, 2]


def test_a_whole_table_is_only_as_complete_as_what_it_read(shop):
    shop.daily("facts", more="cron '0 6 * * *'")
    shop.model("labels", f"SELECT id FROM raw.events WHERE {IN_BATCH}", PARENTS["keyed"][0], "cron '@monthly'")
    shop.model("a", "SELECT day, v FROM s.facts LEFT JOIN s.labels USING (id)", more="cron '@hourly'")
    sums(shop)
    shop.dag(33.25)
    shop.dag(34)
    assert shop.values("s.b")[-1] == 32
    shop.dag(34.25)
    assert shop.values("s.b")[-1] == 33


@pytest.mark.parametrize("kind", ["FULL", PARENTS["keyed"][0], PARENTS["scd2"][0]])
def test_a_weekly_dimension_holds_nobody_up(shop, kind):
    shop.daily("facts")
    shop.model("labels", "SELECT id, day AS since, day, v FROM raw.events", kind, "cron '@weekly'")
    valid = "AND f.day >= l.valid_from AND (f.day < l.valid_to OR l.valid_to IS NULL)" if "SCD" in kind else ""
    query = f"SELECT f.day, l.v FROM s.facts AS f JOIN s.labels AS l ON l.id = f.id {valid} WHERE f.{IN_BATCH}"
    shop.model("b", query, by_time())
    shop.dag(8)
    shop.sql("UPDATE raw.events SET v = 0 WHERE id = 1")
    shop.dag(10)
    assert shop.values("s.b") == [*range(1, 10)]
    assert shop.dag(14).built["s.b"] == [days(10, 13)]


def test_a_whole_table_is_pending_once_a_parent_has_new_rows(shop):
    shop.daily("a", more="cron '0 6 * * *'")
    shop.model("total", "SELECT SUM(v) AS v FROM s.a")
    shop.dag(3)
    assert status(shop, date(3))["s.total"]["state"] == "complete"
    shop.dag(3.25)
    assert status(shop, f"{date(3)} 06:00")["s.total"]["state"] == "pending"


@pytest.mark.parametrize("how", ["cli", "dag"])
def test_a_reader_that_keeps_its_table_follows_what_a_rebuild_changed(shop, how):
    shop.daily("a")
    sums(shop)
    shop.dag(6)
    shop.sql("UPDATE raw.events SET v = 20 WHERE id = 2")
    shop.daily("a", "7 AS w, v")
    if how == "dag":
        assert shop.dag(6).built["s.b"] == [days(2)]
    else:
        shop.plan(6, mentions=[f"built s.b: {date(2)},"])
    assert agrees(shop, 6)
    shop.run("rollback --auto-apply")
    assert shop.values("s.a")[1] == 2
    assert agrees(shop, 6)


ONCE = {
    "merge": (
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key k, lookback 1, "
        "when_matched (WHEN MATCHED THEN UPDATE SET target.v = target.v + source.v))",
        f"SELECT 1 AS k, SUM(v)::INT AS v FROM s.a WHERE {IN_BATCH}",
    ),
    "reads itself": (
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key k), columns (k INT, v INT)",
        f"SELECT 1 AS k, SUM(v) + COALESCE((SELECT v FROM s.b), 0) AS v FROM s.a WHERE {IN_BATCH}",
    ),
    "append": ("INCREMENTAL_UNMANAGED", f"SELECT v FROM s.a WHERE {IN_BATCH}"),
}


@pytest.mark.parametrize("kind, query", ONCE.values(), ids=ONCE)
def test_a_model_that_builds_on_its_rows_takes_each_interval_once(shop, kind, query):
    shop.daily("a", options="lookback 1")
    shop.model("b", query, kind, "allow_partials true, cron '@hourly', interval_unit 'day'")
    shop.dag(3)
    run = shop.dag(4)
    run.clear().execute()
    shop.dag(4.5)
    shop.trigger(4.6)
    shop.backfill(4.7, days(1, 3))
    shop.dag(5)
    assert shop.values("s.b", "SUM(v)") == [1 + 2 + 3 + 4]


@pytest.mark.parametrize("kind, query", ONCE.values(), ids=ONCE)
def test_its_start_cannot_move_before_what_it_has_loaded(shop, kind, query):
    shop.daily("a")
    shop.model("b", query, kind, f"start '{date(2)}'")
    shop.plan(4)
    shop.model("b", query, kind, f"start '{date(1)}'")
    shop.plan(4, ok=False, mentions=[f"cannot load {date(1)}", "Keep its start"])
    shop.load(5)
    assert shop.values("s.b", "SUM(v)") == [2 + 3 + 4]


def test_a_merge_that_only_chooses_follows_late_rows(shop):
    shop.daily("a", options="lookback 1")
    kind = ONCE["merge"][0].replace("target.v + source.v", "GREATEST(target.v, source.v)")
    shop.model("b", f"SELECT 1 AS k, MAX(v) AS v FROM s.a WHERE {IN_BATCH}", kind)
    shop.dag(3)
    shop.sql("UPDATE raw.events SET v = 50 WHERE id = 2")
    shop.dag(4)
    assert shop.values("s.b") == [50]


def test_a_keyed_reader_has_the_intervals_of_an_embedded_model(shop):
    shop.daily("a")
    shop.model("batch", f"SELECT v FROM s.a WHERE {IN_BATCH}", "EMBEDDED")
    shop.model("b", "FROM s.batch", "INCREMENTAL_UNMANAGED")
    assert shop.dag(3).built["s.b"] == [days(1, 2)]
    assert status(shop, date(5))["s.b"]["gaps"] == [list(days(3, 4))]


def test_a_model_says_which_signal_it_waits_for(shop):
    shop.write({"signals/s.py": SIGNAL})
    shop.daily("a", more="signals (landed())")
    sums(shop)
    shop.plan(3)
    shop.sql("DELETE FROM raw.events WHERE id = 3")
    told = [f"s.a waits for the signal landed, to load {date(3)}", f"s.b waits for s.a, to load {date(3)}"]
    shop.load(5, mentions=[*told, "2 waiting"])
    shop.run(f"status --execution-time {date(5)}", mentions=told)
    assert all(line in shop.dag(5).log for line in told)
    shop.sql(f"INSERT INTO raw.events VALUES (3, '{date(3)}', 3)")
    shop.load(5, omits=["wait"])
    assert agrees(shop, 5)


def test_planning_a_tick_books_each_model_once_however_many_gaps_it_has(shop, monkeypatch):
    shop.write({"signals/s.py": SIGNAL})
    shop.sql("DELETE FROM raw.events WHERE id % 2 = 0")
    shop.daily("a", more="signals (landed())")
    sums(shop)
    shop.plan(20)
    booked, record = [], bookkeeping.record
    monkeypatch.setattr(
        bookkeeping, "record", lambda graph, name, *rest: booked.append(name) or record(graph, name, *rest)
    )
    shop.load(20)
    assert booked == ["s.a", "s.b"]


@pytest.mark.parametrize(
    "column, value, says",
    [
        ("day", "strftime(day, '%Y%m%d')", "not in the format '%Y-%m-%d'"),
        ("(day, '%s')", "epoch_ms(day)", "not in the format '%s'"),
        ("day", "day - 365", "the latest day is 2023-01-02"),
        ("day", "NULL::DATE", "day is NULL"),
    ],
)
def test_a_batch_whose_rows_all_miss_it_is_an_error(shop, column, value, says):
    query = f"SELECT {value} AS day FROM raw.events AS e WHERE e.{IN_BATCH}"
    shop.model("a", query, f"INCREMENTAL_BY_TIME_RANGE (time_column {column})")
    shop.plan(3, ok=False, mentions=["models/a.sql", "gave 2 rows", says])


@pytest.mark.parametrize("where", ["TRUE", "day BETWEEN @start_date - 2 AND @end_date"])
def test_an_empty_day_is_no_error(shop, where):
    shop.sql("DELETE FROM raw.events WHERE id IN (1, 3)")
    shop.model("a", f"SELECT day, v FROM raw.events WHERE {where}", by_time("batch_size 1"))
    shop.plan(5)
    assert shop.values("s.a") == [2, 4]


def test_cron_tz_delays_no_month_and_skips_no_tick(shop):
    shop.daily("a", more="cron '@monthly', cron_tz 'Europe/Berlin'")
    shop.model("b", "SELECT @execution_ts AS v", more="cron_tz 'Europe/London'")
    shop.plan(32)
    assert shop.values("s.a")[-1] == 31
    for moment in ("2024-03-31 00:00:00", "2024-03-31 23:00:00", "2024-04-01 23:00:00"):
        shop.run(f"run --execution-time '{moment}'")
        assert shop.values("s.b") == [moment]


@pytest.mark.parametrize("seed", range(3))
def test_random_upserts_reach_a_reader_by_a_text_or_number_column(shop, seed):
    draw = random.Random(seed)
    spelling, start, end = [
        ("strftime(day, '%Y-%m-%d')", "@start_ds", "@end_ds"),
        ("epoch_ms(day + INTERVAL 90 MINUTE)", "@start_millis", "@end_millis"),
        ("(day + INTERVAL 23 HOUR)::TIMESTAMPTZ", "@start_dt", "@end_dt"),
    ][seed]
    shop.sql(ORDERS)
    shop.model("a", f"SELECT id, day, {spelling} AS at_, v FROM raw.orders WHERE {CHANGED}", PARENTS["keyed"][0])
    shop.model("b", f"SELECT day, SUM(v) AS v FROM s.a WHERE at_ BETWEEN {start} AND {end} GROUP BY day", by_time())
    shop.plan(9)
    for today in range(9, 13):
        moved = f"day = '{date(draw.randrange(1, today))}', v = {draw.randrange(99)}, updated = '{date(today)}'"
        shop.sql(f"UPDATE raw.orders SET {moved} WHERE id = {draw.randrange(1, 9)}")
        shop.load(today + 1, omits=[f"built s.b: {date(1)} to {date(today)}"])
        assert agrees(shop, today + 1)


@pytest.mark.parametrize("kind", [by_time("forward_only true"), "INCREMENTAL_BY_PARTITION, partitioned_by day"])
@pytest.mark.parametrize("is_rollback", [True, False])
def test_a_forward_only_reader_redoes_what_it_took_from_a_change_that_is_undone(shop, kind, is_rollback):
    shop.daily("a", "1", options="lookback 1")
    shop.model("b", f"SELECT day, v FROM s.a WHERE {IN_BATCH}", kind)
    shop.plan(4)
    shop.daily("a", "100", options="lookback 1")
    shop.plan(4)
    shop.load(6)
    assert shop.values("s.b") == [1, 1, 100, 100, 100]
    if is_rollback:
        shop.run(f"rollback --auto-apply --execution-time {date(6)}")
    else:
        shop.daily("a", "1", options="lookback 1")
        shop.plan(6)
    assert shop.values("s.b") == [1] * 5


@pytest.mark.parametrize(
    "query",
    [
        f"CREATE TEMP TABLE t AS SELECT day, v FROM s.z WHERE {IN_BATCH}; SELECT day, v FROM t; DROP TABLE t",
        f"SELECT day, 0 AS v FROM raw.events WHERE {IN_BATCH}; "
        f"UPDATE @this_model AS own SET v = z.v FROM (FROM s.z WHERE {IN_BATCH}) AS z WHERE z.day = own.day",
    ],
    ids=["before", "after"],
)
def test_a_model_that_only_a_statement_reads_is_a_parent(shop, query):
    shop.daily("z", "7")
    shop.model("a", query, by_time())
    shop.plan(3)
    shop.load(5, "--threads 1")
    assert shop.values("s.a") == [7] * 4
    shop.daily("z", "8")
    shop.plan(5)
    assert shop.values("s.a") == [8] * 4


def test_a_statement_may_read_a_model_downstream(shop):
    shop.daily("a")
    shop.daily("b", source="s.a")
    shop.plan(3)
    shop.model("a", f"CREATE TEMP TABLE t AS FROM s.b; SELECT day, v FROM raw.events WHERE {IN_BATCH}", by_time())
    assert "s.a <- raw.events\n" in shop.run("dag") + "\n"
