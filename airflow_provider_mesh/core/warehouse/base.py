"""What the engine asks of a database, with a portable default for all that has one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, ClassVar, Literal, NamedTuple

from sqlglot import ErrorLevel, exp
from sqlglot.errors import UnsupportedError

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Diagnosis, MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.read_only import writes
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff
from airflow_provider_mesh.core.warehouse.writes import (
    NO_LAYOUT,
    SOURCE,
    TARGET,
    Append,
    Layout,
    Merge,
    ReplacePartitions,
    ReplaceTable,
    ReplaceWhere,
    Write,
)

Row = tuple[Any, ...]
Statement = exp.Expr | str
"""SQL as a tree. It is text only where it is a constant, or is the user's own."""
PATIENCE_SECONDS = 600
"""How long what is `Busy` is tried again."""
Transactions = Literal["ddl", "dml", "none"]
NAME = r"""(?P<name>"[^"]+"|'[^']+'|[^\s(]+)"""
"""For `Warehouse.phrases`: a name in an error's message."""


class WarehouseError(MeshError):
    """The database refused a statement, or cannot be reached."""


class Busy(WarehouseError):
    """Someone else holds a lock, or wrote the same thing at the same time. The transaction may be tried again."""


def is_busy(error: Exception) -> bool:
    """Tells whether trying again may help."""
    return isinstance(error, Busy)


class Cancelled(BaseException):
    """The connection was told to stop. Like Ctrl-C, this is no model's failure."""


class Result(NamedTuple):
    """What a statement returned."""

    columns: list[str]
    rows: list[Row]
    written: int


class LocalRows(NamedTuple):
    """Rows that only this machine can read: a DuckDB query over local files, or over the named frames."""

    query: exp.Query
    frames: Mapping[str, Any] = {}


class Warehouse(ABC):
    """One connection to a database, used by one thread. A table that is named without a schema is temporary."""

    dialect: ClassVar[str]
    transactions: ClassVar[Transactions]
    """What a rollback undoes: everything, only changes to rows, or nothing. With "none", `apply` must be atomic."""
    is_embedded: ClassVar[bool] = False
    """True if it runs in this process, which has it to itself, and its connections share their settings."""
    has_temporary_tables: ClassVar[bool] = True
    indexes_updated_tables: ClassVar[bool] = True
    """True if it can create an index in a transaction that has updated the table."""
    longest_name: ClassVar[int | None] = None
    """The most bytes that a name may have, if the database would silently cut a longer one."""
    phrases: ClassVar[Mapping[str, Sequence[str]]] = {}
    """For `explain`: by the name of a rule, the patterns of the messages with which the database reports it."""

    address: str
    """Where it is, fit for a log."""
    catalog: str
    in_transaction = is_read_only = is_cancelled = False
    _recorded: list[str] | None = None
    _set_up: Sequence[str] = ()

    @abstractmethod
    def send(self, text: str, parameters: Sequence[Any] = ()) -> Result:
        """Runs SQL in the database's own dialect. Raises `WarehouseError` if that fails."""

    @abstractmethod
    def describe(self, query: Statement) -> list[tuple[str, str]]:
        """Returns each column's name and type. The query is bound, not run."""

    @abstractmethod
    def relations(self, beside: str) -> dict[str, str]:
        """Returns TABLE or VIEW, by key, for everything in the same schema as the key `beside`."""

    @abstractmethod
    def load(self, table: exp.Table, rows: LocalRows) -> None:
        """Creates a table of a seed's or a frame's rows."""

    @abstractmethod
    def connect(self) -> "Warehouse":
        """Opens another connection to the same database. It may be called from any thread."""

    @abstractmethod
    def interrupt(self) -> None:
        """Ends the statement that is running, if any. It is called from another thread."""

    @abstractmethod
    def close(self) -> None:
        """Ends the connection."""

    # Statements

    def text(self, statement: Statement) -> str:
        """Writes a statement in the database's dialect. Raises if a part of it would be lost."""
        if isinstance(statement, str):
            return statement
        try:
            if part := sql.as_written.untranslatable(statement, self.dialect):
                raise UnsupportedError(f"{part} has no translation")
            return statement.sql(self.dialect, comments=False, unsupported_level=ErrorLevel.RAISE)
        except UnsupportedError as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise MeshError(f"this cannot be written for {self.dialect}: {cause}. Say it in another way.") from None

    def checked_text(self, statement: Statement) -> str:
        """Returns the text of a statement that is about to run. Raises if this connection may not run it."""
        if self.is_cancelled:
            raise Cancelled
        if self.is_read_only and writes(statement, self.dialect):
            raise WarehouseError(f"this command only reads, so it does not run: {self.text(statement)[:80]}")
        return self.text(statement)

    def execute(self, statement: Statement, parameters: Sequence[Any] = ()) -> Result:
        """Runs a statement."""
        return self.send(self.checked_text(statement), parameters)

    def fetch(self, query: Statement, parameters: Sequence[Any] = ()) -> list[Row]:
        """Returns a query's rows."""
        return self.execute(query, parameters).rows

    def fetch_text(self, query: Statement) -> tuple[list[str], list[tuple[str | None, ...]]]:
        """Returns the names of a query's columns, and its rows with each value as text."""
        columns, rows, _ = self.execute(query)
        return columns, [tuple(map(_as_text, row)) for row in rows]

    def fetch_frame(self, query: Statement) -> Any:
        """Returns a query's rows as a pandas frame, typed as DuckDB's frames are."""
        import pandas

        columns, rows, _ = self.execute(query)
        frame = pandas.DataFrame.from_records(rows, columns=columns, coerce_float=True)
        for position, kind in enumerate(frame.dtypes):
            # By itself pandas makes floats of whole numbers among which is a NULL.
            if kind == "float64" and any(isinstance(row[position], int) for row in rows):
                frame.isetitem(position, pandas.array([row[position] for row in rows], "Int64"))
        return frame

    def change(self, statement: exp.Expr) -> int:
        """Logs and runs a statement that writes. Returns the number of rows written."""
        return self.execute(self.logged(statement)).written

    def run_users_statement(self, statement: exp.Expr) -> None:
        """Runs one of the statements around a model's query."""
        self.change(statement)

    def logged(self, statement: exp.Expr) -> str:
        """Logs a statement that writes, and returns its text."""
        log.info("%s", text := self.text(statement))
        if self._recorded is not None:
            self._recorded.append(text)
        return text

    @contextmanager
    def recording(self) -> Iterator[list[str]]:
        """Gives a list that collects the statements which are logged while this lasts."""
        self._recorded = []
        try:
            yield self._recorded
        finally:
            self._recorded = None

    @classmethod
    def explain(cls, message: str) -> Diagnosis | None:
        """Tells from the database's message what is wrong with a query, if it is about one."""
        headline = message.partition("\n")[0]
        for rule, phrases in cls.phrases.items():
            if found := next(filter(None, (re.search(phrase, headline) for phrase in phrases)), None):
                parts = filter(None, map(found.groupdict().get, ("qualifier", "name")))
                return Diagnosis(rule, ".".join(parts).replace('"', "").strip("'"))
        return None

    # The connection

    def set_up(self, statements: Sequence[str]) -> None:
        """Runs statements whose effect ends with the connection. `another` repeats them."""
        for statement in statements:
            self.execute(statement)
        self._set_up = statements

    @contextmanager
    def another(self, *, for_users_code: bool = False) -> Iterator["Warehouse"]:
        """Opens another connection, set up like this one. With `for_users_code`, nothing that is SET outlasts it."""
        with closing(self.connect()) as other:
            for statement in self._set_up:
                other.execute(statement)
            other._set_up = self._set_up
            yield other

    def forbid_writes(self) -> None:
        """Makes every later statement that would change the warehouse fail."""
        self.is_read_only = True

    def cancel(self) -> None:
        """Ends the running statement, from another thread. Any later one raises `Cancelled`."""
        self.is_cancelled = True
        self.interrupt()

    def lock(self, name: str, *, shared: bool = False) -> AbstractContextManager[object]:
        """Takes a lock that dies with the connection. Only a server that keeps the state needs this."""
        raise MeshError(f"{self.dialect} has no locks. Give the gateway a state_connection, to Postgres or DuckDB.")

    def begin(self) -> None:
        """Opens a transaction, unless one is open."""
        if not self.in_transaction:
            self.execute("BEGIN")
            self.in_transaction = True

    def commit(self) -> None:
        """Commits the open transaction, if there is one."""
        if self.in_transaction:
            statement = self.checked_text("COMMIT")
            self.in_transaction = False
            self.send(statement)

    def rollback(self) -> None:
        """Undoes the open transaction, if there is one."""
        if self.in_transaction:
            self.in_transaction = False
            self.send("ROLLBACK")

    @contextmanager
    def transaction(self, *, with_ddl: bool = False) -> Iterator[None]:
        """Commits what is done inside it, along with any transaction that was open, or undoes all of that.

        Where a rollback could not undo it, as `transactions` tells, each statement commits by itself.
        """
        if self.transactions == "ddl" or (self.transactions == "dml" and not with_ddl):
            self.begin()
        try:
            yield
            self.commit()
        finally:
            self.rollback()

    # Questions about tables

    def columns(self, rows: exp.Expr) -> sql.Columns:
        """Returns the columns of a table or a query. Raises if two have the same name."""
        described = self.describe(rows if isinstance(rows, exp.Query) else sql.everything(rows))
        lower = [name.lower() for name, _ in described]
        if len(set(lower)) < len(lower):
            twice = next(name for name in lower if lower.count(name) > 1)
            problem = f"two columns are named '{twice}'. Give one of them another name."
            raise MeshError(problem, diagnosis=Diagnosis("duplicate_column", twice))
        return dict(described)

    def existing(self, keys: Iterable[str]) -> dict[str, str]:
        """Returns TABLE or VIEW, by key, for everything in the schemas of all these keys."""
        return {key: kind for beside in names.one_per_schema(keys) for key, kind in self.relations(beside).items()}

    def has_table(self, table: exp.Table) -> bool:
        """Tells whether a table or a view of that name exists."""
        return (key := names.key_of(table, self.catalog)) in self.relations(key)

    def may_repeat(self, rows: exp.Expr, key: Sequence[exp.Expr], size: int | None = None) -> bool:
        """Returns False only if no two rows agree on the key. `size` is how many rows there are, if that is known."""
        repeated = sql.select([sql.count().as_("times")], rows).group_by(*key).having(sql.count() > 1)
        return bool(self.fetch(repeated.limit(1, copy=False)))

    def checksum(self, columns: sql.Columns) -> exp.Expr | None:
        """Builds an aggregate that tells whether two sets of rows agree in these columns, if there is a way to tell.

        It gives a whole number, 0 for no rows. The rows' order does not count, but a repeated row does, and so does
        the column and the row that each value is in. Compare checksums only between columns of the same types.
        """
        return None

    def same_key(self, left: exp.Expr, right: exp.Expr) -> exp.Expr:
        """Builds an equality in which NULL equals NULL, and on which two large tables can be joined."""
        return exp.NullSafeEQ(this=left, expression=right)

    def matching(self, keys: Iterable[exp.Expr]) -> exp.Expr:
        """Builds the condition that a row of `source` and a row of `target` agree on all keys."""
        pairs = [self.same_key(sql.qualified(key, TARGET), sql.qualified(key, SOURCE)) for key in keys]
        return exp.and_(*pairs, copy=False) if pairs else exp.true()

    def has_match(self, rows: exp.Expr, keys: Iterable[exp.Expr]) -> exp.Expr:
        """Builds the condition that a row of `target` agrees with one of these rows on all keys."""
        return exp.Exists(this=sql.everything(rows, SOURCE).where(self.matching(keys), copy=False))

    # Tables and views

    def create_schema_of(self, key: str) -> None:
        """Creates the schema of a table, unless it exists. Others may be doing the same."""
        catalog, schema, _ = names.split(key)
        name = exp.Table(
            db=exp.to_identifier(schema, quoted=True), catalog=exp.to_identifier(catalog or None, quoted=True)
        )
        create = exp.Create(this=name, kind="SCHEMA", exists=True)
        if properties := self.schema_properties(catalog or self.catalog, schema):
            create.set("properties", exp.Properties(expressions=properties))
        self.execute(create)

    def schema_properties(self, catalog: str, schema: str) -> list[exp.Expr]:
        """Returns the properties with which a schema is created, such as its location."""
        return []

    def create_table(self, table: exp.Table, rows: exp.Expr) -> int:
        """Creates a table of these rows, and returns their number."""
        return self.change(sql.create("TABLE", table, sql.as_query(rows), temporary=not table.db))

    def replace_table(self, table: exp.Table, rows: exp.Expr, layout: Layout = NO_LAYOUT) -> int:
        """Creates a table of these rows in place of any table of that name, and returns their number."""
        return self.change(sql.create("TABLE", table, sql.as_query(rows), replace=True))

    def replace_view(self, view: exp.Table, query: exp.Expr) -> None:
        """Creates a view, in place of any view of that name."""
        self.change(sql.create("VIEW", view, query, replace=True))

    def alter_table(self, table: exp.Table, diff: SchemaDiff) -> None:
        """Adds, retypes and drops columns."""
        for action in diff.actions(self.dialect):
            self.change(sql.alter("TABLE", table, action))

    def rename(self, kind: str, relation: exp.Table, name: str) -> None:
        """Gives a TABLE or a VIEW another name in its schema."""
        self.change(sql.alter(kind, relation, exp.AlterRename(this=exp.table_(name, quoted=True))))

    def clone(self, table: exp.Table, original: exp.Table, layout: Layout = NO_LAYOUT) -> None:
        """Makes the table a copy of another."""
        self.replace_table(table, original, layout)

    def drop(self, kind: str, relation: exp.Table) -> None:
        """Drops a TABLE or a VIEW, if it exists."""
        self.change(sql.drop(kind, relation))

    def index(self, table: exp.Table, columns: Iterable[str]) -> None:  # noqa: B027
        """Indexes one of the state's tables, where looking up one row would otherwise scan it."""

    # Writes

    def apply(self, table: exp.Table, write: Write, layout: Layout = NO_LAYOUT) -> int:
        """Does a write to a table, and returns the number of rows written."""
        match write:
            case ReplaceTable():
                return self.replace_table(table, write.rows, layout)
            case Append():
                return self.append(table, write.rows, write.columns)
            case ReplaceWhere():
                return self.replace_where(table, write)
            case ReplacePartitions():
                return self.replace_partitions(table, write)
            case Merge():
                return self.merge(table, write)

    def append(self, table: exp.Table, rows: exp.Expr, columns: Sequence[str]) -> int:
        """Inserts the rows, and returns their number."""
        return self.change(sql.insert(table, columns, sql.select(map(sql.column, columns), rows, SOURCE)))

    def replace_where(self, table: exp.Table, write: ReplaceWhere) -> int:
        """Deletes the rows that meet the write's condition, and inserts its rows."""
        self.change(sql.delete(table, write.condition.copy()))
        return self.append(table, write.rows, write.columns)

    def replace_partitions(self, table: exp.Table, write: ReplacePartitions) -> int:
        """Deletes the write's partitions, and inserts its rows."""
        self.change(sql.delete(sql.source(table, TARGET), self.has_match(write.partitions, write.keys)))
        return self.append(table, write.rows, write.columns)

    def merge(self, table: exp.Table, write: Merge) -> int:
        """Merges the write's rows into the table."""
        on = exp.and_(self.matching(write.keys), write.condition)
        whens = exp.Whens(expressions=[when.copy() for when in write.whens])
        return self.change(
            exp.Merge(this=sql.source(table, TARGET), using=sql.source(write.rows, SOURCE), on=on, whens=whens)
        )

    def checkpoint(self, table: exp.Table) -> str:
        """Returns a mark with which any process can bring the table back to how it is now. By default it is cloned."""
        if not self.has_table(table):
            return "absent"
        self.clone(copy := names.table(names.checkpoint(names.key_of(table, self.catalog))), table)
        return copy.name

    def restore(self, table: exp.Table, mark: str, layout: Layout = NO_LAYOUT) -> None:
        """Brings the table back to a checkpoint. It is harmless if nothing was written since."""
        if mark != "absent":
            self.clone(table, exp.table_(mark, table.db, table.catalog or None, quoted=True), layout)

    def drop_checkpoint(self, table: exp.Table) -> None:
        """Frees what the table's latest checkpoint has kept, if anything."""
        self.drop("TABLE", names.table(names.checkpoint(names.key_of(table, self.catalog))))


def _as_text(value: Any) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
