"""Situations that users of similar tools have reported, F1 to F29. Tests elsewhere carry the rest of these numbers."""

import subprocess

import pytest

from airflow_provider_mesh.core.common.time.cron import next_tick
from airflow_provider_mesh.core.common.time.spans import DAY
from airflow_provider_mesh.core.warehouse.base import WarehouseError
from airflow_provider_mesh.core.warehouse.duckdb.warehouse import DuckDB
from tests.conformance.player import MESH
from tests.engine.harness import IN_BATCH, Shop, at, by_time, date, days

APPEND = "INCREMENTAL_UNMANAGED"


def test_a_failed_insert_keeps_the_rows_of_the_lookback(shop):
    shop.daily("a", "CASE WHEN v < 0 THEN ERROR('bad') ELSE v END", options="lookback 2")
    shop.plan(5)
    shop.sql("UPDATE raw.events SET v = CASE id WHEN 5 THEN -1 ELSE v * 10 END")
    shop.load(6, ok=False)
    assert shop.values("s.a") == [1, 2, 3, 4]
    shop.sql("UPDATE raw.events SET v = 50 WHERE id = 5")
    shop.load(6)
    assert shop.values("s.a") == [1, 2, 30, 40, 50]


def test_a_second_plan_does_not_repeat_the_lookback(shop):
    shop.daily("a", options="lookback 2", more="cron '0 12 * * *'")
    shop.run("plan --auto-apply --execution-time '2024-01-05 09:00'")
    shop.sql("UPDATE raw.events SET v = 0")
    shop.run("plan --auto-apply --execution-time '2024-01-05 09:01'", mentions=["Nothing to compute"])
    assert shop.values("s.a") == [1, 2, 3]


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_the_hosts_time_zone_changes_nothing(shop, kind):
    shop.write(
        {"config.yaml": "default_connection: {type: duckdb, connector_config: {TimeZone: America/Chicago}}"},
    )
    shop.sql(f"CREATE TABLE raw.t (day {kind}); INSERT INTO raw.t VALUES ('2024-02-28 18:19'), ('2024-03-01 00:19')")
    query = "SELECT day, @start_ds AS v FROM raw.t WHERE day BETWEEN @start_dt AND @end_dt"
    shop.model("a", query, by_time("batch_size 1"), "start '2024-02-27'")
    shop.plan(63, env={"TZ": "America/Chicago"})
    assert shop.values("s.a") == ["2024-02-28", "2024-03-01"]


@pytest.mark.parametrize("kind", [by_time(), APPEND])
def test_two_runs_load_a_day_once(shop, kind):
    shop.model("a", f"SELECT * FROM raw.events WHERE {IN_BATCH}", kind)
    shop.dag(2)
    runs = [shop.start(3), shop.start(3, run_type="backfill", interval=days(2))]
    for run in runs:
        run.execute(until="models")
    assert [run.execute().causes for run in runs] == ["", ""]
    assert shop.values("s.a") == [1, 2]


@pytest.mark.slow
def test_two_processes_load_a_day_once(shop):
    shop.model("a", f"SELECT * FROM raw.events WHERE {IN_BATCH}", APPEND)
    shop.plan(2)
    command = [*MESH, "-p", shop.folder, "run", "--execution-time", date(3)]
    assert [process.wait(120) for process in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert shop.values("s.a") == [1, 2]


@pytest.mark.parametrize("kind", [by_time(), "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"])
def test_a_daily_child_waits_for_its_weekly_parent(shop, kind):
    shop.model("a", f"SELECT * FROM raw.events WHERE {IN_BATCH}", kind, "cron '@weekly'")
    shop.daily("b", source="s.a")
    shop.dag(10)
    assert shop.values("s.b") == [*range(1, 7)]
    shop.dag(14)
    assert shop.values("s.b") == [*range(1, 14)]


@pytest.mark.parametrize("change_of_clocks", [70, 308], ids=date)
def test_each_day_is_loaded_once_as_the_clocks_change(shop, change_of_clocks):
    schedule = f"cron '0 2 * * *', cron_tz 'America/New_York', start '{date(change_of_clocks - 2)}'"
    shop.model("a", "SELECT @start_ds AS v", f"{APPEND} (batch_size 1)", schedule)
    tick = at(change_of_clocks - 1)
    for day in range(change_of_clocks - 1, change_of_clocks + 2):
        tick = next_tick("0 2 * * *", "America/New_York", tick)
        assert shop.dag(1 + (tick - at(1)) / DAY).built == {"s.a": [days(day - 1)]}
        if day == change_of_clocks:
            assert not shop.trigger(day + 0.6).built
    assert shop.values("s.a") == [date(change_of_clocks + n) for n in (-2, -1, 0)]


@pytest.mark.parametrize("edited", ["a", "b"])
def test_a_dev_plan_refuses_to_drop_a_column(shop, edited):
    kinds = {"a": by_time(), "b": by_time("forward_only true")}
    shop.daily("a")
    shop.model("b", f"SELECT * FROM s.a WHERE {IN_BATCH}", kinds["b"])
    shop.plan(3)
    shop.model(edited, f"SELECT id, day FROM raw.events WHERE {IN_BATCH}", kinds[edited])
    shop.plan(3, "dev", ok=False, mentions=["s.b", "drop column v"])
    shop.load(4)
    assert shop.values("s.b") == [1, 2, 3]


def test_a_restatement_reaches_a_version_that_is_promoted_later(shop):
    shop.daily("a")
    shop.daily("b", source="s.a")
    shop.plan(4)
    shop.daily("b", "v * 10", "s.a")
    shop.plan(4, "dev")
    shop.sql("UPDATE raw.events SET v = 7 WHERE id = 2")
    shop.plan(4, f"--restate-model s.a --start {date(2)} --end {date(2)}")
    shop.plan(4)
    assert shop.values("s.b") == [10, 30, 70]


def test_a_view_follows_its_parent_to_a_new_table(shop):
    shop.daily("a")
    shop.model("b", "SELECT v FROM s.a", "VIEW")
    shop.plan(3)
    shop.daily("a", "7 AS w, v")
    shop.plan(3, mentions=["non-breaking"])
    shop.load(4)
    shop.run("janitor --ignore-ttl", mentions=["dropped mesh__s.a"])
    assert shop.values("s.b") == [1, 2, 3]


def test_the_janitor_goes_on_past_a_table_that_is_gone_or_stuck(shop, monkeypatch):
    for value in ("v", "-v"):
        old = shop.tables()
        for name in "abc":
            shop.daily(name, value)
        shop.plan(3)
    gone, stuck, plain = old
    shop.sql(f"DROP TABLE mesh__s.{gone}")
    execute = DuckDB.execute

    def refusing(self, statement, *parameters):
        if self.text(statement).startswith("DROP") and stuck in self.text(statement):
            raise WarehouseError("permission denied")
        return execute(self, statement, *parameters)

    monkeypatch.setattr(DuckDB, "execute", refusing)
    shop.run("janitor --ignore-ttl", ok=False, mentions=[f"cannot drop mesh__s.{stuck}", f"dropped mesh__s.{plain}"])
    shop.load(4)
    assert (set(old) & set(shop.tables()), shop.values("s.b")) == ({stuck}, [-3, -2, -1])


def test_a_bad_day_stays_out_until_a_clean_run(shop):
    shop.daily("a", more="audits (not_null(columns := id))")
    shop.model("b", "SELECT COUNT(*) AS v, @execution_ds AS ran FROM s.a")
    shop.dag(3)
    shop.sql("UPDATE raw.events SET id = NULL WHERE v = 3")
    assert shop.dag(4).failed == {"s.a"}
    assert (shop.values("s.a"), shop.values("s.b", "ran")) == ([1, 2], [date(3)])
    shop.sql("UPDATE raw.events SET id = v")
    assert shop.dag(4).built["s.a"] == [days(3)]
    assert shop.values("s.b") == [3]


def test_an_edited_audit_runs_on_the_stored_rows(shop):
    shop.daily("a", more="audits (sign)")
    shop.write({"audits/sign.sql": "AUDIT (name sign); SELECT * FROM @this_model WHERE v < 0"})
    shop.plan(3)
    shop.write({"audits/sign.sql": "AUDIT (name sign); SELECT * FROM @this_model WHERE v > 0"})
    shop.plan(3, ok=False, mentions=["metadata", "audit sign found 2 bad rows"], omits=["built s.a"])
    shop.load(4)
    assert (shop.values("s.a"), len(shop.tables())) == ([1, 2, 3], 1)


@pytest.mark.parametrize("attached_to", ["a", "b"])
def test_an_audit_of_two_models_runs_once_after_both(shop, attached_to):
    shop.write({"audits/both.sql": "AUDIT (name agree); SELECT a.id FROM s.a AS a ANTI JOIN s.b AS b USING (id, v)"})
    audits = {attached_to: "audits (agree)"}
    shop.daily("a", more=audits.get("a", ""))
    shop.daily("b", "LEAST(v, 3)", "s.a", more=audits.get("b", ""))
    for day in (3, 4):
        run = shop.dag(day)
        assert (run.causes, [label for outcome in run.outcomes for label in outcome.passed_audits]) == ("", ["agree"])
    assert [(failure.audit, failure.rows) for failure in shop.dag(5).failures] == [("agree", 1)]


def test_a_non_blocking_audit_reports_and_a_blocking_one_fails(tmp_path):
    shop = Shop(tmp_path, "notification_targets: [{type: console, notify_on: [audit_failure]}]")
    reporting = "accepted_range(column := v, max_v := 0, blocking := false)"
    shop.daily("a", more=f"audits ({reporting}, not_null(columns := id))")
    shop.daily("b", source="s.a")
    told = shop.plan(3, mentions=["WARNING s.a", "accepted_range found 2 bad rows"])
    assert told.count("found 2 bad rows") > 1, "the alert is shown too"
    shop.load(4, mentions=["accepted_range found 1 bad row"])
    shop.sql("UPDATE raw.events SET id = NULL WHERE v = 4")
    shop.load(5, ok=False, mentions=["not_null"])
    shop.plan(5, ok=False, mentions=["not_null"])
    assert shop.values("s.b") == [1, 2, 3]
