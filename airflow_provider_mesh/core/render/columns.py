"""The columns that a query gives, and what it takes to fit a table that is kept to them."""

from dataclasses import dataclass

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.sql import references
from airflow_provider_mesh.core.warehouse import Warehouse

_WIDENINGS = (
    ("TINYINT", "SMALLINT", "INT", "BIGINT", "INT128"),
    ("TINYINT", "SMALLINT", "INT", "DOUBLE"),
    ("FLOAT", "DOUBLE"),
)
_TEXTS = ("VARCHAR", "TEXT")
_INTEGER_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INT": 10, "BIGINT": 19}


def as_declared(rows: exp.Expr, model: Model, warehouse: Warehouse) -> tuple[exp.Expr, sql.Columns]:
    """The rows with the declared names and types, and their columns."""
    found = warehouse.columns(rows)
    if not model.columns:
        return rows, found
    by_name = {name.lower(): name for name in found}
    declared = dict(model.columns)
    for added in (getattr(model.kind, "valid_from", ""), getattr(model.kind, "valid_to", "")):
        declared.pop(added, None)
    absent = [name for name in declared if name.lower() not in by_name]
    in_place = len(found) == len(declared) and all(
        d in absent or d.lower() == f for d, f in zip(declared, by_name, strict=True)
    )
    if absent and not in_place:
        raise MeshError(f"the declared column '{absent[0]}' is not in the result. {did_you_mean(absent[0], found)}")
    sources = list(found) if absent else [by_name[name.lower()] for name in declared]
    casts = [
        sql.cast(sql.column(source), sql.data_type(kind, model.dialect)).as_(name, quoted=True)
        for source, (name, kind) in zip(sources, declared.items(), strict=True)
    ]
    query = sql.select(casts, rows)
    return query, warehouse.columns(query)


def first_columns(rendering: Rendering, own: exp.Table, warehouse: Warehouse) -> sql.Columns:
    """The columns of a model that reads itself, before it has a table to read."""
    model, query = rendering.model, rendering.query
    if model.columns:
        return sql.translated(model.columns, model.dialect, warehouse.dialect)

    def is_own(table: exp.Table) -> bool:
        return (table.db, table.name) == (own.db, own.name)

    def reading(stand_in: exp.Query) -> exp.Expr:
        return references.redirect(query.copy(), lambda table: stand_in.copy() if is_own(table) else None)

    if "*" in query.named_selects and (rest := references.apart_from(query, is_own)):
        blank = rest
    elif warehouse.dialect == "duckdb":
        # Only there does a column of NULLs take on the type of whatever it meets. Elsewhere a NULL in place does.
        blank = reading(_untyped_row(query))
    else:
        blank = references.with_nulls_from(query, is_own, _untyped_row(query))
    first_guess = model.kind.stored_columns(warehouse.columns(blank), warehouse.dialect)
    return warehouse.columns(reading(sql.empty_table(first_guess, warehouse.dialect)))


def _untyped_row(query: exp.Query) -> exp.Select:
    """A NULL for each column that the query may have."""
    guessed = query.named_selects
    if "*" in guessed:
        guessed = [node.output_name for node in query.find_all(exp.Column, exp.Alias) if not node.is_star] or ["_"]
    spellings = {name.lower(): name for name in guessed if name}
    return exp.select(*(exp.null().as_(name, quoted=True) for name in spellings.values()))


@dataclass(frozen=True)
class SchemaDiff:
    added: sql.Columns
    dropped: tuple[str, ...]
    retyped: dict[str, tuple[str, str]]
    """From the table's type to the query's."""

    @classmethod
    def between(cls, stored: sql.Columns, wanted: sql.Columns, dialect: str) -> "SchemaDiff":
        have, want = ({name.lower(): kind for name, kind in columns.items()} for columns in (stored, wanted))
        differing = {name: (have[name], want[name]) for name in have if name in want and have[name] != want[name]}
        return cls(
            added={name: kind for name, kind in wanted.items() if name.lower() not in have},
            dropped=tuple(name for name in stored if name.lower() not in want),
            retyped={
                n: pair
                for n, pair in differing.items()
                if sql.data_type(pair[0], dialect) != sql.data_type(pair[1], dialect)
            },
        )

    def losses(self) -> list[str]:
        retyped = [f"turn column {name} from {old} into {new}" for name, (old, new) in self.retyped.items()]
        return [f"drop column {name}" for name in self.dropped] + retyped

    def refusal(self, model: Model, *, allow_destructive: bool, allow_additive: bool) -> str:
        if self.losses() and model.on_destructive_change == "error" and not allow_destructive:
            return (
                f"{model.name} keeps its table, and this would {' and '.join(self.losses())}. If that is meant, "
                f"give `mesh plan` or `mesh rollback` the option --allow-destructive-model {model.name}"
            )
        if self.added and model.on_additive_change == "error" and not allow_additive:
            return (
                f"{model.name} has on_additive_change error, and this would add {', '.join(self.added)}. "
                f"If that is meant, give `mesh plan` or `mesh rollback` the option --allow-additive-model {model.name}"
            )
        return ""

    def warnings(self, model: Model) -> list[str]:
        additions = [f"add column {name}" for name in self.added] if model.on_additive_change == "warn" else []
        losses = self.losses() if model.on_destructive_change != "allow" else []
        return [f"{model.name}: this will {step}." for step in additions + losses]

    def as_allowed_by(self, model: Model) -> "SchemaDiff":
        ignores_losses = model.on_destructive_change == "ignore"
        added = {} if model.on_additive_change == "ignore" else self.added
        return SchemaDiff(added, () if ignores_losses else self.dropped, {} if ignores_losses else self.retyped)

    def statements(self, table: exp.Table, dialect: str) -> list[exp.Expr]:
        def name_of(column: str) -> exp.Identifier:
            return exp.to_identifier(column, quoted=True)

        actions: list[exp.Expr] = [
            *(
                exp.ColumnDef(this=name_of(name), kind=sql.data_type(kind, dialect))
                for name, kind in self.added.items()
            ),
            *(
                exp.AlterColumn(this=name_of(name), dtype=sql.data_type(new, dialect))
                for name, (_, new) in self.retyped.items()
            ),
            *(sql.drop_column(name) for name in self.dropped),
        ]
        return [sql.alter("TABLE", table, action) for action in actions]


def fits(narrow: str, wide: str, dialect: str) -> bool:
    """Whether every value of one type is kept exactly by the other.

    >>> fits("INT", "BIGINT", "duckdb"), fits("DECIMAL(9, 3)", "DECIMAL(12, 2)", "duckdb")
    (True, False)
    """
    small, large = sql.data_type(narrow, dialect), sql.data_type(wide, dialect)
    a, b = small.this.name, large.this.name
    if a in _TEXTS and b in _TEXTS:
        return not large.expressions or bool(small.expressions and _length(small) <= _length(large))
    if b == "DECIMAL" and not large.expressions:
        # Only Postgres describes a column so, and there it has no bounds.
        return a == "DECIMAL" or a in _INTEGER_DIGITS
    if b == "DECIMAL" and (a in _INTEGER_DIGITS or (a == "DECIMAL" and small.expressions)):
        digits, scale = (
            [*(int(one.name) for one in small.expressions), 0][:2] if a == "DECIMAL" else (_INTEGER_DIGITS[a], 0)
        )
        room, room_scale = [*(int(one.name) for one in large.expressions), 0][:2]
        return scale <= room_scale and digits - scale <= room - room_scale
    return any(a in chain and b in chain and chain.index(a) <= chain.index(b) for chain in _WIDENINGS)


def _length(kind: exp.DataType) -> int:
    return int(kind.expressions[0].name)
