"""What a batch does with statements and failed audits, however little a rollback can undo."""

import pytest

from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.engine.harness import date
from tests.warehouse.limited import MODES, duckdb_with

PLAN, RUN = f"plan --auto-apply --execution-time {date(2)}", f"run --execution-time {date(3)}"


@pytest.fixture(params=MODES)
def project(request, tmp_path):
    player = Player(tmp_path)
    player.write({"config.yaml": DEFAULT_CONFIG})
    player.sql("CREATE SCHEMA raw; CREATE TABLE raw.inbox AS SELECT 1 AS id, 1 AS v")
    with duckdb_with(request.param):
        yield player


def test_a_held_batch_leaves_its_inbox_and_shows_sql_for_its_table(project):
    block = "MODEL (name s.a, kind INCREMENTAL_UNMANAGED, audits (not_null(columns := (v))))"
    project.write({"models/a.sql": f"{block}; SELECT id, v FROM raw.inbox; DELETE FROM raw.inbox"})
    project.run(PLAN)
    project.sql("INSERT INTO raw.inbox VALUES (2, 2), (3, NULL)")
    output = project.run(RUN, ok=False)
    assert ("mesh__s" in output, "mesh_scratch" in output, "_mesh_batch" in output) == (True, False, False)
    project.sql("UPDATE raw.inbox SET v = id")
    project.run(RUN)
    assert (project.rows("FROM s.a ORDER BY id"), project.rows("FROM raw.inbox")) == ([[1, 1], [2, 2], [3, 3]], [])


def test_statements_keep_their_order_and_audits_see_what_they_wrote(project):
    model = """
        MODEL (name s.a, kind FULL, audits (is_counted));
        SELECT id, v FROM raw.inbox;
        CREATE OR REPLACE TABLE raw.bonus AS SELECT 5 AS v;
        UPDATE @this_model SET v = (SELECT v FROM raw.bonus);
        DROP TABLE raw.bonus;
        CREATE OR REPLACE TABLE raw.counted AS SELECT COUNT(*) AS n FROM @this_model;
    """
    audit = "AUDIT (name is_counted); FROM raw.counted WHERE n <> (SELECT COUNT(*) FROM @this_model)"
    project.write({"models/a.sql": model, "audits/counted.sql": audit})
    project.run(PLAN)
    assert (project.rows("FROM s.a"), project.rows("FROM raw.counted")) == ([[1, 5]], [[1]])


def test_an_audit_of_a_column_named_like_the_inbox_does_not_empty_it(project):
    block = "MODEL (name s.a, kind INCREMENTAL_UNMANAGED, audits (not_null(columns := (inbox_id))))"
    project.write({"models/a.sql": f"{block}; SELECT NULL::INT AS inbox_id FROM raw.inbox; DELETE FROM raw.inbox"})
    project.run(PLAN, ok=False, mentions=["not_null"])
    assert project.rows("FROM raw.inbox") == [[1, 1]]
