"""Sends alerts to their channels in parallel, with retries and a deadline."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from airflow_provider_mesh.core.alerts.channels.base import (
    Channel,
    ConnectionLookup,
    Deferred,
    DeliveryError,
    PartlyDelivered,
    SettingError,
    Unavailable,
)
from airflow_provider_mesh.core.alerts.events import Alert
from airflow_provider_mesh.core.alerts.text import clean, one_line

ATTEMPTS = 3
_PROGRESS_SECONDS = 0.25


@dataclass
class Delivery:
    """An alert on its way to a channel. `recipients` names those who lack it, once the others have it."""

    channel: Channel
    alert: Alert
    error: Exception | None = None
    recipients: tuple[str, ...] = ()

    @property
    def is_delivered(self) -> bool:
        """Tells whether the alert has reached every recipient that it can reach."""
        return self.error is None or isinstance(self.error, PartlyDelivered)

    @property
    def problem(self) -> str | None:
        """Returns the error as one masked line, or None if there was none."""
        if self.error is None:
            return None
        kind = "" if isinstance(self.error, DeliveryError | SettingError) else f"{type(self.error).__name__}: "
        return one_line(clean(f"{kind}{self.error}", 1000))


def deliver(
    deliveries: Sequence[Delivery],
    connections: ConnectionLookup | None,
    timeout: float,
    seconds: float,
    on_progress: Callable[[], None] = lambda: None,
) -> None:
    """Sends the deliveries, in order for each channel, and sets their `error`.

    An attempt may take `timeout`, and all of them `seconds`. While a channel is still at work, `on_progress` is called
    a few times a second, in the caller's thread.
    """
    queues: dict[str, list[Delivery]] = {}
    for delivery in deliveries:
        delivery.error = Unavailable(f"no answer within {round(seconds, 2):g} s")
        queues.setdefault(delivery.channel.key, []).append(delivery)
    deadline, threads = time.monotonic() + seconds, []
    for queue in queues.values():
        try:
            # Not in the thread, as a task has only one socket on which to ask Airflow for a connection.
            channel = queue[0].channel.connect(connections)
        except Exception as error:
            _fail(queue, error)
            continue
        # However long Airflow took to answer, a target that is well gets its chance.
        deadline = max(deadline, time.monotonic() + seconds / 3)
        # An attempt that is cut off may have arrived, and would then be repeated. So none starts in the last third.
        arguments = (channel, queue, min(timeout, seconds), deadline - seconds / 3)
        # A daemon, unlike a pool's worker, cannot keep the process alive by hanging.
        thread = threading.Thread(target=_send_queue, args=arguments, daemon=True)
        thread.start()
        threads.append(thread)
    for thread in threads:
        while thread.is_alive() and (left := deadline - time.monotonic()) > 0:
            thread.join(min(left, _PROGRESS_SECONDS))
            if thread.is_alive():
                on_progress()


def _send_queue(channel: Channel, queue: list[Delivery], timeout: float, last_start: float) -> None:
    for index, delivery in enumerate(queue):
        if index and time.monotonic() > last_start:
            return
        try:
            patience = min(timeout, last_start - time.monotonic())
            _send(channel, delivery, timeout, patience, is_last=delivery is queue[-1])
            delivery.error = None
        except Deferred as error:
            delivery.error = error
        except Unavailable as error:
            _fail(queue[index:], error)
            return
        except Exception as error:
            delivery.error = error


def _send(channel: Channel, delivery: Delivery, timeout: float, patience: float, *, is_last: bool) -> None:
    """Sends one alert, and for `patience` seconds tries again what may work next time."""
    import tenacity  # Slow to import, and needed only to send.

    def attempt() -> None:
        try:
            channel.only_to(delivery.recipients).send(delivery.alert, timeout)
        except Deferred as error:
            delivery.recipients = error.recipients or delivery.recipients
            raise

    def is_worth_repeating(error: BaseException) -> bool:
        # One full mailbox must not use up the time of the alerts that the other recipients are waiting for.
        return is_last if isinstance(error, Deferred) else isinstance(error, Unavailable)

    def pause(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return max(error.retry_after if isinstance(error, Unavailable) else 0, state.attempt_number * timeout / 20)

    tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_worth_repeating),
        wait=pause,
        stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(patience),
        reraise=True,
    )(attempt)


def _fail(deliveries: Sequence[Delivery], error: Exception) -> None:
    for delivery in deliveries:
        delivery.error = error
