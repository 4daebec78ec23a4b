"""The models of one run, with how far it takes each."""

from collections.abc import Collection, Mapping

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.time import cron
from airflow_provider_mesh.core.common.time.spans import EARLIEST, Span, Spans, intersect, subtract, union
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import REFRESH, Run, Snapshots, TableState


class RunGraph(ModelGraph):
    """A lineup under a run's horizons. `deferred` names the tables that may not be written yet."""

    is_trial = False

    def __init__(
        self,
        session: Session,
        snapshots: Snapshots,
        run: Run,
        wanted: Mapping[str, Span],
        deferred: Collection[str] = (),
    ) -> None:
        super().__init__(session, snapshots, run.environment)
        self.run, self.wanted, self.now, self.deferred = run, wanted, run.now, frozenset(deferred)

    def may_write(self, name: str) -> bool:
        """Prod's tables are written by prod alone, and only with published code."""
        return name not in self.deferred and not self.is_shared_with_prod(name)

    def span(self, name: str) -> Span:
        """The time that the model is to have loaded after this run."""
        model, span, live = self.model(name), self.wanted[name], self.state.published(PROD).get(name)
        if live and self.environment == PROD and not (self.is_live(name) or model.end or self.run.narrowed_to):
            # Prod may have gone on since this run was planned, and what is published never goes back.
            span = Span(span.start, max(span.end, model.unit.floor(self.state.table_state(name, live.version).end)))
        return loadable(model, self.table_state(name), span)

    def due(self, name: str) -> Spans:
        """The whole intervals that it lacks or has to load again, whether or not its parents are ready."""
        model, table, span = self.model(name), self.table_state(name), self.span(name)
        stale = table.stale if model.can_replay or table.reset else ()
        if not model.windowed:
            asked = subtract(intersect(stale, table.loaded), REFRESH) or [Span(table.end - 1, table.end)]
            since = table.end if table.loaded and span.start < span.end else max(table.end, span.start)
            return union([Span(since, span.end)], asked if stale or self._ran_early(name) else ())
        # Rows from before a start that was moved later are still shown, so they follow their parents too.
        again = intersect(stale, [Span(span.start if self.run.narrowed_to or table.reset else EARLIEST, span.end)])
        ended = Span(span.start, model.unit.floor(span.end))
        due = union(subtract([ended], table.loaded), again)
        # A table that was kept through a change of unit may have a part of an interval.
        return intersect(model.unit.widen(due), [Span(EARLIEST, ended.end)]) if model.can_replay else due

    def _ran_early(self, name: str) -> bool:
        """Whether a whole table was refreshed ahead of a tick that has come since. Its sources may land in between."""
        model, table, run = self.model(name), self.table_state(name), self.run
        if not (run.advance and model.can_replay and model.kind.stores_rows and table.executed_at) or model.seed:
            return False
        moments = table.executed_at, run.now if run.until is None else min(run.until, run.now)
        then, now = (cron.horizon(model.cron, model.cron_tz, model.unit, at, whole=True) for at in moments)
        return then < table.end <= now


def loadable(model: Model, table: TableState, span: Span) -> Span:
    """The span, without the time that a model which takes its intervals oldest first has gone past."""
    if model.can_replay or not model.windowed or not table.loaded or table.reset:
        return span
    start = max(span.start, table.loaded[0].start if model.kind.appends else table.end)
    return Span(start, max(start, span.end))
