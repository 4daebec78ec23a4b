"""Failures that are not over yet, and who has been told of them. Each has its own key, so sensors never collide."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Event, Failure
from airflow_provider_mesh.core.alerts.store import AlertRecords
from airflow_provider_mesh.core.alerts.text import clip, one_line
from airflow_provider_mesh.core.common.digests import short_hash
from airflow_provider_mesh.core.common.time.spans import ALWAYS, intersect

# Longer than a monthly model waits for its next try. What stays silent beyond it was deleted or renamed.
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


class Incident(Struct, kw_only=True):
    failure: Failure
    since: datetime
    seen: datetime
    ends_with: str | None = None
    """The event that ends it, for a failure whose subject no run lists as passed."""
    sent_at: dict[str, datetime] = field(default_factory=dict, name="told")
    """When it last went out, by channel and event."""

    def was_sent_to(self, channel: str) -> bool:
        return any(key.startswith(f"{channel}.") for key in self.sent_at)


def normalize(text: str) -> str:
    """What stays the same about a failure from one tick to the next.

    >>> normalize("1 row in mesh__shop.orders__9f3ab1c2 on 2024-01-05T10:00:00+00:00")
    '# row in mesh__shop.orders__# on #'
    """
    timeless = re.sub(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?:Z|[+-][\d:]+)?)?", "#", one_line(text))
    return _PLURAL.sub(r"# \1", _VARYING.sub("#", timeless)).replace("# to #", "#")


class Incidents:
    def __init__(self, records: AlertRecords) -> None:
        self._records = records
        self._touched: dict[str, Incident] = {}
        self._over: set[str] = set()

    def note(self, failure: Failure, at: datetime, ends_with: str | None) -> None:
        key = self._key(failure)
        incident = self._touched.get(key) or self._records.get(key, Incident)
        # The earlier one may have ended where this store did not hear of it, or within this very run.
        if incident is None or failure.follows_the_end_of(incident.failure):
            brief = replace(failure, cause=clip(failure.cause, 500), traceback="", sample=(), next_step="", sql="")
            incident = Incident(failure=brief, since=at, seen=at, ends_with=ends_with)
        elif at - incident.seen > timedelta(days=1):
            incident.seen = at
        if failure.span and not (incident.failure.span and intersect([incident.failure.span], [failure.span])):
            incident.failure = replace(incident.failure, span=failure.span, owed=failure.owed)
        self._touched[key] = incident

    def of(self, failure: Failure) -> Incident:
        return self._touched[self._key(failure)]

    def open(self) -> dict[str, Incident]:
        stored = {key: self._records.get(key, Incident) for key in self._records.under("open")} | self._touched
        return {key: incident for key, incident in stored.items() if incident and key not in self._over}

    def close(self, event: Event, failing: Sequence[Failure]) -> list[Incident]:
        """Ends the incidents that `event` shows to be over, and returns them."""
        if not (event.passed or event.passed_audits or event.open.accepted or event.kind.endswith("_end")):
            return []
        passed: set[tuple[str, str | None]] = {*((name, None) for name in event.passed), *event.passed_audits}
        still = {(failure.subject, failure.audit) for failure in failing} | set(event.open.audits)
        ended = []
        for key, incident in self.open().items():
            what = incident.failure.subject, incident.failure.audit
            span = incident.failure.span
            undone = event.open.missing.get(incident.failure.subject, ())
            is_owed = intersect([span], undone) if span else ALWAYS in undone
            goes_on = what in still or (
                incident.failure.is_of_change and incident.failure.subject in event.open.changes
            )
            if not goes_on and _was_accepted(incident.failure, event):
                self._over.add(key)
            elif not goes_on and not is_owed and (what in passed or incident.ends_with == event.kind):
                ended.append(incident)
                self._over.add(key)
            elif event.at - incident.seen > FORGOTTEN_AFTER:
                self._over.add(key)
        return ended

    def save(self) -> None:
        for key, incident in self._touched.items():
            self._records.set(key, incident)
        for key in self._over:
            self._records.delete(key)

    def _key(self, failure: Failure) -> str:
        """A change that is stopped as the published version is, is no news. The other way round, it is."""
        published = _key(failure, failure.subject)
        is_own = failure.is_of_change and failure.blocking and not self._records.get(published, Incident)
        return _key(failure, f"a change to {failure.subject}") if is_own else published


def _was_accepted(failure: Failure, event: Event) -> bool:
    return any(
        (model, audit) == (failure.subject, failure.audit) and span.overlaps(failure.span or ALWAYS)
        for model, audit, span in event.open.accepted
    )


def _key(failure: Failure, subject: str) -> str:
    # The SQL tells apart two uses of one audit.
    sql = normalize(failure.sql) if failure.audit else ""
    return f"open.{short_hash(subject, failure.audit, failure.blocking, normalize(failure.cause), sql)}"
