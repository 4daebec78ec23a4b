"""How far a cron has come, in every zone and as the clocks change."""

from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from airflow_provider_mesh.core.common.time.cron import horizon, latest_tick, next_tick, unit_of
from airflow_provider_mesh.core.common.time.spans import DAY
from airflow_provider_mesh.core.common.time.units import Unit

ZONES = [
    *("UTC", "Europe/London", "Europe/Berlin", "Atlantic/Azores", "America/New_York", "America/Santiago"),
    *("Asia/Kolkata", "Asia/Beirut", "Australia/Lord_Howe", "Pacific/Kiritimati", "Africa/Casablanca"),
]
RARE = ["@weekly", "30 0 * * 1", "0 6 * * 1", "@monthly", "0 0 15 * *", "0 1 1 */3 *", "@yearly"]
DAILY = ["@daily", "0 1 * * *", "30 19 * * *"]


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def ticks(cron, zone, start, end):
    found = [next_tick(cron, zone, at(start))]
    while found[-1] < at(end):
        found.append(next_tick(cron, zone, found[-1]))
    return found


def years_of(cron, zone):
    if cron in RARE:
        return ticks(cron, zone, "2022-12-01", "2026-01-01")
    return ticks(cron, zone, "2024-02-01", "2025-01-01")


def changes_of_clocks(zone):
    noons = [datetime.fromtimestamp(at("2024-01-01T12") + day * DAY, ZoneInfo(zone)) for day in range(366)]
    return [int(noon.timestamp()) for noon, following in pairwise(noons) if noon.utcoffset() != following.utcoffset()]


def assert_each_tick_advances(cron, zone, found):
    unit = unit_of(cron)
    for tick, following in pairwise(found):
        first, last, later = (horizon(cron, zone, unit, now, whole=True) for now in (tick, following - 1, following))
        assert unit.floor(tick) <= first == last <= tick, (cron, tick)
        assert first < later, (cron, tick)
        assert later == (following if unit.floor(following) == unit.floor(tick) else unit.floor(following))


@pytest.mark.parametrize("zone", ZONES)
def test_each_tick_refreshes_a_whole_table(zone):
    for cron in RARE + DAILY:
        assert_each_tick_advances(cron, zone, years_of(cron, zone))


@pytest.mark.parametrize("zone", ZONES)
def test_each_hourly_tick_refreshes_a_whole_table_as_the_clocks_change(zone):
    for noon in changes_of_clocks(zone) or [at("2024-03-31")]:
        start, end = (datetime.fromtimestamp(moment, UTC).isoformat() for moment in (noon, noon + DAY))
        for cron in ("@hourly", "*/30 * * * *", "0 */2 * * *"):
            assert_each_tick_advances(cron, zone, ticks(cron, zone, start, end))


def test_a_whole_table_with_a_longer_unit_is_refreshed_once_for_each_interval():
    assert horizon("@hourly", "Europe/London", Unit.DAY, at("2024-03-31T23:30"), whole=True) == at("2024-03-31")


@pytest.mark.parametrize("zone", ZONES)
def test_a_rare_tick_loads_up_to_its_own_date(zone):
    for cron in RARE:
        unit, reached = unit_of(cron), 0
        for tick, following in pairwise(years_of(cron, zone)):
            midnight = at(str(datetime.fromtimestamp(tick, ZoneInfo(zone)).date()))
            for now in sorted({tick, max(tick, midnight - 1), max(tick, midnight), following - 1}):
                found = horizon(cron, zone, unit, now, whole=False)
                assert reached <= found == unit.floor(midnight if tick < midnight <= now else tick) <= now
                reached = found


@pytest.mark.parametrize("zone", ZONES)
def test_a_daily_tick_loads_what_has_ended_by_then(zone):
    for tick in years_of("@daily", zone):
        now = tick + 20 * 3600
        assert horizon("@daily", zone, Unit.DAY, now, whole=False) == Unit.DAY.floor(latest_tick("@daily", zone, now))


@pytest.mark.parametrize(
    "cron, now, expected",
    [
        pytest.param("@monthly", "2024-02-29T23:30", "2024-02-01", id="February has not ended"),
        pytest.param("@monthly", "2024-03-01T00:00", "2024-03-01", id="and is loaded when it has"),
        pytest.param("0 0 * * 1-5", "2024-03-07T12:00", "2024-03-06", id="Wednesday waits for the next night"),
        pytest.param("0 0 * * 1-5", "2024-03-08T12:00", "2024-03-08", id="Thursday does not wait for Monday"),
    ],
)
def test_in_berlin(cron, now, expected):
    assert horizon(cron, "Europe/Berlin", unit_of(cron), at(now), whole=False) == at(expected)
