"""Sources expire. This holds work from Airflow that would publish less than there was."""

from sqlglot import exp

from airflow_provider_mesh.core import graph, names, sql
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.kinds import TimeRange, UniqueKey
from airflow_provider_mesh.core.kinds.base import SOURCE, TARGET, Load
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.planning.acceptance import accepted, is_waived
from airflow_provider_mesh.core.state.records import EXPIRY, Verdict
from airflow_provider_mesh.core.time.spans import EARLIEST, Span, Spans, describe, hull, intersect, subtract, union
from airflow_provider_mesh.core.time.units import Unit

_KEYS_BEFORE = exp.table_("_mesh_keys_before", quoted=True)


def owe_what_looks_expired(job: Job) -> set[str]:
    """Rows that a preview built have passed no guard. Where they fall short, they are to be built again under it."""
    suspects = {}
    for name in filter(job.includes, job.lineup):
        live, version = job.live.get(name), job.version(name)
        if live and live.version != version.id and not version.was_live and job.may_write(name):
            ledger = job.ledger(name)
            if ledger.loaded and not ledger.hold and (spans := ExpiryGuard(job, name, hull(ledger.loaded)).suspect()):
                suspects[name] = spans
    with job.state.transaction():
        for name, spans in suspects.items():
            intervals.owe(job.state, job.version(name), spans)
    return set(suspects)


class ExpiryGuard:
    """Made before a batch is written, and asked after it, in one transaction."""

    def __init__(self, job: Job, name: str, batch: Span) -> None:
        self._job, self._name, self._batch, self._model = job, name, batch, job.model(name)
        self._occupied: Spans = ()
        self._earlier_rows: exp.Table | None = None
        live, ledger = job.live.get(name), job.ledger(name)
        if not live or not job.live_ledger(name).loaded:
            return
        published, is_live = names.table(names.physical(name, live.version)), live.version == job.lineup[name].version
        # `mesh run` must not finish, unasked, a backfill that was held here.
        if not job.run.dag and not (is_live and ledger.is_held_as_expired):
            return
        old, kind = job.state.model(live.definition).kind, self._model.kind
        if isinstance(kind, TimeRange) and isinstance(old, TimeRange):
            if guarded := intersect([batch], [Span(EARLIEST, self._lookback_start(name))]):
                self._occupied = self._intervals_with_rows(old, published, guarded)
        elif isinstance(kind, UniqueKey) and isinstance(old, UniqueKey) and old.unique_key == kind.unique_key:
            if is_live and ledger.reset:
                job.warehouse.execute(sql.create("TABLE", _KEYS_BEFORE, sql.everything(published), temporary=True))
                self._earlier_rows = _KEYS_BEFORE
            elif not is_live and batch.end >= job.live_ledger(name).end and not accepted(ledger, EXPIRY):
                self._earlier_rows = published

    def verdicts(self) -> list[Verdict]:
        if emptied := self._emptied():
            problem = f"this would empty {describe(emptied)}, where there are rows now."
        elif lost := self._lost_keys():
            problem = f"the rebuilt table lacks {lost:,} of the keys that the published one has."
        else:
            return []
        span = self._batch if self._model.windowed else None
        return [Verdict(audit=EXPIRY, key=EXPIRY, span=span, error=f"{problem} Has the source expired?")]

    def suspect(self) -> Spans:
        """For a batch that is stored already: the part to build again."""
        return (self._batch,) if self._lost_keys() else self._emptied()

    def _emptied(self) -> Spans:
        job, kind = self._job, self._model.kind
        if not self._occupied or not isinstance(kind, TimeRange):
            return ()
        emptied = subtract(self._occupied, self._intervals_with_rows(kind, job.table(self._name), (self._batch,)))
        for name in graph.reach(job.parents, [self._name]) if emptied else ():
            # What an ancestor was allowed to empty, its readers may empty too.
            excused = union(accepted(job.ledger(name), EXPIRY), [Span(self._lookback_start(name), self._batch.end)])
            emptied = subtract(emptied, self._model.unit.widen(excused))
        return emptied

    def _lookback_start(self, name: str) -> int:
        model = self._job.model(name)
        end = self._job.live_ledger(self._name).end
        return model.unit.shift(end, -model.lookback) if model.lookback else end

    def _intervals_with_rows(self, kind: TimeRange, table: exp.Table, spans: Spans) -> Spans:
        warehouse, unit = self._job.warehouse, self._model.unit
        step = "DAY" if unit.shortest >= Unit.DAY.shortest else "HOUR" if unit is Unit.HOUR else "MINUTE"
        found = warehouse.fetch(kind.occupied(table, spans, step, warehouse.columns(table), warehouse.dialect))
        return unit.widen(Span(at, at + 1) for at in (kind.seconds(value) for (value,) in found))

    def _lost_keys(self) -> int:
        job, name, earlier = self._job, self._name, self._earlier_rows
        if not earlier:
            return 0
        rendering = job.render(name, self._batch, job.run.now)
        load = Load(
            job.table(name), earlier, {}, self._batch, job.run.now, False, job.warehouse.dialect, rendering.parse
        )
        kept = exp.Exists(this=sql.everything(load.target, TARGET).where(load.matching(self._model.kind.unique_by)))
        [(lost,)] = job.warehouse.fetch(sql.select([sql.count()], earlier, SOURCE).where(exp.not_(kept)))
        job.warehouse.execute(sql.drop("TABLE", _KEYS_BEFORE))
        return 0 if is_waived(job.ledger(name), EXPIRY, self._batch) else int(lost)
