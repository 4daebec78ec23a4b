"""Sources expire. This holds work that would publish less than there was, and that nothing could bring back."""

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import graph, names, sql
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.execution import losses
from airflow_provider_mesh.core.execution.differences import times_in
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.kinds import TimeRange
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.planning import inputs
from airflow_provider_mesh.core.planning.acceptance import Waivers
from airflow_provider_mesh.core.planning.staleness import mark_stale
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
_CAUSE = "Its source may have expired"


class ReloadGuard:
    """For a batch in prod's own table. Made before the batch is written, and asked after it, in one transaction."""

    def __init__(self, job: Job, name: str, batch: Span) -> None:
        self._job, self._name, self._batch, self._model = job, name, batch, job.model(name)
        self._occupied: Spans = ()
        self._has_copy = False
        ledger, kind = job.ledger(name), self._model.kind
        if not (batch.start < ledger.end and job.is_live(name) and _is_guarded(job, name)):
            return
        if not job.version(name).reads_source:
            return
        if isinstance(kind, TimeRange):
            if guarded := intersect([batch], [Span(EARLIEST, self._lookback_start(name))]):
                self._occupied = losses.intervals_with_rows(job, self._model, job.table(name), guarded)
        elif ledger.reset and kind.identity and not kind.keeps_history:
            job.warehouse.execute(sql.create("TABLE", _ROWS_BEFORE, sql.everything(job.table(name)), temporary=True))
            self._has_copy = True

    def verdicts(self) -> list[Verdict]:
        if self._has_copy:
            return self._of_keys()
        return _emptying(self._model, self._emptied(), self._batch) if self._occupied else []

    def _emptied(self) -> Spans:
        job, name, model = self._job, self._name, self._model
        emptied = subtract(self._occupied, losses.intervals_with_rows(job, model, job.table(name), (self._batch,)))
        if not emptied:
            return ()
        drivers = {
            parent: read.reads for parent, read in job.version(name).upstream.items() if read.reads != (inputs.AS_OF,)
        }
        if not drivers:
            return emptied if inputs.sources_of(job, name) else subtract(emptied, self._emptied_above())
        emptied = subtract(emptied, self._emptied_above())
        if not emptied or any(job.model(parent).kind.replaces_table for parent in drivers):
            return emptied
        rebuild = losses.FromSources(job.session, job.lineup, job.now)
        # Sources lose their oldest rows first.
        if any(at >= model.unit.shift(emptied[0].start, 1) for at in rebuild.beginnings(name, EARLIEST).values()):
            return emptied
        # A change in a parent can leave an interval empty too, and that is no loss.
        for parent, reads in drivers.items():
            for column in {read.column for read in reads if read.column and not (read.joined or read.back)}:
                filled = times_in(job.warehouse, job.table(parent), column, model.unit)
                emptied = intersect(emptied, model.unit.widen(filled))
        return emptied if emptied and self._has_lost_its_oldest_rows(rebuild, emptied) else ()

    def _has_lost_its_oldest_rows(self, rebuild: losses.FromSources, emptied: Spans) -> bool:
        """That is how a source which has no time filter is seen to have expired."""
        job, name, model = self._job, self._name, self._model
        if not model.has_sql:
            return True
        reads = inputs.reads_of(job, name)
        of_sources = [read for source in inputs.sources_of(job, name) for read in reads.get(source, [inputs.UNSEEN])]
        if all(read.how == "by_time" for read in of_sources):
            return False
        occupied = losses.intervals_with_rows(job, model, job.table(name), job.ledger(name).loaded)
        start = union(occupied, emptied)[0].start
        return bool(rebuild.lost_intervals(name, (Span(start, model.unit.shift(start, 1)),)))

    def _emptied_above(self) -> Spans:
        """What an ancestor was allowed to empty, its readers may empty too."""
        job, found = self._job, []
        for name in graph.reach(job.parents, [self._name]) - {self._name}:
            accepted = [each for each in job.ledger(name).accepted if each.key == EXPIRY and each.spent]
            found += [each.span for each in accepted if not each.withdrew]
            found.append(
                ALWAYS if name in job.run.allow_destructive else Span(self._lookback_start(name), self._batch.end)
            )
        return self._model.unit.widen(found)

    def _of_keys(self) -> list[Verdict]:
        job, name, model = self._job, self._name, self._model
        lost = losses.count_rows(job, losses.without_match(job, model, _ROWS_BEFORE, job.table(name)))
        job.warehouse.execute(sql.drop("TABLE", _ROWS_BEFORE))
        if lost and not job.ledger(name).reset_by_name:
            return _losing(model, lost, self._batch)
        # Whoever names a keyed model wants deleted keys gone. What gives an expired source away is its first interval.
        is_in_doubt = model.windowed and (lost or model.accumulates)
        if is_in_doubt and losses.FromSources(job.session, job.lineup, job.now).has_lost_its_beginning(name):
            return _losing(model, lost, self._batch)
        return []

    def _lookback_start(self, name: str) -> int:
        model, end = self._job.model(name), self._job.ledger(self._name).end
        return model.unit.shift(end, -model.lookback) if model.lookback else end


def beginnings_for(job: Job, name: str, start: int) -> dict[str, int]:
    """For a keyed model's first batch: where its sources begin, as its own rows will not show if they expire."""
    model = job.model(name)
    if (
        job.is_trial
        or not job.version(name).reads_source
        or not (model.replays_at_once or (model.windowed and model.accumulates))
    ):
        return {}
    try:
        return losses.FromSources(job.session, job.lineup, job.now).beginnings(name, start)
    except MeshError:
        # The batch itself tells of a source that cannot be read.
        return {}


def check_rebuild(job: Job, name: str) -> list[Verdict]:
    """Compares a version that is to replace prod's table with that table, and records a loss that nobody accepted."""
    if job.environment != names.PROD or job.is_live(name) or name not in job.live:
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
    if not (_is_guarded(job, name) and job.model(name).kind.has_relation and job.ledger(name).created):
        return [], ()
    above = graph.follow(lambda each: job.live[each].reads, job.live[name].reads)
    stored = (each for each in above if job.state.model(job.live[each].definition).kind.incremental)
    going = {each for each in stored if each not in job.lineup or not job.model(each).kind.has_relation}
    published = losses.FromSources(job.session, job.live, job.now, going)
    old, loaded = published.model(name), published.ledger(name).loaded
    is_exposed = published.version(name).reads_source or going
    if not (is_exposed and loaded and old.kind.incremental) or old.keeps_history:
        return [], ()
    span, rebuilt = hull(loaded), job.ledger(name).loaded
    if isinstance(old.kind, TimeRange):
        occupied = losses.intervals_with_rows(job, old, published.table(name), loaded)
        if old.lookback and job.model(name).windowed and job.ledger(name).end > span.end:
            occupied = subtract(occupied, [Span(old.unit.shift(span.end, -old.lookback), span.end)])
        emptied = published.lost_intervals(name, losses.lacked_by(job, old, [job.table(name)], occupied))
        return _emptying(old, emptied, span), emptied
    if old.accumulates and published.has_lost_its_beginning(name):
        return _losing(old, 0, span), rebuilt
    lost = published.lost_keys(name, job.table(name)) if old.kind.identity else 0
    return (_losing(old, lost, span), rebuilt) if lost else ([], ())


def _is_guarded(job: Job, name: str) -> bool:
    return job.environment == names.PROD and not job.is_trial and name not in job.run.allow_destructive


def _emptying(model: Model, emptied: Spans, span: Span) -> list[Verdict]:
    if not emptied:
        return []
    problem = f"this would empty {describe(emptied)}, where there are rows now. {_CAUSE}"
    count = sum(1 for part in emptied for _ in model.unit.cut(part, 1))
    return [Verdict(audit=EXPIRY, key=EXPIRY, span=span, rows=count, error=problem)]


def _losing(model: Model, lost: int, span: Span) -> list[Verdict]:
    what = "keys" if model.kind.unique_by else "rows"
    problem = (
        f"the rebuilt table lacks {lost:,} of the {what} that the published one has"
        if lost
        else "the oldest rows that it read are gone, so the rebuilt totals may lack what they had"
    )
    error = f"{problem}. {_CAUSE}"
    return [Verdict(audit=EXPIRY, key=EXPIRY, span=span if model.windowed else None, rows=lost, error=error)]
