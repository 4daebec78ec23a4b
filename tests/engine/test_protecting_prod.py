"""Previews, failed changes, expired sources and other projects leave prod as it was."""

import pytest

from airflow_provider_mesh.cli import main
from tests.conformance.player import DEFAULT_CONFIG
from tests.engine.harness import IN_BATCH, Shop, by_time, date, days
from tests.engine.test_following import ONCE

SCD2 = "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v], invalidate_hard_deletes true)"
KEYED = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"
POSITIVE = "audits (accepted_range(column := v, min_v := 0))"
CONSOLE = "notification_targets: [{type: console, environments: [prod]}]"
ALL_OR_NOTHING = """
from sqlmesh import signal

@signal()
def landed(batch, context):
    return context.engine_adapter.fetchone("SELECT MAX(day) FROM raw.events")[0] >= batch[-1][0].date()
"""


def records(shop):
    tables = ("versions", "ledgers", "readers", "environments")
    return {(table, *row) for table in tables for row in shop.rows(f"SELECT scope, name, body FROM mesh.{table}")}


def deploy(shop, how, day):
    """Whether the change was published."""
    if how == "dag":
        return not shop.dag(day).withheld
    with shop._terminal({}):
        main(["plan", "--auto-apply", "--execution-time", date(day)])
    return "Promoted" in shop.output


def test_dev_changes_no_record_and_no_row_of_prod(shop):
    shop.daily("a")
    shop.model("seen", "FROM s.a", "VIEW", POSITIVE)
    shop.daily("b", source="s.seen")
    shop.plan(3)
    before = records(shop)
    shop.daily("a", more="audits (not_null(columns := id))")
    shop.daily("b", "v * 10", "s.seen")
    shop.plan(4, "dev", mentions=[f"s.b waits for s.a, to load {date(3)}"])
    shop.load(5, "dev")
    shop.dag(5, environment="dev", dag_id="preview", run_type="manual")
    assert (before <= records(shop), shop.values("s.a"), shop.values("s__dev.b")) == (True, [1, 2], [10, 20])
    shop.load(5)
    shop.load(5, "dev")
    assert shop.values("s__dev.b") == [10, 20, 30, 40]


def test_a_new_audit_on_a_table_of_prod_fails_the_preview(shop):
    shop.daily("a")
    shop.plan(3)
    shop.daily("a", more="audits (accepted_range(column := v, max_v := 1))")
    shop.plan(3, "dev", ok=False, mentions=["found 1 bad row"])
    shop.run(f"status --execution-time {date(3)}", omits=["held"])


def test_prod_hears_of_a_non_blocking_failure_that_dev_met_first(tmp_path):
    shop = Shop(tmp_path, CONSOLE)
    shop.daily("a")
    shop.plan(3)
    shop.daily("a", "-v", more="audits (accepted_range(column := v, min_v := 0, blocking := false))")
    assert shop.plan(3, "dev").count("found 2 bad rows") == 1
    assert shop.plan(3, omits=["built s.a"]).count("found 2 bad rows") > 1


def test_an_acceptance_in_dev_does_not_count_in_prod(shop):
    shop.daily("a", more=POSITIVE)
    shop.plan(3)
    shop.daily("a", "-v", more=POSITIVE)
    shop.plan(3, "dev", ok=False)
    shop.run("accept s.a dev")
    assert shop.values("s__dev.a") == [-2, -1]
    shop.plan(3, ok=False, mentions=["found 2 bad rows"])
    assert shop.values("s.a") == [1, 2]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT day, SUM(v) OVER (ORDER BY day RANGE INTERVAL 2 DAYS PRECEDING) AS v FROM s.a "
        "WHERE day BETWEEN @start_date - 2 AND @end_date",
        "SELECT day, SUM(v) OVER (ORDER BY day) AS v FROM s.a WHERE day <= @end_date",
        f"SELECT day, (SELECT MIN(v) FROM s.a) AS v FROM raw.events WHERE {IN_BATCH}",
    ],
    ids=["reaches back", "from the start", "no time filter"],
)
def test_what_a_preview_computed_from_a_cut_parent_is_not_reused(shop, query):
    shop.daily("a")
    shop.model("b", query, by_time())
    shop.plan(9)
    before = shop.rows("FROM s.b ORDER BY day")
    shop.daily("a", "v + 0")
    shop.plan(9, f"dev --start {date(7)}")
    if "- 2" in query:
        assert shop.rows("FROM s__dev.b ORDER BY day") == before[6:]
    shop.plan(9)
    assert shop.rows("FROM s.b ORDER BY day") == before


def test_a_day_that_was_previewed_before_it_had_landed_is_not_reused(shop):
    shop.sql("DELETE FROM raw.events WHERE id > 2")
    shop.daily("a")
    shop.plan(3)
    shop.daily("a", "v * 10")
    shop.plan(4, "dev")
    shop.sql(f"INSERT INTO raw.events VALUES (3, '{date(3)}', 3)")
    shop.load(4)
    shop.plan(4, mentions=[f"built s.a: {date(3)},"])
    assert shop.values("s.a") == [10, 20, 30]


@pytest.mark.parametrize("how", ["cli", "dag"])
@pytest.mark.parametrize("day", [3, 4], ids=["nothing due", "a day due"])
@pytest.mark.parametrize("kind", [SCD2, "INCREMENTAL_UNMANAGED", by_time("forward_only true")])
def test_a_change_above_history_that_fails_below_it_leaves_no_row(shop, how, day, kind):
    shop.model("staged", "FROM raw.events", "VIEW")
    shop.model("history", "FROM s.staged WHERE " + ("id < 3" if kind == SCD2 else IN_BATCH), kind)
    shop.model("mart", "SELECT v FROM s.history", more=POSITIVE)
    shop.plan(3)
    shop.model("staged", "SELECT id, day, -v AS v FROM raw.events", "VIEW")
    assert not deploy(shop, how, day)
    assert min(shop.values("s.history") + shop.values("s.staged")) == 1
    assert len(shop.tables()) == 4, "the copies are gone"
    shop.run(f"status --execution-time {date(day)}", mentions=["held: the new version of s.mart"])
    shop.run("accept s.mart", mentions=["Promoted"])
    assert shop.values("s.staged")[0] == -60


@pytest.mark.parametrize("how", ["cli", "dag"])
def test_a_new_column_shows_only_once_it_is_published(shop, how):
    shop.model("history", "SELECT id, v FROM raw.events WHERE id = 1", SCD2)
    shop.model("seen", "SELECT * FROM s.history", "VIEW")
    shop.model("new", "SELECT v FROM s.seen")
    shop.plan(3)
    shop.model("history", "SELECT id, v, 7 AS w FROM raw.events WHERE id = 1", SCD2)
    shop.model("listed", "SELECT w AS v FROM s.history", "VIEW")
    shop.model("new", "SELECT w AS v FROM s.seen", more="audits (not_null(columns := v))")
    assert not deploy(shop, how, 3)
    shop.query("SELECT w FROM s.history", ok=False)
    shop.model("new", "SELECT w AS v FROM s.seen")
    shop.sql("UPDATE raw.events SET v = 5")
    assert deploy(shop, how, 4)
    assert shop.values("s.new") == shop.values("s.listed") == [7, None]


def test_history_never_reads_a_parent_that_is_not_built(shop):
    shop.write({"signals/s.py": ALL_OR_NOTHING})
    shop.sql("DELETE FROM raw.events WHERE id > 2")
    shop.daily("a", more="signals (landed())")
    shop.model("history", "SELECT id, v FROM s.a", SCD2)
    shop.dag(3)
    before = shop.rows("FROM s.history ORDER BY id")
    shop.daily("a", "v + 0", more="signals (landed())")
    assert "s.a" in shop.dag(4).withheld
    assert shop.rows("FROM s.history ORDER BY id") == before


def test_a_withheld_change_does_not_lift_the_published_audit(shop):
    shop.daily("a", more=POSITIVE)
    shop.dag(3)
    shop.sql("UPDATE raw.events SET v = -3 WHERE id = 3")
    shop.daily("a", more="audits (accepted_range(column := v, max_v := 1))")
    run = shop.dag(4)
    run.clear("s.a").execute()
    assert (run.withheld, shop.values("s.a")) == ({"s.a"}, [1, 2])


EXPIRING = {
    "time range": (by_time(), f"SELECT id, day, v{{}} FROM raw.events WHERE {IN_BATCH}", f"would empty {date(1)}"),
    "through a whole table": (by_time(), f"SELECT id, day, v{{}} FROM s.all WHERE {IN_BATCH}", "would empty"),
    "keyed": (KEYED, f"SELECT id, v{{}} FROM raw.events WHERE {IN_BATCH}", "lacks 1 of the keys"),
    "totals": (
        ONCE["merge"][0],
        f"SELECT 1 AS k, SUM(v)::INT AS v{{}} FROM raw.events WHERE {IN_BATCH} HAVING COUNT(*) > 0",
        "oldest rows that it read are gone",
    ),
}


@pytest.mark.parametrize(
    "decision, total",
    [
        ("plan --auto-apply --forward-only", 6),
        ("plan --auto-apply --allow-destructive-model s.a", 5),
        ("accept s.a", 5),
    ],
)
@pytest.mark.parametrize("kind, query, says", EXPIRING.values(), ids=EXPIRING)
def test_a_plan_over_an_expired_source_says_what_would_go_and_offers_both_ways(
    shop, kind, query, says, decision, total
):
    shop.model("all", "FROM raw.events")
    shop.model("a", query.format(""), kind)
    shop.plan(4)
    shop.sql("DELETE FROM raw.events WHERE id = 1")
    shop.model("all", "SELECT id, day, v + 0 AS v FROM raw.events")
    shop.model("a", query.format(", 7 AS w"), kind)
    shop.plan(4, ok=False, mentions=[says, "--forward-only", "mesh accept s.a"])
    assert shop.values("s.a", "SUM(v)") == [6]
    shop.run(decision, mentions=["Promoted"])
    assert shop.values("s.a", "SUM(v)") == [total]


@pytest.mark.parametrize("name", ["time range", "keyed", "totals"])
def test_a_restatement_over_an_expired_source_is_held(shop, name):
    kind, query, says = EXPIRING[name]
    shop.model("a", query.format(""), kind)
    shop.plan(4)
    shop.sql("DELETE FROM raw.events WHERE id = 1")
    shop.plan(4, "--restate-model s.a", ok=False, mentions=[says, "mesh withdraw s.a"])
    shop.run("withdraw s.a")
    shop.load(5)
    assert shop.values("s.a", "SUM(v)") == [10]


@pytest.mark.parametrize("kind", [by_time(), KEYED])
def test_rows_that_an_edit_filters_out_are_no_loss(shop, kind):
    shop.model("a", f"FROM raw.events WHERE {IN_BATCH}", kind)
    shop.dag(4)
    shop.model("a", f"FROM raw.events WHERE {IN_BATCH} AND id > 1", kind)
    assert (shop.dag(4).causes, shop.values("s.a")) == ("", [2, 3])


def test_a_deploy_goes_through_once_the_source_has_its_rows_again(shop):
    shop.daily("a")
    shop.dag(4)
    shop.sql("DELETE FROM raw.events WHERE id = 1")
    shop.daily("a", "v * 10")
    assert shop.dag(4).withheld == {"s.a"}
    shop.sql(f"INSERT INTO raw.events VALUES (1, '{date(1)}', 1)")
    assert (shop.dag(4).built, shop.values("s.a")) == ({"s.a": [days(1)]}, [10, 20, 30])


def test_declaring_a_source_and_adding_an_index_rebuild_nothing(shop):
    query = f"SELECT * FROM raw.events WHERE {IN_BATCH}"
    shop.model("a", query, by_time())
    shop.plan(4)
    shop.sql("DELETE FROM raw.events WHERE id = 1")
    shop.run("create_external_models")
    shop.model("a", query + "; @IF(@runtime_stage = 'creating', CREATE INDEX by_id ON @this_model (id))", by_time())
    shop.plan(4, omits=["built s.a"])
    assert (shop.values("s.a"), shop.values("duckdb_indexes()", "index_name")) == ([1, 2, 3], ["by_id"])


def test_an_index_that_cannot_be_made_withholds_its_model_alone(shop):
    shop.daily("a", "1")
    shop.dag(3)
    query = f"SELECT id, day, 1 AS v FROM raw.events WHERE {IN_BATCH}; CREATE UNIQUE INDEX by_v ON @this_model (v)"
    shop.model("a", query, by_time())
    shop.daily("other")
    run = shop.dag(4)
    assert (run.failed, run.published, shop.values("s.a")) == ({"s.a"}, ("s.other",), [1, 1, 1])


@pytest.mark.parametrize("project", ["", "project: same"])
def test_two_projects_of_one_name_never_remove_each_others_models(tmp_path, project):
    ours, theirs = (Shop(_made(tmp_path / team / "transform")) for team in ("finance", "marketing"))
    for shop, name in ((ours, "a"), (theirs, "b")):
        shop.write({"config.yaml": DEFAULT_CONFIG.replace("warehouse.duckdb", "../../warehouse.duckdb") + project})
        shop.model(name, "SELECT 1 AS v")
    ours.plan(3)
    theirs.plan(3, ok=False, mentions=["looks like another project", "project: NAME"])
    assert "looks like another project" in theirs.dag(3).causes
    assert ours.rows("FROM s.a", "../../warehouse.duckdb") == [[1]]
    ours.delete(["models/a.sql"])
    ours.model("renamed", "SELECT 1 AS v")
    ours.plan(3, mentions=["Removed"])


def _made(folder):
    folder.mkdir(parents=True)
    return folder
