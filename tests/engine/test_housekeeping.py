"""A statement that cannot change rows rebuilds nothing."""

import pytest

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.planning.changes import Category, NormalizedModel, categorise
from airflow_provider_mesh.core.sql.housekeeping import is_housekeeping
from tests.project.support import CONFIG, PLAN, build, load, model, rows, write

QUERY = "SELECT 1 AS id"
INDEX = "CREATE INDEX by_id ON @this_model (id)"
DELETE = "DELETE FROM @this_model"
CREATING = "@IF(@runtime_stage = 'creating', {})"
JINJA = "JINJA_STATEMENT_BEGIN;\n{{% if runtime_stage == 'creating' %}} {} {{% endif %}}\nJINJA_END"
MACRO = "from sqlmesh import macro\n@macro()\ndef later(evaluator): return None\n"


def essence(folder, body):
    project = load(folder, CONFIG | {"models/a.sql": model("s.a", body), "macros/m.py": MACRO})
    return NormalizedModel(project.models["s.a"], project.files, "duckdb")


def category(folder, old, new):
    return categorise(essence(folder / "old", old), essence(folder / "new", new))


@pytest.mark.parametrize(
    "text, expected",
    [
        ("/* why */ CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS i ON t USING btree (a) WHERE a > 0", True),
        ("drop index if exists i", True),
        ("ANALYZE t", True),
        ("VACUUM (ANALYZE) t", True),
        ("GRANT SELECT, INSERT ON t TO readers", True),
        ("REVOKE ALL ON t FROM PUBLIC", True),
        ("COMMENT ON COLUMN t.a IS 'it''s'", True),
        ("ALTER TABLE s.t OWNER TO readers", True),
        ("ALTER TABLE s.t OWNER TO readers, DROP COLUMN a", False),
        ("ALTER TABLE t DROP COLUMN a", False),
        ("CREATE TABLE index AS SELECT 1", False),
        ("UPDATE t SET a = 'CREATE INDEX'", False),
        ("SET search_path = s", False),
    ],
)
def test_which_statements_are_housekeeping(text, expected):
    assert is_housekeeping(sql.parse(text, "postgres")) == expected


@pytest.mark.parametrize(
    "statement, expected",
    [
        (INDEX, Category.METADATA),
        (CREATING.format(INDEX), Category.METADATA),
        (CREATING.format("GRANT SELECT, INSERT ON @this_model TO readers"), Category.METADATA),
        (CREATING.format(f"@IF(@gateway = 'other', {INDEX})"), Category.METADATA),
        (JINJA.format(INDEX), Category.METADATA),
        (DELETE, Category.BREAKING),
        (CREATING.format(DELETE), Category.BREAKING),
        (CREATING.format(f"ANALYZE, {DELETE}"), Category.BREAKING),
        (CREATING.format(f"{INDEX}; {DELETE}"), Category.BREAKING),
        (JINJA.format(f"{INDEX} {{% else %}} {DELETE}"), Category.BREAKING),
        ("@later()", Category.BREAKING),
    ],
)
def test_adding_or_removing_a_statement(tmp_path, statement, expected):
    for body in (f"{QUERY};\n{statement};", f"{statement};\n{QUERY}"):
        assert (category(tmp_path, QUERY, body), category(tmp_path, body, QUERY)) == (expected, expected)


@pytest.mark.parametrize(
    "new, expected",
    [
        pytest.param(f"{QUERY}; -- why\n{INDEX.lower()};", Category.NONE, id="only its spelling"),
        pytest.param(f"{QUERY}; {INDEX.replace('INDEX', 'UNIQUE INDEX')}", Category.METADATA, id="another index"),
        pytest.param(f"{QUERY}, 2 AS v", Category.NON_BREAKING, id="and a new column"),
        pytest.param("SELECT 2 AS id", Category.BREAKING, id="and other rows"),
    ],
)
def test_changing_an_index(tmp_path, new, expected):
    assert category(tmp_path, f"{QUERY}; {INDEX}", new) == expected


def test_a_plan_shows_a_new_index_and_keeps_the_table(tmp_path):
    query = "SELECT random() AS id"
    project = build(tmp_path, CONFIG | {"models/a.sql": model("s.a", query)})
    before = rows(project, "FROM s.a")
    write(tmp_path, {"models/a.sql": model("s.a", f"{query};\n{CREATING.format(INDEX)}")})
    project.run(PLAN, mentions=["s.a (metadata)", "create index by_id"])
    assert rows(project, "FROM s.a") == before
