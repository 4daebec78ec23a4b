"""Withheld changes, cleared runs, split DAGs and reverts, in the orders in which they meet."""

import pytest

from airflow_provider_mesh.core.reports.completeness import why_incomplete
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from tests.engine.harness import IN_BATCH, Shop, at, by_time, date, days

POSITIVE = "audits (accepted_range(column := v, min_v := 0))"
NEVER = "audits (accepted_range(column := v, min_v := 1000000))"
APPEND = "INCREMENTAL_UNMANAGED"
SUM = "WHEN MATCHED THEN UPDATE SET target.v = target.v + source.v"
TOTAL = f"INCREMENTAL_BY_UNIQUE_KEY (unique_key k, when_matched ({SUM}))"
EVENTS = f"SELECT id, day, v FROM raw.events WHERE {IN_BATCH}"


def total(shop, source="raw.events", kind=TOTAL, more=""):
    shop.model("total", f"SELECT 1 AS k, SUM(v)::INT AS v FROM {source} WHERE {IN_BATCH}", kind, more)


def test_withheld_hourly_cron_does_not_append_a_day_twice(shop):
    shop.model("log", EVENTS, APPEND)
    shop.dag(3)
    shop.model("log", EVENTS, APPEND, f"cron '@hourly', {NEVER}")
    assert shop.dag(3.5).withheld == {"s.log"}
    shop.model("log", EVENTS, APPEND)
    assert shop.dag(4).ok
    assert shop.values("s.log") == [1, 2, 3]


def test_withheld_later_start_does_not_skip_days_of_a_total(shop):
    total(shop)
    shop.dag(3)
    total(shop, more=f"start '2024-01-05', {NEVER}")
    for day in (4, 5, 6):
        assert shop.dag(day).withheld == {"s.total"}
    total(shop)
    assert shop.dag(7).ok
    assert shop.values("s.total") == [21]


def test_withheld_earlier_start_adds_no_rows_to_prod(shop):
    shop.daily("a", more="start '2024-01-03'")
    shop.dag(5)
    shop.daily("a", "v * 10", more=f"start '2024-01-01', {NEVER}")
    assert shop.dag(6).withheld == {"s.a"}
    assert shop.values("s.a") == [3, 4, 5]


def test_withheld_end_does_not_stop_prod(shop):
    shop.daily("a")
    shop.dag(3)
    shop.daily("a", more=f"end '2024-01-02', {NEVER}")
    assert shop.dag(5).withheld == {"s.a"}
    assert shop.values("s.a") == [1, 2, 3, 4]


def test_withheld_auto_restatement_leaves_prods_rows(shop):
    shop.daily("a")
    shop.dag(4)
    shop.sql("UPDATE raw.events SET v = 100 WHERE id = 1")
    shop.daily("a", options="auto_restatement_cron '@daily'", more=NEVER)
    assert shop.dag(5).withheld == {"s.a"}
    assert shop.values("s.a") == [1, 2, 3, 4]


def test_split_dags_publish_a_change_to_a_model_with_a_lookback(shop):
    options = "lookback 1"

    def both(day):
        shop.dag(day, dag_id="up", select=["s.a"])
        shop.dag(day, dag_id="down", select=["s.b"])

    shop.daily("a", options=options)
    shop.daily("b", source="s.a")
    both(3)
    shop.daily("a", "v * 10", options=options)
    for day in (4, 5, 6, 7):
        both(day)
    assert shop.values("s.b") == [10, 20, 30, 40, 50, 60]


def test_clearing_an_old_full_task_does_not_book_empty_days(shop):
    shop.daily("a", more="cron '@weekly'")
    shop.model("f", "SELECT * FROM s.a")
    shop.daily("r", source="s.f")
    old = shop.dag(7)
    shop.dag(10)
    assert shop.values("s.r") == [*range(1, 7)]
    old.clear("s.f", now=at(10.2)).execute()
    shop.load(10)
    assert shop.dag(15).ok
    assert shop.values("s.r") == shop.values("s.f")


def test_run_with_start_leaves_no_gap_in_a_total(shop):
    total(shop)
    shop.plan(3)
    shop.load(7, "--start 2024-01-05")
    shop.load(7)
    assert shop.values("s.total") == [21]


def test_clearing_a_run_that_accepted_does_not_accept_a_later_failure(shop):
    shop.daily("a", more=POSITIVE)
    shop.dag(3)
    shop.sql("UPDATE raw.events SET v = -v WHERE id IN (3, 5)")
    shop.dag(4)
    accepting = shop.trigger(4.5, accept=["s.a"])
    assert shop.values("s.a") == [-3, 1, 2]
    shop.dag(5)
    assert not shop.dag(6).ok
    shop.sql("UPDATE raw.events SET v = 3 WHERE id = 3")
    accepting.clear(now=at(6.5)).execute()
    shop.dag(7)
    assert -5 not in shop.values("s.a")


def test_rollback_to_a_forward_only_change_makes_the_reader_follow(shop):
    shop.daily("a")
    shop.daily("b", source="s.a")
    shop.plan(4)
    shop.daily("b", "v + 0", source="s.a")
    shop.plan(4, "--forward-only")
    shop.sql("UPDATE raw.events SET v = 100 WHERE id = 1")
    shop.model("a", f"SELECT id, day, v AS v, 1 AS extra FROM raw.events WHERE {IN_BATCH}", by_time())
    shop.plan(4)
    assert shop.values("s.b") == [2, 3, 100]
    shop.run(f"rollback --auto-apply --execution-time {date(4)}")
    shop.load(5)
    assert shop.values("s.b") == shop.values("s.a")


def test_forward_only_change_of_one_parent_does_not_hide_the_rebuild_of_another(shop):
    shop.daily("a")
    shop.daily("fw", options="forward_only true")
    query = f"SELECT a.id, a.day, a.v FROM s.a AS a JOIN s.fw AS fw ON fw.day = a.day WHERE a.{IN_BATCH}"
    shop.model("b", query, by_time())
    shop.plan(4)
    shop.sql("UPDATE raw.events SET v = 100 WHERE id = 1")
    shop.model("a", f"SELECT id, day, v AS v, 1 AS extra FROM raw.events WHERE {IN_BATCH}", by_time())
    shop.daily("fw", "v + 1", options="forward_only true")
    shop.plan(4)
    shop.load(5)
    assert shop.values("s.b") == shop.values("s.a")


def test_a_rebuilt_reader_is_not_published_empty(shop):
    running = "SELECT @end_date::DATE AS day, SUM(v)::INT * {} AS v FROM s.a WHERE day <= @end_date"
    shop.sql("UPDATE raw.events SET v = -1 WHERE id = 1")
    shop.daily("a", more=f"start '2024-01-03', {POSITIVE}")
    shop.model("r", running.format(1), by_time("batch_size 1"), "start '2024-01-03'")
    shop.plan(6)
    assert shop.values("s.r") == [3, 7, 12]
    shop.daily("a", more=POSITIVE)
    shop.model("r", running.format(10), by_time("batch_size 1"), "start '2024-01-03'")
    shop.plan(6, ok=False)
    assert len(shop.values("s.r")) == 3


def test_a_new_total_waits_for_the_stale_days_of_a_deferred_parent(shop):
    shop.daily("a")
    shop.dag(4)
    shop.sql("UPDATE raw.events SET v = 100 WHERE id = 1")
    shop.daily("a", more=POSITIVE)
    total(shop, "s.a")
    run = shop.trigger(4.5, start="2024-01-01", end="2024-01-01")
    assert run.ok, run.causes
    assert shop.dag(5).ok
    assert shop.values("s.total") == [sum(shop.values("s.a"))]


def test_a_rebuilt_total_over_a_deferred_dimension_is_guarded(shop):
    query = "SELECT 1 AS k, SUM(e.v){} ::INT AS v FROM raw.events AS e JOIN s.dim AS d ON d.id = e.id WHERE " + IN_BATCH
    shop.model("dim", "SELECT n::INT AS id FROM range(100) AS t(n)")
    shop.model("total", query.format(""), TOTAL)
    shop.dag(6)
    assert shop.values("s.total") == [15]
    shop.sql("DELETE FROM raw.events WHERE id <= 4")
    shop.model("dim", "SELECT n::INT AS id FROM range(100) AS t(n)", more="audits (not_null(columns := (id)))")
    shop.model("total", query.format("::BIGINT"), TOTAL)
    run = shop.dag(7)
    assert (run.ok, shop.values("s.total")) == (False, [21])


@pytest.mark.parametrize("log", ["hourly", "to_date"])
def test_a_harmless_change_above_an_append_only_model_passes_its_trial(shop, log):
    shop.daily("a", options="forward_only true")
    if log == "hourly":
        shop.model(
            "log",
            "SELECT id, day, v FROM s.a WHERE day::TIMESTAMP BETWEEN @start_ts AND @end_ts",
            APPEND,
            "cron '@hourly'",
        )
    else:
        shop.model("log", "SELECT id, day, v FROM s.a WHERE day BETWEEN @start_date AND @end_date + 1", APPEND)
    shop.plan(4)
    shop.daily("a", "v + 0", options="forward_only true")
    shop.plan(4, mentions=["To try on copies first: s.a, s.log", "Promoted"])


def assert_total_is_complete(shop):
    shown = shop.run(f"status --execution-time {date(8)}")
    with shop.session() as session:
        why = why_incomplete(ModelGraph.published(session.state, "prod"), "s.total", days(1, 7))
    assert not why and "behind" not in shown, why + "\n" + shown


def test_stale_marks_of_a_model_that_stops_replaying_are_cleared(shop):
    query = f"SELECT id % 2 AS k, MAX(day) AS day, SUM(v)::INT AS v FROM raw.events WHERE {IN_BATCH} GROUP BY 1"
    shop.model("total", query, "INCREMENTAL_BY_UNIQUE_KEY (unique_key k)", POSITIVE)
    shop.model(
        "r", "SELECT @end_date::DATE AS day, SUM(v) AS v FROM s.total WHERE day <= @end_date", by_time("batch_size 1")
    )
    shop.dag(4)
    shop.sql("UPDATE raw.events SET v = -100 WHERE id = 2")
    shop.backfill(4.2, days(2))
    shop.sql("UPDATE raw.events SET v = 2 WHERE id = 2")
    shop.model("total", query, TOTAL, POSITIVE)
    shop.plan(4, "--forward-only")
    shop.load(8)
    assert_total_is_complete(shop)


def test_allowing_one_destructive_model_does_not_remove_another_project(tmp_path):
    shops = []
    for team in "xy":
        (tmp_path / team / "shop").mkdir(parents=True)
        shops.append(shop := Shop(tmp_path / team / "shop"))
        config = (shop.folder / "config.yaml").read_text()
        shop.write({"config.yaml": config.replace("warehouse.duckdb", str(tmp_path / "shared.duckdb"))})
        shop.model(team, "SELECT 1 AS v")
    shops[0].plan(3)
    shops[1].plan(3, ok=False, mentions=["another project"])
    shops[1].plan(3, "--allow-destructive-model s.y", ok=False)


def test_days_that_a_preview_of_a_new_model_loaded_ahead_of_prod_are_not_reused(shop):
    shop.sql("DELETE FROM raw.events WHERE id >= 4")
    shop.daily("a", more="cron '0 6 * * *'")
    shop.plan(4.5)
    shop.daily("new", more="cron '0 6 * * *'")
    shop.run("plan dev --ignore-cron --auto-apply --execution-time '2024-01-05 01:00'")
    shop.sql("INSERT INTO raw.events VALUES (4, '2024-01-04', 4)")
    assert shop.dag(5.5).ok
    assert shop.values("s.new") == shop.values("s.a")


def test_an_append_only_reader_waits_for_the_days_that_it_reads_ahead(shop):
    shop.daily("a")
    query = "SELECT @start_date::DATE AS day, SUM(v) AS v FROM s.a WHERE day BETWEEN @start_date AND @end_date + 1"
    shop.model("log", query, "INCREMENTAL_UNMANAGED (batch_size 1)")
    for day in (2, 3, 4):
        shop.dag(day)
    assert shop.values("s.log")[:2] == [3, 5]


def test_a_total_does_not_take_a_day_whose_grandparent_is_known_stale(shop):
    shop.daily("a")
    shop.daily("b", source="s.a")
    total(shop, "s.b")
    up, down = {"dag_id": "up", "select": ["s.a", "s.b"]}, {"dag_id": "down", "select": ["s.total"]}
    shop.dag(3)
    shop.dag(4, **up)
    shop.sql("UPDATE raw.events SET v = 1000 WHERE id = 3")
    conf = {"start": date(3), "end": date(3), "select": "s.a"}
    backfill = shop.start(4.1, run_type="manual", conf=conf, **up).execute(until="models")
    shop.dag(4.2, **down)
    assert backfill.execute().ok
    shop.dag(4.3, **down)
    assert shop.values("s.total") == [sum(shop.values("s.b"))]


def test_accepting_a_batch_publishes_no_other_change(shop):
    shop.daily("a", more=POSITIVE)
    shop.model("other", "SELECT 1 AS v")
    shop.plan(3)
    shop.sql("UPDATE raw.events SET v = -3 WHERE id = 3")
    shop.model("other", "SELECT 2 AS v")
    shop.plan(4, ok=False)
    shop.run("accept s.a")
    assert (shop.values("s.a"), shop.values("s.other")) == ([-3, 1, 2], [1])


def test_a_held_batch_does_not_stand_in_the_way_of_a_hotfix_elsewhere(shop):
    shop.daily("a", options="lookback 1", more=POSITIVE)
    shop.model("other", "SELECT 1 AS v")
    shop.plan(3)
    shop.sql("UPDATE raw.events SET v = -3 WHERE id = 3")
    shop.load(4, ok=False)
    shop.model("other", "SELECT 2 AS v")
    shop.plan(4, mentions=["s.a is held", "Promoted"])
    shop.load(4, ok=False)


def test_a_failed_change_is_open_until_it_is_reverted(tmp_path):
    shop = Shop(tmp_path, "notification_targets: [{type: console}]")
    shop.daily("a", more=POSITIVE)
    shop.plan(3)
    shop.daily("a", "-v", more=POSITIVE)
    shop.plan(3, ok=False)
    shop.load(4, omits=["recovered"])
    shop.daily("a", more=POSITIVE)
    shop.run("accept s.a", ok=False, mentions=["has changed since"])
    shop.plan(4, mentions=["No changes"])
    shop.run(f"status --execution-time {date(4)}", omits=["held"])
    shop.load(5, mentions=["recovered"])


def test_a_change_that_is_accepted_later_does_not_take_prod_back(shop):
    shop.daily("a", more=POSITIVE)
    shop.plan(3)
    shop.daily("a", "v - 2", more=POSITIVE)
    shop.plan(3, ok=False)
    shop.load(5)
    shop.run("accept s.a", mentions=["Going on with the change to s.a"])
    assert shop.values("s.a") == [-1, 0, 1, 2]


@pytest.mark.parametrize("how", ["cli", "dag"])
def test_a_rebuild_whose_new_rows_fail_in_a_reader_that_is_kept_is_not_published(shop, how):
    shop.daily("a")
    shop.daily("b", source="s.a", more=POSITIVE)
    shop.plan(4)
    shop.sql("UPDATE raw.events SET v = -1 WHERE id = 1")
    shop.daily("a", "7 AS w, v")
    if how == "cli":
        shop.plan(4, ok=False, mentions=["Nothing was promoted"])
    else:
        assert "s.a" in shop.dag(4).withheld
    assert shop.values("s.a") == shop.values("s.b") == [1, 2, 3]
    shop.run("accept s.b")
    assert shop.values("s.a") == shop.values("s.b") == [-1, 2, 3]


def test_an_accepted_row_in_history_does_not_hold_each_later_batch(shop):
    kind = "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v])"
    shop.model("history", "SELECT id, v FROM raw.events WHERE id = 1", kind, POSITIVE)
    shop.plan(3)
    shop.sql("UPDATE raw.events SET v = -1")
    shop.load(4, ok=False)
    shop.run("accept s.history")
    shop.sql("UPDATE raw.events SET v = 5")
    shop.load(5)
    shop.sql("UPDATE raw.events SET v = -1")
    shop.load(6, ok=False)
    assert shop.values("s.history") == [-1, 1, 5]


@pytest.fixture
def joined(shop):
    """A reader of keyed orders, with a source that is joined by key."""
    shop.sql("CREATE TABLE raw.orders AS SELECT id, day, v, day AS updated FROM raw.events")
    keyed = "SELECT id, day, v FROM raw.orders WHERE updated BETWEEN @start_date AND @end_date"
    shop.model("a", keyed, "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)")
    shop.model("b", f"SELECT a.day, a.v FROM s.a AS a JOIN raw.events USING (id) WHERE a.{IN_BATCH}", by_time())
    shop.plan(5)
    return shop


def test_an_update_does_not_empty_a_day_whose_joined_source_has_expired(joined):
    joined.sql(f"DELETE FROM raw.events WHERE id < 3; UPDATE raw.orders SET v = 0, updated = '{date(5)}' WHERE id = 2")
    joined.load(6, ok=False, mentions=[f"would empty {date(2)}"])
    assert joined.values("s.b") == [1, 2, 3, 4]


def test_an_update_may_empty_a_day_while_the_joined_source_is_whole(joined):
    joined.sql(f"UPDATE raw.orders SET day = '{date(3)}', updated = '{date(5)}' WHERE id = 2")
    joined.load(6)
    assert joined.rows(f"FROM s.b WHERE day = '{date(2)}'") == []


def test_renaming_a_model_loses_no_history_unasked(shop):
    shop.daily("a")
    shop.daily("b", source="s.a")
    shop.plan(4)
    shop.sql("DELETE FROM raw.events WHERE id = 1")
    shop.delete(["models/a.sql"])
    shop.daily("renamed")
    shop.daily("b", source="s.renamed")
    shop.plan(4, ok=False, mentions=[f"would empty {date(1)}"])
    shop.plan(4, "--forward-only")
    shop.run("janitor --ignore-ttl", mentions=["kept mesh__s.a__"])
    assert shop.values("s.b") == [1, 2, 3]


def test_a_mistyped_year_books_nothing(shop):
    shop.daily("a")
    shop.plan(3)
    shop.run("run --execution-time 2204-01-04", ok=False, mentions=["Check the year"])
    shop.load(4, mentions=[f"built s.a: {date(3)},"])


def test_a_plan_tells_of_a_costly_filter_and_of_a_partial_preview(shop):
    shop.daily("a")
    shop.plan(5)
    shop.daily("a", "v + 0")
    shop.model("b", "SELECT day, LEAD(v) OVER (ORDER BY day) AS v FROM s.a", by_time())
    told = ["s.b redoes all of its intervals whenever s.a changes", "s.b depends on intervals before the window"]
    shop.plan(5, f"dev --start {date(3)}", mentions=told, omits=["s.a depends"])
