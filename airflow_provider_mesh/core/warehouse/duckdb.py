"""A DuckDB file. It has one writer, so processes queue for it."""

import fcntl
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import sqlglot.dialects.duckdb  # noqa: F401 - loaded now, and not while others wait for the file
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import Row, Statement, Warehouse, WarehouseError
from airflow_provider_mesh.core.warehouse.connection import MEMORY, Attachment, DuckDBConnection
from airflow_provider_mesh.core.warehouse.signals import interrupting

READER_PATIENCE_SECONDS = 1800
_MANY_ROWS = 100_000
_BITS_PER_ROW, _MOST_BITS = 16, 500_000_000
# Other types go by their text: DuckDB gives one hash to the 128-bit 0 and -1, and to 1 month and 30 days.
_HASHED_WHOLE = re.compile(
    r"BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DECIMAL\((\d|1[0-8]),.*\)|VARCHAR|DATE|TIMESTAMP[\w ]*"
)
_RELATIONS = """
SELECT table_name, 'TABLE' FROM duckdb_tables() WHERE lower(database_name) = $1 AND lower(schema_name) = $2
UNION ALL
SELECT view_name, 'VIEW' FROM duckdb_views() WHERE lower(database_name) = $1 AND lower(schema_name) = $2
"""


class DuckDB(Warehouse):
    dialect = "duckdb"
    indexes_updated_tables = False

    def __init__(self, connection: DuckDBConnection, root: Path, *, read_only: bool = False) -> None:
        self.catalog = connection.catalog
        self.address = connection.main.path
        self._resources = ExitStack()
        self._repeat_signal: Callable[[], None] = lambda: None
        try:
            with self._translated():
                self._open(connection, root, read_only)
        except BaseException:
            self.close()
            raise

    def _open(self, connection: DuckDBConnection, root: Path, read_only: bool) -> None:
        catalogs = {
            name: Attachment(MEMORY) if read_only and found.is_local_file and not Path(found.path).exists() else found
            for name, found in connection.catalogs.items()
        }
        if (main := catalogs[self.catalog]).is_local_file:
            self._take_turn(Path(main.path))
        if not read_only:
            # ATTACH and COPY know nothing of the search path, and a reader tries the current folder before it.
            self._resources.enter_context(chdir(root))
        self._db = self._resources.enter_context(duckdb.connect(config={"python_enable_replacements": False}))
        self._repeat_signal = self._resources.enter_context(interrupting(self._db.interrupt))
        settings = {"file_search_path": str(root), **connection.connector_config, "TimeZone": "UTC"}
        for extension in connection.extensions:
            self._load_extension(extension)
        for name, value in settings.items():
            self.execute(f"SET {exp.to_identifier(name, quoted=True).sql()} = {exp.convert(value).sql(self.dialect)}")
        for name, options in connection.secrets.items():
            self.execute(f"CREATE SECRET {exp.to_identifier(name, quoted=True).sql()} {_options(options)}")
        for name, attachment in catalogs.items():
            if name != "memory":
                self._attach(name, attachment, read_only and attachment.is_local_file)
        self.execute(exp.Use(this=exp.table_(self.catalog, quoted=True)))

    def _take_turn(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            turn = self._resources.enter_context(path.with_name(f"{path.name}.lock").open("a"))
        except OSError as error:
            raise WarehouseError(f"cannot open the warehouse {path}: {error.strerror}.") from None
        try:
            fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info("Waiting for a turn on %s.", path)
            fcntl.flock(turn, fcntl.LOCK_EX)

    def _load_extension(self, extension: Mapping[str, Any]) -> None:
        try:
            self._db.load_extension(extension["name"])
        except duckdb.IOException:
            repository = extension.get("repository")
            self._db.install_extension(extension["name"], repository=None if repository == "core" else repository)
            self._db.load_extension(extension["name"])

    def _attach(self, name: str, attachment: Attachment, read_only: bool) -> None:
        options = attachment.options | ({"read_only": True} if read_only else {})
        path, alias = exp.convert(attachment.path).sql(self.dialect), exp.to_identifier(name, quoted=True).sql()
        deadline, told = time.monotonic() + READER_PATIENCE_SECONDS, False
        while True:
            try:
                self._db.execute(f"ATTACH {path} AS {alias} {_options(options)}").fetchall()
                return
            except duckdb.IOException as error:
                if (
                    "lock" not in str(error).lower()
                    or "conflict" not in str(error).lower()
                    or time.monotonic() > deadline
                ):
                    raise
                if not told:
                    log.warning("Waiting for another program to close the warehouse. %s", error)
                    told = True
                time.sleep(0.1)

    def text(self, statement: Statement) -> str:
        """DuckDB calls `shop.orders` ambiguous in `shop.duckdb`, so such a name gets its catalog."""
        text, own = super().text(statement), self.catalog.lower()
        if isinstance(statement, str) or own not in text.lower():
            return text
        statement = statement.copy()
        for table in statement.find_all(exp.Table):
            if table.db.lower() == own and not table.catalog:
                table.set("catalog", exp.to_identifier(self.catalog, quoted=True))
        return super().text(statement)

    def fetch(self, statement: Statement, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._translated():
            return self._db.execute(self.text(self._allowed(statement)), parameters or None).fetchall()

    def execute(self, statement: Statement, parameters: Sequence[Any] = ()) -> int:
        with self._translated():
            result = self._db.execute(self.text(self._allowed(statement)), parameters or None)
            counted = [column[0] for column in result.description or ()] == ["Count"]
            rows = result.fetchall()
        return int(rows[0][0]) if counted and rows else 0

    def fetch_text(self, query: Statement) -> tuple[list[str], list[tuple[str | None, ...]]]:
        with self._translated():
            if (result := self._db.sql(self.text(self._allowed(query)))) is None:
                return [], []
            as_text = ", ".join(f"#{position + 1}::TEXT" for position in range(len(result.columns)))
            return list(result.columns), result.project(as_text).fetchall()

    def fetch_frame(self, query: Statement) -> Any:
        with self._translated():
            return self._db.execute(self.text(self._allowed(query))).df()

    def describe(self, query: Statement) -> list[tuple[str, str]]:
        with self._translated():
            result = self._db.sql(self.text(self._allowed(query)))
            # A column of bare NULLs has a type that can hold nothing else.
            types = [str(kind).replace('"NULL"', "INTEGER") for kind in result.types]
            return list(zip(result.columns, types, strict=True))

    def relations(self, beside: str) -> dict[str, str]:
        catalog, schema, _ = names.split(beside)
        found = self.fetch(_RELATIONS, [catalog or self.catalog.lower(), schema])
        return {names.join(catalog, schema, name): kind for name, kind in found}

    def stage(self, table: exp.Table, query: exp.Query, frames: Mapping[str, Any] | None = None) -> None:
        with self._translated():
            for name, frame in (frames or {}).items():
                self._db.register(name, frame)
        self.execute(sql.create("TABLE", table, query, replace=True, temporary=True))
        for name in frames or ():
            self._db.unregister(name)

    def may_repeat(self, rows: exp.Expr, key: Sequence[exp.Expr], size: int | None = None) -> bool:
        """On many rows, sorting hashes takes a third of the time of grouping, and a bitmap a twentieth."""
        if size is not None and size < _MANY_ROWS:
            return super().may_repeat(rows, key)
        if size and len(key) == 1 and self.describe(sql.select(key, rows))[0][1] in ("INTEGER", "BIGINT"):
            [(low, high)] = self.fetch(sql.select([exp.func("MIN", *key), exp.func("MAX", *key)], rows))
            if low is not None and high - low < min(size * _BITS_PER_ROW, _MOST_BITS):
                bitmap = exp.func("BITSTRING_AGG", *key, exp.convert(low), exp.convert(high))
                [(distinct,)] = self.fetch(sql.select([exp.Anonymous(this="BIT_COUNT", expressions=[bitmap])], rows))
                return bool(distinct < size)
        hashes, one = sql.select([exp.func("HASH", *key).as_("one")], rows), exp.column("one")
        before = exp.Window(this=exp.Lag(this=one.copy()), order=exp.Order(expressions=[one.copy()]))
        return bool(self.fetch(sql.select([exp.true()], hashes).qualify(one.eq(before)).limit(1, copy=False)))

    def checksum(self, columns: sql.Columns) -> exp.Expr:
        text = exp.DataType.build("text")
        values = [
            sql.column(name) if _HASHED_WHOLE.fullmatch(kind) else sql.cast(sql.column(name), text.copy())
            for name, kind in columns.items()
        ]
        # The hash of 0 is 0, hence the constant. The last value is only XORed in, hence the second round.
        return sql.total(sql.call("HASH", sql.call("HASH", exp.convert(1), *values)))

    def commits_with_state(self, key: str) -> bool:
        return not names.split(key)[0]

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise WarehouseError(str(error).split("\n\nLINE ")[0].strip()) from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":
                # DuckDB has run the signal's handler, and dropped what it raised: a task's timeout, or Ctrl-C.
                self._repeat_signal()
            raise


def _options(options: Mapping[str, Any]) -> str:
    pairs = (f"{exp.to_identifier(name).sql()} {exp.convert(value).sql('duckdb')}" for name, value in options.items())
    return f"({', '.join(pairs)})" if options else ""
