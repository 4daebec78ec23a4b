"""A held batch, its acceptance, and what is said when a failure ends."""

import pytest

from tests.engine.harness import IN_BATCH, Shop, by_time, date, days

SMALL = "audits (accepted_range(column := v, max_v := 9))"
REPORTING = "audits (accepted_range(column := v, max_v := 9, blocking := false))"
KINDS = [by_time(), "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", "INCREMENTAL_UNMANAGED"]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, "notification_targets: [{type: console}]")


def test_an_empty_day_does_not_pass_by_sharing_a_batch(shop):
    shop.daily("a", more="audits (number_of_rows(threshold := 0))")
    shop.plan(3)
    shop.sql("DELETE FROM raw.events WHERE id = 3")
    for day in (4, 6):
        shop.load(day, ok=False, mentions=[f"FAILED s.a [{date(3)}]"])
    shop.run("accept s.a")
    assert shop.values("s.a") == [1, 2, 4, 5]


def test_a_backfill_of_other_days_leaves_a_hold_and_can_have_its_own(shop):
    shop.daily("a", more=SMALL)
    shop.dag(4)
    shop.sql("UPDATE raw.events SET v = 40 WHERE id = 4")
    shop.dag(5)
    assert shop.backfill(5, days(2)).ok
    shop.sql("UPDATE raw.events SET v = 10 WHERE id = 1")
    assert not shop.backfill(5, days(1)).ok
    shop.run("accept s.a")
    assert shop.values("s.a") == [2, 3, 10, 40]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "since, passes",
    [
        pytest.param("UPDATE raw.events SET v = 3 WHERE id = 100", True, id="fewer"),
        pytest.param(f"INSERT INTO raw.events VALUES (101, '{date(3)}', 10)", False, id="more"),
        pytest.param("UPDATE raw.events SET v = 9000 WHERE id = 100", False, id="others"),
    ],
)
def test_an_acceptance_covers_the_failure_that_was_shown(shop, kind, since, passes):
    shop.model("a", f"FROM raw.events WHERE {IN_BATCH}", kind, SMALL)
    shop.plan(3)
    shop.sql(f"UPDATE raw.events SET v = 10 WHERE id = 3; INSERT INTO raw.events VALUES (100, '{date(3)}', 10)")
    shop.load(4, ok=False)
    shop.sql(since)
    shop.run("accept s.a", ok=passes, mentions=["found 2 bad rows"])
    assert max(shop.values("s.a")) == (10 if passes else 2)
    if not passes:
        shop.run("accept s.a")


@pytest.mark.parametrize(
    "query, kind",
    [
        ("SELECT id, v, @execution_ts AS ran FROM raw.events WHERE id = 1", "FULL"),
        ("SELECT id, v FROM raw.events WHERE id = 1", "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v])"),
    ],
)
def test_rows_that_carry_the_time_of_their_run_can_be_accepted_later(shop, query, kind):
    shop.model("a", query, kind, SMALL)
    shop.dag(3)
    shop.sql("UPDATE raw.events SET v = 10")
    assert not shop.dag(4).ok
    assert shop.trigger(4.5, accept="s.a").ok


def test_an_acceptance_is_used_up_by_its_batch(shop):
    shop.daily("a", options="lookback 3", more=SMALL)
    shop.plan(4)
    shop.sql("UPDATE raw.events SET v = 10 WHERE id = 4")
    shop.load(5, ok=False)
    shop.run("accept s.a", omits=["recovered", "passed"])
    shop.sql("UPDATE raw.events SET v = 4 WHERE id = 4")
    shop.load(6, omits=["recovered"])
    shop.sql("UPDATE raw.events SET v = 10 WHERE id = 4")
    shop.load(7, ok=False)
    assert max(shop.values("s.a")) == 5


def test_an_audit_that_cannot_run_can_be_accepted(shop):
    shop.daily("a", more="audits (forall(criteria := (CASE WHEN v = 3 THEN error('no') ELSE TRUE END)))")
    shop.plan(3)
    shop.load(4, ok=False, mentions=["cannot run"])
    shop.run("accept s.a")
    assert shop.values("s.a") == [1, 2, 3]


@pytest.mark.parametrize("kind", ["VIEW", "EMBEDDED", "EXTERNAL"])
@pytest.mark.parametrize("how", ["cli", "dag", "cleared task"])
def test_what_stores_nothing_is_audited_before_each_build_that_reads_it(shop, kind, how):
    shop.sql("DELETE FROM raw.events WHERE id > 9")
    source = "raw.events" if kind == "EXTERNAL" else "s.seen"
    if kind == "EXTERNAL":
        shop.write({"models/source.sql": f"MODEL (name raw.events, kind EXTERNAL, cron '@monthly', {SMALL});"})
    else:
        shop.model("seen", "FROM raw.events", kind, f"cron '@monthly', {SMALL}")
    shop.daily("a", source=source)
    shop.dag(3)
    run = shop.dag(4) if how == "cleared task" else None
    shop.sql(f"INSERT INTO raw.events VALUES (100, '{date(3)}', 100)")
    if how == "cli":
        shop.load(4, ok=False, mentions=[f"FAILED {source}"])
    else:
        assert not (run.clear("s.a").execute() if run else shop.dag(4)).ok
    assert 100 not in shop.values("s.a")
    shop.run(f"accept {source}")
    assert 100 in shop.values("s.a")
    shop.load(5, ok=False)


@pytest.mark.parametrize("how", ["cli", "dag"])
def test_a_non_blocking_audit_recovers_only_when_its_rows_are_right(shop, how, capsys):
    def told(day, **window):
        if how == "cli":
            restate = f"--restate-model s.a --start {window['start']} --end {window['end']}" if window else ""
            return shop.plan(day, restate) if window else shop.load(day)
        run = shop.trigger(day, **window) if window else shop.dag(day)
        return run.log + "".join(capsys.readouterr())

    shop.daily("a", more=REPORTING)
    shop.plan(2)
    shop.sql("UPDATE raw.events SET v = 50 WHERE id IN (3, 6)")
    assert "found 1 bad row" in told(5)
    assert "recovered" not in (told(6) + told(7) + told(8)).lower()
    shop.sql("UPDATE raw.events SET v = id")
    assert "recovered" not in told(8, start=date(6), end=date(6)).lower()
    assert "recovered" in told(8, start=date(3), end=date(3)).lower()


@pytest.mark.parametrize("kind", [by_time(), by_time("lookback 1"), "FULL"])
@pytest.mark.parametrize("value", ["v", "CASE WHEN v > 9 THEN error('no') ELSE v END"])
def test_a_failure_is_news_again_after_the_command_line_has_ended_the_one_before(shop, kind, value):
    where = "id < 9" if kind == "FULL" else IN_BATCH
    shop.model("a", f"SELECT id, day, {value} AS v FROM raw.events WHERE {where}", kind, SMALL)
    shop.dag(3)
    shop.sql("UPDATE raw.events SET v = 50 WHERE id = 3")
    assert ["Sent " in shop.dag(day).log for day in (4, 5)] == [True, False]
    shop.sql("UPDATE raw.events SET v = 1")
    shop.load(5)
    shop.sql("UPDATE raw.events SET v = 50 WHERE id = 5")
    assert ["Sent " in shop.dag(day).log for day in (6, 7)] == [True, False]


def test_a_whole_table_that_waits_has_not_recovered(shop):
    shop.write({"signals/s.py": "from sqlmesh import signal\n@signal()\ndef odd(batch): return batch[-1][1].day % 2"})
    shop.model("a", "SELECT CASE v WHEN 0 THEN error('no') END AS v FROM raw.events", more="signals (odd())")
    shop.plan(3)
    shop.sql("UPDATE raw.events SET v = 0")
    assert not shop.dag(5).ok
    assert "recovered" not in shop.dag(6).log.lower()
    shop.sql("UPDATE raw.events SET v = 1")
    assert "recovered" in shop.dag(7).log.lower()


@pytest.mark.parametrize(
    "kind", ["VIEW", "FULL", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, batch_size 1)", "standalone"]
)
def test_an_audit_of_the_window_skips_no_day_and_recovers_only_when_that_day_is_right(shop, kind):
    if kind == "standalone":
        header, table = "standalone true", "raw.events"
        shop.daily("a")
    else:
        header, table = "blocking false", "@this_model"
        shop.model("a", f"FROM raw.events WHERE {IN_BATCH if 'KEY' in kind else 'TRUE'}", kind, "audits (negative)")
    shop.write({"audits/a.sql": f"AUDIT (name negative, {header}); FROM {table} WHERE v < 0 AND {IN_BATCH}"})
    shop.plan(3)
    shop.sql("UPDATE raw.events SET v = -1 WHERE id = 3")
    shop.load(6, mentions=["found 1 bad row"])
    shop.load(7, omits=["recovered"])
    shop.run(f"audit --start {date(3)} --end {date(3)}", ok=False)
    shop.run(f"audit --start {date(4)} --end {date(4)}")
    shop.sql("UPDATE raw.events SET v = 1")
    assert "recovered" in (shop.plan(8, "--restate-model s.a") + shop.load(8)).lower()


@pytest.mark.parametrize(
    "path, macro, audit",
    [
        (
            "m.py",
            "from sqlmesh import macro\n@macro()\ndef cap(evaluator): return 'N'",
            "FROM @this_model WHERE v > @cap()",
        ),
        (
            "m.sql",
            "{% macro cap() %}N{% endmacro %}",
            "\nJINJA_QUERY_BEGIN;\nFROM {{ this_model }} WHERE v > {{ cap() }}\nJINJA_END;",
        ),
    ],
)
def test_an_audit_changes_with_its_macro(shop, path, macro, audit):
    shop.write({f"macros/{path}": macro.replace("N", "9"), "audits/a.sql": f"AUDIT (name small); {audit}"})
    shop.daily("a", more="audits (small)")
    shop.plan(4)
    shop.write({f"macros/{path}": macro.replace("N", "2")})
    shop.plan(4, ok=False, mentions=["found 1 bad row"])
    shop.load(5)
    assert shop.values("s.a") == [1, 2, 3, 4]


def test_a_plan_cannot_remove_a_model_that_an_audit_reads(shop):
    shop.write({"audits/a.sql": "AUDIT (name known); FROM @this_model WHERE id NOT IN (SELECT id FROM s.ids)"})
    shop.daily("ids")
    shop.daily("a", more="audits (known)")
    shop.plan(3)
    (shop.folder / "models/ids.sql").unlink()
    shop.plan(3, ok=False, mentions=["an audit of s.a reads s.ids"])
