"""Takes events from tasks and from the command line, and decides which channel is notified of what."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta
from itertools import groupby

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.channels.base import Channel, ConnectionLookup
from airflow_provider_mesh.core.alerts.delivery import Delivery, deliver
from airflow_provider_mesh.core.alerts.digest import Digest
from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, KINDS, Alert, Event, Failure, OpenFailures
from airflow_provider_mesh.core.alerts.incidents import Incident, Incidents, distinct_failures
from airflow_provider_mesh.core.alerts.outbox import Outbox
from airflow_provider_mesh.core.alerts.samples import sample_event
from airflow_provider_mesh.core.alerts.settings import AlertSettings, Target
from airflow_provider_mesh.core.alerts.store import AlertRecords, AlertStore
from airflow_provider_mesh.core.alerts.text import clean_event
from airflow_provider_mesh.core.common.digests import short_hash
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.log import log

# A failed audit or migration leaves the run going, so it does not say how the run ended.
_RUN_FAILURES = ("run_failure", "apply_failure")
_MARK_KEPT = timedelta(hours=6)
_CALLBACK_DELAY = timedelta(minutes=5)
# The values of a failed run's mark: the DAG's callback is still to come, has come, or the run was restarted first.
_AWAITED, _CAME, _OVERTAKEN = "awaited", "came", "overtaken"


@dataclass(frozen=True)
class Route:
    """A channel that gets an event, with those of the event's failures that concern it."""

    channel: Channel
    failures: tuple[Failure, ...]
    takes_failures: bool
    lists_events: bool


@dataclass(frozen=True)
class DeliveryResult:
    """How a test alert to one target went."""

    target: str
    error: str | None


class Router:
    """Sends events to the targets that subscribe to them, with reminders and recoveries but no repeats.

    `personal` is for a developer's commands: outside prod, they notify the targets of the config's `username`.
    `time_limit` is the most seconds that one call may spend on sending, if that is less than three timeouts.
    """

    def __init__(
        self,
        settings: AlertSettings,
        store: AlertStore,
        *,
        connections: ConnectionLookup | None = None,
        personal: bool = False,
        time_limit: float = math.inf,
    ) -> None:
        self.settings = settings
        self.store = store
        self.connections = connections
        self.personal = personal
        self._seconds = min(3 * settings.timeout, time_limit)

    def send(self, *events: Event) -> None:
        """Sends the events, and never raises. What is not delivered is logged, and tried again by the next call."""
        self._send(events, as_fallback=False)

    def send_unless_reported(self, event: Event) -> None:
        """Sends the event of a DAG's failure callback, unless the run's failure was already reported."""
        self._send([event], as_fallback=True)

    def test(self, kind: str, project: str) -> list[DeliveryResult]:
        """Sends a sample to every target, whatever it subscribes to, and remembers nothing."""
        if kind not in KINDS:
            raise MeshError(f"unknown event '{kind}'. {did_you_mean(kind, KINDS)}")
        event = sample_event(kind, project)
        deliveries = [Delivery(channel, _alert(event, event.failures)) for channel in self.settings.channels.values()]
        deliver(deliveries, self.connections, self.settings.timeout, self._seconds)
        return [DeliveryResult(delivery.channel.label, delivery.problem) for delivery in deliveries]

    def _send(self, events: Sequence[Event], *, as_fallback: bool) -> None:
        if self.settings.is_empty:
            return
        for scope, group in groupby(events, lambda event: short_hash(event.project, event.environment)):
            try:
                records = AlertRecords(self.store, scope)
                self._send_within(records, [self._prepare(event) for event in group], as_fallback)
            except Exception as error:
                log.error("Could not send alerts: %r", error)

    def _prepare(self, event: Event) -> Event:
        return clean_event(replace(event, at=event.at.astimezone(UTC)), include_rows=self.settings.include_rows)

    def _send_within(self, records: AlertRecords, events: list[Event], as_fallback: bool) -> None:
        outbox = Outbox(records, self.connections, self.settings.timeout, self._seconds)
        if as_fallback and records.under(f"verdict.{short_hash(events[0].run_id)}"):
            _note_callback(records, events[0])
        else:
            self._decide(records, events, outbox, as_fallback)
        outbox.send(self.settings.channels)

    def _decide(self, records: AlertRecords, events: list[Event], outbox: Outbox, as_fallback: bool) -> None:
        """Puts into the outbox what the events call for, and records that it has."""
        incidents = Incidents(records)
        deliveries: list[Delivery] = []
        for event in events:
            if event.kind in FAILURE_KINDS and not any(failure.is_mistake for failure in event.failures):
                deliveries += self._failures(event, incidents, as_fallback)
            elif event.kind not in FAILURE_KINDS:
                deliveries += self._notices(event)
        deliveries += self._endings(events, incidents)
        digest = Digest(records, self.settings.digest_hour)
        deliveries += self._digest(events, digest, incidents)
        # First, so that a sender killed on the way has not recorded as sent what is saved nowhere.
        outbox.add(deliveries)
        for event in events:
            _mark_run(records, event)
        incidents.save()
        digest.save()

    def _notices(self, event: Event) -> list[Delivery]:
        routes = _routes(self.settings, event, self.personal)
        return [Delivery(route.channel, _alert(event, route.failures)) for route in routes]

    def _failures(self, event: Event, incidents: Incidents, as_fallback: bool) -> list[Delivery]:
        """Returns the deliveries for a failure event: to each channel for which it is new, or a reminder is due."""
        step = event.kind.removesuffix("_failure")
        ends_with = f"{step}_end" if as_fallback or not event.failures else None
        if not event.failures:
            event = replace(event, summary="", failures=(Failure(subject=step, cause=event.summary or "It failed."),))
        for failure in event.failures:
            incidents.note(failure, event.at, ends_with)
        deliveries = []
        for route in _routes(self.settings, event, self.personal):
            listener = f"{route.channel.key}.{event.kind if route.lists_events else 'any'}"
            ongoing = [incidents.of(failure) for failure in route.failures]
            is_new = any(listener not in incident.sent_at for incident in ongoing)
            every = self.settings.remind_every
            if is_new or (every and any(event.at - incident.sent_at[listener] >= every for incident in ongoing)):
                alert = _alert(event, route.failures)
                since = None if is_new else min(incident.since for incident in ongoing)
                deliveries.append(Delivery(route.channel, replace(alert, failing_since=since)))
                for incident in ongoing:
                    incident.sent_at[listener] = event.at
            else:
                log.info("Did not repeat %s to %s, which already knows.", event.kind, route.channel.label)
        return deliveries

    def _endings(self, events: list[Event], incidents: Incidents) -> list[Delivery]:
        """Returns the deliveries for the failures that have recovered, and for those that were accepted."""
        failing = [failure for event in events for failure in event.failures]
        ended = [incident for event in events for incident in incidents.close(event, failing)]
        deliveries = []
        for kind in sorted({incident.end for incident in ended}):
            alike = [incident for incident in ended if incident.end == kind]
            event = replace(events[-1], kind=kind, summary="", failures=tuple(incident.failure for incident in alike))
            for route in _routes(self.settings, event, self.personal):
                if failures := _recoveries_for(route, alike):
                    deliveries.append(Delivery(route.channel, _alert(event, failures)))
        return deliveries

    def _digest(self, events: list[Event], digest: Digest, incidents: Incidents) -> list[Delivery]:
        deliveries = []
        for event in events:
            empty_digest = replace(event, kind="digest", failures=())
            if event.kind in ("run_end", "run_failure") and _routes(self.settings, empty_digest, self.personal):
                summary = digest.count_run(event, incidents)
                deliveries += self._notices(summary) if summary else []
        return deliveries


def _routes(settings: AlertSettings, event: Event, personal: bool) -> list[Route]:
    """Returns one route for each channel that gets the event, however many targets name it."""
    environment = event.environment.lower()
    developer = settings.username if personal and environment != PROD else None
    by_channel: dict[str, list[Target]] = {}
    for target in settings.targets:
        listens = target.user == developer or (environment == PROD and event.failures)
        if listens and event.kind in target.notify_on and environment in (target.environments or [environment]):
            by_channel.setdefault(target.channel.key, []).append(target)

    found = []
    for targets in by_channel.values():
        failures = tuple(
            failure for failure in event.failures if any(_concerns(target, failure, developer) for target in targets)
        )
        gets_every_digest = event.kind == "digest" and any(target.user == developer for target in targets)
        if failures or not event.failures or gets_every_digest:
            takes_failures = any(target.notify_on & FAILURE_KINDS for target in targets)
            lists_events = any(target.lists_events for target in targets)
            found.append(Route(targets[0].channel, failures, takes_failures, lists_events))
    return found


def _concerns(target: Target, failure: Failure, developer: str | None) -> bool:
    tagged = not target.tags or not target.tags.isdisjoint(tag.lower() for tag in failure.tags)
    return tagged and (target.user == developer or target.user == failure.owner)


def _alert(event: Event, failures: tuple[Failure, ...]) -> Alert:
    name = short_hash(event.project, event.environment, event.run_id, event.kind, event.at.isoformat(), failures)
    return Alert(id=name, event=replace(event, failures=failures, passed=(), passed_audits=(), open=OpenFailures()))


def _recoveries_for(route: Route, ended: list[Incident]) -> tuple[Failure, ...]:
    """Returns the ended failures to announce. A channel that takes failures gets only those that it was sent."""
    known = [incident for incident in ended if incident.was_sent_to(route.channel.key) or not route.takes_failures]
    return distinct_failures(incident for incident in known if incident.failure in route.failures)


def _mark_run(records: AlertRecords, event: Event) -> None:
    """Marks a run whose failure was reported, under the key `verdict.RUN.SECONDS`, and drops old marks.

    The mark silences the DAG's failure callback. A run that is cleared and starts again loses its mark, but only once
    that callback has come, as it would otherwise look like a new failure.
    """
    run, now = short_hash(event.run_id), int(event.at.timestamp())
    is_red = event.kind in _RUN_FAILURES or event.stays_red
    if is_red and not records.under(f"verdict.{run}"):
        records.set(f"verdict.{run}.{now}", _AWAITED)
    if event.kind in ("run_start", "run_end", *_RUN_FAILURES):
        for key in records.under("verdict"):
            _, marked_run, at = key.split(".")
            age = timedelta(seconds=now - int(at))
            if marked_run != run:
                if age > _MARK_KEPT:
                    records.delete(key)
            elif not is_red:
                if age < _CALLBACK_DELAY and records.get(key, str) != _CAME:
                    records.set(key, _OVERTAKEN)
                else:
                    records.delete(key)
            elif records.get(key, str) == _OVERTAKEN:
                records.set(key, _AWAITED)


def _note_callback(records: AlertRecords, event: Event) -> None:
    """Records on the run's mark that the DAG's failure callback has come."""
    for key in records.under(f"verdict.{short_hash(event.run_id)}"):
        if records.get(key, str) == _OVERTAKEN:
            records.delete(key)
        else:
            records.set(key, _CAME)
