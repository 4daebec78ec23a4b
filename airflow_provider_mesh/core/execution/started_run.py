"""A run that has been applied, as its tasks find it in the state."""

from collections.abc import Collection

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Spans, describe, intersect, subtract
from airflow_provider_mesh.core.planning import intervals, waiting
from airflow_provider_mesh.core.planning.horizons import wanted_spans
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.planning.switches import switched_parents
from airflow_provider_mesh.core.state.records import HeldBatch, TableState
from airflow_provider_mesh.core.state.state import State


class StartedRun(RunGraph):
    """A run's graph, compared with what its environment has published by now."""

    def __init__(
        self, state: State, run_id: str, *, published_only: bool = False, on_copies: Collection[str] = ()
    ) -> None:
        """Has the run's snapshots, or the published ones. `on_copies` makes it a trial on copies of those models."""
        if not (run := state.runs.get("", run_id)):
            raise MeshError(
                "the warehouse has no plan for this run. If the run is over a month old, "
                "clear its `plan` task too. If workers run on several machines, they cannot share a DuckDB file."
            )
        self.live = state.published(run.environment)
        self.is_superseded = state.is_superseded(run)
        """True once a later plan has replaced this run's. It then only keeps what is published up to date."""
        self.is_trial = bool(on_copies)
        as_published = self.is_superseded or published_only
        self.refused = {} if as_published else run.refused
        snapshots = self.live if as_published else state.snapshots(run.snapshots_id)
        snapshots = snapshots | {name: snapshots[name].on_copy for name in on_copies}
        super().__init__(state, snapshots, run, run.wanted)
        if as_published and state.environment(run.environment).snapshots_id != run.snapshots_id:
            # The published definitions may have other starts, ends and crons than those that were planned.
            self.wanted = wanted_spans(self, run)
        if run.deferred and not as_published:
            # Some of the run's changes may have been published by now.
            changed = [name for name, snapshot in snapshots.items() if snapshot != self.live.get(name)]
            below = self.downstream(changed)
            self.deferred = frozenset(below.intersection(run.deferred).difference(on_copies))

    def includes(self, name: str) -> bool:
        """Tells whether the run builds the model. A trial builds any, selected or not."""
        return name in self.snapshots and (self.run.includes(name) or self.is_trial)

    def may_write(self, name: str) -> bool:
        """Also refuses a table for which another plan has published other code while this run was under way."""
        live = self.state.published(self.environment).get(name)
        is_replaced = self.is_live(name) and live not in (self.snapshots[name], self.live.get(name))
        return super().may_write(name) and not is_replaced

    def missing_intervals(self, name: str) -> Spans:
        """Returns the intervals of the model to build now."""
        return waiting.missing_intervals(self, name)

    def ready_intervals(self, name: str) -> Spans:
        """Returns the intervals to build now, without those that the model's signals have refused."""
        return subtract(self.missing_intervals(name), self.table_state(name).unsignalled)

    def is_candidate(self, name: str) -> bool:
        """Tells whether the model's query, or an ancestor's, differs from the published one."""
        return name not in self.live or self.live[name].fingerprint != self.snapshots[name].fingerprint

    def may_alter(self, name: str) -> bool:
        """Tells whether the table's columns are fitted to its query even if no interval is missing."""
        return self.is_candidate(name) or name in (*self.run.allow_destructive, *self.run.allow_additive)

    def live_table_state(self, name: str) -> TableState:
        """Returns the state of the model's published table."""
        return self.state.table_state(name, self.live[name].version) if name in self.live else TableState()

    def has_unmarked_changes(self, name: str) -> bool:
        """Tells whether some of the model's rows may be stale without being marked yet."""
        is_previewed = self.environment == PROD and self.table_state(name).provisional
        return bool(is_previewed or switched_parents(self, name))

    def has_more_to_load(self, name: str) -> bool:
        """Tells whether a model that has had its turn has more to build, apart from what its signals refused."""
        return self.has_unmarked_changes(name) or bool(self.ready_intervals(name))

    def held_batch(self, name: str, labels: Collection[str] | None = None) -> HeldBatch | None:
        """Returns the oldest held batch that this run has to load, of those that one of these audits holds."""
        if not self.may_write(name) or not self.table_state(name).holds:
            return None
        due = self.due(name) if self.model(name).windowed else (ALWAYS,)
        own = [hold for hold in self.table_state(name).holds if self.environment in hold.environments]
        holds = [hold for hold in own if hold.run == self.run.id or intersect([hold.span], due)]
        return next(
            (hold for hold in holds if labels is None or any(result.audit in labels for result in hold.results)), None
        )

    def why_unfinished(self, name: str) -> str:
        """Returns what the run has yet to do for the model, apart from what has to wait. Empty if there is nothing."""
        if name in self.refused:
            return "its change is refused"
        if not self.includes(name):
            return ""
        model, table = self.model(name), self.table_state(name)
        if hold := self.held_batch(name):
            return f"the batch of {hold.span} is still held" if model.windowed else "its batch is still held"
        if table.is_held_for_expiry and not self.is_live(name):
            return "its new table still lacks rows that prod's has"
        if model.kind.has_relation and self.may_write(name):
            if not table.created:
                return "it is not built"
            if self.has_more_to_load(name):
                missing = self.missing_intervals(name) if model.windowed else ()
                return f"it still lacks {describe(missing)}" if missing else "it is not up to date"
        return "an audit has not passed" if intervals.unchecked(model, table) else ""

    def why_unpublishable(self, name: str) -> str:
        """Returns why this version cannot be published yet. Empty if it can."""
        model, table = self.model(name), self.table_state(name)
        pending = intervals.unchecked(model, table)
        if any(audit.blocking and audit.label in pending for audit in model.audits):
            return "a blocking audit has not passed"
        if not model.kind.has_relation or self.is_live(name) or not self.may_write(name):
            return ""
        if table.holds:
            return "a batch is held"
        if not table.created:
            return "it is not built yet"
        missing = intersect(self.due(name), self.live_table_state(name).loaded)
        for parent, spans in waiting.blocked(self, name).items() if missing else ():
            # No run here could load what a parent does not have, if that is up to date or is prod's.
            if not self.due(parent) or self.is_shared_with_prod(parent):
                missing = subtract(missing, spans)
        if not (missing or self.has_unmarked_changes(name)):
            return ""
        problem = "it is not built as far as the published version"
        if not (reason := waiting.reason(self, name)):
            return problem
        awaited = reach(self.parents, self.deferred & waiting.blocked(self, name).keys()) & self.live.keys()
        edits = [above for above in sorted(awaited) if self.snapshots[above].definition != self.live[above].definition]
        first = " ".join(f"--select-model {edited}" for edited in edits)
        advice = f". That is loaded once the change above it is published, so first run: mesh plan {first}"
        return f"{problem}, and waits for {reason}{advice if edits else ''}"
