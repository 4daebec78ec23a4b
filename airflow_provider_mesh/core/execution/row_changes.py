"""Finds the times of the rows that a batch has changed, or in which two tables differ."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.time.spans import ALWAYS, DAY, EARLIEST, LATEST, Span, Spans, union
from airflow_provider_mesh.core.common.time.units import Unit
from airflow_provider_mesh.core.model.kinds.base import Kind, Load
from airflow_provider_mesh.core.planning.staleness import ANY_COLUMN
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.writes import TARGET

Checksums = dict[str, dict[Any, object]]
"""For each column, and each of its values cut down to a step: the count and checksum of the rows that have it."""

_EPOCH_SECONDS, _EPOCH_MILLIS = range(10**9, 19 * 10**8), range(10**12, 10**13)


class ChangeTracker:
    """Collects the times of the rows that a batch changes, by column. `unit` is the finest that any reader has."""

    def __init__(self, warehouse: Warehouse, columns: Collection[str] = (), unit: Unit = Unit.DAY) -> None:
        self._warehouse, self.columns, self._unit = warehouse, columns, unit
        self.changed: dict[str, Spans] = {}

    @contextmanager
    def watching(self, kind: Kind, load: Load, stored: Callable[[], exp.Expr]) -> Iterator[None]:
        """Compares the rows that the batch can touch, before and after it."""
        if not self.columns:
            yield
            return

        def rows() -> exp.Expr:
            return load.rows if kind.appends else sql.everything(stored(), TARGET).where(kind.touches(load))

        columns = self._warehouse.columns(rows())
        before = {} if kind.appends else checksums(self._warehouse, rows(), columns, self.columns, self._unit)
        yield
        after = checksums(self._warehouse, rows(), columns, self.columns, self._unit)
        for column, spans in differing(before, after, self._unit).items():
            self.note(column, spans)

    def note(self, column: str, spans: Spans) -> None:
        """Adds times at which rows have changed."""
        self.changed[column] = union(self.changed.get(column, ()), spans)


def checksums(warehouse: Warehouse, rows: exp.Expr, columns: sql.Columns, by: Collection[str], unit: Unit) -> Checksums:
    """Returns checksums of the rows' `columns`, grouped by each of `by` in turn. `ANY_COLUMN` makes one group."""
    checksum, spelling, found = warehouse.checksum(columns), {name.lower(): name for name in columns}, {}
    measures = [sql.count(), checksum or exp.null()]
    for column in by:
        if name := spelling.get(column):
            step = _step(name, sql.data_type(columns[name], warehouse.dialect), unit)
            query = sql.select([step, *(measure.copy() for measure in measures)], rows).group_by("1")
        else:
            query = sql.select([exp.convert(ANY_COLUMN), *(measure.copy() for measure in measures)], rows)
        # Without a checksum, no two groups are known to be equal.
        found[column] = {
            value: (count, digest) if checksum else object() for value, count, digest in warehouse.fetch(query) if count
        }
    return found


def times_in(warehouse: Warehouse, rows: exp.Expr, column: str, unit: Unit) -> Spans:
    """Returns the days, hours or minutes in which the column has values."""
    columns = warehouse.columns(rows)
    name = sql.find_column(column, columns, "time column")
    step = _step(name, sql.data_type(columns[name], warehouse.dialect), unit)
    found = warehouse.fetch(sql.select([step], rows).distinct())
    return union(time_of(value, unit) for (value,) in found if value is not None)


def differing(before: Checksums, after: Checksums, unit: Unit) -> dict[str, Spans]:
    """Returns, for each column, the times whose rows are not the same on both sides."""
    return {column: _differing(before.get(column, {}), groups, unit) for column, groups in after.items()}


def _differing(before: Mapping[Any, object], after: Mapping[Any, object], unit: Unit) -> Spans:
    values = [value for value in before.keys() | after.keys() if before.get(value) != after.get(value)]
    # No time filter lets a NULL through.
    return union(time_of(value, unit) for value in values if value is not None)


def time_of(value: Any, unit: Unit) -> Span:
    """Returns the time that a column's value stands for, or all time if that cannot be told.

    >>> print(time_of(date(2024, 1, 5), Unit.HOUR), time_of(20240105, Unit.DAY), time_of("Friday", Unit.DAY) == ALWAYS)
    2024-01-05 2024-01-05 True
    """
    if isinstance(value, int | float | Decimal) and value == value:
        number = int(value)
        if number in _EPOCH_SECONDS or number in _EPOCH_MILLIS:
            at = number if number in _EPOCH_SECONDS else number // 1000
            return Span(at, at + 60)
        value = str(number)
    if isinstance(value, str):
        with suppress(ValueError):
            value = date.fromisoformat(value) if len(value) <= 10 else datetime.fromisoformat(value)
    if not isinstance(value, date):
        return ALWAYS
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day, tzinfo=UTC)
    start = min(max(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()), EARLIEST), LATEST - DAY)
    return Span(start, start + (_seconds_of(unit) if isinstance(value, datetime) else DAY))


def _seconds_of(unit: Unit) -> int:
    return {"DAY": DAY, "HOUR": 3600, "MINUTE": 60}[unit.step]


def _step(name: str, kind: exp.DataType, unit: Unit) -> exp.Expr:
    column = sql.column(name)
    if kind.is_type(exp.DType.DATE):
        return column
    if kind.is_type(*exp.DataType.TEMPORAL_TYPES):
        return exp.TimestampTrunc(this=sql.cast(column, exp.DataType.build("timestamp")), unit=exp.var(unit.step))
    if kind.is_type(*exp.DataType.INTEGER_TYPES):
        minutes = exp.case()
        for epochs, minute in ((_EPOCH_SECONDS, 60), (_EPOCH_MILLIS, 60_000)):
            minutes = minutes.when(column.between(epochs.start, epochs.stop - 1), column - column % minute)
        return minutes.else_(column)
    return column if kind.is_type(*exp.DataType.NUMERIC_TYPES) else sql.cast(column, exp.DataType.build("text"))
