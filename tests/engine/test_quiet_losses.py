"""Ways in which rows could go missing, or go wrong, without a word."""

import pytest

from tests.engine.harness import IN_BATCH, Shop, by_time, date

KEYED = "-- unique_key: id\nSELECT {} FROM raw.events WHERE id < 4"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.mark.parametrize("column, spelling", [("ts::DATE", "day"), ("strftime(ts, '%Y%m')::INT", "(day, '%Y%m')")])
def test_an_hourly_batch_in_a_coarser_column_keeps_the_other_hours(shop, column, spelling):
    shop.sql("CREATE TABLE raw.hours AS SELECT TIMESTAMP '2024-01-01' + INTERVAL (range) HOUR AS ts FROM range(48)")
    query = f"SELECT {column} AS day FROM raw.hours WHERE ts BETWEEN @start_ts AND @end_ts"
    shop.model("a", query, f"INCREMENTAL_BY_TIME_RANGE (time_column {spelling})", "cron '@hourly'")
    shop.run("plan --auto-apply --execution-time '2024-01-01 10:00'")
    shop.run("run --execution-time '2024-01-01 11:00'")
    assert shop.values("s.a", "COUNT(*)") == [11]
    window = "--start '2024-01-01 03:00' --end '2024-01-01 04:00'"
    shop.run(f"plan --auto-apply --execution-time '2024-01-01 11:00' --restate-model s.a {window}")
    assert shop.values("s.a", "COUNT(*)") == [11]


@pytest.mark.parametrize("restated", ["s.a", "s.total"])
def test_a_restatement_reaches_a_whole_table_with_a_slower_cron(shop, restated):
    shop.daily("a")
    shop.model(
        "total", "SELECT MAX(v) AS v FROM (FROM s.a UNION ALL FROM raw.events WHERE id = 35)", more="cron '@monthly'"
    )
    shop.plan(41)
    shop.sql("UPDATE raw.events SET v = 500 WHERE id = 35")
    shop.plan(41, f"--restate-model {restated} --start {date(35)} --end {date(35)}")
    assert shop.values("s.total") == [500]
    shop.load(42, mentions=["1 built"])


@pytest.mark.parametrize("source", ["s.a", "s.all_of_a"])
def test_an_added_column_that_hides_a_readers_alias_is_breaking(shop, source):
    shop.model("a", "SELECT 1 AS id")
    shop.model("all_of_a", "SELECT * FROM s.a", "VIEW")
    shop.model("b", f"SELECT id * 10 AS v, v + 1 AS z FROM {source}")
    shop.plan(3)
    shop.model("a", "SELECT 1 AS id, 5 AS v")
    shop.plan(3, mentions=["s.b (breaking)"])
    assert shop.values("s.b", "z") == [6]


def test_a_column_that_left_the_source_can_be_let_go(shop):
    shop.write({"models/k.sql": KEYED.format("*")})
    shop.plan(3)
    shop.sql("ALTER TABLE raw.events DROP v")
    shop.load(4, ok=False, mentions=["--allow-destructive-model models.k"])
    shop.plan(3, "--allow-destructive-model models.k")
    shop.load(4)
    shop.query("SELECT v FROM models.k", ok=False)


def test_a_model_that_comes_back_edited_does_not_lose_its_history_unasked(shop):
    shop.write({"models/k.sql": KEYED.format("id"), "models/other.sql": "SELECT 1 AS n"})
    shop.plan(3)
    shop.sql("DELETE FROM raw.events WHERE id = 1")
    shop.delete(["models/k.sql"])
    shop.plan(3, mentions=["The history of models.k stays in"])
    shop.write({"models/k.sql": KEYED.format("id, v")})
    shop.plan(3, ok=False, mentions=["without its history"])
    for columns in ("id", "id, v"):
        shop.write({"models/k.sql": KEYED.format(columns)})
        shop.plan(3)
    assert shop.values("models.k", "id") == [1, 2, 3]


def test_only_naming_a_keyed_plain_file_empties_it(shop):
    shop.write({"models/k.sql": KEYED.format("id")})
    shop.plan(3)
    shop.sql("DELETE FROM raw.events WHERE id = 1")
    shop.plan(3, "--restate-model raw.events")
    assert shop.values("models.k", "id") == [1, 2, 3]
    shop.plan(3, "--restate-model models.k", mentions=["models.k is emptied"])
    assert shop.values("models.k", "id") == [2, 3]


def test_taking_over_a_history_with_other_column_names_is_refused_before_anything_is_built(shop):
    shop.sql(
        "CREATE SCHEMA s; CREATE TABLE s.h AS "
        "SELECT 1 AS id, 1 AS v, TIMESTAMP '2020-01-01' AS since, NULL::TIMESTAMP AS until"
    )
    kind = "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v]{})"
    shop.model("h", "SELECT 1 AS id, 2 AS v", kind.format(""))
    shop.plan(3, "--take-over --allow-destructive-model s.h", ok=False, mentions=["valid_from_name"])
    shop.model("h", "SELECT 1 AS id, 2 AS v", kind.format(", valid_from_name since, valid_to_name until"))
    shop.plan(3, "--take-over")
    assert shop.values("s.h") == [1, 2]


def test_a_preview_leaves_alone_the_tables_that_it_does_not_read(shop):
    shop.daily("a")
    shop.model("b", "SELECT 1 AS v")
    shop.plan(3)
    shop.model("b", "SELECT 2 AS v")
    shop.plan(5, "dev")
    assert shop.values("s.a") == [1, 2]


def test_a_password_inside_an_address_is_a_secret(shop):
    shop.write({"config.yaml": "variables:\n  dsn: {{ env_var('DATABASE_URL') }}\n  db_pass: {{ env_var('DB_PASS') }}"})
    shop.model("a", "SELECT length(@dsn || @db_pass) AS v")
    env = {"DATABASE_URL": "postgres://me:hunter22@localhost/x", "DB_PASS": "swordfish"}
    shop.run("--debug plan --auto-apply", env=env, omits=["hunter22", "swordfish"])
    stored = "".join(shop.values("mesh.definitions", "body"))
    assert (shop.values("s.a"), "hunter22" in stored, "swordfish" in stored) == ([43], False, False)


@pytest.mark.parametrize(
    "text, says",
    [
        ("/* unique_key: id */\nSELECT 1 AS id", "a line of its own"),
        ("SELECT 1 AS id -- unique_key: id", "a line of its own"),
        ("-- primary_key: id\nSELECT 1 AS id", "Did you mean 'unique_key'"),
        ("-- unique_key: idd\nSELECT 1 AS id", "TS0403"),
        ("MODEL (name s.a,\naudits (not_null(columns := (id, nope)))); SELECT 1 AS id", "a.sql:2"),
        (f"MODEL (name s.a, kind {by_time()}); SELECT id AS day FROM raw.events WHERE {IN_BATCH}", "'%s'"),
    ],
)
def test_lint_finds_a_key_or_an_audit_that_would_not_apply(shop, text, says):
    shop.write({"models/a.sql": text})
    shop.run("lint", ok=False, mentions=[says])


@pytest.mark.parametrize("source", ["s.a", "s.shown"])
def test_a_whole_table_follows_days_that_were_overdue_when_it_ran(shop, source):
    shop.daily("a", more="signals (landed())")
    shop.model("shown", "FROM s.a", "VIEW")
    shop.model("total", f"SELECT MAX(v) AS v FROM {source}")
    shop.model("copy", "FROM s.total")
    landed = "context.engine_adapter.fetchone('SELECT COUNT(*) FROM raw.events')[0] == 60"
    shop.write({"signals/s.py": f"from sqlmesh import signal\n@signal()\ndef landed(batch, context): return {landed}"})
    shop.dag(3)
    shop.sql("DELETE FROM raw.events WHERE id = 3")
    assert "s.a" not in shop.dag(4).built
    shop.sql("INSERT INTO raw.events VALUES (3, '2024-01-03', 3)")
    shop.dag(4.5)
    assert shop.values("s.copy") == [3]
    assert not shop.dag(4.6).built


def test_a_whole_table_keeps_its_own_cron_while_its_parent_is_on_time(shop):
    shop.daily("a")
    shop.model("total", "SELECT MAX(v) AS v FROM s.a", more="cron '@weekly'")
    shop.dag(7)
    assert list(shop.dag(8).built) == ["s.a"]
