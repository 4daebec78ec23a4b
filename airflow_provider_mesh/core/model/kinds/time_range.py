"""Each batch replaces the rows whose time column lies in it."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from sqlglot import Dialect, exp
from sqlglot.time import format_time

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import Span, instant
from airflow_provider_mesh.core.common.time.units import Unit
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties
from airflow_provider_mesh.core.model.kinds.base import Kind, Load, find_column

_EPOCH_SECONDS = "%s"
# For a dialect whose own formats are written with `%`.
_LETTERS = {"YYYY": "%Y", "yyyy": "%Y", "MM": "%m", "DD": "%d", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_STEPS = {"sSMTRXc": None, "HI": Unit.HOUR, "djeFDx": Unit.DAY, "mbB": Unit.MONTH, "Yy": Unit.YEAR}
_SORTS_AS_TEXT = re.compile(r"%s|[^%]*(%Y[^%]*(%m[^%]*(%d[^%]*(%H[^%]*(%M[^%]*(%S.*)?)?)?)?)?|%F.*)")


class TimeRange(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_BY_TIME_RANGE"):
    incremental: ClassVar[bool] = True

    time_column: str
    format: str

    @classmethod
    def read(cls, options: Properties) -> Self:
        options.require("time_column", "event_date")
        options.ignore("partition_by_time_column")
        name, *given = options.words("time_column") or [""]
        spelling = given[0] if given else options.text("time_column_format", "%Y-%m-%d")
        if "%" not in spelling:
            letters = Dialect.get_or_raise(options.lexer.dialect).TIME_MAPPING
            spelling = format_time(spelling, letters if "yyyy" in map(str.lower, letters) else _LETTERS) or spelling
        return cls(time_column=name.lower(), format=spelling)

    def stored_columns(self, columns: sql.Columns, dialect: str) -> sql.Columns:
        self.within([Span(0, 1)], columns, dialect)
        return columns

    def statements(self, load: Load) -> list[exp.Expr]:
        inside = self.within([load.span], load.columns, load.dialect)
        return [sql.delete(load.target, inside.copy()), load.insert(load.select().where(inside, copy=False))]

    def touches(self, load: Load) -> exp.Expr:
        return self.within([load.span], load.columns, load.dialect)

    def whole_steps(self, span: Span, columns: sql.Columns, dialect: str) -> Span:
        """The span, widened to what the time column can tell apart: a column of dates knows no hours."""
        kind = sql.data_type(columns[find_column(self.time_column, columns, "time column")], dialect)
        spelling = (
            "%d"
            if kind.is_type(exp.DType.DATE)
            else "%s"
            if kind.is_type(*exp.DataType.TEMPORAL_TYPES)
            else self.format
        )
        return _widened(span, spelling)

    def within(self, spans: Iterable[Span], columns: sql.Columns, dialect: str) -> exp.Expr:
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
        """The times at which the table has rows, each cut down to `step`. `seconds` reads them."""
        column, kind = self._comparable(columns, dialect)
        if kind.is_type(*exp.DataType.TEMPORAL_TYPES):
            column = exp.TimestampTrunc(this=sql.cast(column, exp.DataType.build("timestamp")), unit=exp.var(step))
        return sql.select([column], table).where(self.within(spans, columns, dialect)).distinct()

    def seconds(self, value: Any) -> int:
        if self.format == _EPOCH_SECONDS and not isinstance(value, datetime):
            return int(value)
        if not isinstance(value, datetime):
            text = str(value)[: len(instant(0).strftime(self.format))]
            value = datetime.strptime(text, self.format).replace(tzinfo=UTC)
        return int(value.replace(tzinfo=UTC).timestamp())

    def _comparable(self, columns: sql.Columns, dialect: str) -> tuple[exp.Expr, exp.DataType]:
        name = find_column(self.time_column, columns, "time column")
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
                f"the time column is a number. Give its format: time_column ({self.time_column}, '%Y%m%d'), "
                "or '%s' for seconds since 1970."
            )
        return exp.convert(int(text))


def _widened(span: Span, spelling: str) -> Span:
    finest = next((unit for letters, unit in _STEPS.items() if re.search(f"%-?[{letters}]", spelling)), None)
    return finest.widen([span])[0] if finest else span
