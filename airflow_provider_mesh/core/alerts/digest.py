"""Counts runs, and turns the count into one summary a day."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Event
from airflow_provider_mesh.core.alerts.incidents import Incidents
from airflow_provider_mesh.core.alerts.message import moment
from airflow_provider_mesh.core.alerts.store import AlertRecords


class Tally(Struct):
    since: datetime
    passed: int = 0
    failed: int = 0


def count_run(records: AlertRecords, incidents: Incidents, event: Event, hour: int) -> Event | None:
    """Counts the run that `event` ends. The first one to end after `hour` gets the digest back."""
    tally = records.get("tally", Tally) or Tally(event.at)
    tally.passed += event.kind == "run_end"
    tally.failed += event.kind == "run_failure"
    if _day(event.at, hour) <= _day(tally.since, hour):
        records.set("tally", tally)
        return None
    records.set("tally", Tally(event.at))
    by_age = sorted(incidents.open().values(), key=lambda incident: incident.since)
    failures = tuple({(each.failure.subject, each.failure.audit): each.failure for each in by_age}.values())
    summary = f"Runs since {moment(tally.since)}: {tally.passed:,} passed, {tally.failed:,} failed."
    summary += f" Failures still open: {len(failures)}." if failures else " No failure is open."
    return replace(event, kind="digest", summary=summary, failures=failures)


def _day(at: datetime, hour: int) -> int:
    return (at.astimezone(UTC) - timedelta(hours=hour)).toordinal()
