"""What a kind is: it says which statements put one batch into a table. The builder runs them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

from msgspec import Struct
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties
from airflow_provider_mesh.core.warehouse.base import JOINS_KEYS

SOURCE, TARGET = "source", "target"


@dataclass(frozen=True)
class Load:
    """One batch."""

    target: exp.Table
    rows: exp.Expr
    """The model's query, or the table in which its result is staged."""
    columns: sql.Columns
    span: Span
    now: int
    is_first: bool
    dialect: str
    """The warehouse's."""
    parse: Callable[[str], exp.Expr]
    """Reads the model's own SQL, macros included."""

    def select(self) -> exp.Select:
        return sql.select(map(sql.column, self.columns), self.rows, SOURCE)

    def insert(self, query: exp.Query | None = None) -> exp.Insert:
        return sql.insert(self.target, self.columns, query or self.select())

    def on(self, side: str, text: str) -> exp.Expr:
        """An expression over the model's columns, read from one side of a join."""
        expression = self.parse(text)
        for column in expression.find_all(exp.Column):
            column.set("table", exp.to_identifier(side, quoted=True))
        return expression

    def matching(self, keys: Iterable[str]) -> exp.Expr:
        """Source and target agree on every key, and NULL agrees with NULL."""
        pairs = [exp.NullSafeEQ(this=self.on(TARGET, key), expression=self.on(SOURCE, key)) for key in keys]
        for pair in pairs:
            pair.meta[JOINS_KEYS] = True
        return exp.and_(*pairs) if pairs else exp.true()


class Kind(Struct, frozen=True, kw_only=True, tag_field="name", omit_defaults=True):
    stores_rows: ClassVar[bool] = True
    has_relation: ClassVar[bool] = True
    """There is a table or a view of ours for each version."""
    incremental: ClassVar[bool] = False
    order_matters: ClassVar[bool] = False
    """A later batch may overwrite what an earlier one wrote."""
    keeps_history: ClassVar[bool] = False
    """Running it again cannot bring its rows back."""
    forward_only: ClassVar[bool] = False
    replaces_table: ClassVar[bool] = False
    """Each batch gives all of its rows."""

    @classmethod
    def read(cls, options: Properties) -> Self:
        return cls()

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def unique_by(self) -> tuple[str, ...]:
        return ()

    @property
    def identity(self) -> tuple[str, ...]:
        """The key or the partition by which a batch finds the stored rows that it replaces."""
        return self.unique_by

    @property
    def accumulates(self) -> bool:
        """A batch computes new values from the stored ones."""
        return False

    @property
    def appends(self) -> bool:
        """A batch adds its rows, and leaves the stored ones alone."""
        return False

    @property
    def validity(self) -> tuple[str, ...]:
        """The columns that say when a row was true. A join on them looks a value up, and is no time filter."""
        return ()

    @property
    def stages(self) -> bool:
        """Its statements read the result more than once, so it is computed into a table first."""
        return bool(self.identity)

    def stored_columns(self, columns: sql.Columns, dialect: str) -> sql.Columns:
        return columns

    def statements(self, load: Load) -> list[exp.Expr]:
        return []

    def touches(self, load: Load) -> exp.Expr:
        """A condition that holds for each row of the target that the batch may write or remove."""
        if not self.identity:
            return exp.true()
        return exp.Exists(this=sql.everything(load.rows, SOURCE).where(load.matching(self.identity)))


def find_column(name: str, columns: sql.Columns, role: str) -> str:
    for column in columns:
        if column.lower() == name.lower():
            return column
    raise MeshError(f"the {role} '{name}' is not among the query's columns. {did_you_mean(name, columns)}")
