"""Reads the SQL spellings of date arithmetic, truncation and conversion as steps."""

import re
from collections.abc import Callable

from sqlglot import exp

from airflow_provider_mesh.core.common.time.units import Unit
from airflow_provider_mesh.core.planning.time_filters.bounds import (
    DAY,
    HOUR,
    MILLI,
    MINUTE,
    MONTH,
    MONTHS_IN,
    QUARTER,
    SECOND,
    WEEK,
    YEAR,
    AddMonths,
    AddNumber,
    Convert,
    DropFraction,
    SampleBatch,
    Scale,
    Shift,
    Step,
    Truncate,
    sample_batch,
)

Steps = tuple[Step, ...]
_Layer = tuple[exp.Expr, Steps] | None
"""A function's time argument and what the function does to it, or None if that is unknown."""

_GRAINS = {
    "microsecond": 1,
    "millisecond": MILLI,
    "second": SECOND,
    "minute": MINUTE,
    "hour": HOUR,
    "day": DAY,
    "week": WEEK,
    "isoweek": WEEK,
    "month": MONTH,
    "quarter": QUARTER,
    "year": YEAR,
}
_SORTABLE_FORMATS = {
    "%Y%m": MONTH,
    "%Y%m01": MONTH,
    "%Y%m%d": DAY,
    "%Y%m%d%H": HOUR,
    "%Y%m%d%H0000": HOUR,
    "%Y%m%d%H%M": MINUTE,
    "%Y%m%d%H%M%S": SECOND,
    "%Y%m%d%H%M%S%f": 1,
}
_FORMAT_SYNONYMS = {
    "%F": "%Y%m%d",
    "%T": "%H%M%S",
    "YYYY": "%Y",
    "MM": "%m",
    "DD": "%d",
    "HH24": "%H",
    "MI": "%M",
    "SS": "%S",
}
_SAMPLE = SampleBatch(sample_batch(Unit.DAY))
_AS_TIME = Convert(DAY, DAY)
_AS_DATE = (_AS_TIME, Truncate(DAY))


def peel(node: exp.Expr) -> tuple[exp.Expr, Steps]:
    """Splits an expression into its innermost time and the steps applied to that, in order.

    >>> core, steps = peel(exp.maybe_parse("(d - 7)"))
    >>> core.sql(), steps
    ('d', (AddNumber(number=-7.0),))
    """
    steps: Steps = ()
    while (reader := _READERS.get(type(node))) and (layer := reader(node)):
        node, steps = layer[0], layer[1] + steps
    return node, steps


def number(node: exp.Expr | None) -> float | None:
    """Returns the value of a number, or of sums and products of numbers."""
    if isinstance(node, exp.Literal):
        return float(node.name) if re.fullmatch(r"-?\d{1,20}(\.\d*)?(e\d)?", node.name) else None
    if isinstance(node, exp.Paren | exp.Neg):
        inner = number(node.this)
        return -inner if inner and isinstance(node, exp.Neg) else inner
    if isinstance(node, exp.Add | exp.Sub | exp.Mul):
        right = number(node.right)
        if right is not None and (left := number(node.left)) is not None:
            return left * right if isinstance(node, exp.Mul) else left + (right if type(node) is exp.Add else -right)
    return None


def _grain(unit: exp.Expr | str | None) -> int | None:
    if isinstance(unit, exp.WeekStart):
        return WEEK
    return _GRAINS.get((unit.name if isinstance(unit, exp.Expr) else unit or "").lower().removesuffix("s"))


def _duration(count: float | None, grain: int | None) -> Steps | None:
    if count is None or not grain or count != int(count):
        return None
    return (AddMonths(int(count) * MONTHS_IN[grain]) if grain in MONTHS_IN else Shift(count * grain, count * grain),)


def _interval(node: exp.Expr, times: float) -> Steps | None:
    """Returns the steps that add an interval so many times."""
    node = node.unnest()
    if isinstance(node, exp.Mul):
        for factor, interval in ((node.left, node.right), (node.right, node.left)):
            if (count := number(factor)) is not None:
                return _interval(interval, times * count)
    if isinstance(node, exp.Interval) and node.unit:
        count = number(node.this)
        return None if count is None else _duration(count * times, _grain(node.unit))
    is_text = isinstance(node, exp.Interval) or (isinstance(node, exp.Cast) and node.to.is_type("interval"))
    if (is_text or node.is_string) and re.fullmatch(r"(\s*-?\d+\s*[a-zA-Z]+)+", node.name):
        amounts = re.findall(r"(-?\d+)\s*([a-zA-Z]+)", node.name)
        parts = [_duration(int(count) * times, _grain(unit)) for count, unit in amounts]
        return tuple(part[0] for part in parts if part) if all(parts) else None
    return None


def _plus(time: exp.Expr, amount: exp.Expr, sign: int) -> _Layer:
    if (count := number(amount)) is not None:
        is_time = any(_SAMPLE.literal(literal.name) for literal in amount.find_all(exp.Literal))
        return None if is_time else (time, (AddNumber(sign * count),))
    return (time, steps) if (steps := _interval(amount, sign)) else None


def _add(node: exp.Expr) -> _Layer:
    if isinstance(node, exp.Sub):
        return _plus(node.this, node.expression, -1)
    return _plus(node.this, node.expression, 1) or _plus(node.expression, node.this, 1)


def _date_add(node: exp.Expr) -> _Layer:
    sign = -1 if node.key.endswith("sub") else 1
    if (count := number(node.expression)) is None:
        steps = _interval(node.expression, sign)
    else:
        unit = node.args.get("unit") or ("month" if isinstance(node, exp.AddMonths) else "day")
        steps = _duration(sign * count, _grain(unit))
    if steps and isinstance(node, exp.TsOrDsAdd):
        steps += _AS_DATE
    return (node.this, steps) if steps else None


def _multiply(node: exp.Expr) -> _Layer:
    factor = number(node.expression)
    if not factor or factor not in (1e3, 1e6, 1e9):
        return None
    return node.this, (Scale(factor),) if isinstance(node, exp.Mul) else (Scale(1 / factor), DropFraction())


def _zone(zone: exp.Expr | None) -> Steps:
    is_utc = zone is None or (zone.is_string and zone.name.upper() in ("UTC", "ETC/UTC", "GMT", "Z", "+00:00"))
    return () if is_utc else (Shift(-DAY, DAY),)


def _truncate(node: exp.Expr) -> _Layer:
    grain, zone = _grain(node.args.get("unit")), _zone(node.args.get("zone"))
    return (node.this, (*zone, Truncate(grain), *zone)) if grain else None


def _bucket(node: exp.Expr) -> _Layer:
    match _interval(node.this, 1):
        case (Shift(most=width),) if width > 0:
            has_origin = any(node.args.get(part) for part in ("unit", "zone", "origin"))
            return node.expression, (Shift(-width, 0) if has_origin or DAY % width else Truncate(int(width)),)
    return None


def _last_day(node: exp.Expr) -> _Layer:
    return None if node.args.get("unit") else (node.this, (Truncate(MONTH), AddMonths(1), Shift(-DAY, -DAY)))


def _cast(node: exp.Expr) -> _Layer:
    to: exp.DataType = node.args["to"]
    if node.args.get("format"):
        return None
    if to.is_type("date"):
        return node.this, _AS_DATE
    if to.this in exp.DataType.INTEGER_TYPES:
        return node.this, (DropFraction(rounds=True),)
    if to.this in exp.DataType.TEMPORAL_TYPES and not to.is_type("time", "timetz"):
        return node.this, (_AS_TIME,)
    return (node.this, ()) if to.is_type("double", *exp.DataType.TEXT_TYPES) and not to.expressions else None


def _format_grain(node: exp.Expr) -> int | None:
    """Returns the grain of a function's format, if its texts sort as their times do."""
    text = node.text("format")
    for synonym, directive in _FORMAT_SYNONYMS.items():
        text = text.replace(synonym, directive)
    return None if "%-" in text else _SORTABLE_FORMATS.get(re.sub(r"[-/:. T]", "", text))


def _format(node: exp.Expr) -> _Layer:
    grain = _format_grain(node)
    return (node.this, (*_zone(node.args.get("zone")), Truncate(grain), Convert(DAY, 0))) if grain else None


def _parse(node: exp.Expr) -> _Layer:
    if (node.args.get("format") and not _format_grain(node)) or node.expression or node.expressions:
        return None
    tick = 0 if node.args.get("format") else DAY
    steps = (Convert(tick, DAY), *_zone(node.args.get("zone")))
    return node.this, (*steps, Truncate(DAY)) if node.key.endswith("date") else steps


def _prefix(node: exp.Expr) -> _Layer:
    is_left = isinstance(node, exp.Left)
    length = number(node.expression if is_left else node.args.get("length"))
    is_date = length == 10 and (is_left or number(node.args.get("start")) == 1)
    return (node.this, (Truncate(DAY),)) if is_date else None


def _from_epoch(node: exp.Expr) -> _Layer:
    scale = number(node.args.get("scale") or exp.Literal.number(0))
    if scale not in (0, 3, 6, 9) or any(node.args.get(part) for part in ("format", "hours", "minutes")):
        return None
    # DuckDB's epoch_ms also turns a timestamp into milliseconds.
    return node.this, (Convert(SECOND / 10 ** (scale or 0), DAY, scale == 3), *_zone(node.args.get("zone")))


def _to_epoch(tick: int) -> Callable[[exp.Expr], _Layer]:
    return lambda node: (node.this, (Convert(DAY, tick), DropFraction()))


def _extract(node: exp.Expr) -> _Layer:
    tick = {"epoch": SECOND, "epoch_second": SECOND, "epoch_millisecond": MILLI}.get(node.name.lower())
    return (node.expression, (Convert(DAY, tick), DropFraction())) if tick else None


def _convert_zone(node: exp.Expr) -> _Layer:
    return node.args["timestamp"], _zone(node.args.get("source_tz")) + _zone(node.args.get("target_tz"))


def _by_name(node: exp.Expr) -> _Layer:
    match node.name.lower(), node.expressions:
        case "timezone", [zone, time]:
            return time, _zone(zone)
        case (("adddate" | "subdate") as name, [time, amount]):
            return _plus(time, amount, 1 if name == "adddate" else -1)
        case "unix_timestamp", [time]:
            return time, (Convert(DAY, SECOND), DropFraction())
        case (("to_timestamp" | "to_timestamp_ntz"), [time]):
            return time, (Convert(0, DAY),)
    return None


_SPELLINGS: dict[Callable[[exp.Expr], _Layer], tuple[type[exp.Expr], ...]] = {
    lambda node: (node.this, ()): (exp.Paren, exp.Alias),
    lambda node: (node.this, _zone(node.args.get("zone"))): (exp.AtTimeZone, exp.FromTimeZone),
    _add: (exp.Add, exp.Sub),
    _date_add: (
        *(exp.DateAdd, exp.DatetimeAdd, exp.TimestampAdd, exp.TsOrDsAdd, exp.AddMonths),
        *(exp.DateSub, exp.DatetimeSub, exp.TimestampSub),
    ),
    _multiply: (exp.Mul, exp.Div, exp.IntDiv),
    _truncate: (exp.DateTrunc, exp.DatetimeTrunc, exp.TimestampTrunc),
    _bucket: (exp.DateBin,),
    _last_day: (exp.LastDay,),
    _cast: (exp.Cast, exp.TryCast),
    _format: (exp.TimeToStr, exp.ToChar),
    _parse: (
        *(exp.Date, exp.StrToDate, exp.TsOrDsToDate, exp.DateStrToDate, exp.TimeStrToDate, exp.FromISO8601Date),
        *(exp.Timestamp, exp.Datetime, exp.StrToTime, exp.TimeStrToTime, exp.FromISO8601Timestamp),
        *(exp.TsOrDsToTimestamp, exp.TsOrDsToDatetime),
    ),
    _prefix: (exp.Left, exp.Substring),
    _from_epoch: (exp.UnixToTime,),
    _to_epoch(SECOND): (exp.TimeToUnix, exp.UnixSeconds),
    _to_epoch(MILLI): (exp.UnixMillis,),
    _to_epoch(1): (exp.UnixMicros,),
    _extract: (exp.Extract,),
    _convert_zone: (exp.ConvertTimezone,),
    _by_name: (exp.Anonymous,),
}
_READERS = {kind: reader for reader, kinds in _SPELLINGS.items() for kind in kinds}
