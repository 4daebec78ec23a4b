"""Sources expire. This holds work from Airflow that would publish less than there was."""

from sqlglot import exp

from airflow_provider_mesh.core import graph, names, sql
from airflow_provider_mesh.core.execution.failures import EXPIRY
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.kinds import TimeRange, UniqueKey
from airflow_provider_mesh.core.kinds.base import SOURCE, TARGET, Load
from airflow_provider_mesh.core.planning.acceptance import accepted, is_waived
from airflow_provider_mesh.core.state.records import Verdict
from airflow_provider_mesh.core.time.spans import EARLIEST, Span, Spans, describe, intersect, subtract, union
from airflow_provider_mesh.core.time.units import Unit

_KEYS_BEFORE = exp.table_("_mesh_keys_before", quoted=True)


class ExpiryGuard:
    """Made before a batch is written, and asked after it, in one transaction."""

    def __init__(self, job: Job, name: str, batch: Span) -> None:
        self._job, self._name, self._batch, self._model = job, name, batch, job.model(name)
        self._occupied: Spans = ()
        self._earlier_rows: exp.Table | None = None
        live = job.live.get(name)
        if not job.run.dag or not live or not job.live_ledger(name).loaded:
            return
        published, is_live = names.table(names.physical(name, live.version)), live.version == job.lineup[name].version
        old, kind = job.state.model(live.definition).kind, self._model.kind
        if isinstance(kind, TimeRange) and isinstance(old, TimeRange):
            if guarded := intersect([batch], [Span(EARLIEST, self._lookback_start(name))]):
                self._occupied = self._intervals_with_rows(old, published, guarded)
        elif isinstance(kind, UniqueKey) and isinstance(old, UniqueKey) and old.unique_key == kind.unique_key:
            if is_live and job.ledger(name).reset:
                job.warehouse.execute(sql.create("TABLE", _KEYS_BEFORE, sql.everything(published), temporary=True))
                self._earlier_rows = _KEYS_BEFORE
            elif (
                not is_live and job.ledger(name).end < job.live_ledger(name).end and batch.end >= job.owed(name)[-1].end
            ):
                self._earlier_rows = published

    def verdicts(self) -> list[Verdict]:
        problem = (
            self._emptied() if self._occupied else self._lost_keys(self._earlier_rows) if self._earlier_rows else ""
        )
        if not problem:
            return []
        span = self._batch if self._model.windowed else None
        return [Verdict(audit=EXPIRY, key=EXPIRY, span=span, error=f"{problem} Has the source expired?")]

    def _emptied(self) -> str:
        job, kind = self._job, self._model.kind
        assert isinstance(kind, TimeRange)
        emptied = subtract(self._occupied, self._intervals_with_rows(kind, job.table(self._name), (self._batch,)))
        for name in graph.reach(job.parents, [self._name]) if emptied else ():
            # What an ancestor was allowed to empty, its readers may empty too.
            excused = union(accepted(job.ledger(name), EXPIRY), [Span(self._lookback_start(name), self._batch.end)])
            emptied = subtract(emptied, self._model.unit.widen(excused))
        return f"this would empty {describe(emptied)}, where there are rows now." if emptied else ""

    def _lookback_start(self, name: str) -> int:
        model = self._job.model(name)
        end = self._job.live_ledger(self._name).end
        return model.unit.shift(end, -model.lookback) if model.lookback else end

    def _intervals_with_rows(self, kind: TimeRange, table: exp.Table, spans: Spans) -> Spans:
        warehouse, unit = self._job.warehouse, self._model.unit
        step = "DAY" if unit.shortest >= Unit.DAY.shortest else "HOUR" if unit is Unit.HOUR else "MINUTE"
        found = warehouse.fetch(kind.occupied(table, spans, step, warehouse.columns(table), warehouse.dialect))
        return unit.widen(Span(at, at + 1) for at in (kind.seconds(value) for (value,) in found))

    def _lost_keys(self, earlier: exp.Table) -> str:
        job, name = self._job, self._name
        rendering = job.render(name, self._batch, job.run.now)
        load = Load(
            job.table(name), earlier, {}, self._batch, job.run.now, False, job.warehouse.dialect, rendering.parse
        )
        kept = exp.Exists(this=sql.everything(load.target, TARGET).where(load.matching(self._model.kind.unique_by)))
        [(lost,)] = job.warehouse.fetch(sql.select([sql.count()], earlier, SOURCE).where(exp.not_(kept)))
        job.warehouse.execute(sql.drop("TABLE", _KEYS_BEFORE))
        if not lost or is_waived(job.ledger(name), EXPIRY, self._batch):
            return ""
        return f"the rebuilt table lacks {lost:,} of the keys that the published one has."
