"""Values and objects that Postgres has and DuckDB, which reads seeds and frames, does not."""

import pytest

pytestmark = pytest.mark.slow

PLAN = "plan --auto-apply --execution-time 2024-01-03"
RUN = "run --execution-time 2024-01-04"
PYTHON = """
from sqlmesh import model

@model("s.copy", dialect="postgres", columns={"id": "bigint", "n": "numeric", "m": "raw.mood"})
def execute(context, **kwargs):
    return context.fetchdf("SELECT id, n, m::TEXT AS m FROM " + context.resolve_table("s.seed"))
"""


def postgres(project, statements):
    project.sql(statements, dialect="postgres")


def model(project, name, kind, query):
    project.write({f"models/{name}.sql": f"MODEL (name s.{name}, dialect postgres, kind {kind}); {query}"})


@pytest.fixture(autouse=True)
def source(project):
    postgres(
        project,
        """
        CREATE SCHEMA raw; CREATE TYPE raw.mood AS ENUM ('glad');
        CREATE TABLE raw.t AS SELECT 1 AS id, 'abc'::VARCHAR(5) AS code, 1.5::NUMERIC(4, 1) AS n, '{}'::JSON AS "Doc"
        """,
    )


def test_seeds_and_frames_keep_their_digits_and_take_enums(project):
    csv = "id,n,m\n1234567890123456789,0.00001234,glad\n,12.34567,\n"
    project.write({"seeds/a.csv": csv, "models/copy.py": PYTHON})
    model(project, "seed", "SEED (path '../seeds/a.csv'), columns (id BIGINT, n NUMERIC, m raw.mood)", "")
    project.run(PLAN)
    for table in ("s.seed", "s.copy"):
        project.query(
            f"SELECT id::TEXT, n::TEXT, pg_typeof(m)::TEXT FROM {table}",
            [["1234567890123456789", "0.00001234", "raw.mood"], [None, "12.34567", "raw.mood"]],
        )


def test_a_name_that_postgres_would_cut_is_refused(project):
    model(project, "é" * 32, "FULL", "SELECT 1 AS n")
    project.run(PLAN, ok=False, mentions=["within 63 bytes"])


def test_a_kept_table_widens_with_its_source(project):
    model(project, "a", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", "SELECT id, code, n FROM raw.t")
    project.run(PLAN)
    postgres(project, "ALTER TABLE raw.t ALTER code TYPE VARCHAR(50), ALTER n TYPE NUMERIC")
    postgres(project, "UPDATE raw.t SET code = 'abcdefghij', n = 12345.678")
    project.run(RUN, omits=["CAST("])
    project.query("SELECT code, n::TEXT FROM s.a", [["abcdefghij", "12345.678"]])


def test_json_and_capitals_are_compared(project):
    model(project, "history", "SCD_TYPE_2_BY_COLUMN (unique_key id, columns *)", "SELECT * FROM raw.t")
    model(project, "a", "FULL, grain id", 'SELECT id, "Doc" FROM raw.t')
    project.run(PLAN)
    postgres(project, """UPDATE raw.t SET "Doc" = '[1]'""")
    project.run(RUN)
    project.query("SELECT COUNT(*) FROM s.history", [[2]])
    model(project, "a", "FULL, grain id", """SELECT id, '[2]'::JSON AS "Doc" FROM raw.t""")
    project.run(PLAN.replace("plan", "plan dev"))
    project.run("table_diff prod:dev s.a --show-sample", mentions=["doc: 0% match", "[2]"])


@pytest.mark.parametrize("kind", ["FULL", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, forward_only true)"])
def test_a_materialized_view_and_a_comment_outlast_an_added_column(project, kind):
    model(project, "a", kind + ", on_destructive_change allow", "SELECT * FROM raw.t")
    project.run(PLAN)
    postgres(project, "CREATE MATERIALIZED VIEW theirs AS SELECT id FROM s.a")
    postgres(project, "ALTER TABLE raw.t ADD added INT DEFAULT 7")
    project.run(RUN)
    project.query("SELECT added FROM s.a", [[7]])

    postgres(project, "COMMENT ON VIEW s.a IS 'Owned by finance'")
    model(project, "a", kind + ", on_destructive_change allow", "SELECT id FROM raw.t")
    project.run(PLAN, ok=False, mentions=["materialized view theirs"], omits=["CASCADE"])
    postgres(project, "DROP MATERIALIZED VIEW theirs")
    project.run(PLAN)
    [[comment]] = project.rows("SELECT obj_description(to_regclass('s.a'))")
    assert comment.startswith("Owned by finance\n")


def test_a_preview_that_is_in_the_way_is_named(project):
    for columns in ("id, code", "id"):
        model(project, "a", "FULL, forward_only true, on_destructive_change allow", f"SELECT {columns} FROM raw.t")
        model(project, "b", "VIEW", f"SELECT {columns} FROM s.a")
        if "code" in columns:
            project.run(PLAN)
            project.run(PLAN.replace("plan", "plan old --include-unmodified"), mentions=["old is new"])
    project.run(PLAN, ok=False, mentions=['"code" does not exist', "mesh invalidate old --sync"])
    project.run("invalidate old --sync")
    project.run(PLAN)


def test_an_old_version_of_a_view_does_not_keep_a_column_out(project):
    for own, added in ((", 1 AS margin", ""), ("", ""), ("", ", 2 AS margin")):
        model(
            project, "a", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, forward_only true)", f"SELECT id{added} FROM raw.t"
        )
        model(project, "b", "VIEW", f"SELECT *{own} FROM s.a")
        project.run(PLAN)
    project.run(RUN)
    project.query("SELECT margin FROM s.b", [[2]])
