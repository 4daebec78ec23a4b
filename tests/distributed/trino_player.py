"""Plays a scenario with only its gateway changed."""

import sqlglot
import trino

from airflow_provider_mesh.core.warehouse.trino.spelling import for_iceberg
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.conformance.rows import plain
from tests.postgres.player import DUCKDB


class TrinoPlayer(Player):
    missing = (trino.exceptions.TrinoUserError,)

    def __init__(self, folder, server):
        super().__init__(folder)
        self.server, self.env = server, {}
        server.empty()
        self.write({"config.yaml": DEFAULT_CONFIG})

    def write(self, files):
        connections = (
            f"{{type: trino, host: 127.0.0.1, port: {self.server.port}, user: mesh, catalog: warehouse}}\n"
            "    state_connection: {type: duckdb, database: state.duckdb}"
        )
        super().write({name: DUCKDB.sub(connections, text) for name, text in files.items()})

    def sql(self, statements, database=None):
        for statement in sqlglot.parse(statements, "duckdb"):
            if isinstance(statement, sqlglot.exp.Insert) and isinstance(statement.expression, sqlglot.exp.Values):
                self._type_values(statement)
            self.server.fetch(for_iceberg(statement).sql("trino"))

    def rows(self, query, database=None):
        return plain(self.server.fetch(sqlglot.transpile(query, "duckdb", "trino")[0]))

    def _type_values(self, insert):
        """Trino does not read a string as a date unasked."""
        kinds = [row[1] for row in self.server.fetch(f"DESCRIBE {insert.this.sql('trino')}")]
        for row in insert.expression.expressions:
            values = zip(row.expressions, kinds, strict=True)
            row.set("expressions", [sqlglot.exp.cast(value, kind, dialect="trino") for value, kind in values])
