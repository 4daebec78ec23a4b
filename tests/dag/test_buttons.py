"""A run's colour, rows, asset events and alerts are true whichever of Airflow's buttons is pressed."""

import re
from contextlib import nullcontext
from unittest import mock

import pendulum
import pytest

from airflow_provider_mesh.core import api
from tests.alerts.support import heard
from tests.dag import buttons
from tests.dag.driver import FINISHED
from tests.dag.test_asset_updates import POSITIVE, emitted
from tests.engine.harness import Shop, at, date, days

FAILS_ON_ZERO = "CASE WHEN v = 0 THEN error('no luck') ELSE v END"


@pytest.fixture
def bare_shop(tmp_path, server):
    return Shop.alerting(tmp_path, server)


@pytest.fixture
def shop(bare_shop):
    bare_shop.daily("a", FAILS_ON_ZERO, more=POSITIVE)
    bare_shop.daily("b", source="s.a", more="tags core")
    assert bare_shop.dag(3).ok
    return bare_shop


def put(shop, day, value):
    shop.sql(f"UPDATE raw.events SET v = {value} WHERE id = {day}")


def said(server):
    return server.posts[-1].json["message"]


def test_clearing_only_the_failed_tasks(shop, server):
    put(shop, 3, -1)
    run = shop.dag(4)
    assert "s.a-audits" in run.dag.get_task("report").upstream_task_ids
    assert not run.clear(only_failed=True).execute().ok
    assert (heard(server), run.assets) == (["audit_failure"], [])

    put(shop, 3, 3)
    assert run.clear(only_failed=True).execute().ok
    assert (heard(server), shop.values("s.b")) == (["audit_failure", "recovered"], [1, 2, 3])
    assert emitted(run) == {"s.a": (days(3), 1), "s.b": (days(3), 1)}

    put(shop, 4, -1)
    assert not shop.dag(5).ok
    assert heard(server) == ["audit_failure", "recovered", "audit_failure"]


def test_clearing_only_the_failed_tasks_publishes_a_change(shop):
    put(shop, 1, -1)
    shop.daily("a", "v * 10", more=POSITIVE)
    run = shop.dag(3)
    put(shop, 1, 1)
    assert (run.ok, shop.values("s.b")) == (False, [1, 2])
    assert (run.clear(only_failed=True).execute().ok, shop.values("s.b")) == (True, [10, 20])


def test_clearing_only_a_failed_plan(shop, server):
    run = shop.dag(4, model_args={"s.c": {"retries": 0}})
    shop.daily("c")
    assert run.states["promote"] == "skipped"
    assert run.clear(only_failed=True).execute().ok
    assert (heard(server), shop.values("s.c")) == (["run_failure", "recovered"], [1, 2, 3])


@pytest.mark.parametrize(
    "value, task, lack",
    [(-1, "s.a-audits", "the batch of 2024-01-03 is still held"), (0, "s.a", "it still lacks 2024-01-03")],
)
def test_marking_a_red_task_as_success_mends_nothing(shop, server, value, task, lack):
    put(shop, 3, value)
    run = shop.dag(4).mark(task, "success").execute()
    assert (run.ok, run.assets, shop.values("s.b")) == (False, [], [1, 2])
    assert heard(server)[1:] == ["run_failure"]
    assert f"Its task was marked as success, but {lack}" in said(server)
    assert server.posts[-1].json["failures"][0]["blocked"] == ["s.b"]
    assert "Passed" not in run.log

    assert not run.clear(only_failed=True).execute().ok
    put(shop, 3, 3)
    assert run.clear(only_failed=True).execute().ok
    assert (heard(server)[2:], len(server.posts[-1].json["failures"])) == (["recovered"], 1)


@pytest.mark.parametrize("only_failed", [False, True])
def test_two_red_runs_are_cleared_oldest_first(shop, server, only_failed):
    put(shop, 3, -1)
    first, second = shop.dag(4), shop.dag(5)
    put(shop, 3, 3)
    for run, day in ((first, 3), (second, 4)):
        assert run.clear("s.a-audits", only_failed=only_failed).execute().ok
        assert emitted(run) == {"s.a": (days(day), 1), "s.b": (days(day), 1)}
    assert (shop.values("s.b"), heard(server)) == ([1, 2, 3, 4], ["audit_failure", "recovered"])


def test_a_task_that_is_cleared_alone_ends_the_run_itself(shop, server):
    run = shop.dag(4)
    put(shop, 3, 30)
    run.clear("s.a", downstream=False).execute()
    assert shop.values("s.b") == [1, 2, 30]
    assert emitted(run, since=2) == {"s.a": (days(3), 1), "s.b": (days(3), 1)}

    put(shop, 3, -1)
    run.clear("s.a", downstream=False).execute()
    put(shop, 3, 3)
    run.clear("s.a-audits", downstream=False).execute()
    assert (heard(server), shop.values("s.b")) == (["audit_failure", "recovered"], [1, 2, 3])


def test_a_red_run_that_is_mended_without_its_report_is_not_alerted_again(shop, server):
    put(shop, 3, 0)
    run = shop.dag(4)
    put(shop, 3, 3)
    run.clear("s.a", downstream=False).execute(now=at(6))
    assert (run.states["report"], shop.values("s.b")) == ("failed", [1, 2, 3])
    assert heard(server) == ["run_failure", "recovered"]


def test_taking_back_an_edit_of_an_audit_ends_its_failure(shop, server):
    shop.daily("a", FAILS_ON_ZERO, more=POSITIVE.replace(":= 0", ":= 2"))
    assert not shop.dag(3).ok
    assert "These rows are stored already" in said(server)
    shop.daily("a", FAILS_ON_ZERO, more=POSITIVE)
    assert shop.dag(3).ok
    put(shop, 3, -1)
    assert (shop.dag(4).ok, heard(server)) == (False, ["audit_failure", "recovered", "audit_failure"])


def test_removing_an_audit_that_a_change_fails_is_no_recovery(shop, server):
    shop.daily("a", "-v", more=POSITIVE)
    assert not shop.dag(3).ok
    shop.daily("a", "-v")
    assert (shop.dag(3).ok, shop.values("s.a"), heard(server)) == (True, [-2, -1], ["audit_failure"])


def test_removing_an_audit_that_fails_is_no_recovery_and_its_return_is_alerted(shop, server):
    put(shop, 3, -1)
    shop.dag(4)
    shop.daily("a", FAILS_ON_ZERO)
    assert (shop.dag(4).ok, heard(server)) == (True, ["audit_failure"])
    shop.daily("a", FAILS_ON_ZERO, more=POSITIVE)
    assert (shop.dag(4).ok, heard(server)) == (False, ["audit_failure"] * 2)


def test_a_second_held_batch_is_alerted_too(shop, server):
    shop.dag(5)
    for day in (3, 1):
        put(shop, day, -1)
        assert not shop.trigger(5, start=date(day), end=date(day)).ok
    assert [post.json["failures"][0]["interval"] for post in server.posts] == [date(3), date(1)]


@pytest.mark.parametrize("mode", ["tasks", "single"])
def test_a_backfill_that_makes_no_plan_says_that_it_is_still_to_do(shop, server, mode):
    assert not shop.backfill(3, days(1), mode=mode, assets="marts.*").ok
    assert "This run's backfill of 2024-01-01 is not done" in said(server)


def test_a_backfill_on_a_plain_cron_covers_the_day_that_is_named(shop):
    shop.dag(9)
    shop.sql("UPDATE raw.events SET v = 100")
    assert shop.backfill(9, (at(5), at(5)), schedule="@daily").ok
    assert shop.values("s.b WHERE v = 100", "id") == [4, 5]


def test_a_whole_table_that_is_built_twice_is_announced_with_its_rows_once(shop):
    shop.model("total", "SELECT SUM(v) AS v FROM s.b")
    shop.dag(3)
    (shop.folder / "models/b.sql").unlink()
    assert emitted(shop.dag(4))["s.total"] == (None, 1)


def test_an_old_run_neither_repeats_its_failure_nor_its_asset_events(shop, server):
    put(shop, 3, 0)
    red = shop.dag(4)
    put(shop, 3, 3)
    green = shop.dag(5)
    shop.dag(6)
    for run in (red, green):
        before = len(run.assets)
        assert (run.clear("promote").execute().ok, run.assets[before:]) == (True, [])
    assert heard(server) == ["run_failure", "recovered"]


@pytest.mark.parametrize("edit", [False, True], ids=["a refresh", "a change"])
def test_an_old_run_does_not_end_the_failure_of_a_later_one(shop, server, edit):
    shop.model("whole", f"SELECT {FAILS_ON_ZERO} AS v FROM raw.events WHERE id = 50")
    old = shop.dag(3)
    if edit:
        shop.model("whole", "SELECT error('no luck') AS v")
    else:
        put(shop, 50, 0)
    assert not shop.dag(4).ok
    assert old.clear("report").execute().ok
    assert heard(server) == ["apply_failure" if edit else "run_failure"]


def test_the_rows_of_a_run_that_was_marked_failed_get_their_asset_event_from_the_next(shop):
    shop.start(4).execute(until="promote").mark_failed()
    assert emitted(shop.dag(5)) == {"s.a": (days(3, 4), 2), "s.b": (days(3, 4), 2)}


@pytest.mark.parametrize("mode, task, then", [("tasks", "promote", "next"), ("single", "run", "clear")])
@pytest.mark.parametrize("end", ["killed", "marked"])
def test_the_asset_events_of_a_task_that_does_not_succeed_are_not_lost(shop, mode, task, then, end):
    run = shop.start(4, mode=mode)

    def interrupt(*_):
        run.instances[task].state = "failed"
        if end == "killed":
            raise OSError("killed")

    # A process that is killed can give nothing back.
    helpless = mock.patch("airflow_provider_mesh.core.api.give_back") if end == "killed" else nullcontext()
    with mock.patch("airflow_provider_mesh.plugin.store.save_run_state", interrupt), helpless:
        run.execute(until="report" if mode == "tasks" else "assets")
    run.assets.clear()
    run.execute()
    later = shop.dag(4) if then == "next" else run.clear().execute()
    assert {name: spans for name, (spans, _) in emitted(later).items()} == {"s.a": days(3), "s.b": days(3)}


def test_a_green_promote_that_is_marked_failed_repeats_no_asset_event(shop):
    run = shop.start(4).execute(until="report")
    assert not run.mark("promote", "failed").execute().ok
    assert (run.clear(only_failed=True).execute().ok, len(run.assets)) == (True, 2)


def test_a_single_task_whose_last_try_fails_early_leaves_its_asset_events_for_the_next_run(shop):
    shop.daily("c", "error('no luck')")
    run = shop.start(4, mode="single", default_args={"retries": 1})
    load = api.load_project
    with mock.patch.object(api, "load_project", side_effect=[load(api.load_config(shop.folder)), OSError("gone")]):
        assert (run.execute().ok, run.assets) == (False, [])
    assert emitted(shop.dag(4, mode="single")) == {"s.a": (days(3), 1), "s.b": (days(3), 1)}


def test_a_task_that_fails_before_it_recomputes_makes_the_run_red(shop, server):
    run = shop.dag(4)
    with mock.patch.object(api.RunContext, "open", side_effect=OSError("connection refused")):
        run.clear("s.a").execute(until="promote")
    assert (run.execute().ok, heard(server)) == (False, ["run_failure"])


def test_a_change_that_is_not_published_as_the_files_have_moved_on_is_red(shop, server):
    put(shop, 1, -1)
    shop.daily("a", "v * 10", more=POSITIVE)
    run = shop.dag(3)
    put(shop, 1, 1)
    shop.daily("c")
    assert not run.clear(only_failed=True).execute().ok
    assert "clear `plan`" in said(server)
    assert (run.clear("plan").execute().ok, shop.values("s.b"), heard(server)[-1]) == (True, [10, 20], "recovered")


@pytest.mark.parametrize("how", ["single", "no task yet", "marked"])
def test_a_new_file_that_does_not_load_fails_the_run_that_has_no_red_task_for_it(shop, server, how):
    early = shop.start(4)
    shop.model("c", "SELEC (")
    if how == "marked":
        run = shop.dag(4).mark("s.c", "success")
    else:
        run = early if how == "no task yet" else shop.start(4, mode="single")
    assert (run.execute().ok, "models/c.sql" in said(server), shop.values("s.b")) == (False, True, [1, 2, 3])
    assert shop.dag(4, dag_id="other", select="s.a", mode="single").ok


@pytest.mark.parametrize("kind", ["VIEW", "FULL"])
def test_accept_does_not_cover_a_failure_that_came_after_it_was_pressed(bare_shop, kind):
    shop = bare_shop
    shop.model("seen", "FROM raw.events WHERE id < 10", kind, POSITIVE)
    shop.daily("b", source="s.seen")
    shop.dag(3)
    put(shop, 3, -1)
    shop.dag(4)
    accept = shop.start(4.1, run_type="manual", conf={"accept": "s.seen"})
    shop.sql("UPDATE raw.events SET v = -9")
    shop.trigger(4.2)
    assert (accept.execute(now=at(4.3)).ok, shop.values("s.b")) == (False, [1, 2])


def test_other_keys_in_the_conf_are_left_alone_and_a_mistake_that_nobody_watches_is_alerted(shop, server):
    assert shop.trigger(3, mode="full", state="x", send=True).ok
    assert not shop.dag(3, run_type="operator_triggered", conf={"select": "s.gone"}).ok
    assert heard(server) == ["run_failure"]


def test_text_that_python_cannot_parse_is_a_value_too(bare_shop, server):
    bare_shop.sql("CREATE TABLE raw.cells AS SELECT '{ann' || 'secret@x.org: ' AS cell")
    code = "ast.literal_eval(context.fetchdf('FROM raw.cells').cell[0])"
    model = f"@model('s.p', kind='FULL', columns={{'x': 'int'}})\ndef execute(context, **_):\n    {code}\n"
    bare_shop.write({"models/p.py": f"import ast\nfrom sqlmesh import model\n{model}"})
    run = bare_shop.dag(3)
    assert "SyntaxError" in said(server)
    assert "annsecret" not in str([run.log, server.posts[0].json, [task.xcoms for task in run.instances.values()]])


def test_a_task_that_is_marked_failed_stops_what_is_below_it(shop, server):
    run = shop.start(4).execute(until="s.a-audits").mark("s.a", "failed").execute()
    assert (run.ok, shop.values("s.b")) == (False, [1, 2])
    assert "Stopped by hand" in said(server)


def test_a_plan_that_is_marked_as_success_is_one_failure(shop, server):
    run = shop.start(4).mark("plan", "success").execute()
    assert (run.ok, [failure["subject"] for failure in server.posts[-1].json["failures"]]) == (False, ["plan"])
    assert "marked as success, but there is no plan" in said(server)


def test_accepting_is_told_as_what_it_is_and_may_be_repeated(shop, server):
    put(shop, 3, -1)
    shop.dag(4)
    run, again = (shop.start(4, run_type="manual", conf={"accept": "s.a"}) for _ in range(2))
    run.triggering_user_name = "admin"
    assert run.execute().ok
    assert "Accepted by admin, with 1 failing row." in said(server)
    assert "Accepted by admin, with 1 failing row." in run.log
    assert "pass" not in (said(server) + run.log).lower()
    assert (again.execute().ok, "admin has already decided" in again.log) == (True, True)
    assert run.clear().execute().ok
    assert (heard(server), shop.values("s.b")) == (["audit_failure", "accepted"], [-1, 1, 2])


def test_a_second_accept_does_not_let_through_a_batch_that_nobody_saw(bare_shop):
    shop = bare_shop
    shop.daily("a", options="batch_size 1", more=POSITIVE)
    shop.dag(2)
    shop.sql("UPDATE raw.events SET v = -v WHERE id IN (2, 3)")
    shop.dag(4)
    for run in [shop.start(4.1, run_type="manual", conf={"accept": "s.a"}) for _ in range(2)]:
        assert not run.execute(now=at(4.2)).ok
    assert shop.values("s.a") == [-2, 1]


@pytest.mark.parametrize("mode", ["tasks", "single"])
@pytest.mark.parametrize(
    "conf, cause",
    [
        ({"select": "tag:finance"}, "no model matches 'tag:finance'. Choose from: core."),
        ({"select": "s.a, x.*", "start": date(1)}, "no model matches 'x.*'"),
        ({"select": "s.aa"}, "Did you mean 's.a'?"),
        ({"selct": "s.a"}, "no field 'selct'. Did you mean 'select'?"),
        ({"start_date": date(1)}, "no field 'start_date'. Did you mean 'start'?"),
        ({"select": 3}, "must be a model's name"),
        ({"start": "2024-13-01"}, "is not a time"),
        ({"start": date(2), "end": date(1)}, "is not before the end"),
        ({"start": "2023-05-01", "end": "2023-05-09"}, "intervals from 2024-01-01 to 2024-01-02"),
        ({"start": "2025-05-01"}, "intervals from 2024-01-01 to 2024-01-02"),
        ({"accept": "s.a"}, "had no held batch to accept"),
    ],
)
def test_a_mistake_in_the_form_fails_that_run_and_pages_nobody(shop, server, conf, cause, mode):
    put(shop, 2, 20)
    run = shop.dag(3, run_type="manual", conf=conf, mode=mode, default_args={"retries": 1})
    assert (run.ok, cause in run.causes, "Traceback" in run.log) == (False, True, False)
    assert max(instance.try_number for instance in run.instances.values()) == 1
    assert shop.dag(3).ok
    assert (heard(server), shop.values("s.a")) == ([], [1, 2])


@pytest.mark.parametrize(
    "arguments",
    [
        {"select": ["s.a", "tag:finance"]},
        {"select": "s.a", "exclude": "s.*"},
        {"model_args": {"tag:finance": {"retries": 1}}},
        {"model_args": {"s.gone": {"retries": 1}}},
        {"assets": "marts.*"},
    ],
    ids=str,
)
def test_a_selector_of_the_dag_that_matches_nothing_fails_plan_and_is_alerted(shop, server, arguments):
    run = shop.dag(4, **arguments)
    assert (run.states["plan"], run.ok, heard(server)) == ("failed", False, ["run_failure"])
    assert f"the argument `{next(iter(arguments))}` of the DAG x: no model" in said(server)


def test_a_backfill_leaves_a_seed_alone_and_keeps_to_its_window(bare_shop):
    shop = bare_shop
    shop.write({"seeds/rates.csv": "rate\n1\n"})
    shop.model("rates", "", "SEED (path '../seeds/rates.csv')")
    shop.model("source", "SELECT id, day, v * rate AS v FROM raw.events, s.rates", "VIEW")
    shop.daily("a", source="s.source", options="lookback 2")
    shop.daily("b", source="s.a")
    shop.dag(20)
    shop.sql("UPDATE raw.events SET v = 0")
    assert "s.rates" not in shop.backfill(20, days(10, 14)).built
    assert shop.values("s.b WHERE v = 0", "id") == [10, 11, 12, 13, 14]


@pytest.mark.parametrize(
    "logical_date, interval, recomputed",
    [
        pytest.param(12, None, [12], id="a date"),
        pytest.param(12.5, None, [12], id="a time"),
        pytest.param(20, days(11, 13), [11, 12, 13], id="an interval"),
        pytest.param(20, None, [19], id="today"),
        pytest.param(20.25, None, [19], id="earlier today"),
    ],
)
def test_a_trigger_for_the_past_recomputes_it_and_history_does_not_grow(bare_shop, logical_date, interval, recomputed):
    shop = bare_shop
    shop.daily("a", more="start '10 days ago'")
    shop.dag(20)
    shop.sql("UPDATE raw.events SET v = 0")
    inferred = days(int(logical_date) - 1)
    run = shop.start(20.5, run_type="manual", interval=interval or inferred)
    run.logical_date = pendulum.from_timestamp(at(logical_date))
    assert run.execute().ok
    assert (shop.values("s.a WHERE v = 0", "id"), shop.values("s.a", "MIN(id)")) == (recomputed, [10])


def test_a_trigger_for_a_date_on_a_plain_cron_recomputes_that_day_alone(shop):
    shop.dag(9)
    shop.sql("UPDATE raw.events SET v = 100")
    run = shop.start(9, run_type="manual", interval=(at(5), at(5)), schedule="@daily")
    run.logical_date = pendulum.from_timestamp(at(5))
    assert (run.execute().ok, shop.values("s.b WHERE v = 100", "id")) == (True, [5])


@pytest.mark.parametrize("end, last", [("08:00", 8), ("08:30", 8), ("08:59:59.999", 8), ("06:00", 6)])
def test_an_end_with_a_time_includes_its_hour(bare_shop, end, last):
    shop = bare_shop
    shop.sql("CREATE TABLE raw.hours AS SELECT TIMESTAMP '2024-01-01' + to_hours(n) AS t, 1 AS v FROM range(24) r(n)")
    query = "SELECT t, v FROM raw.hours WHERE t BETWEEN @start_ts AND @end_ts"
    shop.model("a", query, "INCREMENTAL_BY_TIME_RANGE (time_column t)", "cron '@hourly'")
    shop.dag(2)
    shop.sql("UPDATE raw.hours SET v = 0")
    assert shop.trigger(2, start="2024-01-01 06:00", end=f"2024-01-01 {end}").ok
    assert shop.values("s.a WHERE v = 0", "hour(t)") == list(range(6, last + 1))


def test_a_deleted_file_whose_model_fails_is_to_be_removed_by_a_plan(shop, server):
    shop.daily("c", FAILS_ON_ZERO.replace("0", "3"))
    shop.dag(3)
    (shop.folder / "models/c.sql").unlink()
    run = shop.dag(4)
    [failure] = server.posts[-1].json["failures"]
    assert "Run `mesh plan` to remove it" in failure["next_step"]
    assert run.states[failure["log_url"].rpartition("/")[2]] == "failed"
    shop.plan(4)
    assert (shop.dag(4).ok, heard(server)) == (True, ["run_failure", "recovered"])


def test_deleting_a_new_file_that_is_broken_ends_its_failure(shop, server):
    shop.model("c", "SELEC (")
    assert not shop.dag(3).ok
    (shop.folder / "models/c.sql").unlink()
    assert (shop.dag(3).ok, heard(server)[1:]) == (True, ["recovered"])
    assert "It is no longer in the project." in said(server)


@pytest.mark.parametrize("value, factor", [("v", 1), ("v * 2", 2)], ids=["as it was", "edited"])
@pytest.mark.parametrize("is_bad", [False, True])
def test_a_run_with_the_shape_of_a_broken_file_does_all_the_work_or_is_red(bare_shop, value, factor, is_bad):
    shop = bare_shop
    shop.daily("z")
    shop.daily("y", source="s.z", more=POSITIVE)
    shop.daily("x", source="s.y")
    shop.dag(3)
    shop.model("y", "SELEC (")
    run = shop.start(5)
    shop.daily("y", value, "s.z", more=POSITIVE)
    put(shop, 4, -4 if is_bad else 4)
    assert run.execute().ok != is_bad
    assert shop.values("s.x") == ([1, 2] if is_bad else [factor * v for v in (1, 2, 3, 4)])


def test_the_commands_in_an_alert_reach_its_gateway_and_environment(shop, server):
    config = (shop.folder / "config.yaml").read_text()
    shop.write({"config.yaml": config.replace("gateways:", "gateways:\n  spare: {connection: {type: duckdb}}")})
    shop.write({"config.yaml": (shop.folder / "config.yaml").read_text().replace("gateway: local", "gateway: spare")})
    shop.daily("a", "-v", more=POSITIVE)
    assert not shop.dag(3, environment="dev", gateway="local").ok
    show, accept = re.findall(r"`mesh (.*?)`", server.posts[0].json["failures"][0]["next_step"])
    shop.run(show, mentions=["-2"])
    shop.run(accept, mentions=["Accepted by"])
    assert (shop.values("s.a"), shop.values("s__dev.a")) == ([1, 2], [-2, -1])


class InProcess:
    """The stage for `buttons.Story`."""

    def __init__(self, shop, server):
        self.shop, self.server, self.write, self.runs = shop, server, shop.write, []
        shop.sql("CREATE TABLE raw.days AS SELECT day, v FROM raw.events WHERE id <= 3")
        shop.write(buttons.files(1))
        shop.dag(4)

    def sql(self, text):
        with self.shop._connect("warehouse.duckdb") as connection:
            return connection.execute(text).fetchall()

    def alerts(self):
        return [post.json for post in self.server.posts]

    def asset_events(self):
        return [event.uri.rpartition("/")[2] for run in self.runs for event in run.assets]

    def has_plan(self, run):
        return bool(run.xcom("plan", "planned"))

    def is_behind(self):
        self.shop.run(f"status --execution-time {date(4)}")
        return "behind" in self.shop.output or "held" in self.shop.output

    def trigger(self):
        self.runs.append(self.shop.start(4, run_type="manual"))
        return self.runs[-1]

    def go_on(self, run, dice):
        run.execute(until=(task := dice.choice(buttons.TASKS)))
        return task

    def settle(self, run):
        run.execute()
        return run.state, run.states, {task: instance.try_number for task, instance in run.instances.items()}

    def clear(self, run, tasks, downstream, only_failed):
        run.clear(*tasks, downstream=downstream, only_failed=only_failed)

    def mark(self, run, task, state):
        run.mark(task, state)

    def kill(self, run):
        instance = next(run.instances[task] for task in buttons.TASKS if run.states[task] not in FINISHED)
        instance.state, instance.try_number = "failed", instance.try_number + 1


@pytest.mark.parametrize("seed", buttons.seeds("0:8"))
def test_buttons_at_random(bare_shop, server, seed):
    assert buttons.Story(InProcess(bare_shop, server), seed).play(rounds=3)["green"]
