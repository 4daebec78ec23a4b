"""How up to date each model of an environment is."""

from dataclasses import replace
from typing import Literal

from msgspec import Struct

from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.planning import schedule
from airflow_provider_mesh.core.planning.acceptance import Holding, holdings
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Verdict
from airflow_provider_mesh.core.time.cron import next_tick
from airflow_provider_mesh.core.time.spans import Span, Spans, intersect, subtract, union


class Held(Struct, frozen=True, kw_only=True):
    span: Span | None
    verdicts: tuple[Verdict, ...]
    run: str
    of_published_version: bool
    """Otherwise it keeps a change from being published."""


class ModelStatus(Struct, frozen=True, kw_only=True):
    """Times are seconds since 1970 UTC."""

    model: str
    kind: str
    state: Literal["complete", "pending", "behind", "unpublished"]
    """Pending: an interval has ended, but its cron has not ticked. Behind: something is due."""
    loaded_until: int | None = None
    next_due: int | None = None
    gaps: Spans = ()
    """What is due and was never loaded, or is owed again."""
    held: Held | None = None


def status(session: Session, environment: str, now: int) -> list[ModelStatus]:
    """Parents first. A model that is not published yet is listed only if a batch of it is held."""
    state = session.state
    state.read_models()
    found, holding = state.environment(environment), holdings(state, environment)
    catalog = Catalog(session, state.lineup(found.lineup), environment)
    request = Request(run_id="", now=now, environment=environment)
    due, ended = (
        schedule.wanted_spans(catalog, one, found.window) for one in (request, replace(request, ignore_cron=True))
    )
    shown = [name for name in catalog.order if catalog.model(name).kind.has_relation or catalog.model(name).audits]
    held = {name: _held(catalog, name, one) for name, one in holding.items()}
    listed = [_published(catalog, name, due[name], ended[name], now, held.get(name)) for name in shown]
    for name in sorted(held.keys() - catalog.lineup.keys()):
        kind = state.model(holding[name].binding.definition).kind.name
        listed.append(ModelStatus(model=name, kind=kind, state="unpublished", held=held[name]))
    return listed


def _published(catalog: Catalog, name: str, due: Span, ended: Span, now: int, held: Held | None) -> ModelStatus:
    model, ledger = catalog.model(name), catalog.ledger(name)

    def lacking(span: Span) -> Spans:
        if not model.windowed:
            return union([Span(max(ledger.end, span.start), span.end)], [span] if ledger.stale else [])
        whole = [Span(span.start, model.unit.floor(span.end))]
        return union(subtract(whole, ledger.loaded), intersect(whole, ledger.stale))

    gaps = lacking(due)
    is_behind = gaps or (held and held.of_published_version)
    is_idle = schedule.never_changes(model)
    return ModelStatus(
        model=name,
        kind=model.kind.name,
        state="behind" if is_behind else "pending" if lacking(ended) else "complete",
        loaded_until=ledger.end if ledger.loaded and not is_idle else None,
        next_due=None if is_idle else next_tick(model.cron, model.cron_tz, now),
        gaps=gaps if model.windowed else (),
        held=held,
    )


def _held(catalog: Catalog, name: str, holding: Holding) -> Held:
    run, binding, verdicts = holding
    is_published = catalog.lineup.get(name) == binding
    return Held(span=verdicts[0].span, verdicts=verdicts, run=run.id, of_published_version=is_published)
