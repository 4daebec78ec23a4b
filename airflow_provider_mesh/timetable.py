"""Runs a DAG on the union of its models' crons, and makes a backfill one run."""

import time
from collections.abc import Iterable
from typing import Any

import pendulum
from airflow import settings
from airflow.exceptions import AirflowTimetableInvalid
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

from airflow_provider_mesh.core.common.time.cron import catch_up_tick, latest_tick, next_tick
from airflow_provider_mesh.core.common.time.spans import DAY, Span
from airflow_provider_mesh.core.common.time.units import Unit

_HOUR = 3600
_MANUAL = 1
"""The microsecond at which a manual run's interval starts, by which it is told from a scheduled one."""


class MeshTimetable(Timetable):
    """Schedules a run whenever a model's cron ticks.

    `crons` has each cron with its time zone. `windowed` has the cron, zone and unit of each model with intervals.
    """

    def __init__(self, crons: Iterable[Iterable[str]], windowed: Iterable[Iterable[str]] = ()) -> None:
        self.windowed = sorted({(cron, zone, str(unit)) for cron, zone, unit in windowed if zone != "UTC"})
        self.crons = sorted({(cron, zone) for cron, zone in crons})
        self.description = f"Whenever a model is due: {self.summary}"

    @property
    def summary(self) -> str:
        return ", ".join(cron if zone == "UTC" else f"{cron} ({zone})" for cron, zone in self.crons)

    def serialize(self) -> dict[str, Any]:
        crons = {"crons": [list(cron) for cron in self.crons]}
        return crons | ({"windowed": [list(cron) for cron in self.windowed]} if self.windowed else {})

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> "MeshTimetable":
        return cls(data["crons"], data.get("windowed", ()))

    def validate(self) -> None:
        if not self.crons:
            raise AirflowTimetableInvalid("A MeshTimetable needs at least one cron.")

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        start, end = map(pendulum.from_timestamp, self.last_interval(int(run_after.timestamp())))
        return DataInterval(start.replace(microsecond=_MANUAL), end)

    def last_interval(self, at: int) -> Span:
        """Returns the time between the last two ticks up to that moment."""
        tick = self._latest(at)
        return Span(self._latest(tick - 1), tick)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        earliest, latest = (int(at.timestamp()) if at else None for at in (restriction.earliest, restriction.latest))
        if restriction.catchup and earliest is not None and latest is not None:
            return None if last_automated_data_interval else self._backfill(earliest, latest)
        tick = self._latest(int(time.time()))
        if last_automated_data_interval:
            tick = max(tick, self._next(int(last_automated_data_interval.end.timestamp())))
        if earliest is not None:
            tick = max(tick, self._next(earliest - 1))
        if latest is not None and tick > latest:
            return None
        start = _free_start(pendulum.from_timestamp(self._latest(tick - 1)), last_automated_data_interval)
        return DagRunInfo.interval(start, pendulum.from_timestamp(tick))

    def _backfill(self, first: int, last: int) -> DagRunInfo | None:
        """Returns one run for the whole range."""
        start, end = named_by_date(first, last)
        end = min(end, self._latest(int(time.time())))
        if start >= end:
            return None
        # Airflow reuses a run with the same start, and refuses one with the same end.
        unique = pendulum.duration(microseconds=time.time_ns() // 1000 % 499_999 + 1)
        return DagRunInfo.interval(pendulum.from_timestamp(start) + unique, pendulum.from_timestamp(end) - unique)

    def _latest(self, at: int) -> int:
        ticks = [latest_tick(cron, zone, at) for cron, zone in self.crons]
        return max(ticks + [tick for tick in self._catch_up_ticks(at) if tick <= at])

    def _next(self, after: int) -> int:
        ticks = [next_tick(cron, zone, after) for cron, zone in self.crons]
        return min(ticks + [tick for tick in self._catch_up_ticks(after) if tick > after])

    def _catch_up_ticks(self, at: int) -> list[int]:
        """Returns the extra tick after each local cron's latest, for an interval that had not yet ended in UTC."""
        return [
            catch_up_tick(cron, zone, Unit(unit), latest_tick(cron, zone, at)) for cron, zone, unit in self.windowed
        ]


def named_by_date(first: int, last: int) -> Span:
    """Returns the time that two of Airflow's dates name, both included: a midnight means its day, a time its hour."""
    start = min([first, *(day.int_timestamp for day in _midnights_of(first))])
    end = max([last // _HOUR * _HOUR + _HOUR, *(day.add(days=1).int_timestamp for day in _midnights_of(last))])
    return Span(start, end)


def _free_start(start: pendulum.DateTime, last: DataInterval | None) -> pendulum.DateTime:
    """Returns the start of a scheduled run. That is its logical date, and Airflow drops a run whose date is taken."""
    if not last or last.end.microsecond:
        return start
    if last.start.microsecond == _MANUAL:
        # Airflow gives a manual run as the last one only when that has taken the date.
        return start.replace(microsecond=_MANUAL + 1)
    # After a change of crons, an earlier run may have it.
    return max(start, last.end)


def _midnights_of(at: int) -> list[pendulum.DateTime]:
    """Returns the local and UTC midnights that a moment may mean: Airflow reads dates in its zone, models in UTC."""
    utc = pendulum.from_timestamp(at)
    if (local := utc.in_timezone(settings.TIMEZONE)) == local.start_of("day"):
        return [local, pendulum.datetime(local.year, local.month, local.day)]
    return [] if at % DAY else [utc]
