"""The database in which tests run. It is in memory, and its clock can be stopped."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.time.spans import instant
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.warehouse.base import Statement
from airflow_provider_mesh.core.warehouse.duckdb import IN_MEMORY, DuckDBConnection
from airflow_provider_mesh.core.warehouse.duckdb.warehouse import DuckDB

_CLOCKS: dict[type[exp.Expr], str] = {
    exp.CurrentDate: "DATE",
    exp.CurrentTime: "TIME",
    exp.Localtime: "TIME",
    exp.CurrentDatetime: "TIMESTAMP",
    exp.Localtimestamp: "TIMESTAMP",
    exp.CurrentTimestamp: "TIMESTAMPTZ",
}
_CLOCK_FUNCTIONS = ("now", "get_current_timestamp", "transaction_timestamp")
_MAY_READ_THE_CLOCK = re.compile(r"current_|localtime|\b(now|today|transaction_timestamp)\s*\(", re.IGNORECASE)


class Sandbox(DuckDB):
    """An in-memory DuckDB with the project's extensions."""

    _stopped_at: int | None = None

    def __init__(self, config: Config) -> None:
        own = config.connection if isinstance(config.connection, DuckDBConnection) else IN_MEMORY
        settings = replace(IN_MEMORY, extensions=own.extensions, connector_config=own.extension_config)
        super().__init__(settings, config.root)

    @contextmanager
    def for_one_test(self, stopped_at: int | None) -> Iterator[None]:
        """Stops the clock at that time, if one is given, and afterwards rolls back all that the test did."""
        self.execute("BEGIN")
        self._stopped_at = stopped_at
        try:
            yield
        finally:
            self._stopped_at = None
            self.execute("ROLLBACK")

    def text(self, statement: Statement) -> str:
        written = super().text(statement)
        if self._stopped_at is None or not _MAY_READ_THE_CLOCK.search(written):
            return written
        trees = sql.parse_all(statement, self.dialect) if isinstance(statement, str) else [statement]
        return "; ".join(DuckDB.text(self, tree.transform(self._stopped)) for tree in trees)

    def values(self, cells: list[exp.Expr], rows: exp.Expr | None = None) -> list[tuple[Any, ...]]:
        """Selects the cells by way of JSON, so that values of every type, nested too, can be compared and shown."""
        as_json = [exp.Anonymous(this="to_json", expressions=[cell]) for cell in cells]
        found = self.fetch(sql.select(as_json, rows) if rows else exp.Select(expressions=as_json))
        return [tuple(json.loads(cell or "null", parse_constant=_constant) for cell in row) for row in found]

    def _stopped(self, node: exp.Expr) -> exp.Expr:
        is_function = isinstance(node, exp.Anonymous) and node.name.lower() in _CLOCK_FUNCTIONS
        if not (kind := "TIMESTAMPTZ" if is_function else _CLOCKS.get(type(node))):
            return node
        moment = instant(self._stopped_at or 0).replace(tzinfo=None).isoformat(" ")
        value = sql.cast(exp.Literal.string(moment), sql.data_type(kind, self.dialect))
        return value.as_(node.sql(self.dialect).lower(), quoted=True) if _is_projection(node) else value


def _is_projection(node: exp.Expr) -> bool:
    return isinstance(node.parent, exp.Select) and node.arg_key == "expressions"


def _constant(word: str) -> float | None:
    """Reads JSON's NaN as NULL, since pandas writes a missing number so, and Infinity as itself."""
    return None if word == "NaN" else float(word)
