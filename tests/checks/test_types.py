import re
from pathlib import Path

import pytest

from airflow_provider_mesh.core.checks.rules import RULES
from airflow_provider_mesh.core.checks.types.explain import diagnose, explained
from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.model.kinds.whole import Full
from airflow_provider_mesh.core.sql.lexer import Fragment
from airflow_provider_mesh.core.warehouse.base import WarehouseError
from airflow_provider_mesh.core.warehouse.postgres.warehouse import Postgres
from airflow_provider_mesh.core.warehouse.trino.warehouse import Trino

PLAN = "plan --auto-apply --execution-time '2024-01-03 06:00'"
RUN = "run --execution-time '2024-01-04 06:00'"
AMOUNTS = "SELECT\n  id,\n  amount\nFROM raw.orders"
RETYPE = "ALTER TABLE raw.orders ALTER amount TYPE TEXT"


@pytest.mark.parametrize(
    "query, code, line, hint",
    [
        ("SELECT id,\n amont\nFROM raw.orders", "TS0400", 2, "Did you mean 'amount'?"),
        ("-- amont\nSELECT 'amont',\n o.amont FROM raw.orders o", "TS0400", 3, "Did you mean 'amount'?"),
        ("SELECT o.amount,\n r.amount AS b\nFROM raw.orders o, raw.refunds r", "TS0400", 2, "upstream"),
        (
            "WITH a AS (SELECT id, state FROM raw.orders),\nb AS (SELECT id FROM a)\nSELECT state FROM b",
            "TS0400",
            3,
            "",
        ),
        ("SELECT o.id AS a,\n id AS b\nFROM raw.orders o, raw.refunds", "TS0401", 2, "name of its table"),
        ("SELECT 1 AS a\nFROM raw.order", "TS0200", 2, "Create it"),
        ("SELECT 1 AS a\nFROM nowhere.orders", "TS0200", 2, "Create it"),
        ("SELECT 1 AS a,\n flor(amount) AS b FROM raw.orders", "TS0300", 2, "Did you mean 'floor'?"),
        ("SELECT id,\n amount AS id FROM raw.orders", "TS0402", 2, "another name"),
        ("SELECT count(*) AS n,\n state FROM raw.orders", "TS0404", 2, "Group by it"),
        ("SELECT id + 1 AS a,\n state + 1 AS b FROM raw.orders", "TS0500", 2, "Cast"),
        ("SELECT id\nFROM raw.orders\nWHERE state > amount", "TS0500", 3, "Cast"),
        ("SELECT id\nFROM raw.orders\nWHERE sum(id) > 1", "TS0100", 3, "Edit the query"),
    ],
)
def test_a_mistake_has_a_code_a_line_and_a_hint(shop, query, code, line, hint):
    shop.write({"models/m.sql": query})
    shop.run("lint", ok=False, mentions=[f"models/m.sql:{line}: error {code}", hint])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT amount * 2 AS twice, twice + 1 AS more FROM raw.orders",
        "SELECT max(COLUMNS('id|amount')) FROM raw.orders",
        "SELECT orders.state.upper() AS loud, orders AS whole FROM raw.orders",
    ],
)
def test_what_the_warehouse_binds_is_valid(shop, query):
    shop.write({"models/m.sql": query})
    shop.run("lint", mentions=["0 error(s), 0 warning(s)"])


def test_a_reader_is_checked_against_its_parents_new_columns(shop):
    shop.write({"models/a.sql": AMOUNTS, "models/b.sql": "SELECT id,\n amount FROM a"})
    shop.run(PLAN)
    shop.write({"models/a.sql": "SELECT id FROM raw.orders"})
    for command in ("lint", "lint --model models.b", "plan --dry-run", PLAN):
        shop.run(command, ok=False, mentions=["models/b.sql:2: error TS0400"])
    shop.query("SELECT * FROM models.a", [[1, 5]])


@pytest.mark.parametrize(
    "query, change, expected",
    [
        (AMOUNTS, "ALTER TABLE raw.orders DROP amount", "m.sql:3: error TS0400"),
        (AMOUNTS, "DROP TABLE raw.orders", "m.sql:4: error TS0200"),
        ("SELECT id * 2 AS a,\n amount * 2 AS twice FROM raw.orders", RETYPE, "m.sql:2: error TS0500"),
        (f"-- lint:\n--   TS0609: deny\n{AMOUNTS}", RETYPE, "m.sql:5: error TS0609"),
        (
            "-- lint:\n--   TS0608: deny\nSELECT * FROM raw.orders",
            "ALTER TABLE raw.orders DROP state",
            ":3: error TS0608",
        ),
    ],
)
def test_an_unchanged_model_hears_of_its_source(shop, query, change, expected):
    shop.write({"models/m.sql": query})
    shop.run(PLAN)
    before = shop.rows("SELECT * FROM models.m")
    shop.sql(change)
    for command in ("lint", "plan --dry-run", RUN):
        shop.run(command, ok=False, mentions=[expected, "hint:"])
    assert shop.rows("SELECT * FROM models.m") == before


def test_a_changed_type_is_a_warning_until_the_table_has_it(shop):
    shop.write({"models/m.sql": AMOUNTS})
    shop.run(PLAN, omits=["TS0609"])
    shop.sql(RETYPE)
    for command in ("lint", "plan --dry-run", RUN):
        shop.run(command, mentions=["models/m.sql:3: warning TS0609", "was INTEGER and is now VARCHAR"])
    shop.run("lint", omits=["TS0609"])


def test_a_parents_new_type_reaches_a_reader_that_denies_it(shop):
    shop.write({"models/a.sql": AMOUNTS, "models/b.sql": "-- lint:\n--   TS0609: deny\nSELECT amount FROM a"})
    shop.run(PLAN)
    shop.write({"models/a.sql": "SELECT id, amount / 2 AS amount FROM raw.orders"})
    shop.run(PLAN, ok=False, mentions=["models/b.sql:3: error TS0609"], omits=["a.sql"])
    shop.write({"models/b.sql": "-- lint:\n--   TS0609: deny\nSELECT amount::DOUBLE AS amount FROM a"})
    shop.run(PLAN, omits=["TS0609"])


def test_a_bad_value_is_explained_when_it_is_met(shop):
    shop.write({"models/m.sql": "SELECT id,\n state::INT AS n FROM raw.orders"})
    shop.run(PLAN, ok=False, mentions=["models/m.sql:2: error TS0501", "TRY_CAST"])


def test_allow_lets_a_model_try_but_the_warehouse_decides(shop):
    shop.write({"models/m.sql": "-- lint:\n--   TS0400: allow\nSELECT tax FROM raw.orders"})
    for command in ("lint", "plan --dry-run"):
        shop.run(command, mentions=["models/m.sql:3: warning TS0400"])
    shop.run(PLAN, ok=False, mentions=["FAILED models.m", "models/m.sql:3: error TS0400"])


def test_a_selected_plan_passes_a_model_that_it_leaves_alone(shop):
    shop.write({"models/a.sql": AMOUNTS, "models/b.sql": "SELECT refund FROM raw.refunds"})
    shop.run(PLAN)
    shop.sql("DROP TABLE raw.orders")
    shop.write({"models/b.sql": "SELECT refund + 1 AS refund FROM raw.refunds"})
    shop.run(f"{PLAN} --select-model models.b")
    shop.query("SELECT * FROM models.b", [[3]])


def test_a_table_that_a_statement_may_make_is_only_a_warning(shop):
    shop.write({"models/m.sql": "MODEL (name s.m, kind FULL);\nCREATE TABLE raw.late (a INT);\nSELECT a FROM raw.late"})
    shop.run("lint", mentions=["models/m.sql:3: warning TS0200"])
    shop.run(PLAN, omits=["TS0200"])


def test_a_broken_file_is_reported_once_and_hides_no_other(shop):
    shop.write({"models/a.sql": "SELECT (", "models/b.sql": "SELECT x FROM a", "models/c.sql": "SELECT x"})
    shop.run("lint", ok=False, mentions=["models/a.sql:1", "models/c.sql:1", "2 error(s)"], omits=["b.sql"])


@pytest.mark.parametrize(
    "message, code, line",
    [
        ("column o.amount does not exist", "TS0400", 2),
        ('relation "raw.orders" does not exist', "TS0200", 3),
        ('column reference "id" is ambiguous', "TS0401", 1),
        ("line 1:8: Column 'o.amount' cannot be resolved", "TS0400", 2),
        ("line 1:15: Table 'lake.raw.orders' does not exist", "TS0200", 3),
    ],
)
def test_the_words_of_other_warehouses(message, code, line):
    at = Location("m.sql")
    query = Fragment("SELECT id,\n o.amount\nFROM raw.orders o", at)
    error = WarehouseError(message, diagnosis=(Trino if message.startswith("line") else Postgres).explain(message))
    found = diagnose(error, Model(name="s.m", at=at, dialect="duckdb", kind=Full(), query=query))
    assert (found.rule.code, found.at.line) == (code, line)


@pytest.mark.parametrize(
    "error",
    [
        WarehouseError("Out of Memory Error: failed to allocate"),
        MeshError("m.sql:1: error TS0402 duplicate_column in s.m: two columns are named 'a'."),
        KeyError("a"),
    ],
)
def test_other_failures_are_left_as_they_are(error):
    at = Location("m.sql")
    assert explained(error, Model(name="s.m", at=at, dialect="duckdb", kind=Full(), query=Fragment("", at))) is error


def test_the_docs_list_every_rule():
    page = (Path(__file__).parents[2] / "docs" / "checks.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| (TS\d{4}) \| `(\w+)` \| (\w+) \|", page, re.MULTILINE)
    assert listed == [(rule.code, rule.name, rule.default) for rule in RULES]
