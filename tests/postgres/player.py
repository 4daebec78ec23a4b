"""Plays a scenario with only its gateway changed."""

import re
from datetime import datetime

import psycopg
import sqlglot

from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.conformance.rows import plain
from tests.postgres.server import PASSWORD

DUCKDB = re.compile(r"\{type: duckdb, database: warehouse.duckdb\}")


class PostgresPlayer(Player):
    missing = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn)

    def __init__(self, folder, server):
        super().__init__(folder)
        self.server, self.database = server, server.new_database("warehouse")
        self.env = {"PG_PASSWORD": PASSWORD}
        self.write({"config.yaml": DEFAULT_CONFIG})

    def write(self, files):
        password = "\"{{ env_var('PG_PASSWORD') }}\""
        connection = (
            f"{{type: postgres, host: 127.0.0.1, port: {self.server.port}, database: warehouse, "
            f"user: mesh, password: {password} }}"
        )
        super().write({name: DUCKDB.sub(connection, text) for name, text in files.items()})

    def run(self, arguments, env=None, **expected):
        return super().run(arguments, env=self.env | (env or {}), **expected)

    def connect(self, **options):
        return self.server.connect(self.database, **options)

    def sql(self, statements, database=None, dialect="duckdb"):
        statements = re.sub(r"CREATE OR REPLACE TABLE (\S+) AS", r"DELETE FROM \1; INSERT INTO \1", statements)
        with self.connect() as connection:
            connection.execute(
                statements if dialect == "postgres" else ";".join(sqlglot.transpile(statements, dialect, "postgres"))
            )

    def rows(self, query, database=None):
        with self.connect() as connection:
            rows = connection.execute(sqlglot.transpile(query, "duckdb", "postgres")[0]).fetchall()
        return plain(
            [[value.replace(tzinfo=None) if isinstance(value, datetime) else value for value in row] for row in rows]
        )
