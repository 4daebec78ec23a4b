"""Has release 0.1.0 (commit eaa3ab5) write the files in recorded/. Run it by hand, from the repository's root:

    git archive --prefix=release/ eaa3ab5 airflow_provider_mesh | tar -x -C ..
    PYTHONPATH=../release:. python -P -m tests.upgrade.record

Each moment is a dump of the warehouse, and a JSON file with the project's files, Airflow's Variables, the latest DAG
run and the command line's alert memory. The sources have one row a day from 1 January 2024, with the day's number
as id and v.

    held     On the 6th. `s.orders` has loaded the 4th and holds the 5th, so its asset event is pending. The DAG and
             the command line have alerted. `s.history` has a closed version. Dev has its own `s.visits`, up to the 3rd.
    running  On the 7th. A run that also deploys a change to `s.visit_total` has built some of its models.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import duckdb
from sqlglot import exp

import airflow_provider_mesh
from tests.postgres.server import PASSWORD, running_postgres
from tests.upgrade.installation import RECORDED, Installation, at

CONFIG = """\
project: shop
gateways:
  local:
    connection: CONNECTION
default_gateway: local
model_defaults: {dialect: duckdb, start: 2024-01-01}
notification_targets:
  - {type: generic, class: tests.upgrade.inbox.Inbox, options: {reader: oncall}}
  - {type: generic, class: tests.upgrade.inbox.Inbox, options: {reader: admin}, notify_on: [run_failure, migration_end]}
"""
CONNECTIONS = {
    "duckdb": "{type: duckdb, database: warehouse.duckdb}",
    "postgres": "{type: postgres, host: 127.0.0.1, port: {{ env_var('PG_PORT') }}, database: warehouse, user: mesh, "
    "password: \"{{ env_var('PG_PASSWORD') }}\" }",
}
IN_BATCH = "day BETWEEN @start_date AND @end_date"
DAILY = "INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1)"
MODELS = {
    "orders": (
        f"{DAILY}, audits (accepted_range(column := v, max_v := 100))",
        f"SELECT id, day, v FROM raw.orders WHERE {IN_BATCH}",
    ),
    "order_total": ("FULL", "SELECT SUM(v)::INT AS v FROM s.orders"),
    "visits": (DAILY, f"SELECT id, day, v FROM raw.visits WHERE {IN_BATCH}"),
    "visit_view": ("VIEW", "SELECT id, v FROM s.visits"),
    # The time shows a refresh that gives the same sum.
    "visit_total": ("FULL", "SELECT SUM(v)::INT AS v, @execution_ts::TEXT AS built FROM s.visit_view"),
    "journal": ("INCREMENTAL_UNMANAGED", f"SELECT id, v FROM raw.visits WHERE {IN_BATCH}"),
    "history": ("SCD_TYPE_2_BY_COLUMN (unique_key id, columns [tier])", "SELECT id, tier FROM raw.customers"),
}
FILES = {
    f"models/{name}.sql": f"MODEL (name s.{name}, kind {kind});\n{query}" for name, (kind, query) in MODELS.items()
}
SOURCES = """
    CREATE SCHEMA raw;
    CREATE TABLE raw.orders AS
    SELECT n::INT AS id, DATE '2023-12-31' + n::INT AS day, n::INT AS v FROM generate_series(1, 8) AS numbers(n);
    CREATE TABLE raw.visits AS SELECT * FROM raw.orders;
    CREATE TABLE raw.customers AS SELECT 1 AS id, 'bronze'::TEXT AS tier;
    UPDATE raw.orders SET v = 500 WHERE id = 5
"""


def record(shop):
    os.environ.update(shop.player.env)
    shop.sql(SOURCES)
    shop.player.write(FILES | {"config.yaml": CONFIG.replace("CONNECTION", CONNECTIONS[shop.warehouse])})
    assert shop.start(at(3), run_id="scheduled__3").execute().ok
    shop.sql("UPDATE raw.customers SET tier = 'silver'")
    assert shop.start(at(4), run_id="scheduled__4").execute().ok
    shop.player.write(edited("visits", "day, v FROM", "day, v * 10 AS v FROM"))
    shop.mesh("plan dev --auto-apply", at(4))
    shop.player.write(FILES)

    run = shop.start(at(6), run_id="scheduled__6").execute()
    announced = {event.uri.rpartition("/s.")[2] for event in run.assets}
    assert announced == {"visits", "visit_view", "visit_total", "journal", "history"}
    told = {"oncall": [("audit_failure", "s.orders")], "admin": [("run_failure", "s.orders")]}
    assert shop.alerts() == told | {"admin": [("migration_end",), *told["admin"]]}
    shop.mesh("run", at(6), ok=False)
    assert shop.alerts() == told
    save(shop, "held", run)

    shop.player.write(edited("visit_total", "SUM(v)", "MAX(v)"))
    run = shop.start(at(7), run_id="scheduled__7").execute(until="s.visit_view")
    assert (run.states["s.visits"], run.states["s.visit_total"], shop.alerts()) == ("success", None, {})
    save(shop, "running", run)


def edited(model, old, new):
    path = f"models/{model}.sql"
    return FILES | {path: FILES[path].replace(old, new)}


def save(shop, moment, run):
    assert shop.rows("SELECT format FROM mesh.state_format") == [(1,)]
    fields = ("state", "try_number", "max_tries", "xcoms")
    tasks = {task_id: {name: getattr(one, name) for name in fields} for task_id, one in run.instances.items()}
    left = {
        "files": {path: (shop.player.folder / path).read_text() for path in ("config.yaml", *FILES)},
        "variables": shop.variables,
        "alert_memory": {path.name: path.read_text() for path in shop.alert_folder.iterdir()},
        "run": {"id": run.run_id, "now": run.now, "tasks": tasks},
    }
    lines = dump_postgres(shop.player) if shop.warehouse == "postgres" else dump_duckdb(shop.player)
    texts = {"json": json.dumps(left, indent=1, sort_keys=True), "sql": "\n".join(line.rstrip() for line in lines)}
    for suffix, text in texts.items():
        assert str(shop.scheduler.folder.parent) not in text
        (RECORDED / f"{moment}_on_{shop.warehouse}.{suffix}").write_text(text + "\n")


def dump_duckdb(player):
    with duckdb.connect(player.folder / "warehouse.duckdb") as connection:

        def listed(columns, catalog):
            ours = "database_name = 'warehouse' AND schema_name <> 'main'"
            return connection.execute(f"SELECT {columns} FROM {catalog}() WHERE {ours} ORDER BY 1").fetchall()

        yield from (f"CREATE SCHEMA {schema};" for (schema,) in listed("schema_name", "duckdb_schemas"))
        for table, definition in listed("schema_name || '.' || table_name, sql", "duckdb_tables"):
            yield definition
            for row in connection.execute(f"SELECT COLUMNS(*)::TEXT FROM {table} ORDER BY ALL").fetchall():
                yield exp.insert(exp.values([row]), table).sql("duckdb") + ";"
        yield from (definition for (definition,) in listed("sql", "duckdb_indexes"))
        # A model's own view comes before the one that publishes it.
        yield from (definition for _, definition in listed("schema_name, sql", "duckdb_views"))


def dump_postgres(player):
    address = f"host=127.0.0.1 port={player.server.port} user=mesh dbname={player.database}"
    command = ["pg_dump", "--inserts", "--no-owner", address]
    text = subprocess.check_output(command, env=os.environ | {"PGPASSWORD": PASSWORD}, text=True)
    # The settings depend on the server's version, and only psql knows the backslash commands.
    noise = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
    return [line for line in text.splitlines() if line and not line.startswith(noise)]


def main():
    assert airflow_provider_mesh.__version__ == "0.1.0", "put the release first on PYTHONPATH, and pass -P"
    RECORDED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home, running_postgres() as postgres:
        os.environ.update(dict.fromkeys(("SQLMESH_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"), home))
        record(Installation(Path(home, "on_duckdb")))
        record(Installation(Path(home, "on_postgres"), postgres))


if __name__ == "__main__":
    main()
