"""The planner: a project, the state and a request in; a `Plan` out."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD, Policy
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.common.time.spans import EARLIEST
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.planning import restatement
from airflow_provider_mesh.core.planning.acceptance import accept_as_asked, blockers
from airflow_provider_mesh.core.planning.forecast import Forecast, look_back_and_forecast
from airflow_provider_mesh.core.planning.horizons import wanted_spans
from airflow_provider_mesh.core.planning.inputs import EVERYTHING
from airflow_provider_mesh.core.planning.ownership import require_own_state
from airflow_provider_mesh.core.planning.request import Deploy, RepeatLatest, Request, Restatement
from airflow_provider_mesh.core.planning.rollout import Rollout, plan_rollout, recheck_previews, retry_losses
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.planning.snapshots import choose_snapshots
from airflow_provider_mesh.core.planning.staleness import mark_stale, why_not_recomputed
from airflow_provider_mesh.core.planning.switches import analyse_where_possible
from airflow_provider_mesh.core.planning.versions import Change
from airflow_provider_mesh.core.planning.views import start_from_others_tables
from airflow_provider_mesh.core.state.batches import batches_of, totals
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Run
from airflow_provider_mesh.core.state.resolver import SchemaResolver
from airflow_provider_mesh.core.state.state import State, StateChanges, WatchedState
from airflow_provider_mesh.core.state.view import StateView


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a request comes to. Nothing of it is stored until it is applied."""

    request: Request
    run: Run
    model_changes: tuple[Change, ...]
    changes: StateChanges
    """Every record to write, besides the run's own."""
    read: WatchedState
    """The state that was read to make it, to tell later whether that has changed."""
    applies: bool
    """True if applying it changes the state, if only an environment's settings or what is marked stale."""
    forecast: Forecast
    notes: tuple[str, ...]


def plan(project: Project | None, state: StateView, schemas: SchemaResolver, request: Request) -> Plan:
    """Works out a run. It takes no lock, reads no clock and changes nothing. Only a deploy needs the project."""
    planned = State(read := WatchedState(state))
    environment = planned.environment(request.environment)
    if project:
        require_own_state(planned, request, project)
    snapshots, changes, effects = choose_snapshots(planned, schemas, request, project, environment)
    graph = ModelGraph(planned, snapshots, request.environment)
    rollout = plan_rollout(graph, effects)
    shared = set(filter(graph.is_shared_with_prod, snapshots))
    analyse_where_possible(graph, schemas, snapshots.keys() - shared - set(rollout.deferred))

    held = _unrelated_held_models(graph) if changes and request.policy is Policy.MANUAL else set()
    chosen = _chosen(graph, request, project) - held
    run = replace(_new_run(graph, request, project, rollout, chosen), cosmetic=not changes)
    if run.take_over:
        start_from_others_tables(graph, schemas, run)

    graph = RunGraph(planned, snapshots, run, run.wanted, run.deferred)
    recheck_previews(graph)
    retry_losses(graph)
    # On the first try only: by the time that a run is cleared, a failure that nobody saw may be held.
    notes = accept_as_asked(graph, request) if request.accept and not planned.runs.get("", run.id) else []
    left_alone = _mark_stale(graph, request, chosen)
    forecast = look_back_and_forecast(graph, chosen)

    edited = [change.model for change in changes if change.how in ("added", "direct")]
    notes += [*_held_notes(graph, held), *_reading_notes(graph, edited)]
    if is_restatement := isinstance(request.restatement, Restatement):
        left_alone = (left_alone | forecast.left_alone) & snapshots.keys()
        notes += [_why_left_alone(graph, name) for name in sorted(left_alone)]
    notes += [f"{name} is emptied and built again." for name in forecast.builds if graph.table_state(name).reset]
    abandons = run.is_apply and planned.unfinished_apply(run.environment) is not None
    is_same = environment.is_same_as(run.snapshots_id, run.window, run.include_unmodified)
    return Plan(
        request=request,
        run=run,
        model_changes=tuple(changes),
        changes=planned.changes,
        read=read,
        applies=abandons or is_restatement or not is_same,
        forecast=forecast,
        notes=tuple(notes),
    )


def _new_run(graph: ModelGraph, request: Request, project: Project | None, rollout: Rollout, chosen: set[str]) -> Run:
    state, is_manual = graph.state, request.policy is Policy.MANUAL
    environment, earlier = state.environment(request.environment), state.runs.get("", request.run_id)
    window = request.window if project and is_manual else environment.window
    generation = earlier.generation if earlier else 0
    if earlier and not (request.is_retry and earlier.attempt == request.attempt):
        generation += 1
    run = Run(
        id=request.run_id,
        environment=request.environment,
        revision=environment.revision,
        snapshots_id=state.put_snapshots(graph.snapshots) if request.change else environment.snapshots_id,
        base=environment.snapshots_id,
        created_at=request.clock,
        now=request.now,
        until=request.until,
        ignore_cron=request.ignore_cron,
        advance=request.advance,
        selected=None if chosen == graph.snapshots.keys() else tuple(sorted(chosen)),
        allow_destructive=tuple(sorted(graph.select(request.allow_destructive))),
        allow_additive=tuple(sorted(graph.select(request.allow_additive))),
        deferred=rollout.deferred,
        forward=rollout.forward,
        tried=rollout.tried,
        narrowed_to=request.window or window,
        prod_reached=_prod_reached(graph),
        take_over=isinstance(request.change, Deploy) and request.change.take_over,
        window=window,
        include_unmodified=request.include_unmodified or environment.include_unmodified,
        dag=request.dag,
        files=_file_digests(project, environment.applied.get(request.dag)) if project and not is_manual else {},
        all_or_nothing=is_manual,
        is_apply=is_manual and request.change is not None,
        attempt=request.attempt,
        generation=generation,
        announced=earlier.announced if earlier and earlier.generation == generation else {},
    )
    return replace(run, wanted=wanted_spans(graph, run))


def _file_digests(project: Project, applied: dict[str, str] | None) -> dict[str, str]:
    broken = {name: definition for name, definition in (applied or {}).items() if name in project.problems}
    return broken | {name: digest(model) for name, model in project.models.items()}


def _unrelated_held_models(graph: ModelGraph) -> set[str]:
    """Returns the held models that no change needs, with their readers. They must not stand in a hotfix's way."""
    live = graph.state.published(graph.environment)
    changed = [name for name, snapshot in graph.snapshots.items() if snapshot != live.get(name)]
    needed = reach(graph.waits_for, graph.held_up_by(changed))
    return graph.held_up_by([name for name in graph.snapshots.keys() - needed if blockers(graph, name)])


def _held_notes(graph: ModelGraph, left_out: set[str]) -> list[str]:
    held = {name for name in left_out if blockers(graph, name)}
    return [
        f"{name} is held, and is left as it is."
        if name in held
        else f"{name} waits for {', '.join(sorted(held & reach(graph.waits_for, [name])))}."
        for name in graph.ordered(left_out)
    ]


def _prod_reached(graph: ModelGraph) -> int:
    state = graph.state
    live = state.published(PROD) if graph.environment != PROD else {}
    tables = (state.table_state(name, snapshot.version) for name, snapshot in live.items())
    return max((table.executed_at for table in tables), default=EARLIEST)


def _chosen(graph: ModelGraph, request: Request, project: Project | None) -> set[str]:
    """Returns the models that the run builds and audits."""
    if project and request.policy is Policy.MANUAL and request.environment != PROD:
        # A preview audits prod's views and sources only where its own models read them.
        return reach(graph.waits_for, [name for name in graph.snapshots if _differs_from_prod(graph, name)])
    if not request.select and not request.exclude:
        return set(graph.snapshots)
    models = {name: graph.model(name) for name in graph.snapshots}
    problems = project.problems if project else ()
    return selectors.choose(request.select, request.exclude, models, problems) & models.keys()


def _differs_from_prod(graph: ModelGraph, name: str) -> bool:
    return graph.snapshots[name] != graph.state.published(PROD).get(name)


def _mark_stale(graph: RunGraph, request: Request, chosen: set[str]) -> set[str]:
    """Marks what the request recomputes. Returns the models that cannot be recomputed."""
    state, asked = graph.state, request.restatement
    if earlier := state.runs.get("", request.run_id):
        if earlier.generation == graph.run.generation:
            return set()
        for name, done in totals(batches_of(state, earlier)).items():
            if name in graph.snapshots and graph.model(name).can_recompute and not graph.is_shared_with_prod(name):
                mark_stale(state, graph.version(name), done.built)
    if request.scheduled:
        restatement.auto_restate(graph, chosen)
    if not asked:
        return set()
    named = restatement.named_by(graph, asked, chosen)
    if isinstance(asked, RepeatLatest):
        restatement.repeat_latest(graph, named)
        return set()
    return restatement.recompute(graph, named, asked.span, from_nothing=asked.from_nothing)


def _why_left_alone(graph: ModelGraph, name: str) -> str:
    if graph.is_shared_with_prod(name):
        return f"{name} is not recomputed, because its table is prod's. Restate it in prod."
    return f"{name} is not recomputed, because {why_not_recomputed(graph.model(name))}."


def _reading_notes(graph: RunGraph, edited: Iterable[str]) -> list[str]:
    """Returns notes on where a model's way of reading its parents is costly, or makes a narrowed preview partial."""
    notes = [
        f"{name} redoes all of its intervals whenever {parent} changes, as its time filter cannot be followed there. "
        "Comparing a column of that table with @start_* and @end_* would avoid that."
        for name in edited
        if graph.model(name).windowed and graph.version(name).analysed == graph.snapshots[name].fingerprint
        for parent, read in graph.version(name).upstream.items()
        if EVERYTHING in read.reads and not graph.model(parent).kind.replaces_table
    ]
    if not graph.run.narrowed_to or graph.environment == PROD:
        return notes
    for name in graph.order:
        model, version = graph.model(name), graph.version(name)
        is_unbounded = any(
            read.back is None or read.how in ("everything", "unseen")
            for parent, parent_input in version.upstream.items()
            if graph.may_write(parent) and graph.model(parent).windowed
            for read in parent_input.reads
        )
        if model.windowed and graph.may_write(name) and not version.copy_of and (model.order_matters or is_unbounded):
            notes.append(f"{name} depends on intervals before the window, so its preview is partial.")
    return notes
