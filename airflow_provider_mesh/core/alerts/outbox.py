"""Alerts that a channel did not take, kept until it does."""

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


class Waiting(Struct):
    """A stored alert, and the time before which its channel asked not to be tried again."""

    alert: Alert
    not_before: float = 0


class Outbox:
    """Sends alerts, and stores those that fail for a later try.

    Their keys are `waiting.CHANNEL.NANOSECONDS.EVENT.ID`, so that they are sorted and expired without being read.
    """

    def __init__(self, records: AlertRecords, connections: ConnectionLookup | None, timeout: float) -> None:
        self._records = records
        self._connections = connections
        self._timeout = timeout

    def send(self, deliveries: Sequence[Delivery], channels: Mapping[str, Channel]) -> None:
        """Sends what waits for any of `channels`, then `deliveries`, and keeps what did not arrive."""
        for key in self._records.under("waiting"):
            if _age(key.split(".")[2]) > KEPT_SECONDS:
                self._drop(key, "it has waited for a week")
        claim = self._claim() if any(self._records.under(f"waiting.{key}") for key in channels) else None
        backlog, paused = self._backlog(channels) if claim else ({}, set())
        for delivery in deliveries:
            delivery.error = Unavailable("it asked for a pause")
        going = [delivery for delivery in (*backlog.values(), *deliveries) if delivery.channel.key not in paused]
        deliver(going, self._connections, self._timeout)
        for key, delivery in backlog.items():
            self._settle(delivery, key)
        for delivery in deliveries:
            self._settle(delivery)
        if claim:
            self._records.delete(claim)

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

    def _backlog(self, channels: Mapping[str, Channel]) -> tuple[dict[str, Delivery], set[str]]:
        """Returns the waiting alerts by key, and the channels that asked for a pause."""
        backlog: dict[str, Delivery] = {}
        paused: set[str] = set()
        for name, channel in channels.items():
            for key in self._records.under(f"waiting.{name}"):
                if waiting := self._records.get(key, Waiting):
                    backlog[key] = Delivery(channel, waiting.alert, Unavailable("it asked for a pause"))
                    if waiting.not_before > time.time():
                        paused.add(name)
        return backlog, paused

    def _settle(self, delivery: Delivery, key: str | None = None) -> None:
        """Logs how a delivery went, and stores it if it failed. `key` is given for one that was already waiting."""
        kind, label = delivery.alert.event.kind, delivery.channel.label
        if delivery.is_delivered:
            if delivery.error:
                log.warning("Sent %s to %s: %s", kind, label, delivery.problem)
            else:
                log.info("Sent %s to %s.", kind, label)
            if key:
                self._records.delete(key)
            return
        pause = delivery.error.retry_after if isinstance(delivery.error, Unavailable) else 0
        if pause or not key:
            new_key = f"waiting.{delivery.channel.key}.{time.time_ns()}.{kind}.{delivery.alert.id}"
            self._records.set(key or new_key, Waiting(delivery.alert, time.time() + pause if pause else 0))
        fate = "It could not be kept." if self._records.is_broken else "It is kept, and will be tried again."
        log.warning("Could not send %s to %s: %s. %s", kind, label, str(delivery.problem).rstrip("."), fate)
        if not key:
            self._make_room(delivery.channel)

    def _make_room(self, channel: Channel) -> None:
        keys = self._records.under(f"waiting.{channel.key}")
        good_news_first = sorted(keys, key=lambda key: key.split(".")[3] in FAILURE_KINDS)
        for key in good_news_first[:-MOST_WAITING]:
            self._drop(key, f"{MOST_WAITING} others wait for {channel.label}")

    def _drop(self, key: str, why: str) -> None:
        log.warning("Gave up on a %s alert: %s.", key.split(".")[3], why)
        self._records.delete(key)


def _age(nanoseconds: str) -> float:
    return time.time() - int(nanoseconds) / 1e9
