"""Decides whose turn it is to run a project's Python, which changes `sys.modules` for the whole process.

The engine's threads go one at a time. A thread that project code has started need not wait for that code, which may
well be waiting for it.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar
from weakref import WeakKeyDictionary

Activity = Literal["running", "importing", "waiting"]


class Importable(Protocol):
    """The part of `Code` that a turn needs."""

    def importable(self) -> AbstractContextManager[None]:
        """Serves the code's imports inside the block."""


C = TypeVar("C", bound=Importable)


class _Turn(NamedTuple, Generic[C]):
    code: C | None
    activity: Activity
    started_by: frozenset[C]


class Turns(Generic[C]):
    """What each thread is doing with project code. The code of the latest turn is the one that can be imported."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._turns: dict[threading.Thread, _Turn[C]] = {}
        self._started_by: WeakKeyDictionary[threading.Thread, frozenset[C]] = WeakKeyDictionary()
        self._installed: C | None = None
        self._imports = ExitStack()
        self._follows_threads = False

    @property
    def code(self) -> C | None:
        """Returns the code that this thread has entered, unless it is waiting for the warehouse."""
        turn = self._turns.get(threading.current_thread())
        return turn.code if turn and turn.activity != "waiting" else None

    def served(self) -> frozenset[C]:
        """Returns the code that this thread works for: what it has entered, and what started it."""
        started_by = self._started_by.get(threading.current_thread(), frozenset())
        return started_by | {code} if (code := self.code) else started_by

    @contextmanager
    def taking(self, code: C | None, activity: Activity) -> Iterator[None]:
        """Waits until this thread may do that with the code, and keeps the turn inside the block."""
        thread = threading.current_thread()
        earlier = self._turns.get(thread)
        try:
            self._switch(thread, _Turn(code, activity, self._started_by.get(thread, frozenset())))
            yield
        finally:
            self._switch(thread, earlier)

    def _switch(self, thread: threading.Thread, turn: _Turn[C] | None) -> None:
        with self._changed:
            self._turns.pop(thread, None)
            self._changed.notify_all()
            if turn:
                self._changed.wait_for(lambda: self._admits(turn))
                self._turns[thread] = turn
            # Waiting code stays importable until another needs the place.
            ranked = sorted(self._turns.values(), key=lambda other: other.activity != "waiting")
            self._install(next((other.code for other in reversed(ranked) if other.code), None))

    def _admits(self, turn: _Turn[C]) -> bool:
        waiting = [other for other in self._turns.values() if other.activity == "waiting"]
        # Code makes way for its own threads, and for anyone while one of those waits for the warehouse.
        making_way = turn.started_by.union(*(other.started_by for other in waiting))
        return turn.activity == "waiting" or all(
            other.activity == "waiting"
            or (other.activity == "running" and other.code in making_way)
            or (other.code is turn.code and bool(turn.started_by or other.started_by))
            for other in self._turns.values()
        )

    def _install(self, code: C | None) -> None:
        if code is not self._installed:
            self._imports.close()
            self._installed = code
            if code:
                self._follow_threads()
                self._imports.enter_context(code.importable())

    def _follow_threads(self) -> None:
        """Wraps `Thread.start`, once, as Python does not record who started a thread."""
        if self._follows_threads:
            return
        self._follows_threads = True
        start = threading.Thread.start

        @wraps(start)
        def start_and_note(thread: threading.Thread) -> None:
            if served := self.served():
                self._started_by[thread] = served
            start(thread)

        threading.Thread.start = start_and_note  # type: ignore[method-assign, assignment]
