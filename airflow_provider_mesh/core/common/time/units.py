"""The grid that cuts a model's time into intervals."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from enum import StrEnum

from airflow_provider_mesh.core.common.time.spans import DAY, EARLIEST, LATEST, Span, Spans, instant, union


class Unit(StrEnum):
    """The length of a model's intervals."""

    YEAR = "year"
    MONTH = "month"
    DAY = "day"
    HOUR = "hour"
    HALF_HOUR = "half_hour"
    QUARTER_HOUR = "quarter_hour"
    FIVE_MINUTE = "five_minute"

    @property
    def shortest(self) -> int:
        """Returns the fewest seconds that an interval can have."""
        return _SECONDS[self]

    @property
    def step(self) -> str:
        """Returns the largest part of a date, as SQL names it, that never straddles two intervals."""
        return "DAY" if self.shortest >= DAY else "HOUR" if self is Unit.HOUR else "MINUTE"

    def shift(self, at: int, intervals: int) -> int:
        """Returns the start of the interval that lies so many after the one that holds `at`.

        >>> print(instant(Unit.MONTH.shift(40 * DAY, -2)).date())
        1969-12-01
        """
        if months := _MONTHS.get(self):
            moment = instant(at)
            year, month = divmod(((moment.year * 12 + moment.month - 1) // months + intervals) * months, 12)
            at = int(datetime(min(max(year, 1), 9999), month + 1, 1, tzinfo=UTC).timestamp())
        else:
            at = (at // self.shortest + intervals) * self.shortest
        return min(max(at, EARLIEST), LATEST)

    def floor(self, at: int) -> int:
        """Returns the last boundary between intervals at or before `at`."""
        return self.shift(at, 0)

    def ceil(self, at: int) -> int:
        """Returns the first boundary between intervals at or after `at`."""
        return self.shift(at - 1, 1)

    def widen(self, spans: Iterable[Span]) -> Spans:
        """Returns the spans grown to whole intervals."""
        return union(Span(self.floor(span.start), self.ceil(span.end)) for span in spans)

    def narrow(self, spans: Iterable[Span]) -> Spans:
        """Returns the whole intervals that lie within the spans."""
        return union(Span(self.ceil(span.start), self.floor(span.end)) for span in spans)

    def cut(self, span: Span, size: int | None) -> Iterator[Span]:
        """Yields the span in batches of `size` intervals, or in one piece if there is no size."""
        start = span.start
        while start < span.end:
            end = min(self.shift(start, size), span.end) if size else span.end
            yield Span(start, end)
            start = end


_MONTHS = {Unit.YEAR: 12, Unit.MONTH: 1}
_SECONDS = dict(zip(Unit, (365 * DAY, 28 * DAY, DAY, 3600, 1800, 900, 300), strict=True))
