"""Interrupts a query on a signal. Python runs handlers only between its own steps, so a timeout would wait."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, LifoQueue

_STOPS = {signal.SIGALRM, signal.SIGINT, signal.SIGTERM}


@contextmanager
def interrupting(interrupt: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Calls `interrupt`, from another thread, as soon as a signal asks the process to stop.

    Gives a function that raises that signal again.
    """
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    listener, bell = socket.socketpair()
    bell.setblocking(False)

    stops: LifoQueue[int] = LifoQueue()

    def watch() -> None:
        while received := listener.recv(64):
            for number in _STOPS.intersection(received):
                stops.put(number)
                interrupt()

    def repeat() -> None:
        with suppress(Empty):
            signal.raise_signal(stops.get(timeout=5))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    previous = signal.set_wakeup_fd(bell.fileno())
    try:
        yield repeat
    finally:
        signal.set_wakeup_fd(previous)
        # A forked child may hold the socket too, so closing it would not end the wait.
        bell.shutdown(socket.SHUT_WR)
        watcher.join()
        bell.close()
        listener.close()
