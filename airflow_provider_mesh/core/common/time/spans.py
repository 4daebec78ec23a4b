"""Sets of half-open intervals, in whole seconds since 1970 UTC."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

DAY = 86_400
EARLIEST = int(datetime(1000, 1, 1, tzinfo=UTC).timestamp())
LATEST = int(datetime(9000, 1, 1, tzinfo=UTC).timestamp())


def instant(seconds: float) -> datetime:
    """Returns seconds since 1970 as a datetime in UTC."""
    return datetime.fromtimestamp(seconds, UTC)


class Span(NamedTuple):
    """The time from `start` up to, but not including, `end`."""

    start: int
    end: int

    def overlaps(self, other: "Span") -> bool:
        """Tells whether the two share any time."""
        return self.start < other.end and other.start < self.end

    def contains(self, other: "Span") -> bool:
        """Tells whether all of `other` lies within this span."""
        return self.start <= other.start and other.end <= self.end

    def __str__(self) -> str:
        """Returns the span as users type it: whole days are named inclusively.

        >>> print(Span(0, DAY), Span(0, 2 * DAY), Span(0, 3600), sep="; ")
        1970-01-01; 1970-01-01 to 1970-01-02; 1970-01-01 00:00 up to 1970-01-01 01:00
        """
        if self.start % DAY or self.end % DAY:
            return f"{instant(self.start):%Y-%m-%d %H:%M} up to {instant(self.end):%Y-%m-%d %H:%M}"
        first, last = instant(self.start).date(), instant(self.end - DAY).date()
        return str(first) if first == last else f"{first} to {last}"


Spans = tuple[Span, ...]
"""Sorted, with no two that touch."""

ALWAYS = Span(EARLIEST, LATEST)


def union(*groups: Iterable[Span]) -> Spans:
    """Returns the time that any of the spans covers."""
    merged: list[Span] = []
    for span in sorted(chain(*groups)):
        if span.start >= span.end:
            continue
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return tuple(merged)


def complement(spans: Iterable[Span]) -> Spans:
    """Returns the time that none of the spans covers."""
    edges = [EARLIEST, *chain(*union(spans)), LATEST]
    return union(map(Span, edges[::2], edges[1::2]))


def subtract(spans: Iterable[Span], removed: Iterable[Span]) -> Spans:
    """Returns the time in `spans` that is not in `removed`.

    >>> [tuple(span) for span in subtract([Span(1, 5)], [Span(2, 3)])]
    [(1, 2), (3, 5)]
    """
    return intersect(spans, complement(removed))


def intersect(spans: Iterable[Span], others: Iterable[Span]) -> Spans:
    """Returns the time that both groups cover."""
    left, right, found = list(union(spans)), list(union(others)), []
    while left and right:
        start, end = max(left[-1].start, right[-1].start), min(left[-1].end, right[-1].end)
        if start < end:
            found.append(Span(start, end))
        (left if left[-1].start == start else right).pop()
    return tuple(reversed(found))


def hull(spans: Spans) -> Span:
    """Returns the one span from the first start to the last end."""
    return Span(spans[0].start, spans[-1].end)


def describe(spans: Spans, most: int = 4) -> str:
    """Returns the first `most` spans as text, and how many more there are."""
    rest = f" and {len(spans) - most} more" if len(spans) > most else ""
    return ", ".join(map(str, spans[:most])) + rest
