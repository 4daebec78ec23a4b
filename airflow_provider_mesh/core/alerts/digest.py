"""Counts runs, and turns the count into one summary a day."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Event
from airflow_provider_mesh.core.alerts.incidents import Incidents, distinct_failures
from airflow_provider_mesh.core.alerts.message import format_time
from airflow_provider_mesh.core.alerts.store import AlertRecords


class Tally(Struct):
    """The runs counted since the last daily digest."""

    since: datetime
    passed: int = 0
    failed: int = 0


class Digest:
    """Counts the runs of one project and environment. The count is kept in memory until `save`."""

    def __init__(self, records: AlertRecords, hour: int) -> None:
        self._records = records
        self._hour = hour
        self._tally: Tally | None = None

    def count_run(self, event: Event, incidents: Incidents) -> Event | None:
        """Counts the run that `event` ends. Returns the daily digest if it is the first to end after the hour."""
        tally = self._tally = self._tally or self._records.get("tally", Tally) or Tally(event.at)
        if event.kind == "run_end":
            tally.passed += 1
        elif event.kind == "run_failure":
            tally.failed += 1
        if _day(event.at, self._hour) <= _day(tally.since, self._hour):
            return None
        self._tally = Tally(event.at)
        failures = distinct_failures(sorted(incidents.open().values(), key=lambda incident: incident.since))
        summary = f"Runs since {format_time(tally.since)}: {tally.passed:,} passed, {tally.failed:,} failed."
        summary += f" Failures still open: {len(failures)}." if failures else " No failure is open."
        return replace(event, kind="digest", summary=summary, failures=failures)

    def save(self) -> None:
        """Writes the count to the store."""
        if self._tally:
            self._records.set("tally", self._tally)


def _day(at: datetime, hour: int) -> int:
    return (at.astimezone(UTC) - timedelta(hours=hour)).toordinal()
