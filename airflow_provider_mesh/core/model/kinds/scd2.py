"""Slowly changing dimensions of type 2: each change to a key closes its current row and opens another."""

from typing import Any, ClassVar, Self

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import instant
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties
from airflow_provider_mesh.core.model.kinds.base import SOURCE, TARGET, Kind, Load, find_column


class Scd2(Kind, frozen=True, kw_only=True):
    incremental: ClassVar[bool] = True
    keeps_history: ClassVar[bool] = True
    forward_only: ClassVar[bool] = True

    unique_key: tuple[str, ...]
    valid_from: str
    valid_to: str
    time_type: str
    invalidate_hard_deletes: bool

    @staticmethod
    def _read_shared(options: Properties) -> dict[str, Any]:
        options.require("unique_key", "id")
        time_type = options.get("time_data_type")
        return {
            "unique_key": options.expressions("unique_key"),
            "valid_from": options.text("valid_from_name", "valid_from").lower(),
            "valid_to": options.text("valid_to_name", "valid_to").lower(),
            "time_type": sql.data_type(time_type.text.strip("'"), options.lexer.dialect).sql("duckdb")
            if time_type
            else "TIMESTAMP",
            "invalidate_hard_deletes": options.flag("invalidate_hard_deletes"),
        }

    @property
    def unique_by(self) -> tuple[str, ...]:
        return self.unique_key

    @property
    def validity(self) -> tuple[str, ...]:
        return self.valid_from, self.valid_to

    def touches(self, load: Load) -> exp.Expr:
        return exp.true() if self.invalidate_hard_deletes else super().touches(load)

    def stored_columns(self, columns: sql.Columns, dialect: str) -> sql.Columns:
        if taken := {self.valid_from, self.valid_to} & {name.lower() for name in columns}:
            raise MeshError(f"the query may not return '{taken.pop()}', which this kind adds. Rename one of them.")
        return columns | dict.fromkeys((self.valid_from, self.valid_to), self._time(exp.null()).to.sql(dialect))

    def changed(self, load: Load) -> exp.Expr:
        raise NotImplementedError

    def changed_at(self, load: Load) -> exp.Expr:
        raise NotImplementedError

    def first_opens_at(self, load: Load) -> exp.Expr:
        raise NotImplementedError

    def statements(self, load: Load) -> list[exp.Expr]:
        same_key = load.matching(self.unique_key)
        is_current = sql.column(self.valid_to, TARGET).is_(exp.null())
        superseded = self._close(load, self.changed_at(load), exp.and_(same_key, is_current, self.changed(load)))
        superseded.set("from_", exp.From(this=sql.source(load.rows, SOURCE)))
        statements: list[exp.Expr] = [superseded]
        if self.invalidate_hard_deletes:
            vanished = exp.not_(exp.Exists(this=sql.everything(load.rows, SOURCE).where(same_key)))
            statements.append(self._close(load, self._at(load.now), exp.and_(is_current, vanished)))
        return [*statements, self._open(load, same_key, is_current)]

    def _close(self, load: Load, at: exp.Expr, condition: exp.Expr) -> exp.Update:
        # A row never closes before it opened, even if a clock is wrong.
        closes_at = exp.Greatest(this=at, expressions=[sql.column(self.valid_from, TARGET)], ignore_nulls=True)
        change = sql.column(self.valid_to).eq(closes_at)
        return exp.Update(this=sql.source(load.target, TARGET), expressions=[change], where=exp.Where(this=condition))

    def _open(self, load: Load, same_key: exp.Expr, is_current: exp.Expr) -> exp.Insert:
        """A row for each key that has no current one. One join finds those keys, and when each last closed."""
        closed_at, last_closed = sql.column(self.valid_to, TARGET), sql.column("_last_closed")
        source_columns = [sql.column(name, SOURCE) for name in load.columns]
        position = exp.Window(
            this=exp.RowNumber(),
            partition_by=[load.on(SOURCE, key) for key in self.unique_key],
            order=exp.Order(expressions=[exp.Ordered(this=closed_at.copy(), desc=True)]),
        )
        current = exp.Exists(this=sql.everything(load.target, TARGET).where(exp.and_(same_key, is_current)))
        absent = load.select().where(exp.not_(current))
        history = sql.select(
            [*source_columns, closed_at.as_(last_closed.this), position.as_("_position")], absent, SOURCE
        )
        history = history.join(sql.source(load.target, TARGET), on=same_key, join_type="left")
        new = sql.everything(history).where(exp.column("_position").eq(1))
        reopens_at = exp.Greatest(this=self.changed_at(load), expressions=[last_closed.copy()], ignore_nulls=True)
        opens_at = exp.case().when(last_closed.is_(exp.null()), self.first_opens_at(load)).else_(reopens_at)
        rows = sql.select([*map(sql.column, load.columns), opens_at], new, SOURCE)
        return sql.insert(load.target, [*load.columns, self.valid_from], rows)

    def _time(self, value: exp.Expr) -> exp.Cast:
        return sql.cast(value, sql.data_type(self.time_type, "duckdb"))

    def _at(self, seconds: int) -> exp.Cast:
        return self._time(exp.convert(f"{instant(seconds):%Y-%m-%d %H:%M:%S}"))


class Scd2ByTime(Scd2, frozen=True, kw_only=True, tag="SCD_TYPE_2_BY_TIME"):
    updated_at: str
    updated_at_as_valid_from: bool

    @classmethod
    def read(cls, options: Properties) -> Self:
        return cls(
            **cls._read_shared(options),
            updated_at=options.text("updated_at_name", "updated_at").lower(),
            updated_at_as_valid_from=options.flag("updated_at_as_valid_from"),
        )

    def changed(self, load: Load) -> exp.Expr:
        name = find_column(self.updated_at, load.columns, "updated_at column")
        new, old = sql.column(name, SOURCE), sql.column(name, TARGET)
        return exp.or_(new > old, exp.and_(old.is_(exp.null()), new.is_(exp.null()).not_()))

    def changed_at(self, load: Load) -> exp.Expr:
        return self._time(sql.column(find_column(self.updated_at, load.columns, "updated_at column"), SOURCE))

    def first_opens_at(self, load: Load) -> exp.Expr:
        if self.updated_at_as_valid_from:
            return exp.Coalesce(this=self.changed_at(load), expressions=[self._at(0)])
        return self._at(0)


class Scd2ByColumn(Scd2, frozen=True, kw_only=True, tag="SCD_TYPE_2_BY_COLUMN"):
    watched: tuple[str, ...]
    execution_time_as_valid_from: bool
    updated_at: str

    @classmethod
    def read(cls, options: Properties) -> Self:
        options.require("columns", "[name, price]")
        every = [item.text.strip("'") for item in options.items("columns")] == ["*"]
        return cls(
            **cls._read_shared(options),
            watched=() if every else options.expressions("columns"),
            execution_time_as_valid_from=options.flag("execution_time_as_valid_from"),
            updated_at=options.text("updated_at_name").lower(),
        )

    def changed(self, load: Load) -> exp.Expr:
        pairs = [(load.on(SOURCE, text), load.on(TARGET, text)) for text in self.watched] or [
            (sql.column(name, SOURCE), sql.column(name, TARGET)) for name in load.columns
        ]
        kinds = {name.lower(): sql.data_type(kind, load.dialect) for name, kind in load.columns.items()}

        def value(one: exp.Expr) -> exp.Expr:
            kind = kinds.get(one.name.lower()) if isinstance(one, exp.Column) else None
            return sql.comparable(one, kind) if kind else one

        return exp.or_(*(exp.NullSafeNEQ(this=value(new), expression=value(old)) for new, old in pairs))

    def changed_at(self, load: Load) -> exp.Expr:
        if self.updated_at:
            given = sql.column(find_column(self.updated_at, load.columns, "updated_at column"), SOURCE)
            return exp.Coalesce(this=self._time(given), expressions=[self._at(load.now)])
        return self._at(load.now)

    def first_opens_at(self, load: Load) -> exp.Expr:
        if self.execution_time_as_valid_from:
            return self._at(load.now)
        return self._at(0) if load.is_first and not self.updated_at else self.changed_at(load)
