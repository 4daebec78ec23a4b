"""What the engine asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any, ClassVar

from sqlglot import ErrorLevel, exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.read_only import writes

Row = tuple[Any, ...]
Statement = exp.Expr | str
"""Text only where it is a constant, or is the user's own."""
JOINS_KEYS = "joins_keys"
"""In the `meta` of a null-safe comparison on which two large tables are joined."""


class WarehouseError(MeshError):
    """The database refused a statement, or cannot be reached."""


class Busy(WarehouseError):
    """Someone else holds a lock. The transaction may be tried again."""


class Draft(ABC):
    """A batch that only its own connection sees, in a warehouse without transactions."""

    @abstractmethod
    def publish(self) -> None:
        """In one statement."""

    @abstractmethod
    def undo_mark(self) -> str:
        """What another process needs to bring the stored table back to how it is now."""

    @abstractmethod
    def undo(self, mark: str) -> None:
        """Harmless if nothing was published since."""


def frame_of(header: Sequence[str], rows: Sequence[Row]) -> Any:
    """Typed as DuckDB's frames are. By itself pandas makes floats of whole numbers among which is a NULL."""
    import pandas

    frame = pandas.DataFrame.from_records(rows, columns=header, coerce_float=True)
    for position, kind in enumerate(frame.dtypes):
        if kind == "float64" and any(isinstance(row[position], int) for row in rows):
            frame.isetitem(position, pandas.array([row[position] for row in rows], "Int64"))
    return frame


class Warehouse(ABC):
    dialect: ClassVar[str]
    is_shared: ClassVar[bool] = False
    """Other processes may write while this one has it open."""
    indexes_updated_tables: ClassVar[bool] = True
    """It can create an index in a transaction that has updated the table."""
    longest_name: ClassVar[int | None] = None
    """In bytes, if it would cut a longer one without a word."""
    address: str
    """Where it is, fit for a log."""
    catalog: str
    in_transaction = False
    is_read_only = False

    def text(self, statement: Statement) -> str:
        if isinstance(statement, str):
            return statement
        return statement.sql(self.dialect, comments=False, unsupported_level=ErrorLevel.IGNORE)

    @abstractmethod
    def fetch(self, statement: Statement, parameters: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def execute(self, statement: Statement, parameters: Sequence[Any] = ()) -> int:
        """Returns the number of rows written."""

    @abstractmethod
    def fetch_text(self, query: Statement) -> tuple[list[str], list[tuple[str | None, ...]]]:
        """The columns' names, and the rows with each value as text."""

    @abstractmethod
    def fetch_frame(self, query: Statement) -> Any:
        """A pandas frame."""

    @abstractmethod
    def describe(self, query: Statement) -> list[tuple[str, str]]:
        """Each column's name and type. The query is bound, not run."""

    @abstractmethod
    def relations(self, beside: str) -> dict[str, str]:
        """TABLE or VIEW, by key, for everything in the same schema as the key `beside`."""

    @abstractmethod
    def stage(self, table: exp.Table, query: exp.Query, frames: Mapping[str, Any] | None = None) -> None:
        """Fills a temporary table from a DuckDB query over local files or the named frames."""

    @abstractmethod
    def close(self) -> None: ...

    def forbid_writes(self) -> None:
        """From now on, a statement that would change the warehouse fails."""
        self.is_read_only = True

    def _allowed(self, statement: Statement) -> Statement:
        """Enforces `forbid_writes` where the database cannot."""
        if self.is_read_only and writes(statement, self.dialect):
            raise WarehouseError(f"this command only reads, so it does not run: {self.text(statement)[:80]}")
        return statement

    def write(self, statement: exp.Expr) -> int:
        """Logs and runs a statement that changes a model's table or view. CREATE OR REPLACE must work in it."""
        return self.execute(self._noted(statement))

    @cached_property
    def written(self) -> list[str]:
        """The statements that `write` has run since this list was last cleared."""
        return []

    def _noted(self, statement: exp.Expr) -> str:
        log.info("%s", text := self.text(statement))
        self.written.append(text)
        return text

    def index(self, table: exp.Table, columns: Iterable[str]) -> None:  # noqa: B027
        """For the state's tables, where looking up one row would otherwise scan them."""

    def partition(self, table: exp.Table, by: Sequence[str], dialect: str) -> None:  # noqa: B027
        """Says how the table is to be laid out, should it be created."""

    def draft(self, table: exp.Table) -> AbstractContextManager[Draft | None]:
        """Inside it, statements write and read a draft of the table. None where a transaction hides a batch."""
        return nullcontext()

    def is_stray_view(self, key: str) -> bool:
        """Whether a promotion that did not finish has left it, which a transaction never does."""
        return False

    def lock(self, name: str, *, shared: bool = False) -> AbstractContextManager[object]:
        """Keeps other processes away from a model or an environment. It dies with its holder."""
        return nullcontext()

    def commits_with_state(self, key: str) -> bool:
        """Whether one transaction can write both this table and the state."""
        return True

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        self.in_transaction = True
        try:
            yield
            self.in_transaction = False
            self.execute("COMMIT")
        finally:
            if self.in_transaction:
                self.in_transaction = False
                self.rollback()

    def rollback(self) -> None:
        self.execute("ROLLBACK")

    def columns(self, rows: exp.Expr) -> sql.Columns:
        described = self.describe(rows if isinstance(rows, exp.Query) else sql.everything(rows))
        lower = [name.lower() for name, _ in described]
        if len(set(lower)) < len(lower):
            twice = next(name for name in lower if lower.count(name) > 1)
            raise MeshError(f"two columns are named '{twice}'. Give one of them another name.")
        return dict(described)

    def may_repeat(self, rows: exp.Expr, key: Sequence[exp.Expr], size: int | None = None) -> bool:
        """False only if no two rows agree on the key. `size` is how many rows there are, if that is known."""
        repeated = sql.select([sql.count().as_("times")], rows).group_by(*key).having(sql.count() > 1)
        return bool(self.fetch(repeated.limit(1, copy=False)))

    def checksum(self, columns: sql.Columns) -> exp.Expr | None:
        """An aggregate that tells whether two sets of rows agree in these columns, or None if there is no way to tell.

        It gives a whole number, 0 for no rows. The rows' order does not count, but a repeated row does, and so does
        the column and the row that each value is in. Compare checksums only between columns of the same types.
        """
        return None

    def existing(self, keys: Iterable[str]) -> dict[str, str]:
        """As `relations`, for the schemas of all these keys."""
        return {key: kind for beside in names.one_per_schema(keys) for key, kind in self.relations(beside).items()}

    def relation_kind(self, key: str) -> str | None:
        return self.relations(key).get(key)

    def create_schema_of(self, key: str) -> None:
        catalog, schema, _ = names.split(key)
        name = exp.Table(
            db=exp.to_identifier(schema, quoted=True), catalog=exp.to_identifier(catalog or None, quoted=True)
        )
        self.execute(exp.Create(this=name, kind="SCHEMA", exists=True))

    def publish(self, key: str, table: exp.Table) -> None:
        self.write(sql.create("VIEW", names.table(key), exp.select("*").from_(table), replace=True))
