"""Tracks open failures, and who was notified of them. Each has its own key, so parallel sensors never collide."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Event, EventKind, Failure, OpenFailures
from airflow_provider_mesh.core.alerts.store import AlertRecords
from airflow_provider_mesh.core.alerts.text import clip, one_line
from airflow_provider_mesh.core.common.digests import short_hash
from airflow_provider_mesh.core.common.time.spans import ALWAYS, intersect

# Longer than a monthly model waits for its next try. A model not seen for this long was deleted or renamed.
FORGOTTEN_AFTER = timedelta(days=40)

_VARYING = re.compile(
    r"""
      (?<=__)[0-9a-f]{6,}\w*                                # the version in a table's name
    | \b(?=[0-9a-f-]*\d)[0-9a-f][0-9a-f-]{7,}\b             # a date, a hash or a UUID
    | (?<![A-Za-z_\d])\d+(?:[.,:+-]\d+|T\d+)*               # a count or a time, but not the 2 of `address2`
    """,
    re.VERBOSE,
)
_PLURAL = re.compile(
    r"# ((?:\w+ )?(?:row|interval|batch|value|key|day|hour))(?:e?s)?\b(?: (?:is|are|has|have|fails?)\b)?"
)


class Incident(Struct, kw_only=True, omit_defaults=True):
    """A failure that has not ended, with when it was first and last seen."""

    failure: Failure
    since: datetime
    seen: datetime
    ends_with: str | None = None
    """The event that ends it, for a failure whose subject no run lists as passed."""
    sent_at: dict[str, datetime] = field(default_factory=dict, name="told")
    """When it was last sent, by `CHANNEL.EVENT`."""
    end: EventKind = "recovered"
    """The event that tells of its end."""

    def was_sent_to(self, channel: str) -> bool:
        """Tells whether the channel with this key was notified of it."""
        return any(key.startswith(f"{channel}.") for key in self.sent_at)


def distinct_failures(incidents: Iterable[Incident]) -> tuple[Failure, ...]:
    """Returns the incidents' failures, keeping the last for each subject and audit."""
    failures = (incident.failure for incident in incidents)
    return tuple({(failure.subject, failure.audit): failure for failure in failures}.values())


def normalize(text: str) -> str:
    """Returns an error's text without the counts, times and hashes that differ from one run to the next.

    >>> normalize("1 row in mesh__shop.orders__9f3ab1c2 on 2024-01-05T10:00:00+00:00")
    '# row in mesh__shop.orders__# on #'
    """
    timeless = re.sub(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?:Z|[+-][\d:]+)?)?", "#", one_line(text))
    return _PLURAL.sub(r"# \1", _VARYING.sub("#", timeless)).replace("# to #", "#")


class Incidents:
    """The open incidents of one project and environment. Changes are kept in memory until `save`."""

    def __init__(self, records: AlertRecords) -> None:
        self._records = records
        self._touched: dict[str, Incident] = {}
        self._over: set[str] = set()

    def note(self, failure: Failure, at: datetime, ends_with: str | None) -> None:
        """Opens an incident for the failure, or updates the one that it repeats."""
        key = self._key(failure)
        incident = self._touched.get(key) or self._records.get(key, Incident)
        # The earlier one may have ended without this store being updated, or within this very run.
        if incident is None or failure.follows_the_end_of(incident.failure):
            brief = replace(failure, cause=clip(failure.cause, 500), traceback="", sample=(), next_step="", sql="")
            incident = Incident(failure=brief, since=at, seen=at, ends_with=ends_with)
        elif at - incident.seen > timedelta(days=1):
            incident.seen = at
        if failure.span and not (incident.failure.span and intersect([incident.failure.span], [failure.span])):
            if failure.owed and incident.failure.owed and incident.failure.span:
                # Another batch is stopped, and the last alert names the wrong one.
                incident.sent_at.clear()
            incident.failure = replace(incident.failure, span=failure.span, owed=failure.owed)
        self._touched[key] = incident

    def of(self, failure: Failure) -> Incident:
        """Returns the incident of a failure that was passed to `note`."""
        return self._touched[self._key(failure)]

    def open(self) -> dict[str, Incident]:
        """Returns the incidents that have not ended, by key."""
        stored = {key: self._records.get(key, Incident) for key in self._records.under("open")} | self._touched
        return {key: incident for key, incident in stored.items() if incident and key not in self._over}

    def close(self, event: Event, failing: Sequence[Failure]) -> list[Incident]:
        """Ends the incidents that `event` shows to be over, and returns them as they have ended."""
        if not (event.passed or event.passed_audits or event.open != OpenFailures() or event.kind.endswith("_end")):
            return []
        passed: set[tuple[str, str | None]] = {*((name, None) for name in event.passed), *event.passed_audits}
        still_failing = {(failure.subject, failure.audit) for failure in failing} | set(event.open.audits)
        ended = []
        for key, incident in self.open().items():
            failure = incident.failure
            identity = failure.subject, failure.audit
            goes_on = identity in still_failing or (failure.is_of_change and failure.subject in event.open.changes)
            if not goes_on and _lost_its_audit(failure, event):
                self._over.add(key)
            elif not goes_on and (over := _ended(incident, event, has_passed=identity in passed)):
                ended.append(over)
                self._over.add(key)
            elif event.at - incident.seen > FORGOTTEN_AFTER:
                self._over.add(key)
        return ended

    def save(self) -> None:
        """Writes the changes to the store."""
        for key, incident in self._touched.items():
            self._records.set(key, incident)
        for key in self._over:
            self._records.delete(key)

    def _key(self, failure: Failure) -> str:
        """Returns the key of a failure's incident.

        A change that fails just as the published version does joins that incident. Otherwise it gets its own, so that a
        later failure of the published version is still reported.
        """
        published = _key(failure, failure.subject)
        is_own = failure.is_of_change and failure.blocking and not self._records.get(published, Incident)
        return _key(failure, f"a change to {failure.subject}") if is_own else published


def _lost_its_audit(failure: Failure, event: Event) -> bool:
    """Tells whether the audit was removed. That is no recovery, as the rows that failed it may now be published."""
    return failure.subject in (event.open.models or ()) and not event.open.knows(failure)


def _ended(incident: Incident, event: Event, *, has_passed: bool) -> Incident | None:
    """Returns the incident as it has ended, or None if it goes on."""
    failure = incident.failure
    for accepted in reversed(event.open.accepted):
        is_named = (accepted.model, accepted.audit) == (failure.subject, failure.audit)
        if is_named and accepted.span.overlaps(failure.span or ALWAYS):
            return replace(incident, failure=replace(failure, resolution=f"{accepted}."), end="accepted")
    if not event.open.knows(failure):
        return replace(incident, failure=replace(failure, resolution="It is no longer in the project."))
    missing = event.open.missing.get(failure.subject, ())
    is_unproven = ALWAYS in missing or failure.subject in event.open.untried
    is_missing = intersect([failure.span], missing) if failure.span else is_unproven
    return incident if not is_missing and (has_passed or incident.ends_with == event.kind) else None


def _key(failure: Failure, subject: str) -> str:
    # The SQL tells apart two uses of one audit.
    sql = normalize(failure.sql) if failure.audit else ""
    return f"open.{short_hash(subject, failure.audit, failure.blocking, normalize(failure.cause), sql)}"
