"""How far a run takes each model, and what a request marks as stale."""

from collections.abc import Iterable

from msgspec.structs import replace

from airflow_provider_mesh.core import graph, names
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.kinds import Seed, TimeRange
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.planning.scope import RunScope
from airflow_provider_mesh.core.planning.staleness import mark_stale
from airflow_provider_mesh.core.state.records import Ledger
from airflow_provider_mesh.core.time import cron
from airflow_provider_mesh.core.time.moments import is_relative, read_end, read_start
from airflow_provider_mesh.core.time.spans import ALWAYS, DAY, EARLIEST, LATEST, Span


def horizon(model: Model, request: Request) -> int:
    """The end of the last interval that the request makes due."""
    until = request.now if request.until is None else request.until
    if model.allow_partials and (model.can_replay or not model.windowed):
        return until if request.ignore_cron else cron.latest_tick(model.cron, model.cron_tz, until)
    if request.ignore_cron:
        return model.unit.floor(until)
    return cron.horizon(model.cron, model.cron_tz, model.unit, until, whole=not model.windowed)


def wanted_spans(catalog: Catalog, request: Request, window: Span | None) -> dict[str, Span]:
    """Each model's start and horizon. A window narrows those that have intervals."""
    wanted: dict[str, Span] = {}
    starts: dict[str, int] = {}
    prod = catalog.state.published(names.PROD)
    order = graph.in_order(catalog.parents)
    for name in order:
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
        wanted[name] = Span(start, max(start, end))
    return _narrowed(catalog, wanted, window, order) if window else wanted


def _narrowed(catalog: Catalog, wanted: dict[str, Span], window: Span, order: list[str]) -> dict[str, Span]:
    """A parent begins as much earlier as its readers reach back, so that the window itself comes out right."""
    firsts = dict.fromkeys(order, window.start)
    for name in reversed(order):
        model, span = catalog.model(name), wanted[name]
        if model.windowed and not catalog.is_shared_with_prod(name):
            start = max(span.start, model.unit.floor(firsts[name]))
            wanted[name] = Span(start, max(start, min(span.end, model.unit.ceil(window.end))))
            for parent, read in catalog.version(name).upstream.items():
                back = max(each.back or 0 for each in read.reads)
                firsts[parent] = min(firsts.get(parent, LATEST), start - back if back else firsts[name])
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


def recompute(scope: RunScope, chosen: Iterable[str], window: Span, *, from_nothing: bool) -> set[str]:
    """Marks a window of these tables as stale. Returns the models that are left alone."""
    children = graph.reverse({name: scope.model(name).parents for name in scope.lineup})
    chosen, left_alone = set(chosen), set()
    waiting, seen = [(name, True) for name in chosen], set()
    while waiting:
        name, is_marked = step = waiting.pop()
        if step in seen:
            continue
        seen.add(step)
        model = scope.model(name) if name in scope.lineup else None
        if model is None or not model.kind.stores_rows:
            waiting += [(child, is_marked) for child in children.get(name, ())]
        elif scope.is_shared_with_prod(name):
            left_alone |= {name} & chosen
        elif not model.can_recompute and not _is_emptied(model, from_nothing, is_named=name in chosen):
            left_alone.add(name)
        else:
            _mark(scope, name, window if is_marked else None, from_nothing, is_named=name in chosen)
            waiting += [(child, False) for child in children[name] if from_nothing]
    return left_alone


def _is_emptied(model: Model, from_nothing: bool, *, is_named: bool) -> bool:
    """Whether a restatement starts the model's table afresh."""
    if not from_nothing or model.disable_restatement or isinstance(model.kind, TimeRange):
        return False
    # A plain file's key is its way of keeping history, as is a total over no intervals. Only naming these empties them.
    is_history = model.plain or (model.keeps_history and not model.kind.keeps_history)
    return (model.kind.incremental or model.reads_itself) and (is_named or not is_history)


def _mark(scope: RunScope, name: str, window: Span | None, from_nothing: bool, *, is_named: bool) -> None:
    state, start = scope.state, scope.wanted[name].start
    # In prod, every version: one that is promoted later must not bring the old rows back.
    versions = state.versions.within(name).values() if scope.environment == names.PROD else [scope.version(name)]
    for version in versions:
        stored = state.model(version.definition)
        if _is_emptied(stored, from_nothing, is_named=is_named):
            state.amend(
                name,
                version.id,
                lambda old: replace(old, stale=old.loaded, reset=bool(old.loaded), reset_by_name=is_named),
            )
        elif window and stored.can_recompute:
            mark_stale(state, version, [Span(max(window.start, start), window.end) if stored.windowed else window])


def repeat_latest(catalog: Catalog, chosen: Iterable[str], request: Request) -> None:
    """Marks each model's latest interval, with its lookback."""
    for name in chosen:
        model = catalog.model(name)
        can_repeat = model.can_recompute and model.kind.has_relation and not never_changes(model)
        if can_repeat and not catalog.is_shared_with_prod(name):
            end = model.unit.floor(horizon(model, request))
            mark_stale(catalog.state, catalog.version(name), [Span(model.unit.shift(end, -1 - model.lookback), end)])


def auto_restate(scope: RunScope, chosen: Iterable[str]) -> None:
    """Marks what each model's `auto_restatement_cron` asks for, if that has ticked."""
    for name in chosen:
        model, ledger, now = scope.model(name), scope.ledger(name), scope.now
        if not model.auto_restatement_cron or not ledger.loaded or scope.is_shared_with_prod(name):
            continue
        if cron.latest_tick(model.auto_restatement_cron, model.cron_tz, now) > ledger.restated_at:
            count = model.auto_restatement_intervals
            _mark(scope, name, Span(model.unit.shift(now, -count), LATEST) if count else ALWAYS, True, is_named=True)
            scope.amend(name, lambda old: replace(old, restated_at=scope.now))
