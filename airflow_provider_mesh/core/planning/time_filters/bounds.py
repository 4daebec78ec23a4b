"""Arithmetic on times that move with the batch, in microseconds. Each result holds for every batch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from math import gcd, inf, isinf
from typing import NamedTuple, Protocol

from airflow_provider_mesh.core.common.time.spans import Span, instant
from airflow_provider_mesh.core.common.time.units import Unit

MILLI = 1000
SECOND = 1000 * MILLI
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK, MONTH, QUARTER, YEAR = 7 * DAY, 31 * DAY, 92 * DAY, 366 * DAY
MONTHS_IN = {MONTH: 1, QUARTER: 3, YEAR: 12}
"""The calendar's grains, each known by its greatest length."""

_NEW_YEAR = int(datetime(2153, 1, 1, tzinfo=UTC).timestamp())
_ISO_TIME = re.compile(r"(\d{4})([-/]?)(\d\d)(?:\2(\d\d)(?:[ T]?(\d\d.*?))?)?(?: ?UTC)?")


def sample_batch(unit: Unit) -> Span:
    """Returns two intervals around a far new year, so that no date written by hand is taken for a time macro.

    >>> print(sample_batch(Unit.DAY))
    2152-12-31 to 2153-01-01
    """
    return Span(unit.shift(_NEW_YEAR, -1), unit.shift(_NEW_YEAR, 1))


class Origin(IntEnum):
    """Where a bound comes from: a time macro's own value, a filter against one, or a join to another table."""

    CONSTANT = 0
    FILTER = 1
    JOIN = 2


class Bound(NamedTuple):
    """The range of a value: it is NULL, or lies from the batch's start plus `low` to its end plus `high`, inclusive."""

    low: float = -inf
    high: float = inf
    origin: Origin = Origin.JOIN
    unit: int = DAY
    """The grain on which batches start and end."""
    grain: int = 1
    """The grain on which the value is known to lie."""
    tick: float = DAY
    """The time that adding 1 to the value adds; 0 for a key such as 21521231."""
    untyped: bool = False
    """It comes from a timestamp in a bare string, which loses its time of day when compared with a date."""

    @property
    def is_open(self) -> bool:
        """Whether it limits the value on neither side."""
        return isinf(self.low) and isinf(self.high)

    def intersect(self, other: "Bound") -> "Bound":
        """Returns the bound of a value that is within both."""
        if self.is_open != other.is_open:
            return other if self.is_open else self
        low, high = max(self.low, other.low), min(self.high, other.high)
        return self._combine(other, low, high, min(self.origin, other.origin), max(self.grain, other.grain))

    def hull(self, other: "Bound") -> "Bound":
        """Returns the bound of a value that is within either."""
        low, high = min(self.low, other.low), max(self.high, other.high)
        grain = self.grain if self.grain == other.grain else 1
        return self._combine(other, low, high, max(self.origin, other.origin), grain)

    def _combine(self, other: "Bound", low: float, high: float, origin: Origin, grain: int) -> "Bound":
        tick = self.tick if self.tick == other.tick else 0
        return Bound(low, high, origin, self.unit, grain, tick, self.untyped or other.untyped)


OPEN = Bound()
"""Depends on the batch in a way that cannot be followed."""


class Step(Protocol):
    """One function of a time."""

    def forward(self, bound: Bound) -> Bound:
        """Bounds the result, given a bound on the argument."""

    def backward(self, bound: Bound) -> Bound:
        """Bounds the argument, given a bound on the result."""


def forward(steps: Sequence[Step], bound: Bound) -> Bound:
    """Bounds the result of the steps, given a bound on their argument."""
    for step in steps:
        bound = bound if bound.is_open else step.forward(bound)
    return bound


def backward(steps: Sequence[Step], bound: Bound) -> Bound:
    """Bounds the argument of the steps, given a bound on their result."""
    for step in reversed(steps):
        bound = bound if bound.is_open else step.backward(bound)
    return bound


@dataclass(frozen=True)
class Shift:
    """Adds an amount from `least` to `most`."""

    least: float
    most: float

    def forward(self, bound: Bound) -> Bound:
        grain = gcd(bound.grain, int(self.least), DAY) if self.least == self.most else 1
        return bound._replace(low=bound.low + self.least, high=bound.high + self.most, grain=grain)

    def backward(self, bound: Bound) -> Bound:
        return Shift(-self.most, -self.least).forward(bound)


@dataclass(frozen=True)
class AddMonths:
    """Adds calendar months, whose lengths vary."""

    months: int

    def forward(self, bound: Bound) -> Bound:
        if bound.unit in MONTHS_IN and bound.grain in MONTHS_IN:
            # Whole months from the batch's edges can be counted, which needs no slack for their lengths.
            low, high = (
                edge if isinf(edge) else _lengths(round(edge / (30.44 * DAY)) + self.months)[side]
                for side, edge in enumerate((bound.low, bound.high))
            )
            return bound._replace(low=low, high=high, grain=MONTH)
        return Shift(*_lengths(self.months)).forward(bound)

    def backward(self, bound: Bound) -> Bound:
        return Shift(*_lengths(self.months)).backward(bound)


@dataclass(frozen=True)
class AddNumber:
    """Adds days to a date, or seconds to an epoch."""

    number: float

    def forward(self, bound: Bound) -> Bound:
        amount = self.number * bound.tick
        return Shift(amount, amount).forward(bound) if bound.tick else OPEN

    def backward(self, bound: Bound) -> Bound:
        return AddNumber(-self.number).forward(bound)


@dataclass(frozen=True)
class Truncate:
    """Rounds a time down to a grain, as DATE_TRUNC does."""

    grain: int

    def forward(self, bound: Bound) -> Bound:
        if _lies_on(bound.grain, self.grain):
            return bound
        step = gcd(self.grain, bound.unit, DAY)
        low, high = _floor(bound.low, step) - (self.grain - step), _floor(bound.high, step)
        if self.grain in MONTHS_IN and _lies_on(bound.unit, self.grain):
            low = max(low, 0) if bound.low >= 0 else low
            high = min(high, _lengths(-MONTHS_IN[self.grain])[1]) if bound.high < 0 else high
        return bound._replace(low=low, high=high, grain=self.grain, untyped=False)

    def backward(self, bound: Bound) -> Bound:
        floored = self.forward(bound)
        months = MONTHS_IN.get(self.grain)
        following = (AddMonths(months) if months else Shift(self.grain, self.grain)).forward(floored)
        step = gcd(self.grain, bound.unit, DAY)
        low = floored.low if bound.untyped and self.grain == DAY else -_floor(-bound.low, step)
        return bound._replace(low=low, high=following.high - 1, grain=1, untyped=False)


@dataclass(frozen=True)
class Convert:
    """Writes the same time in another form: as a date, an epoch or text."""

    tick_before: float
    tick_after: float
    both_ways: bool = False

    def forward(self, bound: Bound) -> Bound:
        is_reversed = self.both_ways and bound.tick == self.tick_after
        return bound._replace(tick=self.tick_before if is_reversed else self.tick_after, untyped=False)

    def backward(self, bound: Bound) -> Bound:
        return Convert(self.tick_after, self.tick_before, self.both_ways).forward(bound)._replace(untyped=bound.untyped)


@dataclass(frozen=True)
class Scale:
    """Multiplies an epoch."""

    factor: float

    def forward(self, bound: Bound) -> Bound:
        return OPEN if bound.tick in (0, DAY) else bound._replace(tick=bound.tick / self.factor)

    def backward(self, bound: Bound) -> Bound:
        return Scale(1 / self.factor).forward(bound)


@dataclass(frozen=True)
class DropFraction:
    """May cut an epoch to a whole number or, if `rounds`, take it to the nearest. Engines differ."""

    rounds: bool = False

    def forward(self, bound: Bound) -> Bound:
        if bound.tick <= 1 or bound.grain % bound.tick == 0:
            return bound
        low = Truncate(round(bound.tick)).forward(bound).low
        return bound._replace(low=low, high=bound.high + (bound.tick / 2 if self.rounds else 0), grain=1)

    def backward(self, bound: Bound) -> Bound:
        if bound.tick <= 1:
            return bound
        high = Truncate(round(bound.tick)).backward(bound).high
        return bound._replace(low=bound.low - (bound.tick / 2 if self.rounds else 0), high=high, grain=1)


class SampleBatch:
    """The batch for which the queries were rendered. Tells what each literal would be in any other batch."""

    def __init__(self, span: Span) -> None:
        unit = next((unit for unit in Unit if all(unit.floor(edge) == edge for edge in span)), Unit.FIVE_MINUTE)
        grain = {Unit.YEAR: YEAR, Unit.MONTH: MONTH}.get(unit, unit.shortest * SECOND)
        self._start, self._end = span.start * SECOND, span.end * SECOND
        self._years = (str(instant(span.start).year), str(instant(span.end - 1).year))
        self._first = Bound(0, -unit.shortest * SECOND, Origin.CONSTANT, grain, grain)
        self._last = Bound(unit.shortest * SECOND - 1, -1, Origin.CONSTANT, grain)
        self.whole = Bound(0, -1, Origin.FILTER, grain)

    def literal(self, text: str) -> Bound | None:
        """Returns the bound of a literal that moves with the batch, or None for any other."""
        if len(text) < 4:
            return None
        if (parsed := _parse_time(text)) and abs(parsed[0] - self._start) < 30 * YEAR:
            at, grain = parsed
            tick = 0 if text.isdigit() or grain == MONTH else DAY
            return self._locate(at, grain)._replace(tick=tick, untyped=grain < DAY)
        if number := re.fullmatch(r"(\d{1,20})(?:\.(\d{1,9}))?", text):
            digits = number[2] or ""
            for scale in (0, 3, 6, 9):
                at = int(number[1] + digits) * SECOND // 10 ** (len(digits) + scale)
                if abs(at - self._start) < 5 * YEAR:
                    return self._locate(at, 1)._replace(tick=SECOND / 10**scale)
        mentions_year = any(re.search(rf"(?<![\d.]){year}(\d\d|\d{{4}})?(?![\d.])", text) for year in self._years)
        return OPEN._replace(origin=Origin.CONSTANT) if mentions_year else None

    def _locate(self, at: int, grain: int) -> Bound:
        truncate = Truncate(grain)
        first, last = _truncated(self._start, grain), _truncated(self._end - 1, grain)
        if at == first:
            return truncate.forward(self._first)
        for precision in (grain, MILLI, SECOND):
            if precision >= grain and at == _truncated(self._end - 1, precision):
                return Truncate(precision).forward(self._last)
        if at == self._end and _lies_on(self._first.unit, grain):
            return self._first._replace(low=self._last.low + 1, high=0)
        # A macro worked this time out, perhaps in months, and nothing tells from which edge of the batch.
        slack = 3 * DAY if abs(at - first) >= 28 * DAY else 0
        from_start = Shift(at - first - slack, at - first + slack).forward(truncate.forward(self._first))
        return from_start.hull(Shift(at - last - slack, at - last + slack).forward(truncate.forward(self._last)))


def _parse_time(text: str) -> tuple[int, int] | None:
    """Returns the time that the text names, and the grain in which it is written."""
    if not (match := _ISO_TIME.fullmatch(text)):
        return None
    year, _, month, day, clock = match.groups()
    try:
        moment = datetime.fromisoformat(f"{year}-{month}-{day or '01'}T{clock or '00'}")
    except ValueError:
        return None
    at = (moment.replace(tzinfo=moment.tzinfo or UTC) - instant(0)) // timedelta(microseconds=1)
    return at, (HOUR if len(clock) == 2 else 1) if clock else DAY if day else MONTH


def _truncated(at: int, grain: int) -> int:
    return Unit.MONTH.floor(at // SECOND) * SECOND if grain == MONTH else at - at % grain


def _floor(offset: float, step: int) -> float:
    return offset if isinf(offset) else offset - offset % step


def _lies_on(coarse: int, fine: int) -> bool:
    """Tells whether each boundary of one grain is a boundary of the other. Weeks start on different days."""
    if fine in MONTHS_IN:
        return coarse in MONTHS_IN and coarse >= fine
    return fine != WEEK and coarse % fine == 0


def _lengths(months: int) -> tuple[int, int]:
    """Returns the least and the most time that adding so many months adds."""
    years, rest = divmod(abs(months), 12)
    least, most = (365 * years + max(30 * rest - 2, 0)) * DAY, years * YEAR + rest * MONTH
    return (least, most) if months >= 0 else (-most, -least)
