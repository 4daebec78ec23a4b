"""How far a run takes each model, what it marks as owed, and a forecast of the work."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from airflow_provider_mesh.core import graph, names
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.kinds import External, Seed, TimeRange
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.state.records import Ledger
from airflow_provider_mesh.core.time.cron import latest_tick
from airflow_provider_mesh.core.time.moments import is_relative, read_end, read_start
from airflow_provider_mesh.core.time.spans import ALWAYS, DAY, EARLIEST, LATEST, Span, Spans, intersect, union


def horizon(model: Model, request: Request) -> int:
    until = request.now if request.until is None else request.until
    tick = until if request.ignore_cron else latest_tick(model.cron, model.cron_tz, until)
    return tick if model.allow_partials else model.unit.floor(tick)


def wanted_spans(catalog: Catalog, request: Request, window: Span | None) -> dict[str, Span]:
    wanted: dict[str, Span] = {}
    starts: dict[str, int] = {}
    prod = catalog.state.published(names.PROD)
    for name in graph.in_order(catalog.parents):
        model, ledger = catalog.model(name), catalog.ledger(name)
        live = catalog.state.ledger(name, prod[name].version) if name in prod else Ledger()
        end = horizon(model, request)
        if live.loaded and not request.advance:
            end = min(end, live.end)
        # What is published never goes back, whichever version comes to hold it.
        end = max(end, ledger.end, model.unit.floor(live.end))
        inherited = [starts[parent] for parent in catalog.parents[name] if parent in starts]
        start = _start(model, ledger, live, inherited, request.now, end)
        if model.start or inherited or model.windowed:
            starts[name] = start
        if model.end:
            end = min(end, model.unit.ceil(read_end(model.end, request.now)))
        if not model.windowed:
            end = ledger.end if ledger.loaded and never_changes(model) else end
            has_begun = start <= request.now or not model.kind.stores_rows or isinstance(model.kind, Seed)
            start = min(start, model.unit.shift(end - 1, 0)) if has_begun else end
        elif window and not catalog.is_shared_with_prod(name):
            start, end = max(start, model.unit.floor(window.start)), min(end, model.unit.ceil(window.end))
        wanted[name] = Span(start, max(start, end))
    return wanted


def _start(model: Model, ledger: Ledger, live: Ledger, inherited: list[int], now: int, end: int) -> int:
    own = [ledger.loaded[0].start] if ledger.loaded and model.windowed else []
    published = [live.loaded[0].start] if live.loaded and live.loaded[0].start > EARLIEST else []
    if model.start and not is_relative(model.start):
        return model.unit.floor(read_start(model.start, now))
    yesterday = min(now // DAY * DAY - DAY, model.unit.shift(end, -1))
    moving = [read_start(model.start, now)] if model.start else inherited or [yesterday]
    # A start such as '7 days ago' moves on, but must neither leave a gap nor cost a new version its early days.
    return model.unit.floor(min([*moving, *own, *published]))


def never_changes(model: Model) -> bool:
    """Running it on its cron would do nothing."""
    if isinstance(model.kind, Seed):
        return True
    is_idle = not model.kind.stores_rows and not (model.audits or model.before or model.after or model.files)
    text = " ".join([model.query.text if model.query else "", *model.jinja_macros.values()]).lower()
    return is_idle and "execution_" not in text and "latest_" not in text


def recompute(catalog: Catalog, chosen: Iterable[str], window: Span, *, from_nothing: bool) -> set[str]:
    """Marks a window of these tables as owed. Returns the models that are left alone."""
    children = graph.reverse({name: catalog.model(name).parents for name in catalog.lineup})
    chosen, left_alone = set(chosen), set()
    waiting, seen = [(name, True) for name in chosen], set()
    while waiting:
        name, is_marked = step = waiting.pop()
        if step in seen:
            continue
        seen.add(step)
        model = catalog.model(name) if name in catalog.lineup else None
        if model is None or not model.kind.stores_rows:
            waiting += [(child, is_marked) for child in children.get(name, ())]
        elif catalog.is_shared_with_prod(name):
            left_alone |= {name} & chosen
        elif model.disable_restatement or (model.keeps_history and not from_nothing):
            left_alone.add(name)
        else:
            _mark(catalog, name, window if is_marked else None, from_nothing, is_named=name in chosen)
            waiting += [(child, False) for child in children[name] if from_nothing]
    return left_alone


def _mark(catalog: Catalog, name: str, window: Span | None, from_nothing: bool, *, is_named: bool) -> None:
    model, state = catalog.model(name), catalog.state
    # In prod, every version: one that is promoted later must not bring the old rows back.
    versions = state.versions.within(name).values() if catalog.environment == names.PROD else [catalog.version(name)]
    for version in versions:
        stored = state.model(version.definition)
        # A plain file's key is its way of keeping history, so only naming the model itself empties it.
        empties = from_nothing and (is_named or not stored.plain) and not isinstance(stored.kind, TimeRange)
        if empties and (stored.kind.incremental or stored.reads_itself):
            if not stored.disable_restatement:
                state.amend(name, version.id, lambda old: replace(old, stale=old.loaded, reset=bool(old.loaded)))
        elif window and stored.can_recompute:
            intervals.owe(state, version, [window] if is_named else intervals.with_next_lookback(model, (window,)))


def repeat_latest(catalog: Catalog, chosen: Iterable[str], request: Request) -> None:
    for name in chosen:
        model = catalog.model(name)
        if model.can_recompute and model.kind.has_relation and not never_changes(model) and catalog.may_write(name):
            end = model.unit.floor(horizon(model, request))
            intervals.owe(catalog.state, catalog.version(name), [Span(model.unit.shift(end, -1 - model.lookback), end)])


def auto_restate(catalog: Catalog, chosen: Iterable[str], now: int) -> None:
    for name in chosen:
        model, ledger = catalog.model(name), catalog.ledger(name)
        if not model.auto_restatement_cron or not ledger.loaded or catalog.is_shared_with_prod(name):
            continue
        if latest_tick(model.auto_restatement_cron, model.cron_tz, now) > ledger.restated_at:
            count = model.auto_restatement_intervals
            if not model.disable_restatement:
                _mark(
                    catalog, name, Span(model.unit.shift(now, -count), LATEST) if count else ALWAYS, True, is_named=True
                )
            catalog.amend(name, lambda old: replace(old, restated_at=now))


@dataclass
class Forecast:
    builds: dict[str, Spans] = field(default_factory=dict)
    """A model with no spans is created empty, or has its columns altered."""
    whole: set[str] = field(default_factory=set)
    """The models among them that have no intervals of their own."""
    audits: set[str] = field(default_factory=set)
    left_alone: set[str] = field(default_factory=set)


def look_back_and_forecast(catalog: Catalog, chosen: set[str], wanted: intervals.Wanted, now: int) -> Forecast:
    """Plays the run through on the ledgers. Only what it finds owed for lookback's sake is kept."""
    forecast, state = Forecast(), catalog.state
    marks: list[tuple[str, Spans]] = []
    with state.ledgers.scratch():
        for name in filter(chosen.__contains__, catalog.order):
            model = catalog.model(name)
            if catalog.may_write(name) and (model.kind.has_relation or model.audits):
                for mark in _late_rows(catalog, name, wanted, now):
                    marks.append(mark)
                    intervals.owe(state, catalog.version(mark[0]), mark[1])
                _play(catalog, name, wanted, now, forecast)
            if model.audits and (name in forecast.builds or intervals.unchecked(model, catalog.ledger(name))):
                forecast.audits.add(name)
    for name in graph.reach(catalog.parents, forecast.builds) & chosen:
        if isinstance(catalog.model(name).kind, External) and catalog.model(name).audits:
            marks.append((name, (ALWAYS,)))
            forecast.audits.add(name)
    for name, spans in marks:
        intervals.owe(state, catalog.version(name), spans)
    return forecast


def _play(catalog: Catalog, name: str, wanted: intervals.Wanted, now: int, forecast: Forecast) -> None:
    spans, ledger = intervals.owed(catalog, name, wanted, now), catalog.ledger(name)
    if spans or not ledger.created:
        forecast.builds[name] = spans
    if not catalog.model(name).windowed:
        forecast.whole.add(name)
    for span in spans:
        forecast.left_alone |= intervals.record(catalog, name, span, wanted, now)


def _late_rows(catalog: Catalog, name: str, wanted: intervals.Wanted, now: int) -> list[tuple[str, Spans]]:
    model, state = catalog.model(name), catalog.state
    marks = []
    if model.lookback and model.windowed:
        marks.append((name, intervals.with_lookback(model, intervals.missing(catalog, name, wanted, now))))
    live = state.published(names.PROD).get(name)
    if live and live.version != catalog.lineup[name].version and catalog.environment == names.PROD:
        # A new table takes in the late rows that the old one was about to, and readers that keep theirs follow.
        old = state.ledger(name, live.version)
        next_up = intersect([wanted[name]], [Span(old.end, LATEST)]) if model.windowed else ()
        if zone := intersect(union(old.stale, intervals.with_lookback(model, next_up)), old.loaded):
            marks += [
                (reader, zone) for reader in _stored_readers(catalog, name) if catalog.model(reader).can_recompute
            ]
    return marks


def _stored_readers(catalog: Catalog, name: str) -> set[str]:
    def readers(of: str) -> list[str]:
        return [reader for reader in catalog.version(of).readers.values() if of in catalog.parents.get(reader, ())]

    found = graph.follow(lambda one: () if catalog.model(one).kind.stores_rows else readers(one), readers(name))
    return {reader for reader in found if catalog.model(reader).kind.stores_rows}
