import time

import pendulum
import pytest
from airflow.timetables.base import DataInterval, TimeRestriction

from airflow_provider_mesh.timetable import MeshTimetable

DAILY, HOURLY = ("@daily", "UTC"), ("@hourly", "UTC")


def at(text):
    return pendulum.parse(text)


@pytest.fixture
def clock(monkeypatch):
    return lambda text: monkeypatch.setattr(time, "time", lambda: at(text).timestamp())


def next_run(crons, last=None, earliest=None, latest=None, catchup=False):
    restriction = TimeRestriction(earliest and at(earliest), latest and at(latest), catchup)
    timetable = MeshTimetable.deserialize(MeshTimetable(crons).serialize())
    info = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
    return info and info.data_interval


@pytest.mark.parametrize(
    "crons, last_end, earliest, expected",
    [
        pytest.param([DAILY], None, None, ("2024-03-09", "2024-03-10"), id="the first run is at once"),
        pytest.param([DAILY], "2024-03-10", None, ("2024-03-10", "2024-03-11"), id="then at the next tick"),
        pytest.param([DAILY], "2024-03-01", None, ("2024-03-09", "2024-03-10"), id="a week of downtime is one run"),
        pytest.param([DAILY], None, "2024-04-01", ("2024-03-31", "2024-04-01"), id="a start date ahead"),
        pytest.param([DAILY, ("30 6 * * *", "UTC")], None, None, ("2024-03-10", "2024-03-10T06:30"), id="a union"),
    ],
)
def test_scheduled(clock, crons, last_end, earliest, expected):
    clock("2024-03-10T09:15")
    last = last_end and DataInterval(at(last_end).subtract(days=1), at(last_end))
    assert next_run(crons, last, earliest) == tuple(map(at, expected))


@pytest.mark.parametrize("first", ["2024-03-07", "2024-10-31"])
def test_each_day_has_one_run_across_a_change_of_the_clocks(clock, first):
    clock(f"{first}T12:00")
    runs = [next_run([("0 2 * * *", "America/New_York")])]
    for _ in range(6):
        clock(runs[-1].end.isoformat())
        runs.append(next_run([("0 2 * * *", "America/New_York")], runs[-1]))
        assert runs[-1].start == runs[-2].end
    assert [run.end.date() for run in runs] == [at(first).date().add(days=days) for days in range(7)]


@pytest.mark.parametrize(
    "crons, first, last, end",
    [
        pytest.param([DAILY], "2023-01-01", "2023-12-31", "2024-01-01", id="a year, its last day included"),
        pytest.param([HOURLY], "2024-01-01T03:00", "2024-01-01T05:00", "2024-01-01T06:00", id="hours"),
        pytest.param([DAILY], "2024-03-01", "2025-01-01", "2024-03-10", id="up to the last tick"),
    ],
)
def test_a_backfill_is_one_run(clock, crons, first, last, end):
    clock("2024-03-10T09:15")
    interval = next_run(crons, None, first, last, catchup=True)
    assert 0 < (interval.start - at(first)).total_seconds() < 1
    assert 0 < (at(end) - interval.end).total_seconds() < 1
    assert next_run(crons, interval, first, last, catchup=True) is None


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata"])
def test_a_backfill_of_local_dates_covers_those_days(clock, monkeypatch, zone):
    clock("2024-03-10T09:15")
    monkeypatch.setattr("airflow.settings.TIMEZONE", pendulum.timezone(zone))
    first, last = (pendulum.datetime(2024, 2, day, tz=zone).isoformat() for day in (1, 3))
    interval = next_run([DAILY], None, first, last, catchup=True)
    assert at("2024-01-31") < interval.start < at("2024-02-01T00:00:01")
    assert at("2024-02-03T23:59:59") < interval.end < at("2024-02-05")


@pytest.mark.parametrize(
    "before, after", [([DAILY, HOURLY], [DAILY]), ([("0 */6 * * *", "UTC")], [("@weekly", "UTC")])]
)
def test_a_run_after_a_change_of_crons_has_a_logical_date_of_its_own(clock, before, after):
    clock("2024-03-10T00:00")
    earlier = [next_run(before)]
    for _ in range(3):
        earlier.append(next_run(before, earlier[-1]))
    clock(earlier[-1].end.isoformat())
    run = next_run(after, earlier[-1])
    assert run.start == earlier[-1].end
    assert run.end == next_run(after, None, run.start.isoformat()).end


def test_a_run_whose_logical_date_a_manual_run_has_taken_gets_another(clock):
    clock("2024-03-11T00:00")
    manual = MeshTimetable([DAILY]).infer_manual_data_interval(run_after=at("2024-03-10"))
    run = next_run([DAILY], manual)
    assert (at("2024-03-10") < run.start < at("2024-03-10T00:00:01"), run.end) == (True, at("2024-03-11"))
    assert next_run([DAILY], run) == (at("2024-03-11"), at("2024-03-12"))
