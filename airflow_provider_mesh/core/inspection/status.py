"""How up to date each model of an environment is."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core import graph
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.planning import waiting
from airflow_provider_mesh.core.planning.acceptance import Holding, blockers, holdings
from airflow_provider_mesh.core.planning.horizons import never_changes, wanted_spans
from airflow_provider_mesh.core.planning.scope import RunScope
from airflow_provider_mesh.core.planning.switches import switched_parents
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Environment, Run, Verdict
from airflow_provider_mesh.core.time.cron import next_tick
from airflow_provider_mesh.core.time.spans import Span, Spans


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
    """Pending: there is something new to load, but its cron has not ticked. Behind: something is due."""
    loaded_until: int | None = None
    next_due: int | None = None
    gaps: Spans = ()
    """What is due and was never loaded, or is owed again."""
    waits_for: str = ""
    """The parent or the signal without which what is due cannot be loaded."""
    held: Held | None = None
    held_change: Held | None = None
    """Of a new version, where the published one is held too."""


def status(session: Session, environment: str, now: int) -> list[ModelStatus]:
    """Parents first. A model that is not published yet is listed only if a batch of it is held."""
    state = session.state
    state.read_models()
    found, holding = state.environment(environment), holdings(session, environment)
    catalog = Catalog(session, state.lineup(found.lineup), environment)
    due, ended = (_scope(catalog, found, now, ignore_cron=ignore_cron) for ignore_cron in (False, True))
    shown = [name for name in catalog.order if catalog.model(name).kind.has_relation or catalog.model(name).audits]
    held = {name: _held(each) for name, each in holding.items()}
    hidden = {
        name: _held(Holding(each.run, catalog.lineup[name], verdicts, is_published=True))
        for name, each in holding.items()
        if not each.is_published and name in catalog.lineup and catalog.lineup[name].version != each.binding.version
        if (verdicts := blockers(catalog, name))
    }
    listed = [
        replace(_published(due, ended, name, held | hidden), held_change=held[name] if name in hidden else None)
        for name in shown
    ]
    for name in sorted(held.keys() - catalog.lineup.keys()):
        kind = state.model(holding[name].binding.definition).kind.name
        listed.append(ModelStatus(model=name, kind=kind, state="unpublished", held=held[name]))
    return listed


def _scope(catalog: Catalog, environment: Environment, now: int, *, ignore_cron: bool) -> RunScope:
    """That of a run which would begin now."""
    run = Run(
        id="",
        environment=environment.name,
        revision=environment.revision,
        lineup=environment.lineup,
        base=environment.lineup,
        created_at=now,
        now=now,
        ignore_cron=ignore_cron,
        narrowed_to=environment.window,
    )
    return RunScope(catalog.session, catalog.lineup, run, wanted_spans(catalog, run))


def _published(due: RunScope, ended: RunScope, name: str, held: dict[str, Held]) -> ModelStatus:
    model, ledger, gaps = due.model(name), due.ledger(name), due.due(name)
    is_unsettled = due.may_write(name) and switched_parents(due, name)
    is_behind = gaps or is_unsettled or (name in held and held[name].of_published_version)
    is_idle = never_changes(model)
    return ModelStatus(
        model=name,
        kind=model.kind.name,
        state="behind" if is_behind else "pending" if ledger.outdated or ended.due(name) else "complete",
        loaded_until=ledger.end if ledger.loaded and not is_idle else None,
        next_due=None if is_idle else next_tick(model.cron, model.cron_tz, due.now),
        gaps=gaps if model.windowed else (),
        waits_for=_waits_for(due, name, held) if gaps else "",
        held=held.get(name),
    )


def _waits_for(scope: RunScope, name: str, held: dict[str, Held]) -> str:
    if not scope.may_write(name):
        return "prod's next run, as the table is prod's"
    above = graph.reach(scope.waits_for, scope.waits_for[name]) if held else set()
    causes = [f"{parent}, which is held" for parent in sorted(above & held.keys()) if held[parent].of_published_version]
    return "; ".join(causes) or waiting.reason(scope, name)


def _held(holding: Holding) -> Held:
    verdicts = tuple(replace(verdict, digests=()) for verdict in holding.verdicts)
    return Held(span=verdicts[0].span, verdicts=verdicts, run=holding.run.id, of_published_version=holding.is_published)
