"""When a cron ticks."""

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
    tick = int(croniter(cron, datetime.fromtimestamp(at + 1, ZoneInfo(zone))).get_prev(float))
    return latest_tick(cron, zone, tick - 1) if _is_repeat(cron, zone, tick) else tick


def next_tick(cron: str, zone: str, after: int) -> int:
    """Returns the first tick after `after`."""
    tick = int(croniter(cron, datetime.fromtimestamp(after, ZoneInfo(zone))).get_next(float))
    return next_tick(cron, zone, tick) if _is_repeat(cron, zone, tick) else tick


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


def _is_repeat(cron: str, zone: str, tick: int) -> bool:
    """Tells whether the tick repeats a time of day as the clocks go back. A cron that names its hours skips it."""
    return bool(datetime.fromtimestamp(tick, ZoneInfo(zone)).fold) and croniter(cron).expanded[1] != ["*"]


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
