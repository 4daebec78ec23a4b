"""East of UTC, a weekly or monthly model gets a second run when its interval has ended."""

import pendulum
import pytest

from tests.dag.driver import TimeRestriction, clock
from tests.engine.harness import IN_BATCH, Shop, by_time


def runs(timetable, count):
    """When the first runs after 20 January 2024 are due, each asked for as the one before it ends."""
    now, intervals = pendulum.datetime(2024, 1, 20), [None]
    for _ in range(count + 1):
        with clock(now.int_timestamp):
            anytime = TimeRestriction(earliest=None, latest=None, catchup=False)
            info = timetable.next_dagrun_info(last_automated_data_interval=intervals[-1], restriction=anytime)
        assert not intervals[-1] or intervals[-1].end == info.data_interval.start
        intervals.append(info.data_interval)
        now = max(now, info.data_interval.end)
    return [f"{interval.end:%d %b %H}" for interval in intervals[2:]]


@pytest.mark.parametrize(
    "kind, cron, zone, expected",
    [
        (by_time(), "@monthly", "Europe/Berlin", ["31 Jan 23", "01 Feb 00", "29 Feb 23", "01 Mar 00"]),
        (by_time(), "@weekly", "Asia/Tokyo", ["20 Jan 15", "21 Jan 00", "27 Jan 15"]),
        pytest.param("FULL", "@monthly", "Europe/Berlin", ["31 Jan 23", "29 Feb 23"], id="no intervals"),
        pytest.param(by_time(), "0 0 15 * *", "Europe/Berlin", ["14 Feb 23", "14 Mar 23"], id="no month ends then"),
        pytest.param(by_time(), "0 6 1 * *", "Europe/Berlin", ["01 Feb 05", "01 Mar 05"], id="after midnight"),
        pytest.param(by_time(), "@monthly", "America/New_York", ["01 Feb 05", "01 Mar 05"], id="west"),
        pytest.param(by_time(), "@daily", "Europe/Berlin", ["20 Jan 23", "21 Jan 23"], id="daily"),
    ],
)
def test_the_dag_ticks_at_midnight_only_when_a_model_needs_it(tmp_path, kind, cron, zone, expected):
    shop = Shop(tmp_path)
    window = "TRUE" if kind == "FULL" else IN_BATCH
    shop.model("a", f"SELECT * FROM raw.events WHERE {window}", kind, f"cron '{cron}', cron_tz '{zone}'")
    timetable = shop.scheduler.parse(dag_id="x").timetable
    assert runs(type(timetable).deserialize(timetable.serialize()), len(expected)) == expected
