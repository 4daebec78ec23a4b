"""Time arithmetic, against statements of its rules that are too slow to use but easy to believe."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from airflow_provider_mesh.core.common.time.cron import latest_tick, next_tick
from airflow_provider_mesh.core.common.time.spans import DAY, Span, instant, intersect, subtract, union
from airflow_provider_mesh.core.common.time.units import Unit

STARTS_AN_INTERVAL = {
    Unit.YEAR: "01-01 00:00:00",
    Unit.MONTH: "-01 00:00:00",
    Unit.DAY: " 00:00:00",
    Unit.HOUR: ":00:00",
    Unit.HALF_HOUR: (":00:00", ":30:00"),
    Unit.QUARTER_HOUR: (":00:00", ":15:00", ":30:00", ":45:00"),
    Unit.FIVE_MINUTE: ("0:00", "5:00"),
}
CHANGES_OF_CLOCKS = [
    ("UTC", "2024-02-29"),
    ("Asia/Kolkata", "2023-12-31"),
    ("America/New_York", "2024-03-10"),
    ("America/New_York", "2024-11-03"),
    ("Europe/London", "2024-03-31"),
    ("Europe/Paris", "2024-10-27"),
    ("America/Santiago", "2024-09-08"),
    ("America/Santiago", "2024-04-07"),
    ("Australia/Lord_Howe", "2024-10-06"),
    ("Australia/Lord_Howe", "2024-04-07"),
]


def seconds(spans):
    return {second for span in spans for second in range(*span)}


def test_spans_behave_as_sets_of_seconds():
    draw = random.Random(1)
    for _ in range(300):
        a, b = ([Span(draw.randrange(30), draw.randrange(30)) for _ in range(draw.randrange(5))] for _ in "ab")
        for operation, expected in ((union, set.union), (intersect, set.intersection), (subtract, set.difference)):
            found = operation(a, b)
            assert seconds(found) == expected(seconds(a), seconds(b))
            assert all(earlier < later for earlier, later in pairwise(edge for span in found for edge in span))


@pytest.mark.parametrize("unit", Unit)
def test_a_unit_cuts_time_at_the_calendars_edges(unit):
    draw, step = random.Random(2), min(unit.shortest, DAY)

    def edges(start, end):
        grid = range(-(-start // step) * step, end + 1, step)
        return [at for at in grid if f"{instant(at):%m-%d %H:%M:%S}".endswith(STARTS_AN_INTERVAL[unit])]

    for _ in range(12):
        month = datetime(draw.choice([1969, 2000, 2023, 2024, 2100]), draw.choice([1, 2, 3, 12]), 1, tzinfo=UTC)
        start = int(month.timestamp()) + draw.choice([0, 1, -1, -DAY, draw.randrange(40 * DAY)])
        span, size = Span(start, start + draw.randrange(1, 4 * unit.shortest)), draw.randrange(1, 4)
        [wide] = unit.widen([span])
        around, inside = edges(*wide), edges(*span)
        assert around[0] == wide.start <= span.start < around[1]
        assert around[-2] < span.end <= wide.end == around[-1]
        assert unit.narrow([span]) == ((Span(inside[0], inside[-1]),) if len(inside) > 1 else ())
        assert list(unit.cut(wide, size)) == list(pairwise([*around[:-1:size], wide.end]))
        assert unit.shift(wide.end, 1 - len(around)) == wide.start


@pytest.mark.parametrize("zone, day", CHANGES_OF_CLOCKS)
@pytest.mark.parametrize("hour, minute", [(0, 0), (1, 30), (2, 0), (2, 15), (23, 30)])
def test_a_daily_cron_ticks_once_a_day_as_the_clocks_change(zone, day, hour, minute):
    cron, first = f"{minute} {hour} * * *", datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)) - timedelta(3)
    ticks = [int(first.timestamp()) - 1]
    for _ in range(6):
        ticks.append(next_tick(cron, zone, ticks[-1]))
    for number, tick in enumerate(ticks[1:]):
        wanted = first + timedelta(number, hours=hour, minutes=minute)
        late = datetime.fromtimestamp(tick, ZoneInfo(zone)) - wanted
        exists = wanted.astimezone(UTC).astimezone(wanted.tzinfo) == wanted
        assert late == timedelta(0) if exists else timedelta(0) < late <= timedelta(hours=1)
    draw = random.Random(3)
    for tick, following in pairwise(ticks[1:]):
        for at in (tick, tick + 1800, tick + 3600, draw.randrange(tick, following), following - 1):
            assert (latest_tick(cron, zone, at), next_tick(cron, zone, at)) == (tick, following)


@pytest.mark.parametrize("zone, day", CHANGES_OF_CLOCKS[:-2])
def test_an_hourly_cron_ticks_every_hour_as_the_clocks_change(zone, day):
    midnight = int((datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)) - timedelta(hours=3)).timestamp())
    for tick in range(midnight, midnight + 8 * 3600, 3600):
        for at in (tick, tick + 3599):
            assert (latest_tick("@hourly", zone, at), next_tick("@hourly", zone, at)) == (tick, tick + 3600)


@pytest.mark.parametrize(
    "cron, now, expected",
    [
        ("0 0 31 * *", "2024-03-30", "2024-01-31"),
        ("0 0 L * *", "2024-03-30", "2024-02-29"),
        ("0 0 29 2 *", "2024-02-28", "2020-02-29"),
        ("@monthly", "2024-03-01", "2024-03-01"),
        ("@yearly", "2024-12-31", "2024-01-01"),
    ],
)
def test_ticks_at_the_ends_of_months(cron, now, expected):
    at = int(datetime.fromisoformat(now).replace(tzinfo=UTC).timestamp())
    assert str(instant(latest_tick(cron, "UTC", at)).date()) == expected
