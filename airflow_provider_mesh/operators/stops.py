"""Lets a timeout or a SIGTERM end a task only where the task can still say why it ended.

Both arrive as signals, at any line. All work on the warehouse is in an `allowed` block, and what lies between such
blocks is short. Inside one, a stop still waits for a request to Airflow's supervisor: an exception would leave the
answer unread, and each later request would get the answer to the one before it.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from types import FrameType

from airflow_provider_mesh.compat import AirflowTaskTimeout, open_request

# Ending a run may wait for the warehouse twice. By default Airflow's supervisor ends a task 60 s after its timeout.
_OVERTIME = timedelta(seconds=20)


class Terminated(BaseException):
    """The task got SIGTERM. That is no model's failure. Unlike Airflow's own exception, it leaves the retries."""


class Stops:
    """The requests to stop one try of a task. Each waits until stops are allowed, and is dropped if they never are."""

    def __init__(self) -> None:
        self._are_allowed = False
        self._waiting: BaseException | None = None

    @contextmanager
    def taking_timeout(self, timeout: timedelta | None) -> Iterator[None]:
        """Handles the alarm that Airflow has set for the `execution_timeout`, and sets another for the cleanup."""
        if not timeout or threading.current_thread() is not threading.main_thread():
            yield
            return

        def ring(_number: int, _frame: FrameType | None) -> None:
            signal.setitimer(signal.ITIMER_REAL, _OVERTIME.total_seconds())
            self.ask(AirflowTaskTimeout(f"The task has passed its execution_timeout of {timeout}."))

        earlier = signal.signal(signal.SIGALRM, ring)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)

    def ask(self, stop: BaseException) -> None:
        """Raises `stop` as soon as that is safe. This is for a signal's handler to call."""
        self._waiting = stop
        if not self._are_allowed:
            return
        if not (request := open_request()):
            raise stop
        _raise_on_return(request, stop)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Lets a stop end the block: also one that came before it, or that was swallowed or replaced in it."""
        try:
            self.allow()
            yield
            self._raise_waiting()
        except Exception:
            self._raise_waiting()
            raise
        finally:
            self.reset()

    def allow(self) -> None:
        """Raises the stop that is waiting, and later ones as they come."""
        self._are_allowed = True
        self._raise_waiting()

    def reset(self) -> None:
        """Makes later stops wait, and forgets one that has been raised."""
        if self._are_allowed:
            self._are_allowed, self._waiting = False, None

    def _raise_waiting(self) -> None:
        if self._waiting:
            raise self._waiting


def _raise_on_return(frame: FrameType, error: BaseException) -> None:
    def watch(current: FrameType, event: str, _value: object) -> None:
        if current is frame and event == "return":
            # Python removes a profile function that raises.
            raise error

    sys.setprofile(watch)
