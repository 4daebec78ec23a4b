"""Sources expire. This holds work that would publish less than there was, and that nothing could bring back."""

from collections.abc import Iterable

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import graph, names, sql
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.kinds import TimeRange
from airflow_provider_mesh.core.kinds.base import SOURCE, TARGET, Load
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.planning.acceptance import Waivers
from airflow_provider_mesh.core.planning.columns import as_declared
from airflow_provider_mesh.core.planning.staleness import mark_stale
from airflow_provider_mesh.core.rendering import Rendering
from airflow_provider_mesh.core.state.records import EXPIRY, Ledger, Verdict
from airflow_provider_mesh.core.time.spans import (
    ALWAYS,
    EARLIEST,
    Span,
    Spans,
    describe,
    hull,
    intersect,
    subtract,
    union,
)

_ROWS_BEFORE = exp.table_("_mesh_rows_before", quoted=True)


class ReloadGuard:
    """For a batch in prod's own table. Made before the batch is written, and asked after it, in one transaction."""

    def __init__(self, job: Job, name: str, batch: Span) -> None:
        self._job, self._name, self._batch, self._model = job, name, batch, job.model(name)
        self._occupied: Spans = ()
        self._has_copy = False
        ledger, kind = job.ledger(name), self._model.kind
        is_on = job.is_live(name) and _is_guarded(job, name) and batch.start < ledger.end
        if is_on and isinstance(kind, TimeRange):
            if guarded := intersect([batch], [Span(EARLIEST, self._lookback_start(name))]):
                self._occupied = _intervals_with_rows(job, self._model, job.table(name), guarded)
        elif is_on and ledger.reset and kind.identity and not kind.keeps_history:
            job.warehouse.execute(sql.create("TABLE", _ROWS_BEFORE, sql.everything(job.table(name)), temporary=True))
            self._has_copy = True

    def verdicts(self) -> list[Verdict]:
        return self._of_keys() if self._has_copy else self._of_intervals()

    def _of_intervals(self) -> list[Verdict]:
        job = self._job
        if not self._occupied:
            return []
        filled = _intervals_with_rows(job, self._model, job.table(self._name), (self._batch,))
        emptied = subtract(self._occupied, filled)
        for name in graph.reach(job.parents, [self._name]) - {self._name} if emptied else ():
            # What an ancestor was allowed to empty, its readers may empty too.
            allowed = [
                each.span
                for each in job.ledger(name).accepted
                if each.key == EXPIRY and each.spent and not each.withdrew
            ]
            excused = union(allowed, [Span(self._lookback_start(name), self._batch.end)])
            emptied = () if name in job.run.allow_destructive else subtract(emptied, self._model.unit.widen(excused))
        return _emptying(self._model, emptied, self._batch)

    def _of_keys(self) -> list[Verdict]:
        job, model, ledger = self._job, self._model, self._job.ledger(self._name)
        lost = _count(job, _without_match(job, model, _ROWS_BEFORE, job.table(self._name)))
        job.warehouse.execute(sql.drop("TABLE", _ROWS_BEFORE))
        # Whoever names a keyed model wants deleted keys gone. What gives an expired source away is its first interval.
        is_in_doubt = model.windowed and (lost or model.accumulates)
        if (lost and not ledger.reset_by_name) or (is_in_doubt and _has_lost_its_beginning(job, model, ledger.loaded)):
            return _losing(model, lost, self._batch)
        return []

    def _lookback_start(self, name: str) -> int:
        model, end = self._job.model(name), self._job.ledger(self._name).end
        return model.unit.shift(end, -model.lookback) if model.lookback else end


def check_rebuild(job: Job, name: str) -> list[Verdict]:
    """Compares a version that is to replace prod's table with that table, and records a loss that nobody accepted."""
    if job.is_live(name) or name not in job.live:
        return []
    waivers, (found, spans) = Waivers(job, name, job.run.id), _losses(job, name)
    verdicts = [verdict for verdict in found if not waivers.excuses(verdict, ALWAYS)]
    if verdicts or is_held_as_expired(job.ledger(name)):
        others = [verdict for verdict in job.ledger(name).failing if verdict.key != EXPIRY]
        with job.state.transaction():
            job.amend(name, lambda old: replace(old, failing=(*others, *verdicts)))
            # The next try then finds out whether the source's rows are back.
            mark_stale(job.state, job.version(name), spans if verdicts else ())
    return verdicts


def is_held_as_expired(ledger: Ledger) -> bool:
    """For a version that is not published yet."""
    return any(verdict.key == EXPIRY for verdict in ledger.failing)


def _losses(job: Job, name: str) -> tuple[list[Verdict], Spans]:
    """What the new version lacks, and the intervals of it to try again.

    Rows that the published query still gives are no loss: the edit has left them out, and a revert brings them back.
    """
    ledger = job.ledger(name)
    if not _is_guarded(job, name) or not job.model(name).kind.has_relation:
        return [], ()
    published, loaded = _FromSources(job.session, job.live, job.environment), job.live_ledger(name).loaded
    old, table = published.model(name), published.table(name)
    if not (loaded and ledger.created and old.kind.incremental) or old.keeps_history:
        return [], ()
    span = hull(loaded)
    if isinstance(old.kind, TimeRange):
        occupied = _intervals_with_rows(job, old, table, loaded)
        if old.lookback and job.model(name).windowed and ledger.end > span.end:
            occupied = subtract(occupied, [Span(old.unit.shift(span.end, -old.lookback), span.end)])
        emptied = _lacked_by(job, old, [job.table(name)], occupied)
        emptied = _lacked_by(job, old, _published_rows(published, old, emptied, job.now), emptied)
        return _emptying(old, emptied, span), emptied
    if old.accumulates and _has_lost_its_beginning(published, old, loaded, job.now):
        return _losing(old, 0, span), ledger.loaded
    lost = _lost_keys(job, published, old, loaded) if old.kind.identity else 0
    return (_losing(old, lost, span), ledger.loaded) if lost else ([], ())


class _FromSources(Catalog):
    """Reads through whole tables, which may still hold what their sources have dropped since they were refreshed."""

    only_checks = True

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        if name in self.lineup and name != reader.model.name:
            model = self.model(name)
            is_whole = model.kind.replaces_table or not model.kind.stores_rows
            if is_whole and model.has_sql and not (model.reads_itself or model.before):
                return self.render(name, reader.span, reader.now, reader.stage).query
        return super().relation(name, reader)


def _is_guarded(job: Job, name: str) -> bool:
    live = job.live.get(name)
    if not live or job.environment != names.PROD or job.is_trial or name in job.run.allow_destructive:
        return False
    return job.state.version(name, live.version).outlives_source


def _published_rows(published: Catalog, model: Model, spans: Spans, now: int) -> Iterable[exp.Expr]:
    """What the published query gives today, batch by batch. Nothing for a model that has no SQL."""
    if not (model.has_sql and spans):
        return
    batches = model.unit.cut(hull(spans), model.batch_size) if model.windowed else [hull(spans)]
    for batch in batches:
        if intersect([batch], spans):
            yield as_declared(published.render(model.name, batch, now).query, model, published.warehouse)[0]


def _lacked_by(job: Job, model: Model, candidates: Iterable[exp.Expr], spans: Spans) -> Spans:
    """Those of the intervals in which none of the candidates is known to have a row."""
    try:
        for rows in candidates if spans else ():
            spans = subtract(spans, _intervals_with_rows(job, model, rows, spans)) if spans else ()
    except MeshError:
        return spans
    return spans


def _lost_keys(job: Job, published: Catalog, old: Model, loaded: Spans) -> int:
    """How many stored keys are neither in the new table, nor given by the published query any more."""
    lost: exp.Expr = published.table(old.name)
    count = _count(job, lost)
    still_given = _published_rows(published, replace(old, batch_size=None), loaded, job.now)
    for candidates in ([job.table(old.name)], still_given):
        try:
            for rows in candidates if count else ():
                count = _count(job, remaining := _without_match(job, old, lost, rows))
                lost = remaining
        except MeshError:
            continue
    return count


def _has_lost_its_beginning(catalog: Catalog, model: Model, loaded: Spans, now: int = 0) -> bool:
    first = Span(loaded[0].start, model.unit.shift(loaded[0].start, 1))
    queries = _published_rows(catalog, model, (first,), now or first.end)
    return not any(catalog.warehouse.fetch(sql.select([exp.true()], rows).limit(1)) for rows in queries)


def _intervals_with_rows(job: Job, model: Model, rows: exp.Expr, spans: Spans) -> Spans:
    kind, warehouse = model.kind, job.warehouse
    assert isinstance(kind, TimeRange)
    columns = warehouse.columns(rows)
    found = warehouse.fetch(kind.occupied(rows, spans, model.unit.step, columns, warehouse.dialect))
    return model.unit.widen(Span(at, at + 1) for at in (kind.seconds(value) for (value,) in found))


def _without_match(job: Job, model: Model, rows: exp.Expr, others: exp.Expr) -> exp.Query:
    rendering = Rendering(model, job.session.library, job)
    load = Load(job.table(model.name), rows, {}, rendering.span, job.now, False, job.warehouse.dialect, rendering.parse)
    matched = exp.Exists(this=sql.everything(others, TARGET).where(load.matching(model.kind.identity)))
    return sql.everything(rows, SOURCE).where(exp.not_(matched))


def _count(job: Job, rows: exp.Expr) -> int:
    return int(job.warehouse.fetch(sql.select([sql.count()], rows))[0][0])


def _emptying(model: Model, emptied: Spans, span: Span) -> list[Verdict]:
    if not emptied:
        return []
    problem = f"this would empty {describe(emptied)}, where there are rows now. Has the source expired?"
    count = sum(1 for part in emptied for _ in model.unit.cut(part, 1))
    return [Verdict(audit=EXPIRY, key=EXPIRY, span=span, rows=count, error=problem)]


def _losing(model: Model, lost: int, span: Span) -> list[Verdict]:
    what = "keys" if model.kind.unique_by else "rows"
    problem = (
        f"the rebuilt table lacks {lost:,} of the {what} that the published one has."
        if lost
        else "its query gives no rows for its first interval, so the rebuilt totals may lack what they had."
    )
    error = f"{problem} Has the source expired?"
    return [Verdict(audit=EXPIRY, key=EXPIRY, span=span if model.windowed else None, rows=lost, error=error)]
