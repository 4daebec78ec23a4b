"""What the API server tells the Models page, from the Variables that real tasks have left and the parsed DAG."""

from unittest import mock

import msgspec
import pytest

from airflow_provider_mesh.plugin.files import ParsedFiles
from tests.dag.driver import clock
from tests.engine.harness import Shop, at, date

POSITIVE = "audits (accepted_range(column := v, min_v := 0))"


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.daily("a", more=POSITIVE)
    shop.daily("b", source="s.a")
    shop.model("whole", "SELECT 1 AS v")
    assert shop.dag(4).ok
    return shop


def ask(shop, question, *arguments, **dag):
    from airflow_provider_mesh.plugin import page

    files = msgspec.json.decode(shop.scheduler.parse(dag_id="x", **dag).get_task("plan").doc_json, type=ParsedFiles)
    stored = shop.scheduler.variables
    with (
        mock.patch.object(page, "stored_variables", lambda key: [stored[key]] if key in stored else []),
        clock(at(4.5)),
    ):
        return getattr(page.find("x", None, files), question)(*arguments)


def results(shop):
    return {model["name"]: model["result"] for model in ask(shop, "models")["models"]}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("-- Why\n\n/* More */\nSELECT 2 AS v -- Two\n", "-- Why\n\n/* More */\nSELECT 2 AS v -- Two"),
        ("SELECT /* On\ntwo lines */ 2 AS v;", "SELECT /* On\ntwo lines */ 2 AS v;"),
        ("@DEF(n, 2); -- Of the macro\n-- Of the query\nSELECT @n AS v", "-- Of the query\nSELECT @n AS v"),
        ("SELECT '-- text' AS v;", "SELECT '-- text' AS v"),
        pytest.param("SELECT 1 AS v -- One", "SELECT 1 AS v -- One", id="only a comment is new"),
        pytest.param("SELECT nope AS v -- Refused", "SELECT 1 AS v", id="the change is not published"),
    ],
)
def test_the_published_query_is_shown_with_its_comments(shop, text, shown):
    shop.model("whole", text)
    shop.dag(4)
    assert ask(shop, "model", "s.whole")["sql"] == shown


def test_files_are_listed_until_a_run_has_applied_them(shop):
    assert ask(shop, "models")["deploy"] is None
    shop.daily("a", "v + 1", more=POSITIVE)
    shop.model("new", "SELECT 1 AS v")
    shop.model("whole", "SELECT (")
    changes = {"s.a": "edited", "s.new": "new", "s.whole": "broken"}
    assert ask(shop, "models")["deploy"] == {"changes": changes, "readers": ["s.b"]}
    assert results(shop)["s.whole"] == "passed"
    shop.model("whole", "SELECT nope AS v")
    shop.dag(4)
    assert ask(shop, "models")["deploy"] == {"changes": {"s.whole": "edited"}, "readers": []}


def test_a_hotfix_from_the_command_line_is_not_taken_for_an_edit(shop):
    shop.model("whole", "SELECT 2 AS v")
    shop.plan(4)
    shop.model("whole", "SELECT 1 AS v")
    assert shop.dag(4).ok
    assert (ask(shop, "models")["deploy"], shop.values("s.whole")) == (None, [2])


def test_a_dag_that_applies_no_files_lists_none(shop):
    shop.model("whole", "SELECT 2 AS v")
    assert shop.dag(4, auto_apply=False).ok
    assert ask(shop, "models", auto_apply=False)["deploy"] is None


def test_a_deleted_file_is_told_of_before_and_after_a_run(shop):
    (shop.folder / "models/whole.sql").unlink()
    assert results(shop)["s.whole"] == "deleted"
    shop.dag(4)
    assert results(shop) == {"s.a": "passed", "s.b": "passed", "s.whole": "deleted"}


def test_a_plan_that_fails_blocks_no_model(shop):
    shop.write({"config.yaml": "nonsense: 1"})
    assert not shop.dag(4).ok
    assert set(results(shop).values()) == {"passed"}
    assert "nonsense" in ask(shop, "models")["failures"][0]["cause"]


def test_a_backfill_waits_below_a_failed_model_and_not_beside_it(shop):
    shop.sql("ALTER TABLE raw.events RENAME TO gone")
    assert not shop.trigger(4, select="s.a").ok
    assert results(shop) == {"s.a": "failed", "s.b": "blocked", "s.whole": "passed"}
    preview = ask(shop, "preview", "s.whole", date(3), date(3))
    assert preview["obstacles"] == {"s.a": "failed"}
    assert {build["name"]: build["waits_for"] for build in preview["builds"]} == {
        "s.a": [],
        "s.b": ["s.a"],
        "s.whole": [],
    }
