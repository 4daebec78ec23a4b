import pytest

from tests.conformance.player import Player
from tests.project.support import PLAN, columns, load, rows, write

LATER = "run --execution-time '2024-01-03 04:00'"
FILES = {
    "models/staging/Événements.sql": "\ufeff-- name: Events\r\n-- TODO: more\r\nSELECT 1 AS Id;\r\n".encode(),
    "models/marts/total.sql": "-- schema: marts\nSELECT sum(id)::INT AS n FROM Événements",
    "models/report.sql": "SELECT n + 1 AS n FROM marts.total",
}


def test_a_folder_of_selects_runs_with_no_config(built):
    assert rows(built, "FROM models.report") == [(2,)]
    assert columns(built, 'models."événements"') == ["Id"]


def test_what_directives_set(tmp_path):
    text = "-- name: My orders\n-- unique_key: id, day\n-- lint:\n--   TS0400: allow\n--   TS0609: deny\nSELECT 1"
    orders = load(tmp_path, {"models/x/orders.sql": text}).models["models.orders"]
    assert (orders.display_name, orders.kind.unique_by, orders.cron) == ("My orders", ("id", "day"), "0 */4 * * *")
    assert orders.lint == {"ts0400": "allow", "ts0609": "deny"}


@pytest.mark.parametrize(
    ("top", "line", "cause"),
    [
        ("-- uniqe_key: id", 1, "Did you mean 'unique_key'?"),
        ("-- about\n-- shcema: a", 2, "Did you mean 'schema'?"),
        ("-- unique_key id", 1, "needs a colon"),
        ("-- unique_key = id", 1, "with a colon"),
        ("-- unique_key:", 1, "has no value"),
        ("-- schema: two words", 1, "not a schema's name"),
        ("-- schema: a\n-- schema: b", 2, "set twice"),
        ("-- lint:\n--   TS0400: maybe", 2, "cannot be 'maybe'"),
        ("--   TS0400: allow", 1, "needs a line '-- lint:'"),
        ("--\n" * 20 + "-- unique_key: id", 21, "below line 20"),
        ("DROP TABLE t;", 1, "one SELECT and nothing else"),
        ("SELECT 2;", 2, "a second query"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(tmp_path, top, line, cause):
    project = load(tmp_path, {"models/a.sql": f"{top}\nSELECT 1 AS id", "models/b.sql": "SELECT 1"})
    [problem] = project.problems.values()
    assert (list(project.models), str(problem.at)) == (["models.b"], f"models/a.sql:{line}")
    assert cause in problem.message


@pytest.mark.parametrize(
    "comment", ["-- TODO: x", "-- note: keys", "-- see https://example.com", "-- the schema is odd"]
)
def test_an_ordinary_comment_is_no_directive(tmp_path, comment):
    assert list(load(tmp_path, {"models/a.sql": f"{comment}\nSELECT 1"}).models) == ["models.a"]


def test_two_files_for_one_table_are_both_named(tmp_path):
    error = str(load(tmp_path, {"models/x/a.sql": "SELECT 1", "models/y/A.sql": "SELECT 2"}).problems["models.a"])
    assert "models/x/a.sql" in error and "models/y/A.sql" in error


# By name: a query, and its rows after the first run, the second, and an edit that turns `+ 0` into `+ 100`.
# main.source holds 1 in the first run and 2 from then on.
HISTORIES = {
    "rebuilt": ("SELECT id + 0 AS id FROM main.source", [1], [2], [102]),
    "keyed": ("-- unique_key: id\nSELECT id + 0 AS id FROM main.source", [1], [1, 2], [1, 2, 102]),
    "counter": ("SELECT coalesce(max(id), 0) + 0 + 1 AS id FROM counter", [1], [2], [103]),
    "star_first": ("SELECT * FROM star_first UNION SELECT id + 0 AS id FROM main.source", [1], [1, 2], [1, 2, 102]),
    "star_in_cte": (
        "WITH new AS (SELECT id + 0 AS id FROM main.source) SELECT * FROM new UNION SELECT * FROM models.star_in_cte",
        *([1], [1, 2], [1, 2, 102]),
    ),
    "star_of_source": (
        "-- unique_key: id\nSELECT * FROM main.source WHERE id + 0 > (SELECT coalesce(max(id), 0) FROM star_of_source)",
        *([1], [1, 2], [1, 2]),
    ),
    "stars_only": ("SELECT * FROM stars_only UNION SELECT * FROM main.source WHERE id + 0 > 0", [1], [1, 2], [1, 2]),
    "stars_in_ctes": (
        "WITH old AS (FROM stars_in_ctes), new AS (FROM main.source WHERE id + 0 > 0) FROM old UNION FROM new",
        *([1], [1, 2], [1, 2]),
    ),
}


def test_history_is_kept_by_keyed_and_self_reading_models(tmp_path):
    def check(step):
        found = {
            name: [one for (one,) in rows(player, f"SELECT id FROM models.{name} ORDER BY 1")] for name in HISTORIES
        }
        assert found == {name: case[step] for name, case in HISTORIES.items()}

    files = {f"models/{name}.sql": case[0] for name, case in HISTORIES.items()}
    player = Player(write(tmp_path, files))
    player.sql("CREATE TABLE main.source AS SELECT 1 AS id, 'x' AS note")
    player.run(PLAN)
    check(1)
    player.sql("UPDATE main.source SET id = 2")
    player.run(LATER)
    check(2)
    player.write({name: text.replace("+ 0", "+ 100") for name, text in files.items()})
    player.run(PLAN.replace("2024-01-03", "'2024-01-03 08:00'"))
    check(3)
