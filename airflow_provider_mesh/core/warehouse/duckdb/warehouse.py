"""A DuckDB file. It has one writer, so processes queue for it."""

import fcntl
import re
import tempfile
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any, ClassVar, Self

import duckdb
import sqlglot.dialects.duckdb  # noqa: F401 - loaded now, and not while others wait for the file
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.retrying import patiently
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import (
    NAME,
    Busy,
    LocalRows,
    Result,
    Statement,
    Transactions,
    Warehouse,
    WarehouseError,
)
from airflow_provider_mesh.core.warehouse.duckdb.settings import MEMORY, MOTHERDUCK, Attachment, DuckDBSettings
from airflow_provider_mesh.core.warehouse.duckdb.signals import Interrupter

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


_PHRASES = {
    "unknown_column": (
        rf"Referenced (?:column|table) {NAME} (?:was )?not found",
        rf'"(?P<qualifier>[^"]+)" does not have a column named {NAME}',
        rf"Column {NAME} (?:in \w+ list not found|referenced that exists|does not exist)",
        rf"Could not find key {NAME}",
    ),
    "ambiguous_column": (rf"Ambiguous reference to (?:column name|table) {NAME}",),
    "unknown_table": (
        rf"(?:Table with name|Table|Schema|Catalog) {NAME} does not exist",
        rf"No files found that match the pattern {NAME}",
    ),
    "unknown_function": (rf"(?:Function|Type) with name {NAME} does not exist",),
    "ungrouped_column": (rf"{NAME} must appear in the GROUP BY",),
    "type_mismatch": (
        r"""No function matches the given name and argument types '"?(?P<name>[^("]+)""",
        r"Cannot (?:compare|mix) values of type|Could not choose a best candidate|Unimplemented type for cast",
    ),
    "failed_cast": (r"Conversion Error: .* from source column (?P<name>.+)", r"Conversion Error|Cannot cast"),
    "invalid_model": (r"^(?:Binder|Parser|Catalog) Error",),
}
_CREATING_SCHEMA = threading.Lock()
_OF_ONE_CONNECTION = re.compile(r"SET VARIABLE|CREATE (OR REPLACE )?TEMP(ORARY)? (?!SECRET)", re.IGNORECASE)


class DuckDB(Warehouse):
    """A connection to DuckDB. The first one opens the file, and the others are its cursors."""

    dialect = "duckdb"
    transactions: ClassVar[Transactions] = "ddl"
    is_embedded = True
    indexes_updated_tables = False
    phrases = _PHRASES

    def __init__(self, connection: DuckDBSettings, root: Path, *, read_only: bool = False) -> None:
        self.catalog = connection.catalog
        self.address = connection.main.address
        self._resources = ExitStack()
        self._in_use = threading.RLock()
        self._interrupter = Interrupter(self.interrupt)
        try:
            with self._translated():
                self._open(connection, root, read_only)
        except BaseException:
            self.close()
            raise

    def _open(self, connection: DuckDBSettings, root: Path, read_only: bool) -> None:
        catalogs = {
            name: Attachment(MEMORY) if read_only and found.is_local_file and not Path(found.path).exists() else found
            for name, found in connection.catalogs.items()
        }
        if file := catalogs[self.catalog].file:
            self._take_turn(file)
        # By itself DuckDB would spill an attached file into the working directory, which may be read-only or shared.
        spill = f"{file}.tmp" if file else str(Path(tempfile.gettempdir(), f"mesh-{uuid.uuid4().hex}.tmp"))
        at_start = {"python_enable_replacements": False, "temp_directory": spill, **connection.extension_config}
        self._db = self._resources.enter_context(duckdb.connect(config=at_start))
        self._resources.enter_context(self._interrupter.watching())
        own = {"file_search_path": str(root), "enable_progress_bar": False, "TimeZone": "UTC"}
        later = {
            name: value
            for name, value in connection.connector_config.items()
            if name not in connection.extension_config
        }
        settings = {**own, **later, "TimeZone": "UTC"}
        for extension in connection.extensions:
            self._load_extension(extension)
        for name, value in settings.items():
            self.execute(_set(name, value))
        for name, options in connection.secrets.items():
            self.execute(f"CREATE SECRET {exp.to_identifier(name, quoted=True).sql()} {_options(options)}")
        for name, attachment in catalogs.items():
            if name != "memory":
                self._attach(name, attachment, read_only and attachment.is_local_file)
        self.execute(use := exp.Use(this=exp.table_(self.catalog, quoted=True)))
        self._set_up = [*(_set(*setting) for setting in own.items()), self.text(use)]
        self._is_configured = bool(connection.connector_config)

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
            if self.fetch("SELECT NOT current_setting('autoinstall_known_extensions')") == [(True,)]:
                raise
            repository = extension.get("repository")
            self._db.install_extension(extension["name"], repository=None if repository == "core" else repository)
            self._db.load_extension(extension["name"])

    def _attach(self, name: str, attachment: Attachment, read_only: bool) -> None:
        options = attachment.options | ({"read_only": True} if read_only else {})
        patiently(
            lambda: self._db.execute(attach_statement(name, attachment.path, options)).fetchall(),
            _is_locked,
            seconds=READER_PATIENCE_SECONDS,
            waiting_for="another program to close the warehouse",
        )

    def connect(self) -> Self:
        other = copy(self)
        other.in_transaction, other.is_cancelled, other._recorded, other._resources = False, False, None, ExitStack()
        other._in_use = threading.RLock()
        other._interrupter = Interrupter(other.interrupt)
        other._db = other._resources.enter_context(self._db.cursor())
        other._resources.enter_context(other._interrupter.watching())
        return other

    def set_up(self, statements: Sequence[str]) -> None:
        """Runs the statements, and keeps for new cursors only what they do not share with this one."""
        if statements or self._is_configured:
            super().set_up(statements)
            with closing(self.connect()) as fresh:
                own = self._settings().items() - fresh._settings().items()
            self._set_up = [*(_set(*setting) for setting in sorted(own)), *filter(_OF_ONE_CONNECTION.match, statements)]

    @contextmanager
    def another(self, *, for_users_code: bool = False) -> Iterator[Warehouse]:
        before = self._settings() if for_users_code else {}
        try:
            with super().another() as other:
                yield other
        finally:
            changed = dict(before.items() - self._settings().items()) if before else {}
            # A size is shown rounded, so its default is tried first.
            for name in changed:
                with suppress(WarehouseError):
                    self.execute(f"RESET GLOBAL {exp.to_identifier(name, quoted=True).sql()}")
            for name, value in sorted(changed.items() - self._settings().items()) if changed else ():
                with suppress(WarehouseError):
                    self.execute(_set(name, value))

    def _settings(self) -> dict[str, str]:
        return dict(self.fetch("SELECT name, value FROM duckdb_settings()"))

    def interrupt(self) -> None:
        with self._interrupter.lock, suppress(duckdb.ConnectionException):
            self._db.interrupt()

    def rollback(self) -> None:
        # An interruption that is meant for the query before may come only now.
        with self._interrupter.lock:
            super().rollback()

    def text(self, statement: Statement) -> str:
        """Adds the catalog to a name like `shop.orders`, which DuckDB calls ambiguous in `shop.duckdb`."""
        text, own = super().text(statement), self.catalog.lower()
        if isinstance(statement, str) or own not in text.lower():
            return text
        statement = statement.copy()
        for table in statement.find_all(exp.Table):
            if table.db.lower() == own and not table.catalog:
                table.set("catalog", exp.to_identifier(self.catalog, quoted=True))
        return super().text(statement)

    def send(self, text: str, parameters: Sequence[Any] = ()) -> Result:
        with self._translated():
            result = self._db.execute(text, parameters or None)
            columns, rows = [column[0] for column in result.description or ()], result.fetchall()
        return Result(columns, rows, rows[0][0] if columns == ["Count"] and rows else 0)

    def fetch_text(self, query: Statement) -> tuple[list[str], list[tuple[str | None, ...]]]:
        with self._translated():
            if (result := self._db.sql(self.checked_text(query))) is None:
                return [], []
            as_text = ", ".join(f"#{position + 1}::TEXT" for position in range(len(result.columns)))
            return list(result.columns), result.project(as_text).fetchall()

    def fetch_frame(self, query: Statement) -> Any:
        with self._translated():
            return self._db.execute(self.checked_text(query)).df()

    def describe(self, query: Statement) -> list[tuple[str, str]]:
        with self._translated():
            result = self._db.sql(self.checked_text(query))
            # A column of bare NULLs has a type that can hold nothing else.
            types = [str(kind).replace('"NULL"', "INTEGER") for kind in result.types]
            return list(zip(result.columns, types, strict=True))

    def relations(self, beside: str) -> dict[str, str]:
        catalog, schema, _ = names.split(beside)
        found = self.fetch(_RELATIONS, [catalog or self.catalog.lower(), schema])
        return {names.join(catalog, schema, name): kind for name, kind in found}

    def load(self, table: exp.Table, rows: LocalRows) -> None:
        with self._translated():
            for name, frame in rows.frames.items():
                self._db.register(name, frame)
        self.execute(sql.create("TABLE", table, rows.query, temporary=not table.db))
        with self._translated():
            for name in rows.frames:
                self._db.unregister(name)

    def create_schema_of(self, key: str) -> None:
        with _CREATING_SCHEMA:
            super().create_schema_of(key)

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
        hashes, hashed = sql.select([exp.func("HASH", *key).as_("one")], rows), exp.column("one")
        before = exp.Window(this=exp.Lag(this=hashed.copy()), order=exp.Order(expressions=[hashed.copy()]))
        return bool(self.fetch(sql.select([exp.true()], hashes).qualify(hashed.eq(before)).limit(1, copy=False)))

    def checksum(self, columns: sql.Columns) -> exp.Expr:
        text = exp.DataType.build("text")
        values = [
            sql.column(name) if _HASHED_WHOLE.fullmatch(kind) else sql.cast(sql.column(name), text.copy())
            for name, kind in columns.items()
        ]
        # The hash of 0 is 0, hence the constant. The last value is only XORed in, hence the second round.
        return sql.total(sql.call("HASH", sql.call("HASH", exp.convert(1), *values)))

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            # A Python model's threads share its connection, where each statement discards the result before it.
            with self._in_use:
                self._interrupter.forget_signals()
                yield
        except duckdb.Error as error:
            message = str(error).split("\n\nLINE ")[0].strip()
            is_conflict = isinstance(error, duckdb.TransactionException) and "conflict" in message.lower()
            raise (Busy if is_conflict else WarehouseError)(message, diagnosis=self.explain(message)) from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":
                # DuckDB has run the signal's handler, and dropped what it raised: a task's timeout, or Ctrl-C.
                self._interrupter.repeat_signal()
            raise


def attach_statement(name: str, path: str, options: Mapping[str, Any]) -> str:
    """Returns the ATTACH for a catalog. MotherDuck takes no alias, and may have attached the database with another."""
    quoted, alias = exp.convert(path).sql("duckdb"), exp.to_identifier(name, quoted=True).sql()
    target = f"IF NOT EXISTS {quoted}" if path.startswith(MOTHERDUCK) else f"{quoted} AS {alias}"
    return f"ATTACH {target} {_options(options)}".rstrip()


def _set(name: str, value: object) -> str:
    return f"SET {exp.to_identifier(name, quoted=True).sql()} = {exp.convert(value).sql('duckdb')}"


def _is_locked(error: BaseException) -> bool:
    return isinstance(error, duckdb.IOException) and all(word in str(error).lower() for word in ("lock", "conflict"))


def _options(options: Mapping[str, Any]) -> str:
    pairs = (f"{exp.to_identifier(name).sql()} {exp.convert(value).sql('duckdb')}" for name, value in options.items())
    return f"({', '.join(pairs)})" if options else ""
