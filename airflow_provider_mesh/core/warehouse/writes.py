"""What a batch does to a table. A kind gives one of these, and the warehouse picks the statements."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

SOURCE, TARGET = "source", "target"
"""The aliases of a write's rows and of its table, where the two are joined."""


@dataclass(frozen=True)
class ReplaceTable:
    """The rows take the place of the whole table, columns included."""

    rows: exp.Expr


@dataclass(frozen=True)
class Append:
    """The rows are added."""

    rows: exp.Expr
    columns: Sequence[str]


@dataclass(frozen=True)
class ReplaceWhere:
    """The stored rows that meet the condition are deleted, and the rows are added."""

    rows: exp.Expr
    columns: Sequence[str]
    condition: exp.Expr


@dataclass(frozen=True)
class ReplacePartitions:
    """The stored rows that agree with any of `partitions` on all keys are deleted, and the rows are added."""

    rows: exp.Expr
    columns: Sequence[str]
    keys: Sequence[exp.Expr]
    partitions: exp.Expr
    """Rows that have the keys' columns. Usually they are `rows`."""


@dataclass(frozen=True)
class Merge:
    """SQL's MERGE. A row matches the stored rows that agree with it on all keys and meet the condition."""

    rows: exp.Expr
    keys: Sequence[exp.Expr]
    whens: Sequence[exp.When]
    condition: exp.Expr | None = None


Write = ReplaceTable | Append | ReplaceWhere | ReplacePartitions | Merge
"""In each, `rows` is a query or a table, and a key is an expression over unqualified columns. NULL matches NULL."""


@dataclass(frozen=True)
class Layout:
    """How a table is stored. It changes no row, so a warehouse may ignore it."""

    partitioned_by: Sequence[exp.Expr] = ()


NO_LAYOUT = Layout()
