"""When a cron ticks."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from croniter import CroniterError, croniter

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import DAY
from airflow_provider_mesh.core.common.time.units import Unit


@lru_cache(maxsize=1024)
def latest_tick(cron: str, zone: str, at: int) -> int:
    """Returns the last tick at or before `at`."""
    # If the clocks have just gone back, that tick may have a later time of day than `at`.
    offsets = {_offset(zone, at), _offset(zone, at - DAY)}
    return max(next(tick for tick in _ticks_before(cron, zone, at + 1 + offset) if tick <= at) for offset in offsets)


def next_tick(cron: str, zone: str, after: int) -> int:
    """Returns the first tick after `after`."""
    # If the clocks are about to go back, that tick may have an earlier time of day than `after`.
    offsets = {_offset(zone, after), _offset(zone, after + DAY)}
    return min(next(tick for tick in _ticks_after(cron, zone, after + offset) if tick > after) for offset in offsets)


def horizon(cron: str, zone: str, unit: Unit, now: int, *, whole: bool) -> int:
    """Returns the time up to which a model is due at `now`. `whole` is for a table that is refreshed in full."""
    tick = latest_tick(cron, zone, now)
    if not whole:
        midnight = catch_up_tick(cron, zone, unit, tick)
        return unit.floor(midnight if midnight <= now else tick)
    # When the clocks change, two ticks may fall into one interval, and the second must not look done already.
    shares_interval = unit == unit_of(cron) and latest_tick(cron, zone, tick - 1) >= unit.floor(tick)
    return tick if shares_interval else unit.floor(tick)


@lru_cache(maxsize=1024)
def catch_up_tick(cron: str, zone: str, unit: Unit, tick: int) -> int:
    """Returns when an incremental model should run again after this tick, or the tick itself if there is no need.

    East of UTC, a month begins before the UTC month has ended. That month is loaded at the UTC midnight of the tick's
    date, as otherwise it would wait for the next tick. A cron that ticks again by the next day just waits.
    """
    midnight = _utc_midnight_of_date(tick, zone)
    if unit.floor(midnight) <= tick or _utc_midnight_of_date(next_tick(cron, zone, tick), zone) <= midnight + DAY:
        return tick
    return midnight


def _utc_midnight_of_date(at: int, zone: str) -> int:
    local = datetime.fromtimestamp(at, ZoneInfo(zone))
    return int(datetime(local.year, local.month, local.day, tzinfo=UTC).timestamp())


def _offset(zone: str, at: int) -> int:
    """Returns how many seconds the zone's clocks are ahead of UTC at that instant."""
    return int(datetime.fromtimestamp(at, ZoneInfo(zone)).replace(tzinfo=UTC).timestamp()) - at


def _ticks_before(cron: str, zone: str, wall_time: int) -> Iterator[int]:
    schedule = croniter(cron, datetime.fromtimestamp(wall_time, UTC))
    while True:
        yield from reversed(_ticks_at(schedule, zone, int(schedule.get_prev(float))))


def _ticks_after(cron: str, zone: str, wall_time: int) -> Iterator[int]:
    schedule = croniter(cron, datetime.fromtimestamp(wall_time, UTC))
    while True:
        yield from _ticks_at(schedule, zone, int(schedule.get_next(float)))


def _ticks_at(schedule: croniter, zone: str, wall_time: int) -> list[int]:
    """Returns the ticks for a wall time: what the zone's clocks show, counted in seconds as if it were UTC.

    A cron of every hour ticks whenever the clocks show that time, so twice or never as they change. One that names its
    hours ticks once: the first time, or as soon as the clocks have jumped past it.

    croniter is given no zone, because 6.0, which Airflow 3.1 pins, misplaces the ticks near a change of the clocks.
    """
    shown = datetime.fromtimestamp(wall_time, UTC).replace(tzinfo=ZoneInfo(zone))
    first, second = (int(shown.replace(fold=fold).timestamp()) for fold in (0, 1))
    is_skipped = first > second
    if schedule.expanded[1] == ["*"]:
        return [] if is_skipped else sorted({first, second})
    return _ticks_at(schedule, zone, wall_time + 60) if is_skipped else [first]


@lru_cache(maxsize=256)
def unit_of(cron: str) -> Unit:
    """Returns the largest interval unit that fits between any two ticks.

    >>> [str(unit_of(cron)) for cron in ("@weekly", "0 0 1 */3 *", "0 6,7 * * *")]
    ['day', 'month', 'hour']
    """
    try:
        schedule = croniter(cron, datetime(2001, 1, 1, tzinfo=UTC))
        ticks = [schedule.get_next(float) for _ in range(30)]
    except CroniterError:
        raise MeshError(
            f"'{cron}' is not a cron that ticks. Write five fields, as in '0 6 * * *', or '@daily'."
        ) from None
    gap = min(later - earlier for earlier, later in pairwise(ticks))
    for unit in Unit:
        if unit.shortest <= gap:
            return unit
    raise MeshError(f"cron '{cron}' ticks more often than every five minutes, which is the shortest interval.")
