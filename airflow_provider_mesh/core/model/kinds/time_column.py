"""Compares a model's time column with spans of time, whatever its type and format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import Span, instant
from airflow_provider_mesh.core.common.time.units import Unit

_EPOCH_SECONDS = "%s"
_STEPS = {"sSMTRXc": None, "HI": Unit.HOUR, "djeFDx": Unit.DAY, "mbB": Unit.MONTH, "Yy": Unit.YEAR}
_SORTS_AS_TEXT = re.compile(r"%s|[^%]*(%Y[^%]*(%m[^%]*(%d[^%]*(%H[^%]*(%M[^%]*(%S.*)?)?)?)?)?|%F.*)")


@dataclass(frozen=True)
class TimeColumn:
    """A column that says in which interval a row lies. `format` is how text or a number spells the time."""

    name: str
    format: str = "%Y-%m-%d"

    def whole_steps(self, span: Span, columns: sql.Columns, dialect: str) -> Span:
        """Returns the span, widened to what the time column can tell apart: a column of dates knows no hours."""
        kind = sql.data_type(columns[sql.find_column(self.name, columns, "time column")], dialect)
        if kind.is_type(exp.DType.DATE):
            return _widened(span, "%d")
        return span if kind.is_type(*exp.DataType.TEMPORAL_TYPES) else _widened(span, self.format)

    def within(self, spans: Iterable[Span], columns: sql.Columns, dialect: str) -> exp.Expr:
        """Builds the condition that a row lies in one of the spans."""
        column, kind = self._comparable(columns, dialect)
        ranges = []
        for given in spans:
            span = _widened(given, self.format) if isinstance(column, exp.StrToTime) else given
            start, last, end = (self._literal(at, kind) for at in (span.start, span.end - 1, span.end))
            # A span may end inside the column's own step, as an hour does in a column of dates.
            ranges.append(exp.and_(column >= start, column <= end if last == end else column < end))
        return exp.or_(*ranges)

    def occupied(
        self, table: exp.Expr, spans: Iterable[Span], step: str, columns: sql.Columns, dialect: str
    ) -> exp.Query:
        """Selects the times at which the table has rows, each truncated to `step`. `seconds` reads them."""
        column, kind = self._comparable(columns, dialect)
        if kind.is_type(*exp.DataType.TEMPORAL_TYPES):
            column = exp.TimestampTrunc(this=sql.cast(column, exp.DataType.build("timestamp")), unit=exp.var(step))
        return sql.select([column], table).where(self.within(spans, columns, dialect)).distinct()

    def seconds(self, value: Any) -> int:
        """Returns a value of the column as seconds since 1970."""
        if self.format == _EPOCH_SECONDS and not isinstance(value, datetime):
            return int(value)
        if not isinstance(value, datetime):
            text = str(value)[: len(instant(0).strftime(self.format))]
            value = datetime.strptime(text, self.format).replace(tzinfo=UTC)
        return int(value.replace(tzinfo=UTC).timestamp())

    def _comparable(self, columns: sql.Columns, dialect: str) -> tuple[exp.Expr, exp.DataType]:
        name = sql.find_column(self.name, columns, "time column")
        column, kind = sql.column(name), sql.data_type(columns[name], dialect)
        if kind.is_type(*exp.DataType.TEMPORAL_TYPES) or _SORTS_AS_TEXT.fullmatch(self.format):
            return column, kind
        text = sql.cast(column, exp.DataType.build("text"))
        return exp.StrToTime(this=text, format=exp.convert(self.format)), exp.DataType.build("timestamp")

    def _literal(self, at: int, kind: exp.DataType) -> exp.Expr:
        moment = instant(at)
        if kind.is_type(exp.DType.DATE):
            return sql.cast(exp.convert(moment.date().isoformat()), kind.copy())
        if kind.is_type(exp.DType.TIMESTAMPTZ, exp.DType.TIMESTAMPLTZ):
            return sql.cast(exp.convert(moment.isoformat(" ")), kind.copy())
        if kind.is_type(*exp.DataType.TEMPORAL_TYPES):
            return sql.cast(exp.convert(moment.replace(tzinfo=None).isoformat(" ")), kind.copy())
        text = str(at) if self.format == _EPOCH_SECONDS else moment.strftime(self.format)
        if not kind.is_type(*exp.DataType.NUMERIC_TYPES):
            return exp.convert(text)
        if not text.lstrip("-").isdigit():
            raise MeshError(
                f"the time column is a number. Give its format: time_column ({self.name}, '%Y%m%d'), "
                "or '%s' for seconds since 1970."
            )
        return exp.convert(int(text))


def _widened(span: Span, time_format: str) -> Span:
    """Widens the span to the finest unit that a time format shows."""
    finest = next((unit for letters, unit in _STEPS.items() if re.search(f"%-?[{letters}]", time_format)), None)
    return finest.widen([span])[0] if finest else span
