"""Fills the source, and checks what a tool built against what plain SQL gives."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb

from benchmarks.project import COLUMNS, HISTORY, SCHEMA, SOURCE, STATUSES, Project, day
from benchmarks.results import BenchmarkError

WAREHOUSE = "warehouse.duckdb"
# SQLMesh pins an older DuckDB, which must be able to open the file.
_FORMAT = "v1.5.0"


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(folder / WAREHOUSE, config={"storage_compatibility_version": _FORMAT})


@dataclass
class Warehouse:
    folder: Path
    project: Project
    corrections: tuple[int, ...] = ()

    def fill(self) -> None:
        with connect(self.folder) as connection:
            connection.execute(_source(self.project))

    def correct(self, days: int) -> None:
        """Change the history's last days in the source, so that a backfill which skips them is found out."""
        with duckdb.connect(self.folder / WAREHOUSE) as connection:
            connection.execute(_correction(days))
        self.corrections += (days,)

    def check(self, days: int = HISTORY, schema: str = SCHEMA, only: Collection[str] = ()) -> None:
        """Raise unless the models hold exactly the rows of the first `days` days."""
        with duckdb.connect(self.folder / WAREHOUSE, read_only=True) as connection:
            for name, expected in _expected(self.project, days, self.corrections).items():
                if (not only or name in only) and _fingerprint(connection, f"{schema}.{name}") != expected:
                    raise BenchmarkError(f"wrong rows in {schema}.{name}")


def _source(project: Project) -> str:
    return f"""
        CREATE SCHEMA raw;
        CREATE TABLE {SOURCE} AS SELECT
          id,
          DATE '{day(0)}' + CAST(id // {project.rows_a_day} AS INT) AS event_date,
          id * 7919 % 100003 AS customer_id,
          {list(STATUSES)}[id * 31 % 101 % {len(STATUSES)} + 1] AS status,
          id * 104729 % 9973 + 1 AS amount
        FROM range({project.rows_a_day * project.source_days}) AS numbers (id)
    """


def _correction(days: int) -> str:
    window = f"event_date >= '{day(HISTORY - days)}' AND event_date < '{day(HISTORY)}'"
    return f"UPDATE {SOURCE} SET amount = amount + 1 WHERE {window}"


@cache
def _expected(project: Project, days: int, corrections: tuple[int, ...]) -> dict[str, object]:
    with duckdb.connect() as connection:
        for statement in (_source(project), *map(_correction, corrections)):
            connection.execute(statement)
        for model in project.models:
            query = model.query(str, f"'{day(0)}'", f"'{day(days - 1)}'")
            connection.execute(f"CREATE TABLE {model.name} AS {query}")
        return {model.name: _fingerprint(connection, model.name) for model in project.models}


def _fingerprint(connection: duckdb.DuckDBPyConnection, table: str) -> object:
    return connection.execute(f"SELECT COUNT(*), SUM(HASH({', '.join(COLUMNS)})) FROM {table}").fetchall()
