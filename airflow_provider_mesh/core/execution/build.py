"""The second verb: builds the batches that a model owes. Each commits with its record, or not at all."""

import time

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.evaluation import evaluate
from airflow_provider_mesh.core.checks.drift import heed_drift
from airflow_provider_mesh.core.errors import MeshError, located
from airflow_provider_mesh.core.execution.expiry import ExpiryGuard
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.scope import audited_rows
from airflow_provider_mesh.core.execution.staging import staged
from airflow_provider_mesh.core.execution.writer import Writer
from airflow_provider_mesh.core.kinds import TimeRange, Unmanaged
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.python.models import signalled
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.state.records import EXPIRY, Hold, Step, Verdict
from airflow_provider_mesh.core.time.spans import ALWAYS, Span, Spans, describe, hull, union


def build(job: Job, name: str, *, attempt: int = 0) -> Outcome:
    """`attempt` rises when a person clears the task, which recomputes its share of the run."""
    outcome = Outcome(model=name)
    if name in job.refused:
        outcome.failures = (model_failure(job, name, MeshError(job.refused[name])),)
    elif job.includes(name):
        builder, began = _Builder(job, name, attempt, outcome), time.perf_counter()
        try:
            with job.lock(name), located(job.model(name).at):
                builder.run()
        except Exception as error:
            outcome.failures = (model_failure(job, name, error, builder.batch),)
        else:
            ledger = job.ledger(name)
            outcome.awaits_audit = bool(ledger.hold or intervals.unchecked(job.model(name), ledger))
        outcome.seconds = round(time.perf_counter() - began, 3)
    return outcome


class _Rejected(Exception):
    """Rolls the batch back. Without verdicts: a shared scan failed, and the audits must be tried one by one."""

    def __init__(self, verdicts: list[Verdict]) -> None:
        self.verdicts = verdicts


class _Builder:
    def __init__(self, job: Job, name: str, attempt: int, outcome: Outcome) -> None:
        self._job, self._state, self._name, self._model = job, job.state, name, job.model(name)
        self._attempt, self._outcome = attempt, outcome
        self.batch: Span | None = None
        outcome.whole = not self._model.windowed

    def run(self) -> None:
        job, name, model = self._job, self._name, self._model
        if reason := self._reason_to_wait():
            log.info("%s is not built: %s.", name, reason)
            return
        self._redo_if_cleared()
        self._copy_first_rows()
        spans = () if name in job.deferred else self._ready(job.owed(name))
        log.info("%s owes %s.", name, (describe(spans) if model.windowed else "a refresh") if spans else "nothing")
        if not spans:
            self._shape()
        else:
            heed_drift(job, name, job.run.now)
        for batches in intervals.transactions(model, job.ledger(name), spans):
            self.batch = hull(tuple(batches))
            if verdicts := self._attempt_twice(batches):
                self._hold(verdicts)
                return

    def _reason_to_wait(self) -> str:
        job = self._job
        if not job.may_write(self._name):
            return "its table is prod's, and this environment would fill it differently"
        waiting, seen = list(job.lineup[self._name].reads), set()
        while waiting:
            parent = waiting.pop()
            if parent in seen or not job.is_candidate(parent):
                continue
            seen.add(parent)
            if not job.includes(parent) and job.shortfall(parent):
                return f"it waits for the new version of {parent}, which is not selected here"
            has_relation = job.model(parent).kind.has_relation
            if has_relation and not job.ledger(parent).created:
                return f"it waits for {parent}, which has no table yet"
            waiting += () if has_relation else job.lineup[parent].reads
        return ""

    def _ready(self, spans: Spans) -> Spans:
        if not spans or not self._model.signals:
            return spans
        ready = signalled(self._job.render(self._name, hull(spans), self._job.run.now), self._job.warehouse, spans)
        if self._model.order_matters and ready:
            return ready[:1] if ready[0].start == spans[0].start else ()
        return ready

    def _redo_if_cleared(self) -> None:
        job = self._job
        step = self._state.steps.get(job.run.id, self._name)
        if step and step.attempt < self._attempt:
            with self._state.transaction():
                if self._model.can_recompute:
                    intervals.owe(self._state, job.version(self._name), step.built)
                else:
                    log.info(
                        "%s is not recomputed: its history cannot be rebuilt, or it disables restatement.", self._name
                    )
                self._state.steps.put(job.run.id, self._name, replace(step, attempt=self._attempt))

    def _copy_first_rows(self) -> None:
        job, name, version = self._job, self._name, self._job.version(self._name)
        if version.copy_of and not job.ledger(name).created:
            with self._state.transaction(writes=name):
                Writer(job, name).copy(version.copy_of)
                taken_over = () if version.preview else self._already_loaded()
                job.amend(name, lambda old: replace(old, created=True, loaded=union(old.loaded, taken_over)))

    def _already_loaded(self) -> Spans:
        """What a table that another tool filled is taken to hold. Keyed kinds can simply load it all again."""
        job, kind, wanted = self._job, self._model.kind, self._job.run.wanted[self._name]
        if isinstance(kind, TimeRange):
            table, warehouse = job.table(self._name), job.warehouse
            found = warehouse.fetch(kind.occupied(table, [ALWAYS], "HOUR", warehouse.columns(table), warehouse.dialect))
            return union(
                [Span(wanted.start, self._model.unit.floor(max([kind.seconds(at) for (at,) in found] or [0])))]
            )
        return (wanted,) if isinstance(kind, Unmanaged) else ()

    def _shape(self) -> None:
        job, name, model = self._job, self._name, self._model
        ledger = job.ledger(name)
        if not ledger.created or (job.may_alter(name) and model.kind.stores_rows and not model.seed):
            if not (model.has_sql or model.columns) and model.kind.has_relation:
                return
            with self._state.transaction(writes=name):
                Writer(job, name).shape(_any_interval(job, name))
                job.amend(name, lambda old: replace(old, created=True))
        if ledger.hold and name not in job.deferred and not ledger.stale and ledger.hold.span.end <= ledger.end:
            with self._state.transaction():
                job.amend(name, lambda old: replace(old, hold=None))

    def _attempt_twice(self, batches: list[Span]) -> list[Verdict]:
        for fused in (True, False):
            try:
                self._commit(batches, fused)
            except _Rejected as rejection:
                if rejection.verdicts:
                    return rejection.verdicts
            else:
                break
        return []

    def _commit(self, batches: list[Span], fused: bool) -> None:
        job, name, began = self._job, self._name, time.perf_counter()
        span = hull(tuple(batches))
        with self._state.transaction(writes=name):
            with staged(job, name):
                writer, guard = Writer(job, name), ExpiryGuard(job, name, span)
                if job.ledger(name).reset:
                    writer.empty()
                rows = sum(writer.load(batch) for batch in batches)
                passed = self._audit(span, guard, fused)
            for reader in sorted(intervals.record(job, name, span, job.run.wanted, job.run.now, is_late=job.is_late)):
                log.info("%s does not follow: its history cannot be rebuilt, or it disables restatement.", reader)
            step = self._state.steps.get(job.run.id, name) or Step(attempt=self._attempt)
            seconds = time.perf_counter() - began
            done = replace(step, built=union(step.built, [span]), rows=step.rows + rows, seconds=step.seconds + seconds)
            self._state.steps.put(job.run.id, name, done)
        outcome = self._outcome
        outcome.built, outcome.rows, outcome.passed_audits = union(outcome.built, [span]), outcome.rows + rows, passed
        log.info("Committed %s: %s rows in %.2f s.", span if self._model.windowed else name, f"{rows:,}", seconds)

    def _audit(self, span: Span, guard: ExpiryGuard, fused: bool) -> tuple[str, ...]:
        job, name = self._job, self._name
        if verdicts := guard.verdicts():
            raise _Rejected(verdicts)
        if not (audits := intervals.gates(self._model, job.lineup[name])):
            return ()
        rendering = job.render(name, span, job.run.now, "auditing")
        audited = audited_rows(job, rendering, audits, honour_acceptance=True)
        try:
            verdicts = evaluate(job.warehouse, rendering, audited, fused=fused)
        except MeshError:
            raise _Rejected([]) from None
        if verdicts:
            raise _Rejected(verdicts)
        return tuple(audit.label for audit in audits)

    def _hold(self, verdicts: list[Verdict]) -> None:
        job, name = self._job, self._name
        assert self.batch is not None
        hold = Hold(span=self.batch, verdicts=tuple(verdicts), run=job.run.id)
        with self._state.transaction():
            job.amend(name, lambda old: replace(old, hold=hold))
        log.warning(
            "Rolled back and held%s: %s.",
            f" {self.batch}" if self._model.windowed else "",
            "; ".join(map(str, verdicts)),
        )
        self._outcome.passed_audits = ()
        # No sensor stands for this guard, so it fails the model itself.
        self._outcome.failures = tuple(audit_failure(job, name, one) for one in verdicts if one.key == EXPIRY)


def _any_interval(job: Job, name: str) -> Span:
    unit, end = job.model(name).unit, job.run.wanted[name].end
    return Span(unit.shift(end, -1), unit.floor(end))


def finish_columns(job: Job, name: str) -> None:
    """Drops and retypes what a forward-only change leaves behind, as it is published."""
    with located(job.model(name).at):
        Writer(job, name).shape(_any_interval(job, name), final=True)
