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
    """A batch that a blocking audit holds back, with the failed audits and the run that built it."""

    span: Span | None
    results: tuple[AuditResult, ...] = field(name="verdicts")
    run: str
    of_published_version: bool
    """False if the batch is of a new version, which it keeps from being published."""


class ModelStatus(Struct, frozen=True, kw_only=True):
    """One model's row in `mesh status`. Times are seconds since 1970 UTC."""

    model: str
    kind: str
    state: Literal["complete", "pending", "behind", "unpublished"]
    """Pending: there is something new to load, but its cron has not ticked. Behind: something is due."""
    loaded_until: int | None = None
    next_due: int | None = None
    gaps: Spans = ()
    """The intervals that are due, and are missing or stale."""
    waits_for: str = ""
    """The parent or the signal without which what is due cannot be loaded."""
    held: HeldStatus | None = None
    held_change: HeldStatus | None = None
    """The held batch of a new version, if the published version has one too."""


def status(view: StateView, environment: str, now: int) -> list[ModelStatus]:
    """Returns each model's status, parents first. An unpublished model is listed only if a batch of it is held."""
    state = State(view)
    published, held_batches = state.environment(environment), held_models(state, environment)
    graph = ModelGraph(state, state.snapshots(published.snapshots_id), environment)
    due, ended = (_run_starting_now(graph, published, now, ignore_cron=ignore_cron) for ignore_cron in (False, True))
    shown = [name for name in graph.order if graph.model(name).kind.has_relation or graph.model(name).audits]
    held = {name: _held_status(batch) for name, batch in held_batches.items()}
    held_changes = {}
    for name, batch in held_batches.items():
        live = graph.snapshots.get(name)
        is_new_version = live and not batch.is_published and live.version != batch.snapshot.version
        if is_new_version and (results := blockers(graph, name)):
            held_changes[name] = held[name]
            held[name] = _held_status(HeldModel(batch.run, graph.snapshots[name], results, is_published=True))
    listed = [replace(_model_status(due, ended, name, held), held_change=held_changes.get(name)) for name in shown]
    for name in sorted(held.keys() - graph.snapshots.keys()):
        kind = state.model(held_batches[name].snapshot.definition).kind.name
        listed.append(ModelStatus(model=name, kind=kind, state="unpublished", held=held[name]))
    return listed


def _run_starting_now(graph: ModelGraph, environment: Environment, now: int, *, ignore_cron: bool) -> RunGraph:
    """Returns the graph of a run that would begin now."""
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


def _model_status(due: RunGraph, ended: RunGraph, name: str, held: dict[str, HeldStatus]) -> ModelStatus:
    """Returns a published model's status. `due` is a run that follows the crons, and `ended` one that ignores them."""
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


def _held_status(batch: HeldModel) -> HeldStatus:
    results = tuple(replace(result, digests=()) for result in batch.results)
    return HeldStatus(span=results[0].span, results=results, run=batch.run.id, of_published_version=batch.is_published)
