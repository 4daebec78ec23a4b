"""How the columns of a table differ from those that it is to have."""

from dataclasses import dataclass

from sqlglot import exp

from airflow_provider_mesh.core import sql

_WIDENINGS = (
    ("TINYINT", "SMALLINT", "INT", "BIGINT", "INT128"),
    ("TINYINT", "SMALLINT", "INT", "DOUBLE"),
    ("FLOAT", "DOUBLE"),
)


_TEXTS = ("VARCHAR", "TEXT")


_INTEGER_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INT": 10, "BIGINT": 19}


@dataclass(frozen=True)
class SchemaDiff:
    """The columns to add to a table, to drop, and to give another type."""

    added: sql.Columns
    dropped: tuple[str, ...]
    retyped: dict[str, tuple[str, str]]
    """For each column, the table's type and the query's."""

    @classmethod
    def between(cls, stored: sql.Columns, wanted: sql.Columns, dialect: str) -> "SchemaDiff":
        """Compares a table's columns with the wanted ones, ignoring the case of names."""
        have, want = ({name.lower(): kind for name, kind in columns.items()} for columns in (stored, wanted))
        differing = {name: (have[name], want[name]) for name in have if name in want and have[name] != want[name]}
        return cls(
            added={name: kind for name, kind in wanted.items() if name.lower() not in have},
            dropped=tuple(name for name in stored if name.lower() not in want),
            retyped={
                name: pair
                for name, pair in differing.items()
                if sql.data_type(pair[0], dialect) != sql.data_type(pair[1], dialect)
            },
        )

    def losses(self) -> list[str]:
        """Describes each step that may lose data, such as "drop column x"."""
        retyped = [f"turn column {name} from {old} into {new}" for name, (old, new) in self.retyped.items()]
        return [f"drop column {name}" for name in self.dropped] + retyped

    def actions(self, dialect: str) -> list[exp.Expr]:
        """Returns the actions of `ALTER TABLE` that make the change, one for each column."""
        added = [
            exp.ColumnDef(this=sql.column(name).this, kind=sql.data_type(kind, dialect))
            for name, kind in self.added.items()
        ]
        retyped = [
            exp.AlterColumn(this=sql.column(name).this, dtype=sql.data_type(new, dialect))
            for name, (_, new) in self.retyped.items()
        ]
        return [*added, *retyped, *map(sql.drop_column, self.dropped)]


def fits(narrow: str, wide: str, dialect: str) -> bool:
    """Tells whether every value of one type is kept exactly by the other.

    >>> fits("INT", "BIGINT", "duckdb"), fits("DECIMAL(9, 3)", "DECIMAL(12, 2)", "duckdb")
    (True, False)
    """
    small, large = sql.data_type(narrow, dialect), sql.data_type(wide, dialect)
    small_name, large_name = small.this.name, large.this.name
    if small_name in _TEXTS and large_name in _TEXTS:
        return not large.expressions or bool(small.expressions and _length(small) <= _length(large))
    if large_name == "DECIMAL" and not large.expressions:
        # Only Postgres describes a column so, and there it has no bounds.
        return small_name == "DECIMAL" or small_name in _INTEGER_DIGITS
    if large_name == "DECIMAL" and (small_name in _INTEGER_DIGITS or (small_name == "DECIMAL" and small.expressions)):
        digits, scale = _precision_and_scale(small) if small_name == "DECIMAL" else (_INTEGER_DIGITS[small_name], 0)
        room, room_scale = _precision_and_scale(large)
        return scale <= room_scale and digits - scale <= room - room_scale
    return any(
        small_name in chain and large_name in chain and chain.index(small_name) <= chain.index(large_name)
        for chain in _WIDENINGS
    )


def _precision_and_scale(kind: exp.DataType) -> list[int]:
    return [*(int(parameter.name) for parameter in kind.expressions), 0][:2]


def _length(kind: exp.DataType) -> int:
    return int(kind.expressions[0].name)
