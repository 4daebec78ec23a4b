"""What a kind is: a few traits, and the write that one batch means."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar

from msgspec import Struct
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.model.kinds.time_column import TimeColumn
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.writes import Write


@dataclass(frozen=True)
class Load:
    """One batch, as a kind is given it."""

    rows: exp.Expr
    """The model's query, or the table in which its result is staged."""
    columns: sql.Columns
    stored: exp.Expr
    """The model's rows as they are before this batch."""
    span: Span
    now: int
    is_first: bool
    warehouse: Warehouse
    """For its dialect and its way to compare keys. A kind runs nothing."""
    parse: Callable[[str], exp.Expr]
    """Reads the model's own SQL, macros included."""

    def keys(self, texts: Iterable[str]) -> list[exp.Expr]:
        """Parses the columns or expressions of a key."""
        return [sql.unqualified(self.parse(text)) for text in texts]


class Kind(Struct, frozen=True, kw_only=True, tag_field="name", omit_defaults=True):
    """A way to store a model's rows. The tag is its name, and the fields are its options.

    The rest of the engine knows a kind only by `write` and by these traits.
    """

    stores_rows: ClassVar[bool] = True
    has_relation: ClassVar[bool] = True
    """There is a table or a view of ours for each version."""
    is_inlined: ClassVar[bool] = False
    """Its query is put into the queries that read it."""
    is_external: ClassVar[bool] = False
    """Someone else fills its table."""
    incremental: ClassVar[bool] = False
    replaces_table: ClassVar[bool] = False
    """Each batch gives all of its rows."""
    order_matters: ClassVar[bool] = False
    """A later batch may overwrite what an earlier one wrote."""
    keeps_history: ClassVar[bool] = False
    """Running it again cannot bring its rows back."""
    is_idempotent: ClassVar[bool] = True
    """A batch that is written twice leaves no more rows than one that is written once."""
    forward_only: ClassVar[bool] = False
    """By default a changed model keeps its table."""

    def write(self, load: Load) -> Write:
        """Says what one batch does to the table. Only a kind that stores rows is asked."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """The kind's name, as a MODEL block spells it."""
        return str(self.__struct_config__.tag)

    @property
    def time(self) -> TimeColumn | None:
        """The column by which each batch replaces the rows of its own span, if it does."""
        return None

    @property
    def unique_by(self) -> tuple[str, ...]:
        """The key that no two rows of a batch may share."""
        return ()

    @property
    def identity(self) -> tuple[str, ...]:
        """The key or the partition by which a batch finds the stored rows that it replaces."""
        return self.unique_by

    @property
    def accumulates(self) -> bool:
        """Whether a batch computes new values from the stored ones."""
        return False

    @property
    def appends(self) -> bool:
        """Whether a batch adds its rows, and leaves the stored ones alone."""
        return False

    @property
    def validity(self) -> tuple[str, ...]:
        """The columns that it adds, to say when a row was true. A join on them is a lookup, and no time filter."""
        return ()

    def stored_columns(self, columns: sql.Columns, dialect: str) -> sql.Columns:
        """Returns the table's columns, given the query's. Raises if the kind cannot work with those."""
        if self.time:
            self.time.within([Span(0, 1)], columns, dialect)
        return columns

    def touches(self, load: Load) -> exp.Expr:
        """Builds a condition that holds for each row of `target` which the batch may write or remove."""
        if self.time:
            return self.time.within([load.span], load.columns, load.warehouse.dialect)
        return load.warehouse.has_match(load.rows, load.keys(self.identity)) if self.identity else exp.true()
