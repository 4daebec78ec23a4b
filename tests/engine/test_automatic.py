"""What a DAG does by itself: it deploys what passes, keeps prod going, and loses nothing."""

import pytest

from tests.engine.harness import IN_BATCH, Shop, at, by_time, date, days

POSITIVE = "audits (accepted_range(column := v, min_v := 0))"
KEYED = "INCREMENTAL_BY_UNIQUE_KEY (unique_key k)"
SCD2 = "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v])"
FAILURES = {
    "audit": {"value": "-v", "more": POSITIVE},
    "error": {"value": "('x' || v)::INT"},
    "unknown column": {"value": "nothing"},
    "syntax": {"value": "(v +"},
}


@pytest.fixture(scope="module")
def first_chain(tmp_path_factory):
    """a, b and total read each other in turn, and hold the first two days."""
    shop = Shop(tmp_path_factory.mktemp("chain"))
    shop.daily("a", more=POSITIVE)
    shop.daily("b", source="s.a")
    shop.model("total", "SELECT SUM(v) AS v FROM s.b")
    assert shop.dag(3).published == ("s.a", "s.b", "s.total")
    return shop


@pytest.fixture
def chain(first_chain, tmp_path):
    return first_chain.copy(tmp_path)


def shown(shop):
    return shop.values("s.a"), shop.values("s.b"), shop.values("s.total")


def all_show(*values):
    return list(values), list(values), [sum(values)]


def test_readers_see_the_old_versions_until_all_new_ones_are_promoted(chain):
    chain.daily("a", "v * 10")
    run = chain.start(4).execute(until="promote")
    assert shown(chain) == all_show(1, 2)
    run.execute()
    assert shown(chain) == all_show(10, 20, 30)


@pytest.mark.parametrize("edit", FAILURES.values(), ids=FAILURES)
def test_prod_gets_new_days_under_a_failing_deploy(chain, edit):
    chain.daily("a", **edit)
    for day in (4, 5):
        assert chain.dag(day).failed == {"s.a"}
        assert shown(chain) == all_show(*range(1, day))


def test_the_largest_consistent_set_is_promoted(chain):
    chain.daily("a", "v * 10")
    chain.daily("b", source="s.a", **FAILURES["audit"])
    chain.daily("apart", "v * 100")
    run = chain.dag(4)
    assert (run.published, run.withheld) == (("s.apart",), {"s.a", "s.b", "s.total"})
    assert (shown(chain), chain.values("s.apart")) == (all_show(1, 2, 3), [100, 200, 300])
    chain.daily("b", source="s.a")
    assert "s.a" not in chain.dag(4).built
    assert shown(chain) == all_show(10, 20, 30)


def test_a_failing_new_reader_does_not_keep_its_parent_back(chain):
    chain.daily("a", "v * 10")
    chain.daily("new", source="s.a", **FAILURES["audit"])
    assert chain.dag(3).withheld == {"s.new"}
    assert shown(chain) == all_show(10, 20)


@pytest.mark.parametrize("name", ["a", "b", "total"])
def test_a_model_whose_file_is_deleted_stays_and_gets_new_days(chain, name):
    chain.delete([f"models/{name}.sql"])
    run = chain.start(4).execute(until="models")
    notes = [line for line in run.log.splitlines() if not line.startswith(" ")]
    assert (run.execute().causes, shown(chain)) == ("", all_show(1, 2, 3))
    assert f"s.{name}" in " ".join(notes)


def test_a_destructive_change_is_refused_until_a_person_allows_it(shop):
    shop.daily("a", options="forward_only true")
    shop.dag(3)
    shop.model("a", f"SELECT id, day FROM raw.events WHERE {IN_BATCH}", by_time("forward_only true"))
    assert "drop column v" in shop.dag(4).causes
    assert shop.values("s.a") == [1, 2, 3]
    shop.plan(4, "--allow-destructive-model s.a")
    assert not shop.dag(5).causes
    assert shop.rows("FROM s.a WHERE id = 4") == shop.rows("SELECT id, day FROM raw.events WHERE id = 4")


def test_a_change_of_kind_that_would_lose_history_is_refused(shop):
    shop.model("a", "SELECT id, v FROM raw.events WHERE id = 1", SCD2)
    shop.dag(3)
    shop.sql("UPDATE raw.events SET v = 5")
    shop.model("a", "SELECT id, v FROM raw.events WHERE id = 1")
    assert "lose its history" in shop.dag(4).causes
    assert shop.values("s.a") == [1, 5]


def test_a_forward_only_change_keeps_history_and_reaches_a_star(shop):
    shop.daily("a", options="forward_only true")
    shop.model("seen", "SELECT * FROM s.a", "VIEW")
    shop.model("b", f"SELECT * FROM s.seen WHERE {IN_BATCH}", by_time())
    shop.dag(3)
    shop.daily("a", "7 AS w, v * 10", options="forward_only true")
    run = shop.start(4).execute(until="promote")
    assert shop.values("s.seen")[:2] == [1, 2]
    assert not run.execute().causes
    assert (shop.values("s.b"), shop.values("s.b", "w")) == ([1, 2, 30], [7, None, None])


def test_a_forward_only_change_that_is_withheld_leaves_no_rows_behind(chain):
    chain.daily("a", "v * 10", options="forward_only true")
    chain.daily("b", source="s.a", **FAILURES["audit"])
    assert "s.a" in chain.dag(4).withheld
    assert shown(chain) == all_show(1, 2, 3)


def test_a_failing_forward_only_change_leaves_history_loading(shop):
    shop.model("a", "SELECT id, v FROM raw.events WHERE id = 1", SCD2)
    shop.dag(3)
    shop.sql("UPDATE raw.events SET v = 5")
    shop.model("a", "SELECT id, -v AS v, 7 AS w FROM raw.events WHERE id = 1", SCD2, POSITIVE)
    assert shop.dag(4).failed == {"s.a"}
    shop.query("SELECT w FROM s.a", ok=False)
    assert shop.values("s.a") == [1, 5]


def test_a_view_that_fails_its_audit_is_not_published(chain):
    chain.model("seen", "SELECT v FROM s.a", "VIEW", POSITIVE)
    chain.dag(3)
    chain.model("seen", "SELECT -v AS v FROM s.a", "VIEW", POSITIVE)
    assert (chain.dag(4).failed, chain.values("s.seen")) == ({"s.seen"}, [1, 2, 3])
    chain.run("accept s.seen")
    assert chain.values("s.seen") == [-3, -2, -1]


def test_a_new_audit_that_fails_leaves_the_published_model_loading(chain):
    chain.daily("b", source="s.a", more="audits (accepted_range(column := v, max_v := 1))")
    assert chain.dag(4).failed == {"s.b"}
    assert shown(chain) == all_show(1, 2, 3)


def test_a_hotfix_is_not_undone_and_a_revert_deploys(chain):
    chain.daily("a", "v * 10")
    chain.plan(3)
    chain.daily("a", more=POSITIVE)
    chain.dag(4)
    assert shown(chain) == all_show(10, 20, 30)
    chain.daily("a", "v * 100")
    chain.dag(4)
    chain.daily("a", more=POSITIVE)
    assert chain.dag(4).built["s.a"] == [days(3)]
    assert shown(chain) == all_show(1, 2, 3)


def test_a_rollback_is_not_undone(chain):
    chain.daily("a", "v * 10")
    chain.dag(3)
    chain.run("rollback --auto-apply")
    chain.dag(4)
    assert shown(chain) == all_show(1, 2, 3)


def test_a_stale_plan_publishes_nothing_but_loads_its_day(chain):
    chain.daily("a", "v * 10")
    run = chain.start(4).execute(until="promote")
    chain.daily("a", "v * 100")
    chain.plan(3)
    assert (run.execute().was_stale, run.published) == (True, ())
    assert shown(chain) == all_show(100, 200, 300)


def test_a_cleared_run_never_applies_old_files(chain):
    chain.daily("a", "v - 2", more=POSITIVE)
    old = chain.dag(3)
    chain.daily("a", more=POSITIVE)
    chain.dag(3)
    chain.sql("UPDATE raw.events SET v = 9 WHERE id = 1")
    assert old.clear("s.a").execute().was_stale
    assert shown(chain) == all_show(1, 2)


@pytest.mark.parametrize("mend", ["source", "command", "form"])
def test_a_held_batch_keeps_later_ones_back_until_it_is_mended_or_accepted(chain, mend):
    chain.sql("UPDATE raw.events SET v = -3 WHERE id = 3")
    assert [failure.audit for failure in chain.dag(4).failures] == ["accepted_range"]
    run = chain.dag(5)
    assert shown(chain) == all_show(1, 2)
    if mend == "source":
        chain.sql("UPDATE raw.events SET v = 0 WHERE id = 3")
        run.clear("s.a").execute()
    elif mend == "command":
        chain.run("accept s.a")
    else:
        chain.trigger(5, accept="s.*")
    assert shown(chain) == all_show(0 if mend == "source" else -3, 1, 2, 4)
    assert chain.backfill(5, days(3)).failed == (set() if mend == "source" else {"s.a"})
    chain.sql("UPDATE raw.events SET v = 0 WHERE id = 3")
    assert not chain.dag(5).causes
    chain.sql("UPDATE raw.events SET v = -5 WHERE id = 5")
    assert chain.dag(6).failed == {"s.a"}


def test_accept_finds_the_run_that_holds_the_batch(chain):
    chain.sql("UPDATE raw.events SET v = -3 WHERE id = 3")
    chain.dag(4, select=("s.a",))
    chain.dag(4, dag_id="y", exclude=("s.a",))
    chain.run("accept s.a")
    assert chain.values("s.a") == [-3, 1, 2]
    chain.run("accept s.a", ok=False, mentions=["no held batch"])


@pytest.mark.parametrize("previewed", [False, True])
def test_a_deploy_over_an_expired_source_is_held_until_accepted(chain, previewed):
    chain.sql("DELETE FROM raw.events WHERE id = 1")
    chain.daily("a", "v * 10")
    if previewed:
        chain.plan(3, "dev")
    assert "would empty 2024-01-01" in chain.dag(4).causes
    assert shown(chain) == all_show(1, 2, 3)
    chain.run("accept s.a")
    assert shown(chain) == all_show(20, 30)


@pytest.mark.parametrize("decision, left", [("accept", [2, 3]), ("withdraw", [1, 2, 3])])
def test_a_backfill_over_an_expired_source_is_held_until_a_person_decides(chain, decision, left):
    chain.sql("DELETE FROM raw.events WHERE id = 1")
    assert "would empty 2024-01-01" in chain.backfill(3, days(1)).causes
    chain.load(3, ok=False, mentions=["would empty"])
    assert shown(chain) == all_show(1, 2)
    chain.run(f"{decision} s.a")
    assert (chain.dag(4).causes, shown(chain)) == ("", all_show(*left))


@pytest.mark.parametrize("options, previewed", [("", True), (", batch_size 1", False)])
def test_a_rebuilt_keyed_model_that_lacks_keys_is_held(shop, options, previewed):
    kind = f"INCREMENTAL_BY_UNIQUE_KEY (unique_key id{options})"
    shop.model("a", f"SELECT id, v FROM raw.events WHERE {IN_BATCH}", kind)
    shop.dag(3)
    shop.sql("DELETE FROM raw.events WHERE id = 1")
    shop.model("a", f"SELECT id, v * 10 AS v FROM raw.events WHERE {IN_BATCH}", kind)
    if previewed:
        shop.plan(3, "dev")
    for day in (3, 5):
        assert "lacks 1 of the keys" in shop.dag(day).causes
    assert shop.values("s.a") == [1, 2, 3, 4]
    assert not shop.trigger(5, accept="s.a").causes
    assert shop.values("s.a") == [20, 30, 40]


def test_two_dags_publish_a_change_once_both_have_built_their_share(chain):
    loads, marts = {"dag_id": "loads", "select": ("s.a",)}, {"dag_id": "marts", "exclude": ("s.a",)}
    chain.daily("a", "v * 10")
    assert not chain.dag(3, **marts).published
    assert not chain.dag(4, **loads).published
    assert shown(chain) == ([1, 2, 3], [1, 2], [3])
    assert not chain.dag(4, **marts).causes
    assert shown(chain) == all_show(10, 20, 30)


def test_a_new_version_with_a_hole_is_not_published(chain):
    chain.sql("UPDATE raw.events SET v = -1 WHERE id = 1")
    chain.backfill(3, days(1), select=("s.a",))
    chain.daily("b", "v * 10", "s.a")
    assert "s.b" in chain.dag(3, dag_id="marts", exclude=("s.a",)).withheld
    assert shown(chain) == all_show(1, 2)


def test_a_late_row_reaches_the_marts(chain):
    chain.daily("a", options="lookback 1")
    chain.dag(3)
    chain.sql(f"INSERT INTO raw.events VALUES (101, '{date(1)}', 100), (102, '{date(2)}', 200)")
    assert chain.dag(4).built["s.b"] == [days(2, 3)]
    assert shown(chain) == all_show(1, 2, 3, 200)


@pytest.mark.parametrize("how", ["backfill", "trigger", "clear"])
def test_a_person_recomputes_what_they_name(chain, how):
    run = chain.dag(4)
    chain.sql("UPDATE raw.events SET v = v * 10")
    if how == "backfill":
        chain.backfill(9, days(3))
    elif how == "trigger":
        chain.trigger(4.5)
    else:
        run.clear("s.a").execute()
    assert shown(chain) == all_show(1, 2, 30)


def test_a_backfill_replays_the_kinds_that_depend_on_order_and_leaves_history_alone(shop):
    before = "COALESCE((SELECT MAX(r.v) FROM s.running AS r WHERE r.day = @start_date - 1), 0)"
    shop.daily("running", f"v + {before}")
    shop.model("keyed", f"SELECT id % 2 AS k, v FROM raw.events WHERE {IN_BATCH}", KEYED, "batch_size 1")
    shop.model("history", "SELECT id, v FROM raw.events WHERE id = 1", SCD2)
    shop.dag(4)
    shop.sql(f"UPDATE raw.events SET v = 100 WHERE id = 1; UPDATE raw.events SET day = '{date(20)}' WHERE id = 2")
    shop.sql(f"INSERT INTO raw.events VALUES (5, '{date(2)}', 2)")
    run = shop.backfill(4, days(1))
    assert (shop.values("s.running"), shop.values("s.keyed"), shop.values("s.history")) == (
        [100, 102, 105],
        [2, 3],
        [1],
    )
    assert "s.history is not recomputed" in run.log


def test_clearing_an_old_run_replays_a_keyed_model_to_the_present(shop):
    shop.model("keyed", f"SELECT 1 AS k, MAX(v) AS v FROM raw.events WHERE {IN_BATCH}", KEYED)
    old = shop.dag(3)
    shop.dag(5)
    assert old.clear("s.keyed", now=at(5)).execute().built == {"s.keyed": [days(1, 4)]}
    assert shop.values("s.keyed") == [4]


def test_a_start_that_moves_does_not_cost_a_new_version_its_early_days(shop):
    shop.daily("a", more="start '2 days ago'")
    shop.dag(4)
    shop.daily("a", "v * 10", more="start '2 days ago'")
    shop.dag(6)
    assert shop.values("s.a") == [20, 30, 40, 50]


def test_a_run_puts_back_views_that_were_dropped_by_hand(chain):
    chain.sql("DROP SCHEMA s CASCADE")
    chain.dag(3)
    assert shown(chain) == all_show(1, 2)


def test_a_dag_for_dev_leaves_prod_alone(chain):
    chain.daily("b", "v * 10", "s.a")
    assert not chain.dag(3, dag_id="preview", environment="dev").causes
    assert (chain.tables("s__dev"), chain.values("s__dev.total")) == (["b", "total"], [30])
    assert shown(chain) == all_show(1, 2)
    assert not chain.dag(3).built
    assert chain.values("s.total") == [30]


def test_a_retry_of_a_whole_run_does_not_recompute_what_is_done(shop):
    shop.daily("a")
    shop.dag(4)
    run = shop.backfill(4, days(1, 2), mode="single")
    shop.sql("UPDATE raw.events SET v = v * 10")
    assert (run.retry("run").ok, shop.values("s.a")) == (True, [1, 2, 3])
    run.clear().execute()
    assert shop.values("s.a") == [3, 10, 20]
    shop.sql("UPDATE raw.events SET v = v * 10")
    # The first try after this clear dies before it has planned.
    config = (shop.folder / "config.yaml").read_text()
    shop.write({"config.yaml": "gateways: ["})
    assert not run.clear().execute().ok
    shop.write({"config.yaml": config})
    assert (run.retry("run").ok, shop.values("s.a")) == (True, [3, 100, 200])
