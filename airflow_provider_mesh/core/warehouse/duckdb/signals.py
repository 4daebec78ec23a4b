"""Interrupts a query on a signal. Python runs handlers only between its own steps, so a timeout would wait."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, LifoQueue

_STOPS = {signal.SIGALRM, signal.SIGINT, signal.SIGTERM}


class Interrupter:
    """Calls `interrupt`, from another thread, as soon as a signal asks the process to stop."""

    def __init__(self, interrupt: Callable[[], None]) -> None:
        self.lock = threading.RLock()
        """No signal interrupts a query while this is held."""
        self._interrupt = interrupt
        self._listener: socket.socket | None = None
        self._stops: LifoQueue[int] = LifoQueue()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watches for signals inside the block, if this is the main thread."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._listener, bell = socket.socketpair()
        bell.setblocking(False)
        watcher = threading.Thread(target=self._watch, args=[self._listener], daemon=True)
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
            self._listener.close()
            self._listener = None

    def forget_signals(self) -> None:
        """Spares the next query, which may be the cleanup after a signal that Python has handled already."""
        if threading.current_thread() is threading.main_thread():
            with self.lock:
                self._take_signals()

    def repeat_signal(self) -> None:
        """Raises again the signal that has interrupted a query."""
        if self._listener:
            with suppress(Empty):
                signal.raise_signal(self._stops.get(timeout=5))

    def _watch(self, listener: socket.socket) -> None:
        while listener.recv(1, socket.MSG_PEEK):
            with self.lock:
                for number in self._take_signals():
                    self._stops.put(number)
                    self._interrupt()

    def _take_signals(self) -> set[int]:
        if self._listener:
            with suppress(BlockingIOError):
                return set(self._listener.recv(64, socket.MSG_DONTWAIT)) & _STOPS
        return set()
