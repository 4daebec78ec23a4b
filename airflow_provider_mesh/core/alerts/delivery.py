"""Sends alerts to their channels in parallel, with retries and a deadline."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_mesh.core.alerts.channels.base import (
    Channel,
    ConnectionLookup,
    DeliveryError,
    PartlyDelivered,
    SettingError,
    Unavailable,
)
from airflow_provider_mesh.core.alerts.events import Alert
from airflow_provider_mesh.core.alerts.text import clean, one_line

ATTEMPTS = 3


@dataclass
class Delivery:
    """An alert on its way to a channel."""

    channel: Channel
    alert: Alert
    error: Exception | None = None

    @property
    def is_delivered(self) -> bool:
        """Tells whether at least one recipient has the alert."""
        return self.error is None or isinstance(self.error, PartlyDelivered)

    @property
    def problem(self) -> str | None:
        """Returns the error as one masked line, or None if there was none."""
        if self.error is None:
            return None
        kind = "" if isinstance(self.error, DeliveryError | SettingError) else f"{type(self.error).__name__}: "
        return one_line(clean(f"{kind}{self.error}", 1000))


def deliver(deliveries: Sequence[Delivery], connections: ConnectionLookup | None, timeout: float) -> None:
    """Sends the deliveries, in order for each channel, and sets their `error`. It waits three timeouts at most."""
    queues: dict[str, list[Delivery]] = {}
    for delivery in deliveries:
        delivery.error = Unavailable(f"no answer within {3 * timeout:g} s")
        queues.setdefault(delivery.channel.key, []).append(delivery)
    start, threads = time.monotonic(), []
    for queue in queues.values():
        try:
            # Not in the thread, as a task has only one socket on which to ask Airflow for a connection.
            channel = queue[0].channel.connect(connections)
        except Exception as error:
            _fail(queue, error)
            continue
        # A daemon, unlike a pool's worker, cannot keep the process alive by hanging.
        thread = threading.Thread(target=_send_queue, args=(channel, queue, timeout, start + 2 * timeout), daemon=True)
        thread.start()
        threads.append(thread)
    for thread in threads:
        thread.join(max(start + 3 * timeout - time.monotonic(), 0))


def _send_queue(channel: Channel, queue: list[Delivery], timeout: float, last_start: float) -> None:
    import tenacity  # Slow to import, and needed only to send.

    def pause(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return max(error.retry_after if isinstance(error, Unavailable) else 0, state.attempt_number * timeout / 20)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unavailable),
        wait=pause,
        stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(timeout),
        reraise=True,
    )
    for index, delivery in enumerate(queue):
        if index and time.monotonic() > last_start:
            return
        try:
            retrying(channel.send, delivery.alert, timeout)
            delivery.error = None
        except Unavailable as error:
            _fail(queue[index:], error)
            return
        except Exception as error:
            delivery.error = error


def _fail(deliveries: Sequence[Delivery], error: Exception) -> None:
    for delivery in deliveries:
        delivery.error = error
