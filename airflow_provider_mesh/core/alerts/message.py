"""The words of an alert. Every channel lays out this one message in its own way."""

from dataclasses import dataclass
from datetime import UTC, datetime

from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, Alert, Event, Failure
from airflow_provider_mesh.core.alerts.text import LONGEST, clip, one_line

MOST_PARTS = 20

_VERBS = {"start": "started", "end": "finished", "failure": "failed"}


@dataclass(frozen=True)
class Part:
    """The section of a message that describes one failure."""

    heading: str
    cause: str
    facts: dict[str, str]
    details: dict[str, str]
    log_url: str | None


@dataclass(frozen=True)
class Message:
    """An alert in words, before a channel lays it out."""

    title: str
    is_bad: bool
    lead: str
    parts: tuple[Part, ...]
    footer: str
    url: str | None

    def rest(self, shown: int) -> str:
        """Returns the line that names the failures after the first `shown`, or "" if there are none."""
        left = [part.heading for part in self.parts[shown:]]
        return f"And {len(left)} more: {_listed(left, 50)}" if left else ""

    def text(self, limit: int = 10 * LONGEST, *, titled: bool = True) -> str:
        """Returns plain text of at most `limit` bytes. Details shrink first, then causes, then the list of failures."""
        steps = [(MOST_PARTS, LONGEST, room) for room in (LONGEST, 4000, 1000, 300)]
        steps += [(MOST_PARTS, 1000, 300), (MOST_PARTS, 300, 0), (5, 300, 0), (1, 300, 0), (1, 120, 0)]
        for step in steps:
            text = self._text(*step, titled=titled)
            if len(text.encode()) <= limit:
                break
        return text.encode()[:limit].decode(errors="ignore")

    def _text(self, shown: int, cause_room: int, detail_room: int, *, titled: bool) -> str:
        paragraphs = [self.title if titled else "", clip(self.lead, cause_room)]
        for part in self.parts[:shown]:
            lines = [part.heading, clip(part.cause, cause_room), f"Log: {part.log_url}" if part.log_url else ""]
            lines += [f"{label}: {clip(value, cause_room)}" for label, value in part.facts.items()]
            paragraphs.append("\n".join(filter(None, lines)))
            paragraphs += [
                f"{label}:\n{clip(body, detail_room)}" for label, body in part.details.items() if detail_room
            ]
        paragraphs += [self.rest(shown), f"{self.footer}\n{self.url or ''}".strip()]
        return "\n\n".join(filter(None, paragraphs))


def compose(alert: Alert) -> Message:
    """Returns the message for an alert."""
    event = alert.event
    reminder = f"Still failing since {format_time(alert.failing_since)}." if alert.failing_since else ""
    title = f"[{event.project} {event.environment}] {'Reminder: ' if reminder else ''}{_headline(event)}"
    return Message(
        title=clip(one_line(title), 150),
        is_bad=event.kind in FAILURE_KINDS,
        lead=f"{reminder} {event.summary}".strip(),
        parts=tuple(_part(failure, is_over=event.kind in ("recovered", "accepted")) for failure in event.failures),
        footer=f"Run {event.run_id}, {format_time(event.at)}",
        url=event.url,
    )


def format_time(at: datetime) -> str:
    """Returns a time as alerts show it: in UTC, to the minute."""
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _headline(event: Event) -> str:
    if event.kind == "digest":
        return "Daily digest"
    step, _, outcome = event.kind.partition("_")
    words = f"{step.capitalize()} {_VERBS.get(outcome, '')}".strip()
    if event.kind == "accepted" and event.failures:
        # Accepted or withdrawn.
        words = event.failures[0].resolution.partition(" ")[0]
    names = [_name(failure) if step in ("audit", "accepted") else failure.subject for failure in event.failures]
    return f"{words}: {_listed(list(dict.fromkeys(names)), 2)}" if names else words


def _name(failure: Failure) -> str:
    return f"{failure.audit} on {failure.subject}" if failure.audit else failure.subject


def _listed(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _part(failure: Failure, *, is_over: bool) -> Part:
    heading = one_line(f"Audit {_name(failure)}" if failure.audit else failure.subject)
    if failure.resolution:
        return Part(heading, f"{failure.resolution}\nIt was: {failure.cause}", {}, {}, None)
    if is_over:
        return Part(f"{heading} passes again", f"It was: {failure.cause}", {}, {}, None)
    facts = {
        "Interval": failure.interval,
        "Failing rows": "" if failure.rows is None else f"{failure.rows:,}",
        "Blocked": _listed(list(failure.blocked), 30),
        "Owner": failure.owner,
        "Next step": failure.next_step,
    }
    rows = (
        ", ".join(f"{name}={'NULL' if value is None else value}" for name, value in row.items())
        for row in failure.sample
    )
    details = {"SQL": failure.sql, "Rows": "\n".join(rows), "Traceback": failure.traceback}
    return Part(
        heading if failure.blocking else f"{heading} (non-blocking)",
        failure.cause,
        {label: value for label, value in facts.items() if value},
        {label: value.strip("\n") for label, value in details.items() if value},
        failure.log_url,
    )
