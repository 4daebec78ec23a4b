"""Times as people write them: a date, a timestamp, or a distance from now."""

import re
from datetime import datetime

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import DAY, EARLIEST, LATEST, Span, instant

_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DISTANCE = re.compile(r"(?:in )?(\d{1,4}|an?|one|last) (second|minute|hour|day|week|month|year)s?( ago)?")
_DURATION = re.compile(r"([1-9]\d{0,5}) ?(s|m|h|d|seconds?|minutes?|hours?|days?)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY}
_TIME_OF_DAY = re.compile(r"\d:\d|\dt\d|\d ?[ap]m\b")
_DAY_OR_MONTH_FIRST = re.compile(r"0?([1-9]|1[0-2])[/.-](?!0?\1\D)0?([1-9]|1[0-2])[/.-]\d\d")


def is_relative(text: str) -> bool:
    """Tells whether the text counts from now, as `yesterday` and `7 days ago` do."""
    words = text.strip().lower()
    return words == "now" or words in _DAYS or _DISTANCE.fullmatch(words) is not None


def read_start(text: str, now: int) -> int:
    """Returns a time in seconds since 1970. A date means the start of its day."""
    return _read(text, now)[0]


def read_end(text: str, now: int) -> int:
    """Returns an exclusive end in seconds since 1970. A date includes its whole day.

    >>> read_end("1970-01-02", 0), read_end("1970-01-02 00:00", 0), read_end("yesterday", 3 * DAY + 5)
    (172800, 86400, 259200)
    """
    at, whole_day = _read(text, now)
    return at + DAY if whole_day else at


def read_window(start: str | None, end: str | None, now: int) -> Span | None:
    """Returns the span between two times, either of which may be left open, or None if both are."""
    if not start and not end:
        return None
    window = Span(read_start(start, now) if start else EARLIEST, read_end(end, now) if end else LATEST)
    if window.start >= window.end:
        raise MeshError(f"the start, {start}, is not before the end, {end}.")
    return window


def read_inclusive_window(start: str | None, end: str | None, now: int) -> Span | None:
    """Returns the window of Airflow's forms, where an end with a time includes its whole hour.

    >>> read_inclusive_window("1970-01-01 08:00", "1970-01-01 08:00", 0)
    Span(start=28800, end=32400)
    """
    if end and not (found := _read(end, now))[1]:
        # It was rounded to the second, and 08:59:59.999 is still in the hour of 08:00.
        at = found[0] - bool(re.search(r"59:59\.\d", end))
        if not start or read_start(start, now) <= at:
            end = instant(at // _SECONDS["h"] * _SECONDS["h"] + _SECONDS["h"]).isoformat()
    return read_window(start, end, now)


def _read(text: str, now: int) -> tuple[int, bool]:
    """Returns the time, and whether the text names a whole day."""
    words = text.strip().lower()
    if words == "now":
        return now, False
    if words in _DAYS:
        return (now // DAY + _DAYS[words]) * DAY, True
    if distance := _DISTANCE.fullmatch(words):
        return _from_now(distance, now)
    if _DAY_OR_MONTH_FIRST.match(words):
        raise MeshError(f"'{text}' could have the day or the month first. Write it as YYYY-MM-DD.")
    if re.fullmatch(r"\d{12,13}", words):
        return int(words) // 1000, False
    try:
        at = _timestamp(text.strip())
    except (ValueError, OverflowError):
        at = EARLIEST
    if not EARLIEST < at < LATEST or not re.search(r"\d{4}", words):
        raise MeshError(f"'{text}' is not a time. Write 2024-01-31, '2024-01-31 06:00' or '7 days ago'.")
    return at, not _TIME_OF_DAY.search(words)


def _timestamp(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        import pendulum  # Slow to import.

        parsed = pendulum.parse(text, strict=False)
        if not isinstance(parsed, datetime):
            raise
        moment = parsed
    # Rounded, so that an inclusive end of 23:59:59.999 means midnight.
    return round(moment.replace(tzinfo=moment.tzinfo or instant(0).tzinfo).timestamp())


def _from_now(distance: re.Match[str], now: int) -> tuple[int, bool]:
    import pendulum  # Slow to import.

    count, unit, ago = distance.groups()
    amount = (int(count) if count.isdigit() else 1) * (-1 if ago or count == "last" else 1)
    try:
        at = int(pendulum.from_timestamp(now).add(**{f"{unit}s": amount}).timestamp())
    except (ValueError, OverflowError):
        raise MeshError(f"'{distance[0]}' is too far from now.") from None
    whole_day = unit not in ("second", "minute", "hour")
    return (at // DAY * DAY if whole_day else at), whole_day


def read_duration(text: str) -> int:
    """Returns a length of time in seconds.

    >>> read_duration("in 1 week") // DAY, read_duration("30m")
    (7, 1800)
    """
    # In lower case only, as `1M` may mean a month.
    if duration := _DURATION.fullmatch(text):
        return int(duration[1]) * _SECONDS[duration[2][0]]
    if not (distance := _DISTANCE.fullmatch(text.strip().lower())):
        raise MeshError(f"'{text}' is not a length of time. Write it as 'in 7 days'.")
    return abs(_from_now(distance, 0)[0])
