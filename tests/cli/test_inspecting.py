import json
from xml.etree import ElementTree

import pytest
import yaml

from tests.engine.harness import at, date


def test_status_tells_complete_from_pending_and_behind(shop):
    shop.daily("good")
    shop.daily("noon", more="cron '0 12 * * *'")
    shop.daily("held", more="audits (accepted_range(column := v, max_v := 2))")
    shop.model("total", "SELECT SUM(v) AS v FROM s.held")
    shop.model("seen", "SELECT v FROM s.good", "VIEW")
    shop.run("status", ok=False, mentions=["has not been planned"])
    shop.dag(3)
    shop.daily("good", "NULL::INT", more="audits (not_null(columns := v))")
    shop.daily("new", "NULL::INT", more="audits (not_null(columns := v))")
    shop.dag(5)
    found = {row["model"]: row for row in json.loads(shop.run(f"status --json --execution-time {date(5)}"))}
    assert {name: (row["state"], row["gaps"]) for name, row in found.items()} == {
        "s.good": ("complete", []),
        "s.seen": ("complete", []),
        "s.noon": ("pending", []),
        "s.held": ("behind", [[at(3), at(5)]]),
        "s.total": ("behind", []),
        "s.new": ("unpublished", []),
    }
    held = ["held: s.held [2024-01-03 to 2024-01-04]: audit accepted_range found 2", "held: the new version of s.good"]
    shop.run(f"status --execution-time {date(5)}", mentions=held)


def test_info_describes_the_project_and_names_a_broken_file(shop):
    shop.daily("a", more="audits (not_null(columns := v))")
    printed = shop.run("info", mentions=["Models: 1", "Audits: 1", "warehouse.duckdb", "State: none yet"])
    assert printed.startswith("Project: ")
    shop.plan(2)
    shop.model("b", "SELECT (")
    shop.run("info", ok=False, mentions=["Environments: prod", "models/b.sql:2"])


@pytest.mark.parametrize(
    "arguments, expected",
    [
        (f"s.a --start {date(2)} --end {date(3)}", [2, 3]),
        (f"s.a --execution-time {date(5)}", [4]),
        (f"s.a --end {date(7)}", [7]),
        (f"s.reader --start {date(2)} --end {date(2)}", [20]),
    ],
)
def test_render_gives_a_query_that_runs(shop, arguments, expected):
    shop.daily("a")
    shop.model("inlined", "SELECT id, v * 10 AS v FROM raw.events WHERE day = @start_date", "EMBEDDED")
    shop.model("reader", "SELECT @STAR(s.inlined, exclude := [id]) FROM s.inlined", "INCREMENTAL_UNMANAGED")
    assert shop.values(f"({shop.run(f'render {arguments}')})") == expected


def test_render_names_models_that_are_not_built(shop):
    shop.daily("a")
    shop.model("b", "SELECT @STAR(s.a) FROM s.a")
    shop.run("render b", mentions=["day", "FROM s.a"])
    shop.run("render s.c", ok=False, mentions=["no model is named"])
    shop.run("render s.a --dialect duck", ok=False, mentions=["duckdb"])


def test_dag_lists_and_draws_the_models(shop):
    shop.daily("z")
    shop.daily("b", source="s.z")
    assert shop.run("dag").splitlines() == ["s.z <- raw.events", "s.b <- s.z"]
    shop.run("dag graph.html --select-model s.b")
    page = (shop.folder / "graph.html").read_text()
    drawing = ElementTree.fromstring(page[page.index("<svg") :])
    assert ([text.text for text in drawing.iter("text")], len(drawing.findall("path"))) == (["s.z", "s.b"], 1)
    shop.run("dag nowhere/graph.html", ok=False, mentions=["cannot write"])


def test_create_external_models_refreshes_columns_and_keeps_the_rest(shop):
    shop.daily("a")
    shop.model("b", "SELECT * FROM s.a, raw.absent")
    shop.run("create_external_models --strict", ok=False, mentions=["raw.absent"])
    path = shop.folder / "external_models.yaml"
    assert not path.exists()
    shop.delete(["models/b.sql"])
    shop.run("create_external_models")
    [entry] = yaml.safe_load(path.read_text())
    assert entry["columns"] == {"id": "INT", "day": "DATE", "v": "INT"}
    audits = [{"name": "accepted_range", "column": "v", "max_v": 0}]
    path.write_text(yaml.safe_dump([entry | {"audits": audits}]))
    shop.sql("ALTER TABLE raw.events ADD COLUMN note TEXT")
    shop.run("create_external_models")
    assert yaml.safe_load(path.read_text()) == [
        entry | {"audits": audits, "columns": entry["columns"] | {"note": "TEXT"}}
    ]
    shop.plan(3, ok=False, mentions=["raw.events", "accepted_range"])
