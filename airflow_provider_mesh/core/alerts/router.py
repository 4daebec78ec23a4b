"""Takes events from both shells, and decides who is told what."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta
from itertools import groupby

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.channels.base import Connections
from airflow_provider_mesh.core.alerts.delivery import Parcel, deliver
from airflow_provider_mesh.core.alerts.digest import count_run
from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, KINDS, Alert, Event, Failure, OpenFailures
from airflow_provider_mesh.core.alerts.incidents import Incident, Incidents
from airflow_provider_mesh.core.alerts.outbox import Outbox
from airflow_provider_mesh.core.alerts.records import Records
from airflow_provider_mesh.core.alerts.routing import Route, routes
from airflow_provider_mesh.core.alerts.samples import sample_event
from airflow_provider_mesh.core.alerts.settings import AlertSettings
from airflow_provider_mesh.core.alerts.store import Memory
from airflow_provider_mesh.core.alerts.text import clean_event, short_hash
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.log import log

# A failed audit or migration leaves the run going, so it does not say how the run ended.
_VERDICTS = ("run_failure", "apply_failure")
_VERDICT_KEPT = timedelta(hours=6)
_CALLBACK_DELAY = timedelta(minutes=5)
_AWAITED, _CAME, _OVERTAKEN = "awaited", "came", "overtaken"


@dataclass(frozen=True)
class Delivery:
    target: str
    error: str | None


class Router:
    def __init__(
        self, settings: AlertSettings, memory: Memory, *, connections: Connections | None = None, personal: bool = False
    ) -> None:
        self.settings = settings
        self.memory = memory
        self.connections = connections
        self.personal = personal

    def send(self, *events: Event) -> None:
        """Never raises. What cannot be delivered is logged, kept, and tried again by the next call."""
        self._send(events, as_fallback=False)

    def send_unless_told(self, event: Event) -> None:
        """As `send`, unless the router was already told that this run, or its apply, failed."""
        self._send([event], as_fallback=True)

    def test(self, kind: str, project: str) -> list[Delivery]:
        """Sends a sample to every target, whatever it subscribes to, and remembers nothing."""
        if kind not in KINDS:
            raise MeshError(f"unknown event '{kind}'. {did_you_mean(kind, KINDS)}")
        event = sample_event(kind, project)
        channels = {target.channel.key: target.channel for target in self.settings.targets}
        parcels = [Parcel(channel, _alert(event, event.failures)) for channel in channels.values()]
        deliver(parcels, self.connections, self.settings.timeout)
        return [Delivery(parcel.channel.label, parcel.problem) for parcel in parcels]

    def _send(self, events: Sequence[Event], *, as_fallback: bool) -> None:
        if self.settings.is_empty:
            return
        for scope, group in groupby(events, lambda event: short_hash(event.project, event.environment)):
            try:
                self._send_within(Records(self.memory, scope), [self._prepare(event) for event in group], as_fallback)
            except Exception as error:
                log.error("Could not send alerts: %r", error)

    def _prepare(self, event: Event) -> Event:
        return clean_event(replace(event, at=event.at.astimezone(UTC)), include_rows=self.settings.include_rows)

    def _send_within(self, records: Records, events: list[Event], as_fallback: bool) -> None:
        if as_fallback and records.under(f"verdict.{short_hash(events[0].run_id)}"):
            _note_callback(records, events[0])
            return
        incidents = Incidents(records)
        parcels: list[Parcel] = []
        for event in events:
            _note_verdict(records, event)
            if event.kind in FAILURE_KINDS:
                parcels += self._failures(event, incidents, as_fallback)
            else:
                parcels += self._news(event)
        parcels += self._recoveries(events, incidents)
        parcels += self._digest(events, records, incidents)
        channels = {target.channel.key: target.channel for target in self.settings.targets}
        Outbox(records, self.connections, self.settings.timeout).send(parcels, channels)
        # Last, so that a sender killed on the way has not recorded as told what nobody got.
        incidents.save()

    def _routes(self, event: Event) -> list[Route]:
        return routes(self.settings, event, personal=self.personal)

    def _news(self, event: Event) -> list[Parcel]:
        return [Parcel(route.channel, _alert(event, route.failures)) for route in self._routes(event)]

    def _failures(self, event: Event, incidents: Incidents, as_fallback: bool) -> list[Parcel]:
        step = event.kind.removesuffix("_failure")
        ends_with = f"{step}_end" if as_fallback or not event.failures else None
        if not event.failures:
            event = replace(event, summary="", failures=(Failure(subject=step, cause=event.summary or "It failed."),))
        for failure in event.failures:
            incidents.note(failure, event.at, ends_with)
        parcels = []
        for route in self._routes(event):
            listener = f"{route.channel.key}.{event.kind if route.chose_events else 'any'}"
            ongoing = [incidents.of(failure) for failure in route.failures]
            is_new = any(listener not in incident.told for incident in ongoing)
            every = self.settings.remind_every
            if is_new or (every and any(event.at - incident.told[listener] >= every for incident in ongoing)):
                alert = _alert(event, route.failures)
                since = None if is_new else min(incident.since for incident in ongoing)
                parcels.append(Parcel(route.channel, replace(alert, failing_since=since)))
                for incident in ongoing:
                    incident.told[listener] = event.at
            else:
                log.info("Did not repeat %s to %s, which already knows.", event.kind, route.channel.label)
        return parcels

    def _recoveries(self, events: list[Event], incidents: Incidents) -> list[Parcel]:
        failing = [failure for event in events for failure in event.failures]
        ended = [incident for event in events for incident in incidents.close(event, failing)]
        if not ended:
            return []
        event = replace(events[-1], kind="recovered", summary="", failures=tuple(each.failure for each in ended))
        return [
            Parcel(route.channel, _alert(event, failures))
            for route in self._routes(event)
            if (failures := _known_to(route, ended))
        ]

    def _digest(self, events: list[Event], records: Records, incidents: Incidents) -> list[Parcel]:
        parcels = []
        for event in events:
            if event.kind in ("run_end", "run_failure") and self._routes(replace(event, kind="digest", failures=())):
                digest = count_run(records, incidents, event, self.settings.digest_hour)
                parcels += self._news(digest) if digest else []
        return parcels


def _alert(event: Event, failures: tuple[Failure, ...]) -> Alert:
    name = short_hash(event.project, event.environment, event.run_id, event.kind, event.at.isoformat(), failures)
    return Alert(id=name, event=replace(event, failures=failures, passed=(), passed_audits=(), open=OpenFailures()))


def _known_to(route: Route, ended: list[Incident]) -> tuple[Failure, ...]:
    """A channel that listens for failures is spared the end of one that it never heard of."""
    known = (each.failure for each in ended if each.was_told(route.channel.key) or not route.hears_failures)
    return tuple({(f.subject, f.audit): f for f in known if f in route.failures}.values())


def _note_verdict(records: Records, event: Event) -> None:
    """Marks a run as told, as `verdict.RUN.SECONDS`, with whether the DAG's callback may still come for it.

    A run that is cleared and goes again loses its mark, but not before that callback, which would look like news.
    """
    run, now = short_hash(event.run_id), int(event.at.timestamp())
    if event.kind in _VERDICTS and not records.under(f"verdict.{run}"):
        records.set(f"verdict.{run}.{now}", _AWAITED)
    if event.kind in ("run_start", "run_end", *_VERDICTS):
        for key in records.under("verdict"):
            _, marked_run, at = key.split(".")
            age = timedelta(seconds=now - int(at))
            if marked_run != run:
                if age > _VERDICT_KEPT:
                    records.delete(key)
            elif event.kind not in _VERDICTS:
                if age < _CALLBACK_DELAY and records.get(key, str) != _CAME:
                    records.set(key, _OVERTAKEN)
                else:
                    records.delete(key)
            elif records.get(key, str) == _OVERTAKEN:
                records.set(key, _AWAITED)


def _note_callback(records: Records, event: Event) -> None:
    for key in records.under(f"verdict.{short_hash(event.run_id)}"):
        if records.get(key, str) == _OVERTAKEN:
            records.delete(key)
        else:
            records.set(key, _CAME)
