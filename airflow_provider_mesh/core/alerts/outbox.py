"""Saves each alert before it is sent, and keeps it until its channel has taken it."""

import time
import uuid
from collections.abc import Mapping, Sequence

from msgspec import Struct

from airflow_provider_mesh.core.alerts.channels.base import Channel, ConnectionLookup, Unavailable
from airflow_provider_mesh.core.alerts.delivery import Delivery, deliver
from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, Alert
from airflow_provider_mesh.core.alerts.store import AlertRecords
from airflow_provider_mesh.core.common.log import log

KEPT_SECONDS = 7 * 24 * 3600
MOST_WAITING = 20
CLAIM_SECONDS = 300
_SECONDS_TO_SAVE = 15


class Waiting(Struct, omit_defaults=True):
    """A stored alert, the time before which its channel asked not to be tried, and who lacks it if not all do."""

    alert: Alert
    not_before: float = 0
    recipients: tuple[str, ...] = ()


class Outbox:
    """Sends alerts so that a sender that is killed loses none. It serves one call of the router.

    New alerts are saved together under `sending.NANOSECONDS.ID`, and are their sender's until that time. One that did
    not arrive, or whose sender died, moves to `waiting.CHANNEL.NANOSECONDS.EVENT`, so that it is sorted and expired
    without being read.
    """

    def __init__(
        self, records: AlertRecords, connections: ConnectionLookup | None, timeout: float, seconds: float
    ) -> None:
        self._records = records
        self._connections = connections
        self._timeout = timeout
        self._seconds = seconds
        self._started = time.monotonic()
        self._sending_key = ""
        self._new: dict[str, Delivery] = {}
        self._backlog: dict[str, Delivery] = {}

    def add(self, deliveries: Sequence[Delivery]) -> None:
        """Saves new alerts, with one write."""
        now = time.time_ns()
        self._sending_key = f"sending.{now + int((self._seconds + _SECONDS_TO_SAVE) * 1e9)}.{uuid.uuid4().hex[:8]}"
        for index, delivery in enumerate(deliveries):
            delivery.error = Unavailable("it asked for a pause")
            self._new[f"waiting.{delivery.channel.key}.{now + index}.{delivery.alert.event.kind}"] = delivery
        self._save_progress()

    def send(self, channels: Mapping[str, Channel]) -> None:
        """Sends what waits for any of `channels`, then what was added, and keeps what did not arrive."""
        for key in self._records.under("waiting"):
            if _age(key.split(".")[2]) > KEPT_SECONDS:
                self._drop(key, "it has waited for a week")
        has_backlog = self._abandoned() or any(self._records.under(f"waiting.{key}") for key in channels)
        claim = self._claim() if has_backlog else None
        paused = self._read_backlog(channels) if claim else set()
        deliveries = self._backlog | self._new
        # A slow store must not leave the targets no time.
        left = max(self._seconds - (time.monotonic() - self._started), self._seconds / 3)
        going = [delivery for delivery in deliveries.values() if delivery.channel.key not in paused]
        deliver(going, self._connections, self._timeout, left, self._save_progress)
        for key, delivery in deliveries.items():
            self._settle(key, delivery)
        self._records.delete(self._sending_key)
        for channel in channels.values():
            self._make_room(channel)
        if claim:
            self._records.delete(claim)

    def _save_progress(self) -> None:
        """Records what has arrived so far, so that it is not sent again if a slower channel outlives this process."""
        for key, delivery in self._backlog.items():
            if delivery.is_delivered:
                self._records.delete(key)
        if unsent := {key: _waiting(delivery) for key, delivery in self._new.items() if not delivery.is_delivered}:
            self._records.set(self._sending_key, unsent)
        else:
            self._records.delete(self._sending_key)

    def _abandoned(self) -> list[str]:
        """Returns the keys of the alerts whose sender has died."""
        return [key for key in self._records.under("sending") if key != self._sending_key and _is_past(key)]

    def _claim(self) -> str | None:
        """Locks the backlog and returns the lock's key, or None if another sender has it.

        The store has no compare-and-swap. Each sender writes its claim and then lists them, so one sees the other.
        """
        if self._claims():
            return None
        claim = f"claim.{time.time_ns()}.{uuid.uuid4().hex[:8]}"
        self._records.set(claim, True)
        self._records.refresh()
        if self._claims() == [claim]:
            return claim
        self._records.delete(claim)
        return None

    def _claims(self) -> list[str]:
        for key in self._records.under("claim"):
            if _age(key.split(".")[1]) > CLAIM_SECONDS:
                self._records.delete(key)
        return self._records.under("claim")

    def _read_backlog(self, channels: Mapping[str, Channel]) -> set[str]:
        """Reads the alerts that wait or were abandoned, and returns the channels that asked for a pause."""
        for abandoned in self._abandoned():
            for key, unsent in (self._records.get(abandoned, dict[str, Waiting]) or {}).items():
                if key not in self._records.under("waiting"):
                    self._records.set(key, unsent)
            self._records.delete(abandoned)
        paused = set()
        for name, channel in channels.items():
            for key in self._records.under(f"waiting.{name}"):
                if waiting := self._records.get(key, Waiting):
                    error = Unavailable("it asked for a pause")
                    self._backlog[key] = Delivery(channel, waiting.alert, error, waiting.recipients)
                    if waiting.not_before > time.time():
                        paused.add(name)
        return paused

    def _settle(self, key: str, delivery: Delivery) -> None:
        """Logs how a delivery went, and leaves it waiting if it failed."""
        kind, label = delivery.alert.event.kind, delivery.channel.label
        if delivery.is_delivered:
            if delivery.error:
                log.warning("Sent %s to %s: %s", kind, label, delivery.problem)
            else:
                log.info("Sent %s to %s.", kind, label)
            self._records.delete(key)
            return
        pause = delivery.error.retry_after if isinstance(delivery.error, Unavailable) else 0
        stored = self._records.get(key, Waiting)
        if pause or not stored or stored.recipients != delivery.recipients:
            self._records.set(key, _waiting(delivery, time.time() + pause if pause else 0))
        fate = "It could not be kept." if self._records.is_broken else "It is kept, and will be tried again."
        log.warning("Could not send %s to %s: %s. %s", kind, label, str(delivery.problem).rstrip("."), fate)

    def _make_room(self, channel: Channel) -> None:
        keys = self._records.under(f"waiting.{channel.key}")
        good_news_first = sorted(keys, key=lambda key: key.split(".")[3] in FAILURE_KINDS)
        for key in good_news_first[:-MOST_WAITING]:
            self._drop(key, f"{MOST_WAITING} others wait for {channel.label}")

    def _drop(self, key: str, why: str) -> None:
        log.warning("Gave up on a %s alert: %s.", key.split(".")[3], why)
        self._records.delete(key)


def _waiting(delivery: Delivery, not_before: float = 0) -> Waiting:
    return Waiting(delivery.alert, not_before, delivery.recipients)


def _is_past(sending_key: str) -> bool:
    return _age(sending_key.split(".")[1]) > 0


def _age(nanoseconds: str) -> float:
    return time.time() - int(nanoseconds) / 1e9
