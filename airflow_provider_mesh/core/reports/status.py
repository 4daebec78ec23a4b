"""How up to date each model of an environment is."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import AuditResult
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.common.time.cron import next_tick
from airflow_provider_mesh.core.common.time.spans import Span, Spans
from airflow_provider_mesh.core.planning import waiting
from airflow_provider_mesh.core.planning.acceptance import HeldModel, blockers, held_models
from airflow_provider_mesh.core.planning.horizons import never_changes, wanted_spans
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.planning.switches import switched_parents
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Environment, Run
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.view import StateView


class HeldStatus(Struct, frozen=True, kw_only=True):
    span: Span | None
    results: tuple[AuditResult, ...] = field(name="verdicts")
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
    held: HeldStatus | None = None
    held_change: HeldStatus | None = None
    """Of a new version, where the published one is held too."""


def status(view: StateView, environment: str, now: int) -> list[ModelStatus]:
    """Parents first. A model that is not published yet is listed only if a batch of it is held."""
    state = State(view)
    found, holding = state.environment(environment), held_models(state, environment)
    graph = ModelGraph(state, state.snapshots(found.snapshots_id), environment)
    due, ended = (_scope(graph, found, now, ignore_cron=ignore_cron) for ignore_cron in (False, True))
    shown = [name for name in graph.order if graph.model(name).kind.has_relation or graph.model(name).audits]
    held = {name: _held(each) for name, each in holding.items()}
    hidden = {
        name: _held(HeldModel(each.run, graph.snapshots[name], results, is_published=True))
        for name, each in holding.items()
        if not each.is_published and name in graph.snapshots and graph.snapshots[name].version != each.snapshot.version
        if (results := blockers(graph, name))
    }
    listed = [
        replace(_published(due, ended, name, held | hidden), held_change=held[name] if name in hidden else None)
        for name in shown
    ]
    for name in sorted(held.keys() - graph.snapshots.keys()):
        kind = state.model(holding[name].snapshot.definition).kind.name
        listed.append(ModelStatus(model=name, kind=kind, state="unpublished", held=held[name]))
    return listed


def _scope(graph: ModelGraph, environment: Environment, now: int, *, ignore_cron: bool) -> RunGraph:
    """That of a run which would begin now."""
    run = Run(
        id="",
        environment=environment.name,
        revision=environment.revision,
        snapshots_id=environment.snapshots_id,
        base=environment.snapshots_id,
        created_at=now,
        now=now,
        ignore_cron=ignore_cron,
        narrowed_to=environment.window,
    )
    return RunGraph(graph.state, graph.snapshots, run, wanted_spans(graph, run))


def _published(due: RunGraph, ended: RunGraph, name: str, held: dict[str, HeldStatus]) -> ModelStatus:
    model, table, gaps = due.model(name), due.table_state(name), due.due(name)
    has_unmarked_changes = due.may_write(name) and switched_parents(due, name)
    is_behind = gaps or has_unmarked_changes or (name in held and held[name].of_published_version)
    is_idle = never_changes(model)
    return ModelStatus(
        model=name,
        kind=model.kind.name,
        state="behind" if is_behind else "pending" if table.outdated or ended.due(name) else "complete",
        loaded_until=table.end if table.loaded and not is_idle else None,
        next_due=None if is_idle else next_tick(model.cron, model.cron_tz, due.now),
        gaps=gaps if model.windowed else (),
        waits_for=_waits_for(due, name, held) if gaps else "",
        held=held.get(name),
    )


def _waits_for(graph: RunGraph, name: str, held: dict[str, HeldStatus]) -> str:
    if not graph.may_write(name):
        return "prod's next run, as the table is prod's"
    above = reach(graph.waits_for, graph.waits_for[name]) if held else set()
    causes = [f"{parent}, which is held" for parent in sorted(above & held.keys()) if held[parent].of_published_version]
    return "; ".join(causes) or waiting.reason(graph, name)


def _held(holding: HeldModel) -> HeldStatus:
    results = tuple(replace(result, digests=()) for result in holding.results)
    return HeldStatus(
        span=results[0].span, results=results, run=holding.run.id, of_published_version=holding.is_published
    )
