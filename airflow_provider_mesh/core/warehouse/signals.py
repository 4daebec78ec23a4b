"""Python runs a signal's handler only between its own steps, so a timeout would wait for a query in this process."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = {signal.SIGALRM, signal.SIGINT, signal.SIGTERM}


@contextmanager
def interrupting(interrupt: Callable[[], None]) -> Iterator[None]:
    """Calls `interrupt`, from another thread, as soon as a signal asks the process to stop."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listener, bell = socket.socketpair()
    bell.setblocking(False)

    def watch() -> None:
        while received := listener.recv(64):
            if _STOPS.intersection(received):
                interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    previous = signal.set_wakeup_fd(bell.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        # A forked child may hold the socket too, so closing it would not end the wait.
        bell.shutdown(socket.SHUT_WR)
        watcher.join()
        bell.close()
        listener.close()
