"""Writes a small warehouse in this release's format as SQL: python -m tests.engine.stored_state

Run it once for each new format. The files of earlier formats never change.
"""

import tempfile
from pathlib import Path

from sqlglot import exp

from airflow_provider_mesh.core.state.migrations import MIGRATIONS
from tests.engine.harness import Shop

FOLDER = Path(__file__).with_name("states")


def write_project(shop):
    shop.daily("a", more="audits (accepted_range(column := v, max_v := 2))")
    shop.model(
        "history", "SELECT id, v FROM raw.events WHERE id = 1", "SCD_TYPE_2_BY_COLUMN (unique_key id, columns v)"
    )
    shop.model("total", "SELECT SUM(v) AS v FROM s.a")


def dump(connection):
    ours = "database_name = 'warehouse' AND schema_name <> 'raw' AND NOT internal"
    for (schema,) in connection.execute(f"SELECT schema_name FROM duckdb_schemas() WHERE {ours} ORDER BY 1").fetchall():
        yield f"CREATE SCHEMA {schema};"
    tables = f"SELECT schema_name || '.' || table_name, sql FROM duckdb_tables() WHERE {ours} ORDER BY 1"
    for table, definition in connection.execute(tables).fetchall():
        yield definition
        for row in connection.execute(f"SELECT COLUMNS(*)::TEXT FROM {table} ORDER BY ALL").fetchall():
            yield exp.insert(exp.values([row]), table).sql("duckdb") + ";"
    yield from (view for (view,) in connection.execute(f"SELECT sql FROM duckdb_views() WHERE {ours}").fetchall())


def main():
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder))
        write_project(shop)
        shop.dag(3)
        shop.dag(4)
        with shop._connect("warehouse.duckdb") as connection:
            text = "".join(f"{line.strip()}\n" for line in dump(connection))
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / f"format_{len(MIGRATIONS)}.sql").open("x") as file:
        file.write(text)


if __name__ == "__main__":
    main()
