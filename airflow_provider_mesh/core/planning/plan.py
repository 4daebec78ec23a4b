"""The first verb: files, state and a request in; a `Plan` out. What it puts into the state, `start` commits."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from airflow_provider_mesh.core import graph, names, selectors
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.digests import digest
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.planning import schedule
from airflow_provider_mesh.core.planning.acceptance import accept, blockers
from airflow_provider_mesh.core.planning.changes import Category
from airflow_provider_mesh.core.planning.forecast import Forecast, look_back_and_forecast
from airflow_provider_mesh.core.planning.horizons import wanted_spans
from airflow_provider_mesh.core.planning.ownership import require_own_state
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.planning.review import Review, reading_notes, review
from airflow_provider_mesh.core.planning.rollout import plan_rollout, recheck_previews, retry_losses
from airflow_provider_mesh.core.planning.scope import RunScope
from airflow_provider_mesh.core.planning.staleness import mark_stale, why_not_recomputed
from airflow_provider_mesh.core.planning.switches import analyse_where_possible
from airflow_provider_mesh.core.planning.versions import Change, Effect, Versioner
from airflow_provider_mesh.core.project.loader import Project
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Environment, Lineup, Run
from airflow_provider_mesh.core.time.spans import EARLIEST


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
    lineup, changes, effects = _choose_lineup(session, request, project, environment)
    catalog = Catalog(session, lineup, request.environment)
    rollout = plan_rollout(catalog, effects)
    shared = {name for name in lineup if catalog.is_shared_with_prod(name)}
    analyse_where_possible(catalog, lineup.keys() - shared - set(rollout.deferred))
    is_manual_apply = project is not None and not request.dag
    window = request.window if is_manual_apply else environment.window
    include_unmodified = request.include_unmodified or environment.include_unmodified
    held = _held_apart(catalog) if changes and not request.dag else set()
    chosen = _chosen(catalog, request, project) - held
    allowed = [tuple(sorted(catalog.select(given))) for given in (request.allow_destructive, request.allow_additive)]
    run = Run(
        id=request.run_id,
        environment=request.environment,
        revision=environment.revision,
        lineup=state.put_lineup(lineup),
        base=environment.lineup,
        created_at=time.time(),
        now=request.now,
        until=request.until,
        ignore_cron=request.ignore_cron,
        advance=request.advance,
        selected=None if chosen == lineup.keys() else tuple(sorted(chosen)),
        allow_destructive=allowed[0],
        allow_additive=allowed[1],
        deferred=rollout.deferred,
        forward=rollout.forward,
        tried=rollout.tried,
        narrowed_to=request.window or window,
        prod_reached=_prod_reached(catalog),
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
    run = replace(run, wanted=wanted_spans(catalog, run))
    found = review(catalog, run, project, request) if project or request.rollback else Review()
    if found.refused and not request.dag:
        raise MeshError("\n".join(dict.fromkeys(found.refused.values())))
    run = replace(run, refused=found.refused, altered=found.altered)
    scope = RunScope(session, lineup, run, run.wanted, run.deferred)
    recheck_previews(catalog)
    retry_losses(catalog)
    left_alone = _mark_stale(scope, request, chosen)
    forecast = look_back_and_forecast(scope, chosen)
    forecast.builds = dict.fromkeys(sorted(chosen & found.altered.keys()), ()) | forecast.builds
    found.notes += _held_notes(catalog, held)
    found.notes += reading_notes(scope, [change.model for change in changes if change.how in ("added", "direct")])
    if request.recompute:
        found.notes += [
            _why_left_alone(catalog, name) for name in sorted((left_alone | forecast.left_alone) & lineup.keys())
        ]
    found.notes += [f"{name} is emptied and built again." for name in forecast.builds if catalog.ledger(name).reset]
    abandons = run.is_apply and state.unfinished_apply(run.environment) is not None
    applies = abandons or bool(request.recompute) or not environment.is_as(run.lineup, window, include_unmodified)
    return Plan(run, tuple(changes), applies, forecast, tuple(found.notes), found.warnings)


def start(session: Session, plan: Plan) -> None:
    """Pins the plan's versions, and what it found owed, for the tasks that follow."""
    run = plan.run
    with session.state.transaction():
        session.state.put_run(run)
    session.run_hooks("before_all", run.environment, run.now, session.state.lineup(run.lineup))


def _choose_lineup(
    session: Session, request: Request, project: Project | None, environment: Environment
) -> tuple[Lineup, list[Change], dict[str, Effect]]:
    state = session.state
    base = state.lineup(environment.lineup)
    if request.rollback:
        return _previous_lineup(session, environment)
    if project is None:
        return Catalog.published(session, environment.name).lineup, [], {}
    versioner = Versioner(session, request, _definitions(session, request, project, environment))
    lineup = versioner.lineup
    changes = [change for change in versioner.changes if lineup[change.model] != base.get(change.model)]
    prod = state.published(names.PROD)
    listed = {change.model for change in changes}
    reverted = [
        name for name in lineup if name in base and lineup[name].stamp != base[name].stamp and name not in listed
    ]
    changes += [Change(name, "indirect", Category.NON_BREAKING) for name in reverted]
    changes += [Change(name, "removed", Category.BREAKING) for name in sorted((base or prod).keys() - lineup.keys())]
    if not (changes or base or request.include_unmodified or request.dag):
        if environment.name == names.PROD:
            raise MeshError("the project has no models. Add a .sql file under models/.")
        raise MeshError(
            f"nothing differs from prod, so {environment.name} would be empty. Edit, or add --include-unmodified."
        )
    return lineup, changes, versioner.effects


def _previous_lineup(session: Session, environment: Environment) -> tuple[Lineup, list[Change], dict[str, Effect]]:
    state = session.state
    if not environment.previous:
        raise MeshError(f"{environment.name} has no earlier promotion to go back to.")
    base, previous = state.lineup(environment.lineup), state.lineup(environment.previous)
    if gone := [name for name, binding in previous.items() if not state.versions.get(name, binding.version)]:
        raise MeshError(f"the janitor has dropped the earlier table of {gone[0]}. Revert the files and plan instead.")
    changes, effects = (
        [Change(name, "removed", Category.BREAKING) for name in sorted(base.keys() - previous.keys())],
        {},
    )
    for name, binding in previous.items():
        if name not in base:
            changes.append(Change(name, "added", Category.BREAKING))
        elif binding.version != base[name].version:
            changes.append(Change(name, "direct", Category.BREAKING))
            effects[name] = Effect.OTHER_ROWS
        elif binding.definition != base[name].definition:
            is_forward = binding.stamp != base[name].stamp
            changes.append(Change(name, "direct", Category.FORWARD_ONLY if is_forward else Category.METADATA))
            effects[name] = Effect.NEW_FROM_NOW_ON if is_forward else Effect.NONE
        elif binding.stamp != base[name].stamp and state.model(binding.definition).forward_only:
            effects[name] = Effect.NEW_FROM_NOW_ON
    return previous, changes, effects


def _definitions(session: Session, request: Request, project: Project, environment: Environment) -> dict[str, str]:
    """Which definition each model is to have: its file's, or the one that is published."""
    state = session.state
    published = {
        name: one.definition for name, one in (state.lineup(environment.lineup) or state.published(names.PROD)).items()
    }
    taken: Iterable[str] = project.models
    definitions: dict[str, str] = {}
    if request.dag:
        # Only a file that changed since this DAG last applied it, so that a hotfix from the command line stays.
        applied = environment.applied.get(request.dag, {}) if environment.lineup else {}
        definitions, taken = (
            published,
            [name for name, model in project.models.items() if digest(model) != applied.get(name)],
        )
    elif request.take:
        models = {name: state.model(definition) for name, definition in published.items()} | project.models
        tags = {name: model.tags for name, model in models.items()}
        named = selectors.select(request.take, {name: model.parents for name, model in models.items()}, tags)
        needed = graph.reach({name: model.parents for name, model in project.models.items()}, named) - published.keys()
        definitions = {name: definition for name, definition in published.items() if name not in named}
        taken = (named | needed) & project.models.keys()
    return definitions | state.put_models((project.models[name] for name in taken), project.library.read_file)


def _file_digests(project: Project, applied: dict[str, str] | None) -> dict[str, str]:
    broken = {name: one for name, one in (applied or {}).items() if name in project.problems}
    return broken | {name: digest(model) for name, model in project.models.items()}


def _held_apart(catalog: Catalog) -> set[str]:
    """The held models that no change reads or touches, with their readers. They must not stand in a hotfix's way."""
    live = catalog.state.published(catalog.environment)
    changed = [name for name, binding in catalog.lineup.items() if binding != live.get(name)]
    readers = graph.reverse(catalog.waits_for)
    needed = graph.reach(catalog.waits_for, graph.reach(readers, changed))
    return graph.reach(readers, [name for name in catalog.lineup.keys() - needed if blockers(catalog, name)])


def _held_notes(catalog: Catalog, left_out: set[str]) -> list[str]:
    held = {name for name in left_out if blockers(catalog, name)}
    return [
        f"{name} is held, and is left as it is."
        if name in held
        else f"{name} waits for {', '.join(sorted(held & graph.reach(catalog.waits_for, [name])))}."
        for name in filter(left_out.__contains__, catalog.order)
    ]


def _prod_reached(catalog: Catalog) -> int:
    state = catalog.state
    live = state.published(names.PROD) if catalog.environment != names.PROD else {}
    return max((state.ledger(name, binding.version).executed_at for name, binding in live.items()), default=EARLIEST)


def _chosen(catalog: Catalog, request: Request, project: Project | None) -> set[str]:
    if project and not request.dag and request.environment != names.PROD:
        # A preview audits prod's views and sources only where its own models read them.
        return graph.reach(catalog.waits_for, [name for name in catalog.lineup if _differs_from_prod(catalog, name)])
    if not request.select and not request.exclude:
        return set(catalog.lineup)
    models = {name: catalog.model(name) for name in catalog.lineup}
    parents = dict.fromkeys(project.problems if project else (), ()) | {name: m.parents for name, m in models.items()}
    tags = {name: model.tags for name, model in models.items()}
    return selectors.choose(request.select, request.exclude, parents, tags) & models.keys()


def _differs_from_prod(catalog: Catalog, name: str) -> bool:
    return catalog.lineup[name] != catalog.state.published(names.PROD).get(name)


def _mark_stale(scope: RunScope, request: Request, chosen: set[str]) -> set[str]:
    """Returns the models that were asked for but are left alone."""
    state = scope.state
    earlier = state.runs.get("", request.run_id)
    if request.is_retry and earlier and earlier.attempt == request.attempt:
        return set()
    for name, step in state.steps.within(request.run_id).items():
        # This run was planned before, and cleared.
        if name in scope.lineup and scope.model(name).can_recompute and not scope.is_shared_with_prod(name):
            mark_stale(state, scope.version(name), step.built)
        state.steps.put(request.run_id, name, None)
    if not earlier:
        # By the time that a run is cleared, what is held may be something that nobody was shown.
        accept(scope, request.accept, request.user)
    if request.scheduled:
        schedule.auto_restate(scope, chosen)
    if request.repeat_latest:
        schedule.repeat_latest(scope, scope.select(request.recompute_select) or chosen)
    if not request.recompute:
        return set()
    named = scope.select(request.recompute_select, sources=True) if request.recompute_select else chosen
    if not named:
        raise MeshError(f"no model matches {', '.join(request.recompute_select)}.")
    return schedule.recompute(scope, named, request.recompute, from_nothing=request.from_nothing)


def _why_left_alone(catalog: Catalog, name: str) -> str:
    if catalog.is_shared_with_prod(name):
        return f"{name} is not recomputed, because its table is prod's. Restate it in prod."
    return f"{name} is not recomputed, because {why_not_recomputed(catalog.model(name))}."
