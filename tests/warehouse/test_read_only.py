"""Commands that only look cannot write, whatever a project's macros do."""

import sys
from unittest import mock

import pytest

from airflow_provider_mesh.core.execution.session import open_session
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.warehouse.base import WarehouseError
from airflow_provider_mesh.core.warehouse.read_only import writes
from airflow_provider_mesh.core.warehouse.trino import TrinoConnection
from tests.conformance.player import DEFAULT_CONFIG, Player

PLAN = "plan --auto-apply --execution-time 2024-01-03"
MACROS = """
from sqlmesh import macro

@macro()
def running(evaluator, statement: str, method: str = "execute"):
    if evaluator.runtime_stage != "loading":
        getattr(evaluator.engine_adapter, method)(statement)
    return 1
"""
MARK = "INSERT INTO raw.marks VALUES (1)"


@pytest.fixture
def marked(project):
    project.sql("CREATE SCHEMA raw; CREATE TABLE raw.marks (n INT)")
    project.write({"macros/running.py": MACROS})
    return project


def model(project, query, name="a", properties="kind FULL"):
    project.write({f"models/{name}.sql": f"MODEL (name s.{name}, {properties});\n{query}"})


def test_a_macro_writes_only_when_its_model_is_built(marked):
    model(marked, f"SELECT @running('{MARK}') AS n")
    for command in ("lint", "plan --dry-run", "render s.a"):
        marked.run(command, omits=["no mistake if"])
    marked.run("plan", ok=False, mentions=["Nothing was applied"])
    marked.query("SELECT n FROM raw.marks", [])
    marked.run(PLAN)
    marked.query("SELECT DISTINCT n FROM raw.marks", [[1]])


def test_a_write_by_way_of_a_fetch_is_not_run_either(marked):
    model(marked, f"SELECT @running('{MARK} RETURNING n', 'fetchall') AS n")
    marked.run("lint", mentions=["not run while a query is checked"])
    marked.run("plan", ok=False, mentions=["Nothing was applied"])
    marked.query("SELECT n FROM raw.marks", [])


@pytest.mark.parametrize("maker", ["itself", "embedded", "parent"])
def test_a_table_that_a_macro_would_make_is_only_a_doubt(marked, maker):
    making = "SELECT @running('CREATE TABLE IF NOT EXISTS raw.made AS SELECT 5 AS v') AS n"
    if maker != "itself":
        model(marked, making, "maker", "kind EMBEDDED" if maker == "embedded" else "kind FULL")
    model(marked, f"SELECT v FROM raw.made, ({making if maker == 'itself' else 'SELECT n FROM s.maker'}) AS first")
    marked.run("lint", mentions=["no mistake if"])
    marked.run(PLAN)
    marked.query("SELECT v FROM s.a", [[5]])


def test_a_mistake_in_another_model_is_still_an_error(marked):
    model(marked, f"SELECT @running('{MARK}') AS n")
    model(marked, "SELECT nothing FROM s.a", "b")
    marked.run("lint", ok=False, mentions=["nothing"])


def test_the_commands_that_read_go_on_working(marked):
    hook = "before_all: ['CREATE TEMPORARY TABLE allowed AS SELECT 1 AS n']\n"
    marked.write({"config.yaml": DEFAULT_CONFIG + hook, "seeds/n.csv": "n\n1\n"})
    model(marked, "", "seed", "kind SEED (path '../seeds/n.csv')")
    query = f"@DEF(mark, @running('{MARK}')); SELECT {{}} AS n FROM s.seed JOIN allowed USING (n)"
    model(marked, query.format("n"), properties="kind FULL, audits (not_null(columns := n))")
    marked.run("lint", omits=["no mistake if"])
    marked.run(PLAN)
    model(marked, query.format("n + 1"))
    marked.run("plan dev --auto-apply --execution-time 2024-01-03")
    marked.sql("DELETE FROM raw.marks")
    marked.run("audit", mentions=["1 of 1 audits passed"])
    marked.run("table_diff prod:dev s.a", mentions=["s.a"])
    marked.run("status", mentions=["s.seed"])
    marked.query("SELECT n FROM raw.marks", [])


@pytest.mark.parametrize("method", ["execute", "fetch", "fetch_text", "fetch_frame"])
def test_a_read_only_session_refuses_to_write(marked, method):
    session = open_session(load_config(marked.folder), read_only=True)
    with session as opened, pytest.raises(WarehouseError, match=r"only reads|read-only"):
        getattr(opened.warehouse, method)(f"{MARK} RETURNING n")
    marked.query("SELECT n FROM raw.marks", [])


def test_duckdb_leaves_its_other_catalogs_and_the_folder_alone(tmp_path):
    project = Player(tmp_path)
    catalogs = "catalogs: {main_db: warehouse.duckdb, other: other.duckdb, absent: absent.duckdb}"
    project.write({"config.yaml": DEFAULT_CONFIG.replace("database: warehouse.duckdb", catalogs)})
    project.sql("CREATE TABLE t (n INT); CREATE SEQUENCE ids", "other.duckdb")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    attempts = ["INSERT INTO other.t VALUES (1)", "SELECT nextval('other.ids')", f"COPY other.t TO '{tmp_path}/t.csv'"]
    with open_session(load_config(tmp_path), read_only=True) as session:
        assert session.warehouse.fetch("SELECT COUNT(*) FROM other.t") == [(0,)]
        for statement in attempts:
            with pytest.raises(WarehouseError, match=r"only reads|read-only"):
                session.warehouse.execute(statement)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_trino_is_sent_no_write(monkeypatch, tmp_path):
    driver = mock.MagicMock()
    cursor = driver.dbapi.connect.return_value.cursor.return_value
    cursor.rowcount = 0
    monkeypatch.setitem(sys.modules, "trino", driver)
    warehouse = TrinoConnection("lake", "no-auth", (), {"host": "unused", "port": 0}).open(tmp_path, read_only=True)
    warehouse.forbid_writes()
    warehouse.fetch("SELECT 1")
    for method in (warehouse.execute, warehouse.fetch, warehouse.create_schema_of):
        with pytest.raises(WarehouseError, match="only reads"):
            method("raw.marks" if method == warehouse.create_schema_of else MARK)
    assert [call.args[0] for call in cursor.execute.call_args_list] == ["SELECT 1"]


@pytest.mark.parametrize(
    "statement, expected",
    [
        ("/* DROP */ (SELECT 'a; DELETE FROM t')", False),
        ("WITH u AS (SELECT 1 AS update) SELECT (update) FROM u", False),
        ("EXPLAIN SELECT 1", False),
        ("CREATE OR REPLACE TEMP TABLE t AS SELECT 1", False),
        ("SELECT 1; DROP TABLE t", True),
        ("WITH u AS (SELECT 1) INSERT INTO t FROM u", True),
        ("WITH u AS (UPDATE s.t SET n = 1 RETURNING n) SELECT n FROM u", True),
        ("EXPLAIN ANALYZE DELETE FROM t", True),
        ("CREATE TABLE temp AS SELECT 1", True),
        ("EXPORT DATABASE 'folder'", True),
        ("CALL system.flush()", True),
    ],
)
def test_which_statements_write(statement, expected):
    assert writes(statement, "duckdb") == expected
