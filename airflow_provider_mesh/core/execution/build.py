"""Builds a model's missing intervals. Each batch commits with its record, or not at all."""

import time
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.checks.types.drift import check_drift
from airflow_provider_mesh.core.common.errors import MeshError, located
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.retrying import patiently
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, Spans, describe, hull, intersect, subtract, union
from airflow_provider_mesh.core.execution.auditing import Waivers, run_audits, with_sql_for_table
from airflow_provider_mesh.core.execution.batch import Batch, open_batch
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.expiry import ReloadGuard, beginnings_for, check_rebuild
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.parent_switch import mark_switched_parents
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.row_changes import ChangeTracker
from airflow_provider_mesh.core.execution.standing import accepted_of
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.execution.stored_audits import check_before_reading
from airflow_provider_mesh.core.execution.writer import Writer
from airflow_provider_mesh.core.model.definition import Audit
from airflow_provider_mesh.core.planning import bookkeeping, inputs, intervals, staleness, waiting
from airflow_provider_mesh.core.render.python_models import signalled
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.batches import batches_of, record_batch, totals
from airflow_provider_mesh.core.state.records import BatchResult, HeldBatch, TableState
from airflow_provider_mesh.core.warehouse.base import PATIENCE_SECONDS, is_busy


def build(context: RunContext, name: str, *, attempt: int = 0, trust_sensors: bool = False) -> Outcome:
    """Builds the model's missing intervals, batch by batch. A failure is returned in the outcome, not raised.

    `attempt` rises when a person clears the task, which recomputes its share of the run. `trust_sensors` is for a
    task's first try, which the sensors of the views that it reads have just preceded.
    """
    graph, outcome = context.graph, Outcome(model=name)
    if name in graph.refused:
        outcome.failures = (model_failure(context, name, MeshError(graph.refused[name])),)
    elif graph.includes(name):
        builder, began = _Builder(context, name, attempt, outcome), time.perf_counter()
        try:
            with context.lock(name), located(graph.model(name).at):
                builder.run(trust_sensors)
        except Exception as error:
            outcome.failures = (model_failure(context, name, error, builder.span),)
        else:
            table = graph.table_state(name)
            outcome.accepted = accepted_of(graph, name, graph.run.id)
            outcome.awaits_audit = bool(table.holds or intervals.unchecked(graph.model(name), table))
        outcome.seconds = round(time.perf_counter() - began, 3)
    return outcome


_patiently = partial(patiently, is_busy=is_busy, seconds=PATIENCE_SECONDS, waiting_for="another connection")


class _SharedScanFailed(Exception):
    """The query that stands for several audits could not run."""


class _Builder:
    def __init__(self, context: RunContext, name: str, attempt: int, outcome: Outcome) -> None:
        self._context, self._graph, self._store = context, context.graph, context.session.store
        self._name, self._model, self._attempt, self._outcome = name, context.graph.model(name), attempt, outcome
        self.span: Span | None = None
        """The span of the batch that is under way."""
        self._began = time.perf_counter()
        outcome.whole = not self._model.windowed

    def run(self, trust_sensors: bool) -> None:
        context, graph, name, model = self._context, self._graph, self._name, self._model
        if reason := self._reason_not_to_build():
            log.info("%s is not built: %s.", name, reason)
            return
        self._redo_if_cleared()
        self._copy_first_rows()
        mark_switched_parents(context, name)
        self._drop_idle_holds()
        spans = self._signalled(graph.missing_intervals(name))
        log.info("%s needs %s.", name, (describe(spans) if model.windowed else "a refresh") if spans else "nothing")
        if not spans:
            _patiently(self._shape)
        elif self._parents_pass(spans, trust_sensors):
            check_drift(context.binder(), name)
            for parts in intervals.batches(model, graph.table_state(name), spans):
                if not (graph.may_write(name) and self._try_batch(parts)):
                    return
            self._outcome.failures = tuple(audit_failure(context, name, loss) for loss in check_rebuild(context, name))
        if reason := waiting.reason(graph, name):
            log.info("%s waits for %s.", name, reason)

    def _reason_not_to_build(self) -> str:
        graph = self._graph
        if self._name in graph.deferred:
            return "its table is written only once the change is published or withheld"
        if graph.is_shared_with_prod(self._name):
            return "its table is prod's, and only prod loads it"
        if not graph.may_write(self._name):
            return "another plan has published other code for it"
        unseen, seen = list(graph.snapshots[self._name].reads), set()
        while unseen:
            parent = unseen.pop()
            if parent in seen or not graph.is_candidate(parent):
                continue
            seen.add(parent)
            if not graph.includes(parent) and graph.why_unpublishable(parent):
                return f"it waits for the new version of {parent}, which is not selected here"
            has_relation = graph.model(parent).kind.has_relation
            if has_relation and not graph.table_state(parent).created:
                return f"it waits for {parent}, which has no table yet"
            unseen += () if has_relation else graph.snapshots[parent].reads
        return ""

    def _signalled(self, spans: Spans) -> Spans:
        graph, table = self._graph, self._graph.table_state(self._name)
        if not spans or not self._model.signals:
            return spans
        ready = signalled(self._context.render(self._name, hull(spans), graph.now), self._context.warehouse, spans)
        unsignalled = union(subtract(table.unsignalled, spans), subtract(spans, ready))
        if unsignalled != table.unsignalled:
            with self._store.update():
                graph.amend(self._name, lambda old: replace(old, unsignalled=unsignalled))
        return intervals.ready_part(self._model, table, spans, ready)

    def _parents_pass(self, spans: Spans, trust_sensors: bool) -> bool:
        if self._model.kind.stores_rows:
            failed = check_before_reading(self._context, self._name, hull(spans), trust_sensors=trust_sensors)
            self._outcome.failures = tuple(
                audit_failure(self._context, parent, result) for parent, results in failed.items() for result in results
            )
        return not self._outcome.failures

    def _redo_if_cleared(self) -> None:
        graph, name = self._graph, self._name
        if not self._attempt:
            return
        earlier = [batch for batch in batches_of(graph.state, graph.run) if batch.model == name]
        if (done := totals(earlier).get(name)) and all(batch.attempt < self._attempt for batch in earlier):
            with self._store.update() as state:
                if self._model.can_recompute:
                    staleness.mark_stale(state, graph.version(name), done.built)
                else:
                    log.info("%s is not recomputed: %s.", name, staleness.why_not_recomputed(self._model))
                self._record(hull(done.built), "cleared")

    def _copy_first_rows(self) -> None:
        graph, name, version = self._graph, self._name, self._graph.version(self._name)
        if version.copy_of and not graph.table_state(name).created:
            with open_batch(self._context.session, graph, name) as batch:
                batch.clone(names.table(version.copy_of))
                taken_over = () if version.preview else self._already_loaded()
                with batch.commit():
                    graph.amend(name, lambda old: replace(old, created=True, loaded=union(old.loaded, taken_over)))

    def _already_loaded(self) -> Spans:
        """Returns the intervals that another tool's table is taken to hold. Keyed kinds simply load them all again."""
        model, wanted, warehouse = self._model, self._graph.wanted[self._name], self._context.warehouse
        if not (column := model.kind.time):
            return (wanted,) if model.counts_twice else ()
        table = self._graph.table(self._name)
        found = warehouse.fetch(column.occupied(table, [ALWAYS], "HOUR", warehouse.columns(table), warehouse.dialect))
        return union([Span(wanted.start, model.unit.floor(max([column.seconds(at) for (at,) in found] or [0])))])

    def _drop_idle_holds(self) -> None:
        """Forgets the held batches that a later start or an earlier end has left out for good."""
        graph, name, table = self._graph, self._name, self._graph.table_state(self._name)
        if table.holds and not graph.run.narrowed_to:
            ahead = waiting.outstanding(graph, name) if self._model.windowed else (ALWAYS,)
            holds = tuple(hold for hold in table.holds if intersect([hold.span], union(ahead, table.stale)))
            if holds != table.holds:
                with self._store.update():
                    graph.amend(name, lambda old: replace(old, holds=holds))

    def _shape(self) -> None:
        """Creates the table empty, or fits its columns, when there is no interval to load."""
        graph, name, model = self._graph, self._name, self._model
        is_created = graph.table_state(name).created
        is_due = not is_created or (graph.may_alter(name) and model.kind.stores_rows and not model.seed)
        if is_due and (model.has_sql or model.columns or not model.kind.has_relation):
            with open_batch(self._context.session, graph, name) as batch:
                Writer(self._context, batch).shape(_any_interval(graph, name))
                with batch.commit():
                    graph.amend(name, lambda old: replace(old, created=True))

    def _try_batch(self, parts: list[Span]) -> bool:
        """Builds one batch. Returns False if it is held."""
        span = self.span = hull(tuple(parts))
        self._began = time.perf_counter()
        try:
            with self._context.warehouse.recording() as self._context.statements:
                failed = _patiently(lambda: self._audited_batch(parts, span))
        except Exception:
            with suppress(MeshError), self._store.update():
                self._record(span, "failed")
            raise
        if failed:
            self._hold(span, failed)
        return not failed

    def _audited_batch(self, parts: list[Span], span: Span) -> list[AuditResult]:
        """Builds a batch, with its audits in one scan. If that scan breaks, runs them one by one to tell which did."""
        try:
            return self._write_audit_publish(parts, span, fused=True)
        except _SharedScanFailed:
            return self._write_audit_publish(parts, span, fused=False)

    def _write_audit_publish(self, parts: list[Span], span: Span, *, fused: bool) -> list[AuditResult]:
        """Writes, audits and commits a batch. Returns the failures that keep it out instead."""
        context, graph, name, model = self._context, self._graph, self._name, self._model
        waivers, before, tracker = Waivers(graph, name, graph.run.id), graph.table_state(name), self._tracker()
        beginnings = beginnings_for(context, name, span.start) if before.reset or not before.loaded else None
        empties, gates = before.reset and before.created, intervals.gates(model, graph.snapshots[name])
        with open_batch(context.session, graph, name, writes=len(parts) + empties) as batch:
            guard, writer = ReloadGuard(context, batch, span), Writer(context, batch, tracker)
            if empties:
                writer.empty()
            rows = sum(map(writer.load, parts))
            losses = [loss for loss in guard.results() if not waivers.excuses(loss, span)]
            if failed := losses or self._audit(batch, span, gates, waivers, fused):
                return failed
            with batch.commit():
                if writer.sent and model.windowed:
                    inputs.observe(graph, context.schemas, name, writer.sent, span)
                left_behind = bookkeeping.record(graph, name, union(parts), before, tracker.changed)
                spent = [*(audit.key for audit in gates), *([EXPIRY] if graph.is_live(name) else [])]
                graph.amend(
                    name,
                    lambda old: replace(waivers.spend(old, span, spent), sources_began=beginnings or old.sources_began),
                )
                self._record(span, "tried" if graph.is_trial else "committed", rows)
        for reader in sorted(left_behind & graph.snapshots.keys()):
            log.info("%s does not follow: %s.", reader, staleness.why_not_recomputed(graph.model(reader)))
        outcome, waived = self._outcome, {acceptance.key for acceptance in waivers.used}
        outcome.built, outcome.rows = union(outcome.built, [span]), outcome.rows + rows
        outcome.passed_audits = tuple(audit.label for audit in gates if audit.key not in waived)
        seconds = time.perf_counter() - self._began
        subject, noun = span if model.windowed else name, "row" if rows == 1 else "rows"
        log.info("Committed %s: %s %s in %.2f s.", subject, f"{rows:,}", noun, seconds)
        return []

    def _record(self, span: Span, result: BatchResult, rows: int = 0) -> None:
        graph, seconds = self._graph, time.perf_counter() - self._began
        version = graph.snapshots[self._name].version
        record_batch(
            graph.state, graph.run, self._name, version, span, result, attempt=self._attempt, rows=rows, seconds=seconds
        )

    def _tracker(self) -> ChangeTracker:
        state, version = self._graph.state, self._graph.version(self._name)
        if not (columns := self._model.kind.stores_rows and staleness.columns_to_compare(state, version, self._model)):
            return ChangeTracker(self._context.warehouse)
        units = [state.model(reader.definition).unit for reader in state.readers_of(version.table)]
        return ChangeTracker(self._context.warehouse, columns, min(units, key=lambda unit: unit.shortest))

    def _audit(self, batch: Batch, span: Span, gates: list[Audit], waivers: Waivers, fused: bool) -> list[AuditResult]:
        if not gates:
            return []
        context = self._context.seeing(batch)
        try:
            rendering = context.render(self._name, span, self._graph.now, "auditing")
            failed = run_audits(context, rendering, gates, waivers, fused=fused)
        except MeshError:
            if fused:
                raise _SharedScanFailed from None
            raise
        if failed and batch.rows() != batch.table:
            rendering = self._context.render(self._name, span, self._graph.now, "auditing")
            return [with_sql_for_table(self._context, rendering, result) for result in failed]
        return failed

    def _hold(self, span: Span, results: list[AuditResult]) -> None:
        graph, name = self._graph, self._name
        windowed, failed = self._model.windowed, {result.key for result in results}

        def held(old: TableState) -> TableState:
            others = [other for other in old.holds if windowed and not other.span.overlaps(span)]
            met_in = {where for earlier in old.holds if earlier not in others for where in earlier.environments}
            environments = tuple(sorted({*met_in, graph.environment}))
            same = [earlier.since for earlier in old.holds if earlier.fails_as(span if windowed else None, results)]
            since = min(same, default=int(time.time()))
            hold = HeldBatch(
                span=span, results=tuple(results), run=graph.run.id, environments=environments, since=since
            )
            # An acceptance that did not cover this failure must not wait for a later one that it would cover.
            accepted = [
                acceptance
                for acceptance in old.accepted
                if acceptance.spent or acceptance.key not in failed or (windowed and not acceptance.span.overlaps(span))
            ]
            holds = sorted([*others, hold], key=lambda batch: batch.span)
            return replace(old, holds=tuple(holds), accepted=tuple(accepted))

        with self._store.update():
            graph.amend(name, held)
            self._record(span, "held")
        log.warning("Rolled back and held%s: %s.", f" {span}" if windowed else "", "; ".join(map(str, results)))
        self._outcome.passed_audits = ()
        # The guard against expired sources has no audit sensor, so it fails the model's own task.
        losses = [result for result in results if result.key == EXPIRY]
        self._outcome.failures = tuple(audit_failure(self._context, name, loss) for loss in losses)


def _any_interval(graph: StartedRun, name: str) -> Span:
    unit, end = graph.model(name).unit, graph.run.wanted[name].end
    return Span(unit.shift(end, -1), unit.floor(end))


def finish_columns(context: RunContext, name: str) -> None:
    """Drops and retypes what a forward-only change leaves behind, in the transaction that publishes it."""
    graph = context.graph
    with located(graph.model(name).at):
        Writer(context, Batch(context.session, graph, name)).shape(_any_interval(graph, name), final=True)
