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


def count_run(records: AlertRecords, incidents: Incidents, event: Event, hour: int) -> Event | None:
    """Counts the run that `event` ends. Returns the daily digest if it is the first to end after `hour` UTC."""
    tally = records.get("tally", Tally) or Tally(event.at)
    if event.kind == "run_end":
        tally.passed += 1
    elif event.kind == "run_failure":
        tally.failed += 1
    if _day(event.at, hour) <= _day(tally.since, hour):
        records.set("tally", tally)
        return None
    records.set("tally", Tally(event.at))
    failures = distinct_failures(sorted(incidents.open().values(), key=lambda incident: incident.since))
    summary = f"Runs since {format_time(tally.since)}: {tally.passed:,} passed, {tally.failed:,} failed."
    summary += f" Failures still open: {len(failures)}." if failures else " No failure is open."
    return replace(event, kind="digest", summary=summary, failures=failures)


def _day(at: datetime, hour: int) -> int:
    return (at.astimezone(UTC) - timedelta(hours=hour)).toordinal()
