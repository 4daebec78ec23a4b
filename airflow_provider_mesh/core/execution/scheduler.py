"""Builds and audits many models in one process: side by side, parents first. A failure stops only what is below."""

import contextvars
import graphlib
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, closing, suppress
from functools import partial
from queue import Empty, SimpleQueue

from airflow_provider_mesh.core.common.log import log, log_subject
from airflow_provider_mesh.core.execution.audit import audit
from airflow_provider_mesh.core.execution.build import build
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.loaders.manifest import PLAIN_MODELS_AT_ONCE
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.warehouse.base import WarehouseError

Listener = Callable[[Outcome], None]
"""Receives each outcome as it comes, in the thread that called the scheduler."""

_CANCEL_SECONDS = 10


def build_models(
    context: RunContext, chosen: Iterable[str], *, failed: Collection[str] = (), listen: Listener = lambda _: None
) -> list[Outcome]:
    """Builds and audits those of the chosen models that have work. `failed` are known to have failed already."""
    graph, chosen, outcomes = context.graph, set(chosen), []
    position = {name: number for number, name in enumerate(graph.order)}
    causes: dict[str, set[str]] = {name: {name} for name in failed}
    sorter = graphlib.TopologicalSorter({name: position.keys() & graph.build_after[name] for name in position})
    sorter.prepare()

    def finish(outcome: Outcome) -> None:
        if outcome.failed:
            causes[outcome.model] = {outcome.model}
        if outcome.built or outcome.failures or outcome.passed_audits or outcome.blocked_by:
            outcomes.append(outcome)
            listen(outcome)

    def needs_worker(name: str) -> bool:
        above = {cause for parent in graph.waits_for[name] for cause in causes.get(parent, ())}
        if above and name not in causes:
            causes[name] = above
            if name in chosen and graph.model(name).kind.has_relation:
                finish(Outcome(model=name, blocked_by=tuple(sorted(above))))
        return name in chosen and name not in causes and _has_work(graph, name)

    with closing(_Workers(context)) as workers:
        while sorter.is_active():
            if not (ready := sorter.get_ready()):
                finish(outcome := workers.next_outcome())
                sorter.done(outcome.model)
            for name in sorted(ready, key=position.__getitem__):
                proceed = workers.add if needs_worker(name) else sorter.done
                proceed(name)
    outcomes.sort(key=lambda outcome: position[outcome.model])
    for name in graph.ordered(chosen):
        late = graph.snapshots[name].late
        if labels := [label for label, reads in late.items() if not causes.keys() & {name, *reads}]:
            finish(audit(context, name, labels))
    return outcomes


def threads_for(context: RunContext) -> int:
    """Returns how many models may be built at once."""
    config, graph = context.session.config, context.graph
    is_plain = all(model.plain for model in map(graph.model, graph.snapshots) if model.kind.has_relation)
    return config.threads or min(config.connection.default_threads, PLAIN_MODELS_AT_ONCE if is_plain else sys.maxsize)


class _NoConnection(Exception):
    """The database allows no further connection."""


class _Workers:
    """Gives each model that is ready a thread and a connection, as far as there are any."""

    def __init__(self, context: RunContext) -> None:
        self._context, self._limit = context, 0
        self._waiting: list[str] = []
        self._running: dict[str, Session | None] = {}
        self._results: SimpleQueue[tuple[str, Outcome | BaseException]] = SimpleQueue()
        self._idle: list[tuple[Session, ExitStack]] = []
        self._is_cancelled = self._has_started = False

    def add(self, name: str) -> None:
        self._limit = self._limit or threads_for(self._context)
        self._waiting.append(name)

    def next_outcome(self) -> Outcome:
        """Starts what can be started, and waits for one model to end. A stop gets a note of what was under way."""
        unfinished = {*self._waiting, *self._running}
        try:
            return self._next_outcome()
        except BaseException as stop:
            if under_way := sorted(unfinished.difference(self._waiting)):
                stop.add_note(f"It was building {', '.join(under_way)}.")
            raise

    def _next_outcome(self) -> Outcome:
        while True:
            together = [name for name in self._waiting if not self._must_be_alone(name)]
            if not self._running and (len(together) < 2 or self._limit == 1):
                return self._build_here(self._waiting.pop(0))
            # Python models stay on this thread, where they can set signal handlers. They take turns anyway.
            for name in together:
                if self._has_room() and not self._is_python(name):
                    self._start(name)
            if self._has_room() and (python := next(filter(self._is_python, together), None)):
                self._waiting.remove(python)
                return self._build_here(python)
            name, result = self._results.get()
            del self._running[name]
            if isinstance(result, Outcome):
                return result
            if not isinstance(result, _NoConnection):
                raise result
            self._waiting.append(name)
            self._limit = max(self._limit - 1, 1)
            log.warning("Building %s model(s) at once, as no further connection can be opened: %s", self._limit, result)

    def close(self) -> None:
        """Cancels what is still running, as after Ctrl-C. A thread that is stuck in Python can commit nothing more."""
        self._is_cancelled, deadline = True, time.monotonic() + _CANCEL_SECONDS
        while self._running and time.monotonic() < deadline:
            for session in filter(None, [*self._running.values()]):
                session.cancel()
            with suppress(Empty):
                del self._running[self._results.get(timeout=0.2)[0]]
        while self._idle:
            self._idle.pop()[1].close()
        if self._has_started:
            self._context.session.store.refresh()

    def _has_room(self) -> bool:
        return len(self._running) < self._limit

    def _is_python(self, name: str) -> bool:
        return bool(self._context.graph.model(name).function)

    def _must_be_alone(self, name: str) -> bool:
        return self._context.warehouse.is_embedded and self._runs_users_code(name)

    def _runs_users_code(self, name: str) -> bool:
        return name in self._context.graph.with_own_code

    def _build_here(self, name: str) -> Outcome:
        if not self._runs_users_code(name):
            return _build_and_audit(self._context, name)
        self._has_started = True
        if self._idle:
            self._idle.pop()[1].close()
        with self._context.session.for_users_code() as session:
            return _build_and_audit(self._context.on(session), name)

    def _start(self, name: str) -> None:
        self._waiting.remove(name)
        self._running[name], self._has_started = None, True
        is_fresh = self._runs_users_code(name)
        idle = self._idle.pop() if self._idle else None
        # A daemon, so that Ctrl-C does not wait for a project's Python.
        work = partial(contextvars.copy_context().run, self._work, name, idle, is_fresh)
        threading.Thread(target=work, name=f"mesh {name}", daemon=True).start()

    def _work(self, name: str, idle: tuple[Session, ExitStack] | None, is_fresh: bool) -> None:
        log_subject.set(name)
        result: Outcome | BaseException
        try:
            if idle and is_fresh:
                idle[1].close()
            session, connection = idle if idle and not is_fresh else self._connect()
            with connection:
                self._running[name] = session
                if self._is_cancelled:
                    session.cancel()
                result = _build_and_audit(self._context.on(session), name)
                # What a model has SET, and what made it fail, end with its connection.
                if not (is_fresh or result.failed):
                    self._idle.append((session, connection.pop_all()))
        except BaseException as error:
            result = error
        self._results.put((name, result))

    def _connect(self) -> tuple[Session, ExitStack]:
        connection = ExitStack()
        try:
            return connection.enter_context(self._context.session.another()), connection
        except WarehouseError as error:
            raise _NoConnection(error.message) from error


def _has_work(graph: StartedRun, name: str) -> bool:
    if name in graph.refused:
        return True
    model, table = graph.model(name), graph.table_state(name)
    if not graph.includes(name) or not (model.kind.has_relation or model.audits):
        return False
    if intervals.unchecked(model, table):
        return True
    return graph.may_write(name) and bool(
        graph.may_alter(name) or table.holds or graph.has_unmarked_changes(name) or graph.missing_intervals(name)
    )


def _build_and_audit(context: RunContext, name: str) -> Outcome:
    outcome = build(context, name)
    if outcome.awaits_audit and not outcome.failures:
        audited = audit(context, name)
        outcome.failures, outcome.awaits_audit = audited.failures, False
        outcome.passed_audits += audited.passed_audits
        outcome.accepted = tuple(dict.fromkeys(outcome.accepted + audited.accepted))
    return outcome
