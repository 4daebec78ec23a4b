"""Previews, promotion, rollback, the janitor, and sharing a warehouse."""

import json
import time

import pytest

from airflow_provider_mesh.core.common.time.spans import DAY
from airflow_provider_mesh.core.execution.janitor import sweep_if_due
from tests.conformance.player import DEFAULT_CONFIG
from tests.engine.harness import IN_BATCH, Shop, by_time, date

SCD2 = "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v])"


@pytest.fixture(scope="module")
def first_live(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("live"))
    shop.daily("a")
    shop.model("total", "SELECT SUM(v) AS v FROM s.a")
    shop.plan(4)
    return shop


@pytest.fixture
def live(first_live, tmp_path):
    return first_live.copy(tmp_path)


def test_a_dry_run_tells_what_would_be_rebuilt_and_writes_nothing(live):
    before = (live.folder / "warehouse.duckdb").read_bytes()
    live.daily("a", "v * 10")
    told = json.loads(live.run("plan --dry-run --json"))
    assert [(one["model"], one["change"], one["category"]) for one in told["changes"]] == [
        ("s.a", "direct", "breaking"),
        ("s.total", "indirect", "breaking"),
    ]
    assert told["compute"][0]["intervals"] == [["2024-01-01T00:00:00+00:00", "2024-01-04T00:00:00+00:00"]]
    live.run("plan dev --dry-run", mentions=["v * 10"])
    live.run("plan", ok=False, mentions=["Nothing was applied"])
    assert (live.folder / "warehouse.duckdb").read_bytes() == before


def test_select_model_applies_only_the_named_edits(live):
    live.daily("a", "v * 10")
    live.model("total", "SELECT -SUM(v) AS v FROM s.a")
    live.plan(4, "dev --select-model s.total")
    assert (live.tables("s__dev"), live.values("s__dev.total")) == (["total"], [-6])
    live.plan(4, "--select-model s.a")
    assert live.values("s.total") == [60]


def test_promotion_reuses_a_preview_and_fills_its_gaps(live):
    live.daily("a", "v * 10")
    live.plan(4, f"dev --start {date(2)} --end {date(2)}")
    assert live.values("s__dev.total") == [20]
    live.sql("UPDATE raw.events SET v = 0 WHERE id = 2")
    live.plan(4)
    assert (live.values("s.a"), live.values("s.total")) == ([10, 20, 30], [60])


def test_rollback_brings_the_old_tables_up_to_date(live):
    live.run("rollback --auto-apply", ok=False, mentions=["no earlier promotion"])
    live.daily("a", "v * 10")
    live.daily("added")
    live.plan(5)
    live.run("rollback --auto-apply", mentions=["built s.a: 2024-01-04,"])
    assert (live.tables("s"), live.values("s.total")) == (["a", "total"], [10])


def test_a_plan_goes_stale_while_its_user_reads(live, monkeypatch):
    def meanwhile(_):
        live.daily("a", "v * 100")
        live.dag(4)
        return True

    monkeypatch.setattr("typer.confirm", meanwhile)
    live.daily("a", "v * 10")
    live.run("plan", ok=False, mentions=["stale"])
    assert live.values("s.total") == [600]


def test_a_new_reader_sees_the_day_that_a_forward_only_plan_loads(live):
    live.daily("a", "v * 10")
    live.model("new", "SELECT SUM(v) AS v FROM s.a")
    live.plan(5, "--forward-only")
    assert (live.values("s.total"), live.values("s.new")) == ([46], [46])


def test_a_forward_only_preview_works_on_a_copy(live):
    live.daily("a", "v * 10")
    live.plan(4, "dev --forward-only")
    assert (live.values("s__dev.a"), live.values("s.a")) == ([1, 2, 30], [1, 2, 3])
    live.plan(5)
    assert live.values("s.a") == [1, 2, 3, 40]


def test_prod_does_not_reuse_the_preview_of_a_model_that_restates_itself(live):
    live.daily("a", "v * 10", options="auto_restatement_cron '@weekly', auto_restatement_intervals 2")
    live.plan(4, "dev")
    live.sql("UPDATE raw.events SET v = 0 WHERE id = 1")
    live.plan(4)
    assert (live.values("s__dev.total"), live.values("s.total")) == ([60], [50])
    live.dag(6)
    live.sql("UPDATE raw.events SET v = 0")
    live.dag(7)
    assert (live.values("s.a"), live.values("s.total")) == ([0, 0, 0, 20, 30, 40], [90])


def test_the_janitor_drops_only_our_unused_tables_after_the_grace_period(live):
    first = live.tables()
    live.daily("a", "v * 10")
    live.plan(4)
    live.daily("a", "v * 100")
    live.plan(4, "dev")
    live.sql("CREATE TABLE mesh__s.a__not_ours AS SELECT 1")
    every = live.tables()
    for days_later, left in ((6, every), (8, sorted({*every} - {*first}))):
        with live.session() as session:
            sweep_if_due(session, int(time.time()) + days_later * DAY)
        assert live.tables() == left
    assert (live.values("s.total"), live.values("s__dev.total")) == ([60], [600])
    live.run("rollback --auto-apply", ok=False, mentions=["janitor"])
    live.run("invalidate dev")
    live.run("janitor --ignore-ttl")
    assert (live.tables("s__dev"), len(live.tables())) == ([], 3)


def test_the_janitor_keeps_history_unless_told(live):
    live.model("history", "SELECT id, v FROM raw.events", SCD2)
    live.plan(4)
    live.delete(["models/history.sql"])
    live.plan(4)
    live.run("janitor --ignore-ttl", mentions=["kept mesh__s.history"])
    live.run("janitor --ignore-ttl --drop-history")
    assert len(live.tables()) == 2


def test_planning_an_invalidated_environment_keeps_it(live):
    live.daily("a", "v * 10")
    live.plan(4, "dev")
    live.run("invalidate dev")
    live.plan(4, "dev")
    live.run("janitor --ignore-ttl")
    assert live.values("s__dev.total") == [60]


def test_a_run_does_not_outlive_its_environment(live):
    live.daily("a", "v * 10")
    old = live.dag(4, environment="dev")
    live.run("invalidate dev --sync")
    live.daily("a", "v * 100")
    live.plan(4, "dev")
    assert "no plan for this run" in old.clear("promote").execute().causes
    assert live.values("s__dev.total") == [600]


def test_two_projects_share_a_warehouse(live):
    other = Shop(live.folder / "other")
    other.write({"config.yaml": DEFAULT_CONFIG.replace("warehouse.duckdb", "../warehouse.duckdb") + "project: other"})
    other.model("theirs", "SELECT SUM(v) AS v FROM s.a")
    other.plan(4)
    live.daily("a", "v * 10")
    live.plan(4, omits=["theirs"])
    for project in (live, other):
        project.run("janitor --ignore-ttl")
    other.load(5)
    assert (live.values("s.theirs"), live.values("s.total")) == ([60], [60])
    other.model("total", "SELECT 1 AS v")
    other.plan(5, "--take-over", ok=False, mentions=["belongs to the project"])


def test_two_runs_that_deploy_the_same_files_build_them_once(live):
    live.daily("a", "v * 10")
    first, second = (live.start(5).execute(until="models") for _ in range(2))
    assert (first.execute().ok, second.execute().ok) == (True, True)
    assert (second.built, second.was_stale, live.values("s.total")) == ({}, False, [100])


@pytest.mark.parametrize("previewed", [False, True])
def test_take_over_moves_others_aside_and_keeps_their_history(shop, previewed):
    shop.sql(
        "CREATE SCHEMA s; CREATE VIEW s.versions AS SELECT 99 AS v; CREATE TABLE s.history AS "
        "SELECT 1 AS id, 50 AS v, TIMESTAMP '2020-01-01' AS valid_from, NULL::TIMESTAMP AS valid_to"
    )
    shop.model("history", "SELECT id, v FROM raw.events WHERE id = 1", SCD2)
    shop.model("versions", "SELECT COUNT(*) AS v FROM s.history")
    if previewed:
        shop.plan(4, "dev")
    shop.plan(4, ok=False, mentions=["s.history", "s.versions", "--take-over"])
    assert "--take-over" in shop.dag(4).causes
    shop.plan(4, "--take-over")
    assert (shop.values("s.history"), shop.values("s.versions")) == ([1, 50], [2])
    assert (shop.values("s.history__before_mesh"), shop.values("s.versions__before_mesh")) == ([50], [99])


def test_take_over_keeps_the_days_that_the_source_has_lost(shop):
    shop.sql("CREATE SCHEMA s; CREATE TABLE s.a AS FROM raw.events WHERE id < 3; DELETE FROM raw.events WHERE id = 1")
    shop.daily("a", options="forward_only true")
    shop.plan(5, "--take-over")
    assert shop.values("s.a") == [1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", SCD2])
def test_duplicate_keys_are_an_error_that_shows_them(shop, kind):
    shop.model("keyed", "SELECT id, v FROM raw.events WHERE id < 3", kind)
    shop.plan(4)
    shop.sql("INSERT INTO raw.events VALUES (2, NULL, 20)")
    shop.load(5, ok=False, mentions=["duplicate", "(2) 2 times"])
    assert shop.values("s.keyed") == [1, 2]


def test_a_managed_model_is_a_table_refreshed_on_its_cron(shop):
    shop.model("managed", "SELECT v FROM raw.events WHERE id = 1", "MANAGED", "cron '@weekly'")
    shop.plan(4)
    shop.sql("UPDATE raw.events SET v = 5")
    shop.load(6)
    assert shop.values("s.managed") == [1]
    shop.load(7)
    assert shop.values("s.managed") == [5]


def test_a_partial_interval_is_loaded_again_for_readers_too(shop):
    shop.daily("a", more="allow_partials true, cron '@hourly', interval_unit 'day'")
    shop.model("b", f"SELECT * FROM s.a WHERE {IN_BATCH}", by_time())
    shop.dag(2.5)
    assert (shop.values("s.a"), shop.values("s.b")) == ([1, 2], [1])
    shop.sql("UPDATE raw.events SET v = 20 WHERE id = 2")
    shop.dag(3)
    assert (shop.values("s.a"), shop.values("s.b")) == ([1, 20], [1, 20])
