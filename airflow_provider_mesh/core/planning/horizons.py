"""From when, and up to when, a run wants each model loaded."""

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.graph import in_order
from airflow_provider_mesh.core.common.time import cron
from airflow_provider_mesh.core.common.time.moments import is_relative, read_end, read_start
from airflow_provider_mesh.core.common.time.spans import DAY, EARLIEST, LATEST, Span
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Run, TableState


def horizon(model: Model, run: Run) -> int:
    """Returns the end of the last interval that the run makes due."""
    until = run.due_until
    if model.allow_partials and (model.can_replay or not model.windowed):
        return until if run.ignore_cron else cron.latest_tick(model.cron, model.cron_tz, until)
    if run.ignore_cron:
        return model.unit.floor(until)
    return cron.horizon(model.cron, model.cron_tz, model.unit, until, whole=not model.windowed)


def end_of(model: Model, now: int) -> int:
    """Returns the end of the model's last interval, which is `LATEST` unless it has an `end`."""
    return model.unit.ceil(read_end(model.end, now)) if model.end else LATEST


def wanted_spans(graph: ModelGraph, run: Run) -> dict[str, Span]:
    """Returns the span from each model's start to its horizon, narrowed to the run's window if it has one."""
    wanted: dict[str, Span] = {}
    starts: dict[str, int] = {}
    prod = graph.state.published(PROD)
    order = in_order(graph.parents)
    for name in order:
        model, table = graph.model(name), graph.table_state(name)
        live = graph.state.table_state(name, prod[name].version) if name in prod else TableState()
        end = horizon(model, run)
        # A backfill may have met a batch before its tick. Once held, it is due.
        end = max([end, *(model.unit.floor(hold.span.end) for hold in table.holds if hold.span.end <= run.due_until)])
        if live.loaded and not run.advance and _stops_at_published_end(graph.state.model(prod[name].definition), model):
            end = min(end, live.end)
        # What is published never goes back, whichever version comes to hold it.
        end = max(end, table.end, model.unit.floor(live.end))
        inherited = [starts[parent] for parent in graph.parents[name] if parent in starts]
        start = _start(model, table, live, inherited, run.now, end)
        if model.start or inherited or model.windowed:
            starts[name] = start
        if model.end:
            end = min(end, end_of(model, run.now))
        if not model.windowed:
            end = table.end if table.loaded and never_changes(model) else end
            has_begun = start <= run.now or not model.kind.stores_rows or model.seed
            start = min(start, model.unit.shift(end - 1, 0)) if has_begun else end
        wanted[name] = Span(start, max(start, end))
    return _narrowed(graph, wanted, run.narrowed_to, order) if run.narrowed_to else wanted


def _stops_at_published_end(published: Model, model: Model) -> bool:
    """Tells whether a new version stops where prod's did. A table that replaces a view or a seed has to be current."""
    return not model.kind.stores_rows or (published.kind.stores_rows and not published.seed)


def _narrowed(graph: ModelGraph, wanted: dict[str, Span], window: Span, order: list[str]) -> dict[str, Span]:
    """Cuts the spans to the window. A parent begins as much earlier as its readers reach back."""
    firsts = dict.fromkeys(order, window.start)
    for name in reversed(order):
        model, span = graph.model(name), wanted[name]
        if model.windowed and not graph.is_shared_with_prod(name):
            start = max(span.start, model.unit.floor(firsts[name]))
            end = max(start, min(span.end, model.unit.ceil(window.end)))
            reached = max(span.start, graph.table_state(name).end)
            if not model.can_replay and graph.environment == PROD and start > reached:
                # It could never go back for the intervals in between.
                start = end = reached
            wanted[name] = Span(start, end)
            for parent, parent_input in graph.version(name).upstream.items():
                back = max(read.back or 0 for read in parent_input.reads)
                firsts[parent] = min(firsts.get(parent, LATEST), start - back if back else firsts[name])
    return wanted


def _start(model: Model, table: TableState, live: TableState, inherited: list[int], now: int, end: int) -> int:
    own = [table.loaded[0].start] if table.loaded and model.windowed else []
    published = [live.loaded[0].start] if live.loaded and live.loaded[0].start > EARLIEST else []
    if model.start and not is_relative(model.start):
        return model.unit.floor(read_start(model.start, now))
    yesterday = min(now // DAY * DAY - DAY, model.unit.shift(end, -1))
    moving = [read_start(model.start, now)] if model.start else inherited or [yesterday]
    # A start such as '7 days ago' moves on, but must neither leave a gap nor cost a new version its early days.
    return model.unit.floor(min([*moving, *own, *published]))


def never_changes(model: Model) -> bool:
    """Tells whether running the model on its cron would do nothing, as for a seed or a plain view."""
    if model.seed:
        return True
    is_idle = not model.kind.stores_rows and not (model.audits or model.before or model.after or model.files)
    text = " ".join([model.query.text if model.query else "", *model.jinja_macros.values()]).lower()
    return is_idle and "execution_" not in text and "latest_" not in text
