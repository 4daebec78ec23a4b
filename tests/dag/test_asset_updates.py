"""When a model's rows count as new and complete, which is what assets, the sensor and the Models page go by."""

from datetime import datetime

import pytest

from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.reports.completeness import why_incomplete
from airflow_provider_mesh.core.reports.state_export import ExportedDefinitions, RunState
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.plugin.store import RUN_STATE, Tasks, unpack
from airflow_provider_mesh.plugin.view import Overview
from airflow_provider_mesh.variables import Variables
from tests.engine.harness import Shop, at, days

POSITIVE = "audits (accepted_range(column := v, min_v := 0))"


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.daily("a", options="batch_size 1", more=POSITIVE)
    shop.model("view", "SELECT v FROM s.a", "VIEW")
    shop.model("whole", "SELECT 1 AS v")
    assert emitted(shop.dag(3)) == {"s.a": (days(1, 2), 2), "s.view": (days(1, 2), None), "s.whole": (None, 1)}
    return shop


def emitted(run, since=0):
    """The intervals and the row count in each model's asset event."""
    return {
        uri.rpartition("/")[2]: (extra["start"] and Span(*map(seconds, (extra["start"], extra["end"]))), extra["rows"])
        for uri, extra in run.assets[since:]
    }


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def overview(run, day):
    """The Models page, from the Variables that the tasks have left."""

    def saved(part, kind):
        return unpack(run.scheduler.variables[Variables(run.dag_id, run.dag_id).key(f"page.{part}")], kind)

    _, definitions = saved("definitions", tuple[Tasks, ExportedDefinitions])
    return Overview(definitions, saved(RUN_STATE, RunState), (), at(day))


def test_a_retry_emits_again_and_a_clear_or_an_idle_run_does_not(shop):
    run = shop.dag(4)
    first = emitted(run)
    assert (
        first
        == emitted(run.retry("promote"), since=3)
        == {"s.a": (days(3), 1), "s.view": (days(3), None), "s.whole": (None, 1)}
    )
    assert emitted(run.clear("promote").execute(), since=6) == emitted(shop.dag(4)) == {}


def test_rows_before_a_held_batch_are_emitted_once_it_has_passed(shop):
    shop.sql("UPDATE raw.events SET v = -1 WHERE id = 4")
    assert list(emitted(shop.dag(5))) == ["s.whole"]
    shop.sql("UPDATE raw.events SET v = 1 WHERE id = 4")
    assert emitted(shop.dag(5)) == {"s.a": (days(3, 4), 2), "s.view": (days(3, 4), None)}


def test_a_change_is_emitted_only_when_it_is_published(shop):
    shop.daily("a", "v * 10", more=POSITIVE)
    shop.model("view", "SELECT v FROM s.a", "VIEW", "audits (accepted_range(column := v, max_v := 5))")
    run = shop.dag(4)
    assert "s.a" in run.withheld
    assert emitted(run)["s.a"] == (days(3), 1)
    shop.model("view", "SELECT v FROM s.a", "VIEW")
    assert emitted(shop.dag(4))["s.a"][0] == days(1, 3)


@pytest.mark.parametrize(
    "name, span, reason",
    [
        pytest.param("s.a", days(2), "", id="loaded"),
        pytest.param("s.a", days(4), "s.a lacks 2024-01-04", id="not loaded"),
        pytest.param("s.a", days(3), "a blocking audit of s.a has not passed", id="held"),
        pytest.param("s.a", Span(at(3.5), at(3.5)), "", id="a moment means the interval before it"),
        pytest.param("s.view", days(4), "s.a lacks 2024-01-04", id="a view is as complete as what it reads"),
        pytest.param("s.whole", days(3), "", id="refreshed"),
        pytest.param("s.whole", days(4), "s.whole has not been refreshed for 2024-01-04", id="not refreshed"),
    ],
)
def test_completeness(shop, name, span, reason):
    shop.sql("UPDATE raw.events SET v = -1 WHERE id = 3")
    shop.dag(4)
    with shop.session() as session:
        assert why_incomplete(ModelGraph.published(session.state, "prod"), name, span) == reason


def test_a_moment_waits_only_for_what_is_due_by_the_models_cron(shop):
    shop.model("often", "SELECT 1 AS v", more="cron '0 */4 * * *'")
    shop.model("late", "SELECT 1 AS v", more="cron '0 14 * * *'")
    shop.dag(3.55)
    with shop.session() as session:
        graph, now = ModelGraph.published(session.state, "prod"), Span(at(3.56), at(3.56))
        assert [bool(why_incomplete(graph, name, now)) for name in ("s.often", "s.late")] == [False, True]


def test_the_page_falls_behind_with_the_clock(shop):
    run = shop.dag(3)
    today, later = (overview(run, day).details("s.a") for day in (3.5, 5))
    assert (today["freshness"], later["freshness"]) == ("complete", "behind")
    assert (later["timeline"]["done"], later["timeline"]["missing"]) == ((days(1, 2),), (days(3, 4),))
    assert later["columns"] == [("id", "INTEGER"), ("day", "DATE"), ("v", "INTEGER")]


def test_a_warning_outlasts_the_run_that_found_it(shop):
    shop.write({"config.yaml": "linter: {enabled: true, warn_rules: [noselectstar]}"})
    shop.model("whole", "SELECT * FROM raw.events")
    shop.dag(3)
    [warning] = overview(shop.dag(4), 4).details("s.whole")["warnings"]
    assert "models/whole.sql" in warning
    shop.model("whole", "SELECT v FROM raw.events")
    assert not overview(shop.dag(4), 4).details("s.whole")["warnings"]
