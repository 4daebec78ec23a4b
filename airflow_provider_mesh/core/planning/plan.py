"""The first verb: files, state and a request in; a `Plan` out. What it puts into the state, `start` commits."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.common.time.spans import EARLIEST
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.loaders.sqlmesh.project import Project
from airflow_provider_mesh.core.planning import restatement
from airflow_provider_mesh.core.planning.acceptance import accept, blockers
from airflow_provider_mesh.core.planning.changes import Category
from airflow_provider_mesh.core.planning.forecast import Forecast, look_back_and_forecast
from airflow_provider_mesh.core.planning.horizons import wanted_spans
from airflow_provider_mesh.core.planning.ownership import require_own_state
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.planning.review import Review, reading_notes, review
from airflow_provider_mesh.core.planning.rollout import plan_rollout, recheck_previews, retry_losses
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.planning.staleness import mark_stale, why_not_recomputed
from airflow_provider_mesh.core.planning.switches import analyse_where_possible
from airflow_provider_mesh.core.planning.versions import Change, Effect, Versioner
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Environment, Run, Snapshots


@dataclass(frozen=True)
class Plan:
    run: Run
    changes: tuple[Change, ...]
    applies: bool
    """The state will differ afterwards, if only in an environment's layout or in what unpublished tables owe."""
    forecast: Forecast
    notes: tuple[str, ...]
    warnings: dict[str, list[str]]


def plan(session: Session, request: Request, project: Project | None) -> Plan:
    """Without a project, the plan runs what the environment already has."""
    state = session.state
    state.reserve()
    state.read_models()
    environment = state.environment(request.environment)
    if project:
        require_own_state(session, request, project)
    snapshots, changes, effects = _choose_snapshots(session, request, project, environment)
    graph = ModelGraph(session, snapshots, request.environment)
    rollout = plan_rollout(graph, effects)
    shared = {name for name in snapshots if graph.is_shared_with_prod(name)}
    analyse_where_possible(graph, snapshots.keys() - shared - set(rollout.deferred))
    is_manual_apply = project is not None and not request.dag
    window = request.window if is_manual_apply else environment.window
    include_unmodified = request.include_unmodified or environment.include_unmodified
    held = _held_apart(graph) if changes and not request.dag else set()
    chosen = _chosen(graph, request, project) - held
    allowed = [tuple(sorted(graph.select(given))) for given in (request.allow_destructive, request.allow_additive)]
    run = Run(
        id=request.run_id,
        environment=request.environment,
        revision=environment.revision,
        snapshots_id=state.put_snapshots(snapshots),
        base=environment.snapshots_id,
        created_at=time.time(),
        now=request.now,
        until=request.until,
        ignore_cron=request.ignore_cron,
        advance=request.advance,
        selected=None if chosen == snapshots.keys() else tuple(sorted(chosen)),
        allow_destructive=allowed[0],
        allow_additive=allowed[1],
        deferred=rollout.deferred,
        forward=rollout.forward,
        tried=rollout.tried,
        narrowed_to=request.window or window,
        prod_reached=_prod_reached(graph),
        take_over=request.take_over,
        cosmetic=not changes,
        window=window,
        include_unmodified=include_unmodified,
        dag=request.dag,
        files=_file_digests(project, environment.applied.get(request.dag)) if project and request.dag else {},
        all_or_nothing=not request.dag,
        is_apply=is_manual_apply or request.rollback,
        attempt=request.attempt,
    )
    run = replace(run, wanted=wanted_spans(graph, run))
    found = review(graph, run, project, request) if project or request.rollback else Review()
    if found.refused and not request.dag:
        raise MeshError("\n".join(dict.fromkeys(found.refused.values())))
    run = replace(run, refused=found.refused, altered=found.altered)
    graph = RunGraph(session, snapshots, run, run.wanted, run.deferred)
    recheck_previews(graph)
    retry_losses(graph)
    left_alone = _mark_stale(graph, request, chosen)
    forecast = look_back_and_forecast(graph, chosen)
    forecast.builds = dict.fromkeys(sorted(chosen & found.altered.keys()), ()) | forecast.builds
    found.notes += _held_notes(graph, held)
    found.notes += reading_notes(graph, [change.model for change in changes if change.how in ("added", "direct")])
    if request.recompute:
        found.notes += [
            _why_left_alone(graph, name) for name in sorted((left_alone | forecast.left_alone) & snapshots.keys())
        ]
    found.notes += [f"{name} is emptied and built again." for name in forecast.builds if graph.table_state(name).reset]
    abandons = run.is_apply and state.unfinished_apply(run.environment) is not None
    applies = abandons or bool(request.recompute) or not environment.is_as(run.snapshots_id, window, include_unmodified)
    return Plan(run, tuple(changes), applies, forecast, tuple(found.notes), found.warnings)


def start(session: Session, plan: Plan) -> None:
    """Pins the plan's versions, and what it found owed, for the tasks that follow."""
    run = plan.run
    with session.state.transaction():
        session.state.put_run(run)
    session.run_hooks("before_all", run.environment, run.now, session.state.snapshots(run.snapshots_id))


def _choose_snapshots(
    session: Session, request: Request, project: Project | None, environment: Environment
) -> tuple[Snapshots, list[Change], dict[str, Effect]]:
    state = session.state
    base = state.snapshots(environment.snapshots_id)
    if request.rollback:
        return _previous_snapshots(session, environment)
    if project is None:
        return ModelGraph.published(session, environment.name).snapshots, [], {}
    versioner = Versioner(session, request, _definitions(session, request, project, environment))
    snapshots = versioner.snapshots
    changes = [change for change in versioner.changes if snapshots[change.model] != base.get(change.model)]
    prod = state.published(PROD)
    listed = {change.model for change in changes}
    reverted = [
        name
        for name in snapshots
        if name in base and snapshots[name].fingerprint != base[name].fingerprint and name not in listed
    ]
    changes += [Change(name, "indirect", Category.NON_BREAKING) for name in reverted]
    changes += [Change(name, "removed", Category.BREAKING) for name in sorted((base or prod).keys() - snapshots.keys())]
    if not (changes or base or request.include_unmodified or request.dag):
        if environment.name == PROD:
            raise MeshError("the project has no models. Add a .sql file under models/.")
        raise MeshError(
            f"nothing differs from prod, so {environment.name} would be empty. Edit, or add --include-unmodified."
        )
    return snapshots, changes, versioner.effects


def _previous_snapshots(
    session: Session, environment: Environment
) -> tuple[Snapshots, list[Change], dict[str, Effect]]:
    state = session.state
    if not environment.previous:
        raise MeshError(f"{environment.name} has no earlier promotion to go back to.")
    base, previous = state.snapshots(environment.snapshots_id), state.snapshots(environment.previous)
    if gone := [name for name, snapshot in previous.items() if not state.versions.get(name, snapshot.version)]:
        raise MeshError(f"the janitor has dropped the earlier table of {gone[0]}. Revert the files and plan instead.")
    changes, effects = (
        [Change(name, "removed", Category.BREAKING) for name in sorted(base.keys() - previous.keys())],
        {},
    )
    for name, snapshot in previous.items():
        if name not in base:
            changes.append(Change(name, "added", Category.BREAKING))
        elif snapshot.version != base[name].version:
            changes.append(Change(name, "direct", Category.BREAKING))
            effects[name] = Effect.OTHER_ROWS
        elif snapshot.definition != base[name].definition:
            is_forward = snapshot.fingerprint != base[name].fingerprint
            changes.append(Change(name, "direct", Category.FORWARD_ONLY if is_forward else Category.METADATA))
            effects[name] = Effect.NEW_FROM_NOW_ON if is_forward else Effect.NONE
        elif snapshot.fingerprint != base[name].fingerprint and state.model(snapshot.definition).forward_only:
            effects[name] = Effect.NEW_FROM_NOW_ON
    return previous, changes, effects


def _definitions(session: Session, request: Request, project: Project, environment: Environment) -> dict[str, str]:
    """Which definition each model is to have: its file's, or the one that is published."""
    state = session.state
    published = {
        name: one.definition
        for name, one in (state.snapshots(environment.snapshots_id) or state.published(PROD)).items()
    }
    taken: Iterable[str] = project.models
    definitions: dict[str, str] = {}
    if request.dag:
        # Only a file that changed since this DAG last applied it, so that a hotfix from the command line stays.
        applied = environment.applied.get(request.dag, {}) if environment.snapshots_id else {}
        definitions, taken = (
            published,
            [name for name, model in project.models.items() if digest(model) != applied.get(name)],
        )
    elif request.take:
        models = {name: state.model(definition) for name, definition in published.items()} | project.models
        tags = {name: model.tags for name, model in models.items()}
        named = selectors.select(request.take, {name: model.parents for name, model in models.items()}, tags)
        needed = reach({name: model.parents for name, model in project.models.items()}, named) - published.keys()
        definitions = {name: definition for name, definition in published.items() if name not in named}
        taken = (named | needed) & project.models.keys()
    return definitions | state.put_models((project.models[name] for name in taken), project.files.read_file)


def _file_digests(project: Project, applied: dict[str, str] | None) -> dict[str, str]:
    broken = {name: one for name, one in (applied or {}).items() if name in project.problems}
    return broken | {name: digest(model) for name, model in project.models.items()}


def _held_apart(graph: ModelGraph) -> set[str]:
    """The held models that no change reads or touches, with their readers. They must not stand in a hotfix's way."""
    live = graph.state.published(graph.environment)
    changed = [name for name, snapshot in graph.snapshots.items() if snapshot != live.get(name)]
    readers = reverse(graph.waits_for)
    needed = reach(graph.waits_for, reach(readers, changed))
    return reach(readers, [name for name in graph.snapshots.keys() - needed if blockers(graph, name)])


def _held_notes(graph: ModelGraph, left_out: set[str]) -> list[str]:
    held = {name for name in left_out if blockers(graph, name)}
    return [
        f"{name} is held, and is left as it is."
        if name in held
        else f"{name} waits for {', '.join(sorted(held & reach(graph.waits_for, [name])))}."
        for name in filter(left_out.__contains__, graph.order)
    ]


def _prod_reached(graph: ModelGraph) -> int:
    state = graph.state
    live = state.published(PROD) if graph.environment != PROD else {}
    return max(
        (state.table_state(name, snapshot.version).executed_at for name, snapshot in live.items()), default=EARLIEST
    )


def _chosen(graph: ModelGraph, request: Request, project: Project | None) -> set[str]:
    if project and not request.dag and request.environment != PROD:
        # A preview audits prod's views and sources only where its own models read them.
        return reach(graph.waits_for, [name for name in graph.snapshots if _differs_from_prod(graph, name)])
    if not request.select and not request.exclude:
        return set(graph.snapshots)
    models = {name: graph.model(name) for name in graph.snapshots}
    parents = dict.fromkeys(project.problems if project else (), ()) | {name: m.parents for name, m in models.items()}
    tags = {name: model.tags for name, model in models.items()}
    return selectors.choose(request.select, request.exclude, parents, tags) & models.keys()


def _differs_from_prod(graph: ModelGraph, name: str) -> bool:
    return graph.snapshots[name] != graph.state.published(PROD).get(name)


def _mark_stale(graph: RunGraph, request: Request, chosen: set[str]) -> set[str]:
    """Returns the models that were asked for but are left alone."""
    state = graph.state
    earlier = state.runs.get("", request.run_id)
    if request.is_retry and earlier and earlier.attempt == request.attempt:
        return set()
    for name, step in state.steps.within(request.run_id).items():
        # This run was planned before, and cleared.
        if name in graph.snapshots and graph.model(name).can_recompute and not graph.is_shared_with_prod(name):
            mark_stale(state, graph.version(name), step.built)
        state.steps.put(request.run_id, name, None)
    if not earlier:
        # By the time that a run is cleared, what is held may be something that nobody was shown.
        accept(graph, request.accept, request.user)
    if request.scheduled:
        restatement.auto_restate(graph, chosen)
    if request.repeat_latest:
        restatement.repeat_latest(graph, graph.select(request.recompute_select) or chosen)
    if not request.recompute:
        return set()
    named = graph.select(request.recompute_select, sources=True) if request.recompute_select else chosen
    if not named:
        raise MeshError(f"no model matches {', '.join(request.recompute_select)}.")
    return restatement.recompute(graph, named, request.recompute, from_nothing=request.from_nothing)


def _why_left_alone(graph: ModelGraph, name: str) -> str:
    if graph.is_shared_with_prod(name):
        return f"{name} is not recomputed, because its table is prod's. Restate it in prod."
    return f"{name} is not recomputed, because {why_not_recomputed(graph.model(name))}."
