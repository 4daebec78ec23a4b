"""DuckDB with weaker transactions. It fails a test in which the engine counts on more than it says it has."""

import re
from contextlib import contextmanager
from unittest import mock

from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.warehouse.duckdb import DuckDBConnection
from airflow_provider_mesh.core.warehouse.duckdb.settings import Attachment
from airflow_provider_mesh.core.warehouse.duckdb.warehouse import DuckDB

MODES = ("ddl", "dml", "none")
_DDL = re.compile(r"\s*(CREATE|ALTER|DROP|COMMENT|TRUNCATE)\b", re.IGNORECASE)


class CommitsOnDdl(DuckDB):
    transactions = "dml"

    def send(self, text, parameters=()):
        if self.in_transaction and _DDL.match(text):
            raise Misuse(f"this would commit the open transaction: {text}")
        return super().send(text, parameters)


class WithoutTransactions(DuckDB):
    transactions = "none"
    has_temporary_tables = False

    def begin(self):
        raise Misuse("there are no transactions")

    def apply(self, table, write, *layout):
        """Atomic, as it has to be."""
        DuckDB.begin(self)
        try:
            written = super().apply(table, write, *layout)
            self.commit()
        finally:
            self.rollback()
        return written


class Misuse(BaseException):
    """Not an Exception, which the engine would take for a model's failure."""


@contextmanager
def duckdb_with(transactions):
    """While this lasts, each project's DuckDB has these transactions. Without any, the state is in a second file."""
    limited = {"ddl": DuckDB, "dml": CommitsOnDdl, "none": WithoutTransactions}[transactions]

    def open_limited(connection, root, *, read_only=False):
        is_warehouse = connection.file and connection.catalog != "_state"
        return (limited if is_warehouse else DuckDB)(connection, root, read_only=read_only)

    def beside(config):
        return DuckDBConnection("_state", {"_state": Attachment(f"{config.connection.file}.state")})

    with (
        mock.patch.object(DuckDBConnection, "open", open_limited),
        mock.patch.object(Config, "lock_holder", property(beside)),
    ):
        yield
