"""Trino on Iceberg. A query takes a fifth of a second, so each test covers as much as it can."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import certifi
import httpx
import pytest
from tenacity import retry, stop_after_delay, wait_fixed

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.warehouse.base import WarehouseError
from airflow_provider_mesh.testing import WarehouseSuite
from tests.distributed import trino_server
from tests.postgres.server import PASSWORD
from tests.postgres.stopping import stopped_when
from tests.postgres.test_postgres import start
from tests.warehouse.connections import connection_of

pytestmark = pytest.mark.xdist_group("trino")

IN_BATCH = "SELECT id, day, v FROM raw.events WHERE day BETWEEN @start_date AND @end_date"
LATEST = "SELECT id, MAX_BY(v, day) AS v, MAX(day)::TIMESTAMP AS updated_at FROM raw.events GROUP BY id"
RUNNING = "SELECT @start_date AS day, COALESCE(MAX(v), 0) + 1 AS v FROM s.running"
ENDLESS = "SELECT SUM(RANDOM()) AS v FROM " + ", ".join(f"UNNEST(SEQUENCE(1, 2000)) AS {name}(n)" for name in "abc")
BY_TIME = "INCREMENTAL_BY_TIME_RANGE (time_column day)"


def model(project, name, kind, query):
    project.write({f"models/{name}.sql": f"MODEL (name s.{name}, kind {kind});\n{query}"})


def plan(project, day, arguments="", **expected):
    project.run(f"plan {arguments} --auto-apply --execution-time 2024-01-0{day}", **expected)


def values(project, table, column="v"):
    return [value for (value,) in project.rows(f"SELECT {column} FROM {table} ORDER BY 1")]


def tables(project, schema):
    return values(project, f"information_schema.tables WHERE table_schema = '{schema}'", "table_name")


@retry(stop=stop_after_delay(120), wait=wait_fixed(0.2), reraise=True)
def wait_for(probe):
    assert probe()


@pytest.fixture(autouse=True)
def source(project):
    project.sql(
        "CREATE SCHEMA raw; CREATE TABLE raw.events AS SELECT * FROM "
        "(VALUES (1, DATE '2024-01-01', 10), (2, DATE '2024-01-01', 20), (NULL, DATE '2024-01-01', 30)) t(id, day, v)"
    )


@pytest.fixture
def state_in_postgres(project, postgres):
    settings = {"type": "postgres", "host": "127.0.0.1", "port": postgres.port, "user": "mesh", "password": PASSWORD}
    settings["database"] = postgres.new_database("state")
    config = project.folder / "config.yaml"
    config.write_text(config.read_text().replace("{type: duckdb, database: state.duckdb}", json.dumps(settings)))
    return settings


def test_each_kind(project):
    model(project, "by_time", f"{BY_TIME}, partitioned_by (day, BUCKET(id, 4))", IN_BATCH)
    model(project, "by_key", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", IN_BATCH)
    model(project, "by_part", "INCREMENTAL_BY_PARTITION, partitioned_by id", IN_BATCH)
    model(project, "history", "SCD_TYPE_2_BY_TIME (unique_key id, invalidate_hard_deletes true)", LATEST)
    model(project, "total", "FULL", "SELECT SUM(v) AS v FROM s.shown")
    model(project, "running", f"{BY_TIME}, columns (day DATE, v INT)", RUNNING)
    model(project, "shown", "VIEW", "SELECT * FROM s.by_time")
    model(project, "names", "SEED (path 'names.csv')", "")
    project.write({"models/names.csv": "id,name,since\n1,O'Neil,2024-01-01\n2,,\n"})
    plan(project, 2)
    project.sql("DELETE FROM raw.events; INSERT INTO raw.events VALUES (1, '2024-01-02', 11), (NULL, '2024-01-02', 31)")
    project.run("run --execution-time 2024-01-03")

    assert values(project, "s.shown") == [10, 11, 20, 30, 31]
    assert values(project, "s.by_key") == values(project, "s.by_part") == [11, 20, 31]
    assert values(project, "s.total") == [102]
    assert values(project, "s.running") == [1, 2]
    project.query("SELECT * FROM s.names", [[1, "O'Neil", "2024-01-01"], [2, None, None]])
    project.query(
        "SELECT v, valid_to::DATE FROM s.history",
        [[10, "2024-01-02"], [11, None], [20, "2024-01-03"], [30, "2024-01-02"], [31, None]],
    )
    by_part, by_time = tables(project, "mesh__s")[1:3]
    for table, fields in ((by_part, "['id']"), (by_time, "['day','bucket(id, 4)']")):
        assert f"partitioning = ARRAY{fields}" in project.server.fetch(f"SHOW CREATE TABLE mesh__s.{table}")[0][0]
    assert tables(project, "mesh_scratch") == []


def test_readers_follow_an_upsert_and_a_failing_change_stays_on_its_copy(project):
    nested = "[v] AS list, MAP(['k'], [v]) AS pairs, CAST(ROW(v) AS STRUCT(n INT)) AS fields"
    first_day = "CASE WHEN id = 1 THEN DATE '2024-01-01' ELSE day END AS placed"
    orders = IN_BATCH.replace("id, day, v", f"id, {first_day}, {{}} AS v, {nested}")
    keyed = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, forward_only true)"
    model(project, "orders", keyed, orders.format("v"))
    revenue = (
        "SELECT placed AS day, SUM(v) AS v FROM s.orders WHERE placed BETWEEN @start_date AND @end_date GROUP BY 1"
    )
    model(project, "revenue", f"{BY_TIME}, audits (accepted_range(column := v, min_v := 0))", revenue)
    project.sql("INSERT INTO raw.events VALUES (3, '2024-01-02', 1), (1, '2024-01-03', 15), (4, '2024-01-03', 2)")
    plan(project, 3)
    project.run("run --execution-time 2024-01-04", mentions=["built s.revenue: 2024-01-01, 2024-01-03,"])
    assert values(project, "s.revenue") == [1, 2, 65]

    model(project, "orders", keyed, orders.format("7 AS w, -v"))
    plan(project, 4, ok=False, mentions=["tried on a copy"])
    project.query("SELECT w FROM s.orders", ok=False)
    assert (values(project, "s.revenue"), len(tables(project, "mesh__s"))) == ([1, 2, 65], 2)
    project.run("lint")


def test_a_keyed_batch_writes_only_its_own_rows(project):
    many = "SELECT n, DATE '2024-01-01', n FROM UNNEST(SEQUENCE(10, 1006)) AS t(n)"
    project.server.fetch(f"INSERT INTO raw.events {many}")
    model(project, "by_key", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, lookback 1, batch_size 1)", IN_BATCH)
    model(project, "by_part", "INCREMENTAL_BY_PARTITION, partitioned_by id", f"{IN_BATCH} AND id < 20")
    model(project, "history", "SCD_TYPE_2_BY_TIME (unique_key id), audits (not_null(columns := v))", LATEST)

    def rows_written():
        added = "SUM(CAST(ELEMENT_AT(summary, 'added-records') AS BIGINT))"
        logs = [f'mesh__s."{table}$snapshots"' for table in tables(project, "mesh__s")]
        return [project.server.fetch(f"SELECT {added} FROM {log}")[0][0] for log in logs]

    plan(project, 3)
    before = rows_written()
    project.sql("INSERT INTO raw.events VALUES (1, '2024-01-02', 11), (2, '2024-01-03', 22)")
    assert "1,000 rows" not in project.run("run --execution-time 2024-01-04")

    # Two keys have changed, and a history writes a closed and an open row for each.
    assert [0 < after - earlier <= 4 for earlier, after in zip(before, rows_written(), strict=True)] == [True] * 3
    assert values(project, "s.by_key WHERE id < 10") == [11, 22]
    assert (len(values(project, "s.by_key")), len(values(project, "s.history"))) == (1000, 1002)


class TestAdapter(WarehouseSuite):
    @pytest.fixture
    def warehouse(self, project):
        with closing(load_config(project.folder).connection.open(project.folder)) as warehouse:
            yield warehouse


def test_a_bad_restatement_is_held_unseen_and_a_good_one_is_one_commit(project):
    model(project, "m", f"{BY_TIME}, audits (accepted_range(column := v, min_v := 0))", IN_BATCH)
    project.sql("INSERT INTO raw.events VALUES (4, '2024-01-02', 40)")
    plan(project, 3)
    snapshots = f'mesh__s."{tables(project, "mesh__s")[0]}$snapshots"'
    before = values(project, snapshots, "snapshot_id")
    restate = "--restate-model s.m --start 2024-01-01 --end 2024-01-01"

    project.sql("UPDATE raw.events SET v = -v")
    plan(project, 3, restate, ok=False, mentions=["accepted_range", "3 bad rows"])
    assert values(project, snapshots, "snapshot_id") == before

    project.sql("DELETE FROM raw.events; INSERT INTO raw.events VALUES (1, '2024-01-01', 5)")
    project.run("run --execution-time 2024-01-03")
    assert values(project, "s.m") == [5, 40]
    for snapshot in set(values(project, snapshots, "snapshot_id")) - set(before):
        seen = f"SELECT v FROM mesh__s.{tables(project, 'mesh__s')[0]} FOR VERSION AS OF {snapshot} ORDER BY v"
        assert project.server.fetch(seen) == [[5], [40]]


def test_promotion_reuses_the_table_and_a_failed_one_is_taken_back(project, postgres, state_in_postgres):
    model(project, "m", "FULL", "SELECT SUM(v) AS v FROM raw.events")
    plan(project, 2, "dev")
    assert (values(project, "s__dev.m"), tables(project, "s")) == ([60], [])
    project.sql("DELETE FROM raw.events")
    with postgres.connect("state") as state:
        state.execute(
            "ALTER TABLE mesh.environments ADD CONSTRAINT broken CHECK (name <> 'prod' OR body NOT LIKE '%views%')"
        )
        plan(project, 2, ok=False, mentions=["broken"])
        assert tables(project, "s") == []
        state.execute("ALTER TABLE mesh.environments DROP CONSTRAINT broken")
    plan(project, 2)
    assert values(project, "s.m") == [60]


@pytest.mark.parametrize(
    "kind, query",
    [
        pytest.param("INCREMENTAL_UNMANAGED", IN_BATCH, id="append-only"),
        pytest.param("SCD_TYPE_2_BY_COLUMN (unique_key id, columns [v])", LATEST, id="scd2"),
    ],
)
def test_a_kill_between_publishing_and_recording(project, postgres, state_in_postgres, kind, query):
    model(project, "m", kind, query)
    plan(project, 2)
    project.sql("INSERT INTO raw.events VALUES (1, '2024-01-02', 11)")
    with postgres.connect("state", autocommit=False) as state:
        state.execute("LOCK TABLE mesh.batches IN EXCLUSIVE MODE")
        with start(project, "run --execution-time 2024-01-03") as process:
            try:
                wait_for(lambda: state.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
            finally:
                process.kill()
    assert values(project, "s.m") == [10, 11, 20, 30]

    project.sql("UPDATE raw.events SET v = 12 WHERE v = 11")
    project.run("run --execution-time 2024-01-03")
    assert values(project, "s.m") == [10, 12, 20, 30]
    assert tables(project, "mesh_scratch") == []


def test_the_queries_of_an_earlier_try_are_ended(project):
    earlier, later = (load_config(project.folder).connection.open(project.folder)._client for _ in range(2))
    with ThreadPoolExecutor() as pool:
        query = pool.submit(earlier.run, ENDLESS)
        wait_for(
            lambda: project.server.fetch(f"SELECT 1 FROM system.runtime.queries WHERE source LIKE '%{earlier.id}'")
        )
        later.end_queries_of(earlier.id)
        with pytest.raises(WarehouseError, match="Its task has ended"):
            query.result()


def test_airflow_connections_name_the_warehouse_and_the_state(project, postgres, tmp_path_factory):
    (project.folder / "config.yaml").unlink()
    extra = {"catalog": "warehouse", "protocol": "http", "state_conn_id": "state"}
    shared = {"host": "127.0.0.1", "login": "mesh"}
    lake = shared | {"conn_type": "trino", "port": project.server.port, "schema": "raw", "extra": extra}
    state = shared | {"conn_type": "postgres", "port": postgres.port, "password": PASSWORD}
    env = {
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW_CONN_LAKE": json.dumps(lake),
        "AIRFLOW_CONN_STATE": json.dumps(state | {"schema": postgres.new_database("state")}),
    }
    script = (
        "from airflow_provider_mesh.hooks.mesh import MeshHook\n"
        "assert MeshHook('.', conn_id='lake').get_records('SELECT v FROM raw.events WHERE id = ?', [2]) == [(20,)]"
    )
    subprocess.run([sys.executable, "-c", script], cwd=project.folder, env=os.environ | env, check=True)
    with postgres.connect("state") as connection:
        assert connection.execute("SELECT COUNT(*) FROM mesh.runs").fetchall() == [(0,)]


def test_a_frame_keeps_large_numbers_and_infinity(project):
    source = """
from sqlmesh import model

@model("s.frame", columns={"id": "bigint", "v": "double"})
def execute(context, **kwargs):
    return context.fetchdf("SELECT * FROM (VALUES 1234567890123456789, NULL) t(id)").assign(v=float("-inf"))
"""
    project.write({"models/frame.py": source})
    plan(project, 2)
    assert values(project, "s.frame WHERE v < 0 AND id IS NOT NULL", "id::TEXT") == ["1234567890123456789"]


def test_a_login_over_tls_builds_in_the_mapped_locations_and_the_state_is_found(project, tmp_path_factory, monkeypatch):
    server, bucket = project.server, tmp_path_factory.mktemp("bucket")
    connection = {"type": "trino", "host": "127.0.0.1", "port": server.tls_port, "catalog": "warehouse"}
    connection |= {"user": trino_server.USER, "password": "{{ env_var('LAKE_PASSWORD') }}", "verify": server.ca_file}
    connection["schema_location_mapping"] = {
        "mesh__": f"{bucket.as_uri()}/@{{schema_name}}",
        "warehouse[.]mesh_scratch": f"{bucket.as_uri()}/@{{catalog_name}}_@{{schema_name}}",
    }
    gateway = {"connection": connection, "state_connection": {"database": "state.duckdb"}}
    project.write({"config.yaml": json.dumps({"gateways": {"lake": gateway}}, indent=1)})
    model(project, "m", "FULL", "SELECT v, CURRENT_USER AS who FROM raw.events WHERE id = 1")
    plan(project, 2, env={"LAKE_PASSWORD": "not-that-one"}, ok=False, mentions=["401"], omits=["not-that-one"])

    monkeypatch.setenv("LAKE_PASSWORD", trino_server.PASSWORD)
    project.run("--debug plan --auto-apply --execution-time 2024-01-02", omits=[trino_server.PASSWORD])
    project.query("SELECT * FROM s.m", [[10, trino_server.USER]])
    assert sorted(path.name for path in bucket.iterdir()) == ["mesh__s", "warehouse_mesh_scratch"]
    assert list(bucket.glob("mesh__s/m__*/data/*"))
    state = project.folder / "state.duckdb"
    project.run("info", mentions=[f"State: format 2, in {state}", "Environments: prod"])
    project.run("migrate", mentions=[f"{state} has format 2"])


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_the_logins_and_extras_of_apaches_provider(project, monkeypatch):
    server, ann = project.server, {"login": trino_server.USER, "password": trino_server.PASSWORD}
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())

    def fetch(extra, query="SELECT CURRENT_USER", **fields):
        extra = {"catalog": "warehouse", "protocol": "https", "verify": server.ca_file} | extra
        connection = connection_of("trino", host="127.0.0.1", extra=extra, **{"port": server.tls_port} | fields)
        with closing(connection.open(project.folder)) as warehouse:
            return warehouse.fetch(query)

    token, certificate = Path(server.token_file).read_text().strip(), server.client_file
    assert fetch({"auth": "jwt", "jwt__file": server.token_file}) == [("ann",)]
    assert secrets.mask(token) == secrets.MASK
    assert fetch({"auth": "jwt", "jwt__token": token}) == [("ann",)]
    both = {"certs__client_cert_path": certificate, "certs__client_key_path": certificate}
    assert fetch({"auth": "certs"} | both) == [("ann",)]
    assert fetch({"verify": "false"}, **ann) == [("ann",)]
    with pytest.raises(WarehouseError, match="certificate verify failed"):
        fetch({"verify": "true"}, **ann)
    with pytest.raises(WarehouseError, match="TLS/SSL is required"):
        fetch({"protocol": "http"}, port=server.port, **ann)
    with pytest.raises(WarehouseError, match=r"No such file.*absent"):
        fetch({"auth": "jwt", "jwt__file": "absent"})

    monkeypatch.setenv("AIRFLOW_CTX_DAG_OWNER", "bob")
    extra = {"protocol": "http", "impersonate_as_owner": "true", "source": "nightly", "timezone": "Asia/Tokyo"}
    extra |= {"client_tags": "['etl','large']", "session_properties": '{"query_max_run_time": "7m"}'}
    asking = "SELECT query_id, CURRENT_TIMEZONE() FROM system.runtime.queries WHERE source LIKE 'nightly-%'"
    [(query, zone)] = fetch(extra, asking, port=server.port, login="mesh")
    address = f"http://127.0.0.1:{server.port}/v1/query/{query}"
    session = httpx.get(address, headers={"X-Trino-User": "mesh"}, trust_env=False).json()["session"]
    assert (session["user"], sorted(session["clientTags"]), zone) == ("bob", ["etl", "large"], "UTC")
    assert session["systemProperties"] == {"query_max_run_time": "7m"}


@pytest.mark.parametrize("mode, names", [("tasks", "a"), ("single", "ab")])
def test_a_task_that_airflow_stops_cancels_its_queries(project, mode, names):
    mark = f"stopped_{mode}"
    for name in names:
        model(project, name, "FULL, dialect trino", f"{ENDLESS} WHERE '{mark}' <> ''")

    def queries():
        ours = f"source LIKE 'mesh-%' AND query LIKE 'CREATE%{mark}%'"
        return project.server.fetch(f"SELECT state, error_code FROM system.runtime.queries WHERE {ours}")

    stopped_when(lambda: queries() == [["RUNNING", None]] * len(names), project.folder, mode)
    wait_for(lambda: queries() == [["FAILED", "USER_CANCELED"]] * len(names))
    assert tables(project, "mesh__s") == []
