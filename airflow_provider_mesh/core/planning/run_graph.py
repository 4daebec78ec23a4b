"""The models of one run, with how far it takes each."""

from collections.abc import Collection, Mapping

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.time import cron
from airflow_provider_mesh.core.common.time.spans import Span, Spans
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Run, Snapshots
from airflow_provider_mesh.core.state.state import State


class RunGraph(ModelGraph):
    """A graph with the span that a run wants of each model. `deferred` names the tables not to be written yet."""

    is_trial = False

    def __init__(
        self, state: State, snapshots: Snapshots, run: Run, wanted: Mapping[str, Span], deferred: Collection[str] = ()
    ) -> None:
        super().__init__(state, snapshots, run.environment)
        self.run, self.wanted, self.now, self.deferred = run, wanted, run.now, frozenset(deferred)

    def may_write(self, name: str) -> bool:
        """Tells whether the run may write the model's table. Only prod writes prod's, and only with published code."""
        return name not in self.deferred and not self.is_shared_with_prod(name)

    def span(self, name: str) -> Span:
        """Returns the time that the model is to have loaded after this run."""
        model, span, live = self.model(name), self.wanted[name], self.state.published(PROD).get(name)
        if live and self.environment == PROD and not (self.is_live(name) or model.end or self.run.narrowed_to):
            # Prod may have gone on since this run was planned, and what is published never goes back.
            span = Span(span.start, max(span.end, model.unit.floor(self.state.table_state(name, live.version).end)))
        return intervals.loadable(model, self.table_state(name), span)

    def due(self, name: str) -> Spans:
        """Returns the whole intervals that are missing or stale, whether or not the model's parents are ready."""
        model, table, span = self.model(name), self.table_state(name), self.span(name)
        if model.windowed:
            return intervals.due(model, table, span, is_narrowed=bool(self.run.narrowed_to))
        return intervals.due_refresh(model, table, span, ran_early=self._ran_early(name))

    def _ran_early(self, name: str) -> bool:
        """Tells whether a whole table was refreshed ahead of a tick that has come since, and may lack late rows."""
        model, table, run = self.model(name), self.table_state(name), self.run
        if not (run.advance and model.can_replay and model.kind.stores_rows and table.executed_at) or model.seed:
            return False
        moments = table.executed_at, min(run.due_until, run.now)
        then, now = (cron.horizon(model.cron, model.cron_tz, model.unit, at, whole=True) for at in moments)
        return then < table.end <= now
