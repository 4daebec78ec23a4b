"""Moments, intervals and cron ticks, worked out without the engine. A moment is seconds since the epoch."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo

HOUR = 3600
DAY = 24 * HOUR
FOREVER = 2**40

TICKS = {
    "@hourly": lambda local: True,
    "@daily": lambda local: local.hour == 0,
    "0 6 * * *": lambda local: local.hour == 6,
    "@weekly": lambda local: local.hour == 0 and local.isoweekday() == 7,
    "@monthly": lambda local: local.hour == 0 and local.day == 1,
}


def moment(written):
    return int(datetime.fromisoformat(written).replace(tzinfo=UTC).timestamp())


def text(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")


def floor(seconds, cron):
    """The start of the interval that holds this moment, in a model with this cron."""
    if cron == "@monthly":
        return moment(text(seconds)[:8] + "01")
    return seconds - seconds % (HOUR if cron == "@hourly" else DAY)


def ceiling(seconds, cron):
    """The end of the interval that holds this moment."""
    return floor(floor(seconds, cron) + {"@hourly": HOUR, "@monthly": 31 * DAY}.get(cron, DAY), cron)


def back(seconds, cron, intervals):
    for _ in range(intervals):
        seconds = floor(seconds - 1, cron)
    return seconds


@cache
def latest_tick(now, cron, zone):
    tick = now - now % HOUR
    while not TICKS[cron](datetime.fromtimestamp(tick, ZoneInfo(zone))):
        tick -= HOUR
    return tick


def horizon(now, cron, zone):
    """Everything before this is due. East of UTC, a week or a month is due at the UTC midnight that ends it."""
    if cron in ("@weekly", "@monthly") and datetime.fromtimestamp(now, ZoneInfo(zone)).utcoffset().total_seconds() > 0:
        zone = "UTC"
    return floor(latest_tick(now, cron, zone), cron)
