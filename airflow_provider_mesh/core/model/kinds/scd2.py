"""Slowly changing dimensions of type 2: each change to a key closes its current row and opens another."""

from typing import ClassVar

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import instant
from airflow_provider_mesh.core.model.kinds.base import Kind, Load
from airflow_provider_mesh.core.warehouse.writes import SOURCE, TARGET, Merge, Write

_ACTION, _LAST_CLOSED, _POSITION, _STORED = "_mesh_action", "_mesh_last_closed", "_mesh_position", "_mesh_stored"
_CLOSE, _OPEN, _DELETE = range(3)


def _position(keys: list[exp.Expr], side: str, order: exp.Order | None = None) -> exp.Expr:
    """Numbers the rows of each key."""
    partition = [sql.qualified(key, side) for key in keys]
    return exp.Window(this=exp.RowNumber(), partition_by=partition, order=order).as_(_POSITION)


class Scd2(Kind, frozen=True, kw_only=True):
    """What both kinds of SCD type 2 share. They differ in how they notice a change, and how they date it."""

    incremental: ClassVar[bool] = True
    keeps_history: ClassVar[bool] = True
    forward_only: ClassVar[bool] = True

    unique_key: tuple[str, ...]
    valid_from: str
    valid_to: str
    time_type: str
    invalidate_hard_deletes: bool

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
        """Builds the condition that the `source` row differs from the current `target` row of its key."""
        raise NotImplementedError

    def changed_at(self, load: Load) -> exp.Expr:
        """Builds the time at which a changed row closes, and its successor opens."""
        raise NotImplementedError

    def first_opens_at(self, load: Load) -> exp.Expr:
        """Builds the time at which the first row of a new key opens."""
        raise NotImplementedError

    def write(self, load: Load) -> Write:
        """Returns one MERGE, over a row for each key to close and a row for each key to open."""
        keys, action = load.keys(self.unique_key), sql.column(_ACTION, SOURCE)
        rows: exp.Query = self._changes(load, keys)
        whens = [self._close(exp.and_(action.eq(_CLOSE), self.changed(load)), self.changed_at(load))]
        if self.invalidate_hard_deletes:
            rows = rows.union(self._vanished(load, keys), distinct=False, copy=False)
            whens.append(self._close(action.eq(_DELETE), self._at(load.now)))
        last_closed = sql.column(_LAST_CLOSED, SOURCE)
        reopens_at = exp.Greatest(this=self.changed_at(load), expressions=[last_closed.copy()], ignore_nulls=True)
        opens_at = exp.case().when(last_closed.is_(exp.null()), self.first_opens_at(load)).else_(reopens_at)
        values = [*(sql.column(name, SOURCE) for name in load.columns), opens_at]
        whens.append(sql.when_new([*load.columns, self.valid_from], values, action.eq(_OPEN)))
        return Merge(rows, keys, whens, exp.and_(self._is_current, action.neq(_OPEN)))

    @property
    def _is_current(self) -> exp.Expr:
        return sql.column(self.valid_to, TARGET).is_(exp.null())

    def _closing_time(self, at: exp.Expr) -> exp.Expr:
        # A row never closes before it opened, even if a clock is wrong.
        return exp.Greatest(this=at, expressions=[sql.column(self.valid_from, TARGET)], ignore_nulls=True)

    def _close(self, condition: exp.Expr, at: exp.Expr) -> exp.When:
        change = sql.column(self.valid_to).eq(self._closing_time(at))
        return exp.When(matched=True, condition=condition, then=exp.Update(expressions=[change]))

    def _changes(self, load: Load, keys: list[exp.Expr]) -> exp.Select:
        """Selects each new or changed row, once to close and once to open, with when its key last closed."""
        same_key, own = load.warehouse.matching(keys), [sql.column(name, SOURCE) for name in load.columns]
        stored = sql.source(sql.select([exp.Star(), exp.true().as_(_STORED)], load.stored), TARGET)
        is_absent = sql.column(_STORED, TARGET).is_(exp.null())
        moved = sql.select(own, load.rows, SOURCE).join(
            stored, on=exp.and_(same_key, self._is_current), join_type="left"
        )
        moved = moved.where(exp.or_(is_absent, self.changed(load)), copy=False)

        # NULL for a key with no row, and for a row that stays current, as in a table taken over with two current rows.
        ends = exp.case().when(exp.not_(self._is_current), sql.column(self.valid_to, TARGET))
        ends = ends.when(exp.and_(exp.not_(is_absent), self.changed(load)), self._closing_time(self.changed_at(load)))
        latest_first = exp.Order(expressions=[exp.Ordered(this=ends.copy(), desc=True, nulls_first=True)])
        history = sql.select(
            [*own, ends.as_(_LAST_CLOSED), is_absent.as_("_is_new"), _position(keys, SOURCE, latest_first)],
            moved,
            SOURCE,
        ).join(stored, on=same_key, join_type="left", copy=False)

        actions = exp.select(exp.convert(_CLOSE).as_(_ACTION)).union(exp.select(exp.convert(_OPEN)), distinct=False)
        action, is_new, last_closed = sql.column(_ACTION), sql.column("_is_new"), sql.column(_LAST_CLOSED)
        is_needed = exp.or_(
            exp.and_(action.eq(_CLOSE), exp.not_(is_new)),
            exp.and_(action.eq(_OPEN), exp.or_(is_new, last_closed.is_(exp.null()).not_())),
        )
        changes = sql.select([*map(sql.column, load.columns), last_closed, action], history)
        return changes.join(sql.source(actions, "_actions"), join_type="cross", copy=False).where(
            sql.column(_POSITION).eq(1), is_needed, copy=False
        )

    def _vanished(self, load: Load, keys: list[exp.Expr]) -> exp.Select:
        """Selects a row for each key that is current and that the batch does not have."""
        in_key = {column.name.lower() for key in keys for column in key.find_all(exp.Column)}
        gone = sql.select([exp.Star(), _position(keys, TARGET)], load.stored, TARGET)
        gone = gone.where(self._is_current, exp.not_(load.warehouse.has_match(load.rows, keys)), copy=False)
        values = [sql.column(name) if name.lower() in in_key else exp.null() for name in load.columns]
        return sql.select([*values, exp.null(), exp.convert(_DELETE)], gone).where(sql.column(_POSITION).eq(1))

    def _time(self, value: exp.Expr) -> exp.Cast:
        return sql.cast(value, sql.data_type(self.time_type, "duckdb"))

    def _at(self, seconds: int) -> exp.Cast:
        return self._time(exp.convert(f"{instant(seconds):%Y-%m-%d %H:%M:%S}"))


class Scd2ByTime(Scd2, frozen=True, kw_only=True, tag="SCD_TYPE_2_BY_TIME"):
    """A row has changed if its `updated_at` is later than the stored one."""

    updated_at: str
    updated_at_as_valid_from: bool

    def changed(self, load: Load) -> exp.Expr:
        name = sql.find_column(self.updated_at, load.columns, "updated_at column")
        new, old = sql.column(name, SOURCE), sql.column(name, TARGET)
        return exp.or_(new > old, exp.and_(old.is_(exp.null()), new.is_(exp.null()).not_()))

    def changed_at(self, load: Load) -> exp.Expr:
        return self._time(sql.column(sql.find_column(self.updated_at, load.columns, "updated_at column"), SOURCE))

    def first_opens_at(self, load: Load) -> exp.Expr:
        if self.updated_at_as_valid_from:
            return exp.Coalesce(this=self.changed_at(load), expressions=[self._at(0)])
        return self._at(0)


class Scd2ByColumn(Scd2, frozen=True, kw_only=True, tag="SCD_TYPE_2_BY_COLUMN"):
    """A row has changed if a `watched` column differs, or any column if none is named."""

    watched: tuple[str, ...]
    execution_time_as_valid_from: bool
    updated_at: str

    def changed(self, load: Load) -> exp.Expr:
        pairs = [
            (sql.qualified(watched, SOURCE), sql.qualified(watched, TARGET)) for watched in load.keys(self.watched)
        ] or [(sql.column(name, SOURCE), sql.column(name, TARGET)) for name in load.columns]
        kinds = {name.lower(): sql.data_type(kind, load.warehouse.dialect) for name, kind in load.columns.items()}

        def value(expression: exp.Expr) -> exp.Expr:
            kind = kinds.get(expression.name.lower()) if isinstance(expression, exp.Column) else None
            return sql.comparable(expression, kind) if kind else expression

        return exp.or_(*(exp.NullSafeNEQ(this=value(new), expression=value(old)) for new, old in pairs))

    def changed_at(self, load: Load) -> exp.Expr:
        if self.updated_at:
            given = sql.column(sql.find_column(self.updated_at, load.columns, "updated_at column"), SOURCE)
            return exp.Coalesce(this=self._time(given), expressions=[self._at(load.now)])
        return self._at(load.now)

    def first_opens_at(self, load: Load) -> exp.Expr:
        if self.execution_time_as_valid_from:
            return self._at(load.now)
        return self._at(0) if load.is_first and not self.updated_at else self.changed_at(load)
