"""What the simulator does in a warehouse itself: fill the sources, and read the views."""

import calendar
import json
import os
from contextlib import contextmanager

import duckdb
import psycopg

from tests.postgres.server import LOOPBACK, PASSWORD
from tests.simulator import times
from tests.simulator.meaning import table
from tests.simulator.project import Row


class Warehouse:
    def fill(self, tables):
        statements = ["CREATE SCHEMA IF NOT EXISTS raw"]
        for name, rows in tables.items():
            statements.append(f"CREATE TABLE IF NOT EXISTS {name} (id INT, t TIMESTAMP, u TIMESTAMP, v BIGINT)")
            statements.append(f"DELETE FROM {name}")
            values = [f"({row.id}, '{times.text(row.t)}', '{times.text(row.u)}', {row.v})" for row in rows]
            statements += [f"INSERT INTO {name} VALUES {', '.join(values)}"] if values else []
        with self.connect() as connection:
            connection.execute(";".join(statements))

    def read(self, names):
        """The rows and the columns of each view that can be read."""
        rows, columns = {}, {}
        with self.connect() as connection:
            for name in names:
                try:
                    cursor = connection.execute(f"SELECT * FROM {name}")
                except self.errors:
                    continue
                columns[name] = [column[0] for column in cursor.description]
                rows[name] = table(_row(dict(zip(columns[name], values, strict=True))) for values in cursor.fetchall())
        return rows, columns


def _row(values):
    t, u = (calendar.timegm(values[column].utctimetuple()) for column in "tu")
    return Row(values["id"], t, u, values["v"], values["rev"], values.get("w"), values.get("valid_to") is not None)


class DuckDB(Warehouse):
    errors = (duckdb.CatalogException, duckdb.BinderException)
    connection = "{type: duckdb, database: warehouse.duckdb, concurrent_tasks: 4, connector_config: {threads: 1}}"

    def __init__(self, folder):
        self._path = folder / "warehouse.duckdb"

    @contextmanager
    def connect(self):
        with duckdb.connect(self._path, config={"threads": 1}) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            yield connection


class Postgres(Warehouse):
    errors = (psycopg.ProgrammingError,)

    def __init__(self, server):
        self._server, self._database = server, server.new_database(f"simulated_{os.getpid()}")
        settings = {"host": LOOPBACK, "port": server.port, "user": "mesh", "password": PASSWORD}
        self.connection = json.dumps(
            {"type": "postgres", "database": self._database, "concurrent_tasks": 4, **settings}
        )

    def connect(self):
        return self._server.connect(self._database)
