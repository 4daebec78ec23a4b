"""What only a database with many writers can get wrong."""

import os
import subprocess
import time
from contextlib import closing

import pytest

from airflow_provider_mesh.core.warehouse.base import WarehouseError
from tests.conformance.player import MESH
from tests.postgres.server import PASSWORD
from tests.postgres.stopping import stopped_when
from tests.warehouse.connections import connection_of

pytestmark = pytest.mark.slow

PLAN = "plan --auto-apply --execution-time 2024-01-03"
SALES = (
    "MODEL (name shop.sales, kind {kind}); SELECT {columns} FROM raw.sales WHERE day BETWEEN @start_date AND @end_date"
)
BY_TIME = "INCREMENTAL_BY_TIME_RANGE (time_column day{})"


def start(project, arguments):
    return subprocess.Popen(
        [*MESH, *arguments.split()],
        cwd=project.folder,
        env=os.environ | project.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def wait_for(project, query, rows):
    deadline = time.monotonic() + 60
    with project.connect() as connection:
        while (found := connection.execute(query).fetchall()) != rows:
            assert time.monotonic() < deadline, found
            time.sleep(0.1)


def sales(project, columns, kind=None):
    project.write({"models/sales.sql": SALES.format(kind=kind or BY_TIME.format(""), columns=columns)})


@pytest.fixture(autouse=True)
def source(project):
    project.sql(
        "CREATE SCHEMA raw; CREATE TABLE raw.sales AS "
        "SELECT n AS id, DATE '2024-01-01' + n % 4 AS day, 10 AS amount FROM generate_series(1, 40) AS n",
        dialect="postgres",
    )


@pytest.mark.parametrize("forward_only", ["", ", forward_only true, on_destructive_change allow"])
def test_promotion_keeps_grants_and_the_views_of_users(project, forward_only):
    kind, reader = BY_TIME.format(forward_only), f"reader_{len(forward_only)}"
    sales(project, "id, day, amount", kind)
    project.write({"models/all.sql": "MODEL (name shop.all_sales); SELECT * FROM shop.sales"})
    project.run(PLAN)
    project.sql(
        f"""
        CREATE ROLE {reader} LOGIN PASSWORD 'reader';
        CREATE VIEW public.theirs WITH (security_barrier) AS SELECT SUM(amount) AS total FROM shop.all_sales;
        COMMENT ON VIEW public.theirs IS 'By hand';
        GRANT USAGE ON SCHEMA shop TO {reader};
        GRANT SELECT ON shop.sales, public.theirs TO {reader}
        """,
        dialect="postgres",
    )
    sales(project, "amount, day, 1 AS added", kind)
    project.run(PLAN)
    with project.connect(user=reader, password="reader") as connection:
        found = connection.execute(
            "SELECT total, obj_description('public.theirs'::regclass), "
            "(SELECT COUNT(*) FROM shop.sales) FROM public.theirs"
        )
        assert found.fetchall() == [(200, "By hand", 20)]
    project.query("SELECT id FROM shop.all_sales", ok=False)

    sales(project, "day, 1 AS added", kind)
    project.run(PLAN, ok=False, mentions=["theirs", "amount"])
    project.query("SELECT total FROM public.theirs", [[200]])


def test_promotion_gives_way_to_a_long_reader_and_tries_again(project):
    sales(project, "day, amount")
    project.run(PLAN)
    sales(project, "day, amount + 1 AS amount")
    with project.connect(autocommit=False) as long_reader:
        long_reader.execute("SELECT * FROM shop.sales")
        plan = start(project, PLAN)
        wait_for(project, "SELECT COUNT(*) FROM pg_locks WHERE NOT granted", [(1,)])
        project.query("SELECT DISTINCT amount FROM shop.sales", [[10]])
    assert "Waiting for a query" in plan.communicate()[0]
    project.query("SELECT DISTINCT amount FROM shop.sales", [[11]])


@pytest.mark.parametrize("kind", [None, "INCREMENTAL_UNMANAGED"])
def test_runs_at_once_load_each_day_once(project, kind):
    sales(project, "id, day, pg_sleep(0.03)::TEXT AS slowly", kind)
    project.run(PLAN)
    runs = [start(project, "run --execution-time 2024-01-05") for _ in range(3)]
    assert [(run.communicate()[0], run.returncode)[1] for run in runs] == [0, 0, 0]
    project.query("SELECT COUNT(*), COUNT(DISTINCT id) FROM shop.sales", [[40, 40]])


def test_models_build_side_by_side_and_a_killed_build_cancels_its_query(project):
    model = "MODEL (name shop.{}, kind FULL); SELECT pg_sleep(seconds)::TEXT AS slept FROM raw.delay"
    project.sql("CREATE TABLE raw.delay AS SELECT 0 AS seconds")
    project.write({f"models/{name}.sql": model.format(name) for name in "ab"})
    project.run(PLAN)
    project.sql("UPDATE raw.delay SET seconds = 600")
    sleeping = "SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    runs = [start(project, f"run --execution-time 2024-01-04 --select-model shop.{name}") for name in "ab"]
    try:
        wait_for(project, sleeping, [(2,)])
    finally:
        for run in runs:
            run.kill()
            run.communicate()
    wait_for(project, sleeping, [(0,)])
    project.sql("UPDATE raw.delay SET seconds = 0")
    project.run("run --execution-time 2024-01-04", mentions=["2 built"])


@pytest.mark.parametrize("mode, names", [("tasks", "a"), ("single", "ab")])
def test_a_task_that_airflow_stops_cancels_its_query_and_commits_no_further_batch(project, monkeypatch, mode, names):
    monkeypatch.setenv("PG_PASSWORD", PASSWORD)
    query = "SELECT @start_date AS day, pg_sleep(CASE @start_ds WHEN '2024-01-02' THEN 600 ELSE 0 END)::TEXT AS slept"
    kind = BY_TIME.format(", batch_size 1")
    project.write({f"models/{name}.sql": f"MODEL (name shop.{name}, kind {kind}); {query}" for name in names})
    sleeping = "SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    stopped_when(lambda: project.rows(sleeping) == [[len(names)]], project.folder, mode)
    wait_for(project, "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name = 'mesh'", [(0,)])
    tables = project.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'mesh__shop'")
    assert [project.rows(f"SELECT day FROM mesh__shop.{table}") for (table,) in tables] == [[["2024-01-01"]]] * len(
        names
    )


def test_the_extras_of_apaches_provider_reach_libpq(project):
    def fetch(query, **extra):
        fields = {"host": "127.0.0.1", "port": project.server.port, "login": "mesh", "password": PASSWORD}
        with closing(connection_of("postgres", extra=extra, **fields).open(project.folder)) as warehouse:
            return warehouse.fetch(query), warehouse._db.info.get_parameters()

    extra = {"dbname": "warehouse", "cursor": "dictcursor", "iam": False, "sqlalchemy_scheme": "postgresql"}
    extra |= {"keepalives": True, "keepalives_count": 3, "options": "-c work_mem=7MB"}
    rows, parameters = fetch("SHOW work_mem", target_session_attrs="read-write", **extra)
    assert (rows, parameters["keepalives"], parameters["keepalives_count"]) == ([("7MB",)], "1", "3")
    with pytest.raises(WarehouseError, match="not in hot standby"):
        fetch("SELECT 1", target_session_attrs="standby", **extra)


def test_long_names_stay_apart(project):
    name = "n" * 60
    project.write({"models/m.sql": f"MODEL (name {name}.{name}, kind FULL); SELECT 1 AS n"})
    project.run(PLAN)
    project.write({"models/m.sql": f"MODEL (name {name}.{name}, kind FULL); SELECT 2 AS n"})
    project.run(PLAN.replace("plan", "plan development"))
    project.query(f"SELECT n FROM {name}.{name}", [[1]])
    project.run(PLAN, mentions=["Nothing to compute"])
    project.query(f"SELECT n FROM {name}.{name}", [[2]])


def test_the_password_shows_nowhere(project):
    sales(project, "day")
    project.run(f"--debug {PLAN}", omits=[PASSWORD])
    project.run("info", omits=[PASSWORD])
    project.run("run", env={"PG_PASSWORD": "wrong: #1"}, ok=False, mentions=["authentication"], omits=["wrong: #1"])
    with project.connect() as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'mesh'").fetchall()
        assert PASSWORD not in str([connection.execute(f"TABLE mesh.{table}").fetchall() for (table,) in tables])


@pytest.mark.parametrize(
    "kind", ["INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", "SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v])"]
)
def test_keys_are_joined_by_hash(project, kind):
    """A nested loop over these rows would pass the statement timeout many times over."""
    project.sql(
        "ALTER DATABASE warehouse SET statement_timeout = '60s'; "
        "CREATE TABLE raw.big AS SELECT NULLIF(n, 1) AS id, 1 AS v FROM generate_series(1, 100000) AS n",
        dialect="postgres",
    )
    project.write({"models/m.sql": f"MODEL (name shop.m, kind {kind}); SELECT id, v FROM raw.big"})
    project.run(PLAN)
    project.sql("UPDATE raw.big SET v = 2")
    project.run("run --execution-time 2024-01-04")
    project.query("SELECT COUNT(*) FROM shop.m WHERE v = 2", [[100000]])


def test_the_janitor_drops_views_before_their_tables_and_never_a_users_view(project):
    project.write(
        {
            "models/all.sql": "MODEL (name shop.v); SELECT day FROM shop.sales",
            "models/w.sql": "MODEL (name shop.a); SELECT day FROM shop.v",
        }
    )
    for amount in ("1", "2", "3"):
        sales(project, f"day, {amount} AS amount")
        project.run(PLAN)
        if amount == "1":
            [[first]] = project.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'mesh__shop'")
            project.sql(f"CREATE VIEW public.theirs AS SELECT * FROM mesh__shop.{first}")
    project.run("janitor --ignore-ttl", ok=False, mentions=[f"cannot drop mesh__shop.{first}", "5 dropped"])
    project.query("SELECT DISTINCT amount FROM public.theirs", [[1]])


def test_a_restart_in_mid_batch_costs_only_a_retry(project):
    sales(project, "id, day, pg_sleep((SELECT seconds FROM raw.delay))::TEXT AS slept", "INCREMENTAL_UNMANAGED")
    project.sql("CREATE TABLE raw.delay AS SELECT 0 AS seconds")
    project.run(PLAN)
    project.sql("UPDATE raw.delay SET seconds = 600")
    run = start(project, "run --execution-time 2024-01-05")
    wait_for(project, "SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", [(1,)])
    project.server.control("restart", "immediate")
    assert "Traceback" not in run.communicate()[0]
    assert run.returncode == 1
    project.sql("UPDATE raw.delay SET seconds = 0")
    project.run("run --execution-time 2024-01-05")
    project.query("SELECT COUNT(*), COUNT(DISTINCT id) FROM shop.sales", [[40, 40]])


@pytest.mark.parametrize("dialect", ["duckdb", "snowflake", "bigquery", "spark", "tsql", "trino"])
def test_a_date_spine_in_any_dialect(project, dialect):
    spine = "@DATE_SPINE('month', '2024-01-01', '2024-02-01')"
    project.write({"models/m.sql": f"MODEL (name shop.m, dialect {dialect}); SELECT date_month FROM ({spine}) AS s"})
    project.run(PLAN)
    project.query("SELECT * FROM shop.m", [["2024-01-01"], ["2024-02-01"]])


@pytest.mark.parametrize(
    "query, rows",
    [
        ("SELECT COALESCE((SELECT MAX(n) FROM m), 0) + 1 AS n", [[2]]),
        ("SELECT id AS n FROM raw.sales WHERE id < 3 AND id NOT IN (SELECT n FROM m)", []),
        (
            "SELECT s.id, COALESCE(m.n, 0) + 1 AS n FROM raw.sales AS s LEFT JOIN m ON m.id = s.id WHERE s.id = 7",
            [[7, 2]],
        ),
        ("SELECT n FROM m UNION ALL SELECT 5", [[5], [5]]),
        ("SELECT * FROM m UNION ALL SELECT 5 AS n", [[5], [5]]),
    ],
)
def test_a_model_that_reads_itself_finds_its_types(project, query, rows):
    project.write({"models/m.sql": query})
    project.run(PLAN)
    project.run("run --execution-time 2024-01-04")
    project.query("SELECT * FROM models.m", rows)
