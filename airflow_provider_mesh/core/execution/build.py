"""The second verb: builds the batches that a model owes. Each commits with its record, or not at all."""

import time

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.checks.types.drift import check_drift
from airflow_provider_mesh.core.common.errors import MeshError, located
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, Spans, describe, hull, intersect, subtract, union
from airflow_provider_mesh.core.execution.auditing import run_audits
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.expiry import ReloadGuard, beginnings_for, check_rebuild
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.parent_switch import mark_switched_parents
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.row_changes import ChangeTracker
from airflow_provider_mesh.core.execution.staging import staged
from airflow_provider_mesh.core.execution.stored_audits import check_before_reading
from airflow_provider_mesh.core.execution.writer import Writer
from airflow_provider_mesh.core.model.kinds import TimeRange, Unmanaged
from airflow_provider_mesh.core.planning import inputs, intervals, staleness, waiting
from airflow_provider_mesh.core.planning.acceptance import Waivers
from airflow_provider_mesh.core.render.python_models import signalled
from airflow_provider_mesh.core.state.records import HeldBatch, Step, TableState


def build(job: RunContext, name: str, *, attempt: int = 0, trust_sensors: bool = False) -> Outcome:
    """`attempt` rises when a person clears the task, which recomputes its share of the run.

    `trust_sensors` is for a task's first try, which the sensors of the views that it reads have just preceded.
    """
    outcome = Outcome(model=name)
    if name in job.refused:
        outcome.failures = (model_failure(job, name, MeshError(job.refused[name])),)
    elif job.includes(name):
        builder, began = _Builder(job, name, attempt, outcome), time.perf_counter()
        try:
            with job.lock(name), located(job.model(name).at):
                builder.run(trust_sensors)
        except Exception as error:
            outcome.failures = (model_failure(job, name, error, builder.batch),)
        else:
            table = job.table_state(name)
            outcome.awaits_audit = bool(table.holds or intervals.unchecked(job.model(name), table))
        outcome.seconds = round(time.perf_counter() - began, 3)
    return outcome


class _Rejected(Exception):
    """Rolls the batch back. Without verdicts: a shared scan failed, and the audits must be tried one by one."""

    def __init__(self, results: list[AuditResult]) -> None:
        self.results = results


class _Builder:
    def __init__(self, job: RunContext, name: str, attempt: int, outcome: Outcome) -> None:
        self._job, self._state, self._name, self._model = job, job.state, name, job.model(name)
        self._attempt, self._outcome = attempt, outcome
        self.batch: Span | None = None
        outcome.whole = not self._model.windowed

    def run(self, trust_sensors: bool) -> None:
        job, name, model = self._job, self._name, self._model
        if reason := self._reason_not_to_build():
            log.info("%s is not built: %s.", name, reason)
            return
        self._redo_if_cleared()
        self._copy_first_rows()
        mark_switched_parents(job, name)
        self._drop_idle_holds()
        spans = self._signalled(job.missing_intervals(name))
        log.info("%s owes %s.", name, (describe(spans) if model.windowed else "a refresh") if spans else "nothing")
        if not spans:
            self._shape()
        elif self._parents_pass(spans, trust_sensors):
            check_drift(job, name, job.now)
            for batches in intervals.transactions(model, job.table_state(name), spans):
                self.batch = hull(tuple(batches))
                if not job.may_write(name):
                    return
                if results := self._try_batch(batches):
                    self._hold(results)
                    return
            self._outcome.failures = tuple(audit_failure(job, name, loss) for loss in check_rebuild(job, name))
        if reason := waiting.reason(job, name):
            log.info("%s waits for %s.", name, reason)

    def _reason_not_to_build(self) -> str:
        job = self._job
        if self._name in job.deferred:
            return "its table is written only once the change is published or withheld"
        if job.is_shared_with_prod(self._name):
            return "its table is prod's, and only prod loads it"
        if not job.may_write(self._name):
            return "another plan has published other code for it"
        unseen, seen = list(job.snapshots[self._name].reads), set()
        while unseen:
            parent = unseen.pop()
            if parent in seen or not job.is_candidate(parent):
                continue
            seen.add(parent)
            if not job.includes(parent) and job.shortfall(parent):
                return f"it waits for the new version of {parent}, which is not selected here"
            has_relation = job.model(parent).kind.has_relation
            if has_relation and not job.table_state(parent).created:
                return f"it waits for {parent}, which has no table yet"
            unseen += () if has_relation else job.snapshots[parent].reads
        return ""

    def _signalled(self, spans: Spans) -> Spans:
        job, table = self._job, self._job.table_state(self._name)
        if not spans or not self._model.signals:
            return spans
        ready = signalled(job.render(self._name, hull(spans), job.now), job.warehouse, spans)
        unsignalled = union(subtract(table.unsignalled, spans), subtract(spans, ready))
        if unsignalled != table.unsignalled:
            with self._state.transaction():
                job.amend(self._name, lambda old: replace(old, unsignalled=unsignalled))
        return intervals.ready_part(self._model, table, spans, ready)

    def _parents_pass(self, spans: Spans, trust_sensors: bool) -> bool:
        job = self._job
        if self._model.kind.stores_rows:
            failed = check_before_reading(job, self._name, hull(spans), trust_sensors=trust_sensors)
            self._outcome.failures = tuple(
                audit_failure(job, parent, result) for parent, results in failed.items() for result in results
            )
        return not self._outcome.failures

    def _redo_if_cleared(self) -> None:
        job = self._job
        step = self._state.steps.get(job.run.id, self._name)
        if step and step.attempt < self._attempt:
            with self._state.transaction():
                if self._model.can_recompute:
                    staleness.mark_stale(self._state, job.version(self._name), step.built)
                else:
                    log.info("%s is not recomputed: %s.", self._name, staleness.why_not_recomputed(self._model))
                self._state.steps.put(job.run.id, self._name, replace(step, attempt=self._attempt))

    def _copy_first_rows(self) -> None:
        job, name, version = self._job, self._name, self._job.version(self._name)
        if version.copy_of and not job.table_state(name).created:
            with self._state.transaction(writes=name):
                Writer(job, name).copy(version.copy_of)
                taken_over = () if version.preview else self._already_loaded()
                job.amend(name, lambda old: replace(old, created=True, loaded=union(old.loaded, taken_over)))

    def _already_loaded(self) -> Spans:
        """What a table that another tool filled is taken to hold. Keyed kinds can simply load it all again."""
        job, kind, wanted = self._job, self._model.kind, self._job.wanted[self._name]
        if isinstance(kind, TimeRange):
            table, warehouse = job.table(self._name), job.warehouse
            found = warehouse.fetch(kind.occupied(table, [ALWAYS], "HOUR", warehouse.columns(table), warehouse.dialect))
            return union(
                [Span(wanted.start, self._model.unit.floor(max([kind.seconds(at) for (at,) in found] or [0])))]
            )
        return (wanted,) if isinstance(kind, Unmanaged) or (self._model.accumulates and self._model.windowed) else ()

    def _drop_idle_holds(self) -> None:
        """A batch stays held until it is built, unless a later start or an earlier end has left it out for good."""
        job, name, table = self._job, self._name, self._job.table_state(self._name)
        if table.holds and not job.run.narrowed_to:
            ahead = waiting.lacking(job, name) if self._model.windowed else (ALWAYS,)
            holds = tuple(hold for hold in table.holds if intersect([hold.span], union(ahead, table.stale)))
            if holds != table.holds:
                with self._state.transaction():
                    job.amend(name, lambda old: replace(old, holds=holds))

    def _shape(self) -> None:
        job, name, model = self._job, self._name, self._model
        if not job.table_state(name).created or (job.may_alter(name) and model.kind.stores_rows and not model.seed):
            if not (model.has_sql or model.columns) and model.kind.has_relation:
                return
            with self._state.transaction(writes=name):
                Writer(job, name).shape(_any_interval(job, name))
                job.amend(name, lambda old: replace(old, created=True))

    def _try_batch(self, batches: list[Span]) -> list[AuditResult]:
        """If the audits' shared scan breaks, the batch is built again and they run one by one, to tell which."""
        for fused in (True, False):
            try:
                self._commit(batches, fused)
            except _Rejected as rejection:
                if rejection.results:
                    return rejection.results
            else:
                break
        return []

    def _commit(self, batches: list[Span], fused: bool) -> None:
        job, name, began = self._job, self._name, time.perf_counter()
        span, waivers, seen = hull(tuple(batches)), Waivers(job, name, job.run.id), job.table_state(name)
        beginnings = beginnings_for(job, name, span.start) if seen.reset or not seen.loaded else None
        with self._state.transaction(writes=name):
            with staged(job, name):
                tracker, guard = self._tracker(), ReloadGuard(job, name, span)
                writer = Writer(job, name, tracker)
                if seen.reset and seen.created:
                    writer.empty()
                rows = sum(writer.load(batch) for batch in batches)
                passed = self._audit(span, guard, waivers, fused)
            if writer.sent and self._model.windowed:
                inputs.observe(job, name, writer.sent, span)
            for reader in sorted(
                intervals.record(job, name, union(batches), seen, tracker.changed) & job.snapshots.keys()
            ):
                log.info("%s does not follow: %s.", reader, staleness.why_not_recomputed(job.model(reader)))
            if beginnings:
                job.amend(name, lambda old: replace(old, sources_began=beginnings))
            gates = [audit.key for audit in intervals.gates(self._model, job.snapshots[name])]
            job.amend(name, lambda old: waivers.spend(old, span, [*gates, *([EXPIRY] if job.is_live(name) else [])]))
            seconds = time.perf_counter() - began
            if not job.is_trial:
                step = self._state.steps.get(job.run.id, name) or Step(attempt=self._attempt)
                done = replace(
                    step, built=union(step.built, [span]), rows=step.rows + rows, seconds=step.seconds + seconds
                )
                self._state.steps.put(job.run.id, name, done)
        outcome = self._outcome
        outcome.built, outcome.rows, outcome.passed_audits = union(outcome.built, [span]), outcome.rows + rows, passed
        log.info("Committed %s: %s rows in %.2f s.", span if self._model.windowed else name, f"{rows:,}", seconds)

    def _tracker(self) -> ChangeTracker:
        state, version = self._state, self._job.version(self._name)
        if not (columns := self._model.kind.stores_rows and staleness.columns_to_compare(state, version, self._model)):
            return ChangeTracker(self._job.warehouse)
        units = [state.model(reader.definition).unit for reader in state.readers_of(version.table)]
        return ChangeTracker(self._job.warehouse, columns, min(units, key=lambda unit: unit.shortest))

    def _audit(self, span: Span, guard: ReloadGuard, waivers: Waivers, fused: bool) -> tuple[str, ...]:
        """Returns the labels of the audits that the batch has passed without a person's leave."""
        job, name = self._job, self._name
        if results := [result for result in guard.results() if not waivers.excuses(result, span)]:
            raise _Rejected(results)
        if not (audits := intervals.gates(self._model, job.snapshots[name])):
            return ()
        try:
            results = run_audits(job, job.render(name, span, job.now, "auditing"), audits, waivers, fused=fused)
        except MeshError:
            if fused:
                raise _Rejected([]) from None
            raise
        if results:
            raise _Rejected(results)
        return tuple(audit.label for audit in audits if all(used.key != audit.key for used in waivers.used))

    def _hold(self, results: list[AuditResult]) -> None:
        job, name, span = self._job, self._name, self.batch
        assert span is not None
        windowed, failed = self._model.windowed, {result.key for result in results}

        def held(old: TableState) -> TableState:
            others = [other for other in old.holds if windowed and not other.span.overlaps(span)]
            met_in = {each for earlier in old.holds if earlier not in others for each in earlier.environments}
            environments = tuple(sorted({*met_in, job.environment}))
            hold = HeldBatch(span=span, results=tuple(results), run=job.run.id, environments=environments)
            # An acceptance that did not cover this failure must not wait for a later one that it would cover.
            accepted = [
                each
                for each in old.accepted
                if each.spent or each.key not in failed or (windowed and not each.span.overlaps(span))
            ]
            holds = sorted([*others, hold], key=lambda each: each.span)
            return replace(old, holds=tuple(holds), accepted=tuple(accepted))

        with self._state.transaction():
            job.amend(name, held)
        log.warning("Rolled back and held%s: %s.", f" {span}" if windowed else "", "; ".join(map(str, results)))
        self._outcome.passed_audits = ()
        # No sensor stands for this guard, so it fails the model itself.
        self._outcome.failures = tuple(audit_failure(job, name, each) for each in results if each.key == EXPIRY)


def _any_interval(job: RunContext, name: str) -> Span:
    unit, end = job.model(name).unit, job.run.wanted[name].end
    return Span(unit.shift(end, -1), unit.floor(end))


def finish_columns(job: RunContext, name: str) -> None:
    """Drops and retypes what a forward-only change leaves behind, as it is published."""
    with located(job.model(name).at):
        Writer(job, name).shape(_any_interval(job, name), final=True)
