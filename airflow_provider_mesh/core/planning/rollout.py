"""What has to happen between a plan's builds and the moment at which prod may rely on them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.common.time.spans import hull, intersect, union
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning.staleness import mark_stale
from airflow_provider_mesh.core.planning.versions import Effect
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import REFRESH, TableState


class Rollout(NamedTuple):
    """How a change reaches prod's own tables. The fields are described in `Run`."""

    deferred: tuple[str, ...]
    forward: dict[str, tuple[str, ...]]
    tried: tuple[str, ...]


def plan_rollout(graph: ModelGraph, effects: Mapping[str, Effect]) -> Rollout:
    """Finds the tables of prod that a change would fill differently, and the models to try on copies first."""
    live, snapshots = graph.state.published(PROD), graph.snapshots
    if graph.environment != PROD or snapshots == live:
        return Rollout((), {}, ())
    kept = set(filter(graph.is_live, snapshots))
    changed = {name for name in kept if snapshots[name].fingerprint != live[name].fingerprint}
    edited = {
        name
        for name in kept
        if snapshots[name].definition != live[name].definition
        and _loading_rules(graph.model(name)) != _loading_rules(graph.state.model(live[name].definition))
    }
    # A source that is declared only now brings its audits with it.
    gated = {name for name in snapshots.keys() - live.keys() if graph.model(name).audits}
    stored = sorted(name for name in changed if graph.model(name).kind.stores_rows)
    forward = {
        name: _unfollowed(graph, name, effects) for name in stored if effects.get(name) is Effect.NEW_FROM_NOW_ON
    }
    history = [name for name in stored if not graph.model(name).can_replay]
    deferred = graph.downstream(changed | edited | gated) & kept
    return Rollout(tuple(sorted(deferred)), forward, tuple(sorted(graph.downstream([*forward, *history]))))


def _unfollowed(graph: ModelGraph, name: str, effects: Mapping[str, Effect]) -> tuple[str, ...]:
    """Returns the parents that are new to the model, or whose new tables are meant to have other rows."""
    known = graph.version(name).upstream
    return tuple(
        parent
        for parent in graph.stored_parents(name)
        if parent not in known
        or (effects.get(parent, Effect.NONE) >= Effect.NEW_FROM_NOW_ON and not graph.is_live(parent))
    )


def recheck_previews(graph: ModelGraph) -> None:
    """Has prod audit a preview's tables again, as what another environment reported or accepted does not count."""
    if graph.environment != PROD:
        return
    for name in graph.snapshots:
        table = graph.table_state(name)
        if (table.failing or table.accepted) and not graph.is_live(name):
            graph.amend(name, _without_preview_results)


def retry_losses(graph: ModelGraph) -> None:
    """Has the new tables above a model held for an expired source built again, as they lack the same rows."""
    if graph.environment != PROD:
        return
    for held in graph.snapshots:
        table = graph.table_state(held)
        if graph.is_live(held) or not table.is_held_for_expiry:
            continue
        for name in reach(graph.parents, [held]):
            model = graph.model(name)
            if graph.is_live(name) or not model.kind.stores_rows or model.seed or model.keeps_history:
                continue
            if model.can_replay:
                mark_stale(graph.state, graph.version(name), table.stale if model.windowed else REFRESH)
            else:
                graph.amend(name, lambda old: replace(old, provisional=old.loaded))


def _without_preview_results(table: TableState) -> TableState:
    foreign = [acceptance for acceptance in table.accepted if acceptance.environment != PROD]
    everything = (hull(table.loaded),) if table.loaded else ()
    reported = {result.key: result.parts or everything for result in table.failing if not result.blocking}
    spent = [acceptance for acceptance in foreign if acceptance.spent]
    excused = {acceptance.key: intersect([acceptance.span], everything) for acceptance in spent}
    return replace(
        table,
        accepted=tuple(acceptance for acceptance in table.accepted if acceptance not in foreign),
        provisional=union(table.provisional, intersect([acceptance.span for acceptance in spent], table.loaded)),
        unchecked=excused | reported | table.unchecked,
    )


def _loading_rules(model: Model) -> tuple[object, ...]:
    """Returns all that decides when and whether a batch is stored, besides the query."""
    statements = [statement.text for statement in (*model.before, *model.after)]
    schedule = model.start, model.end, model.cron, model.cron_tz, model.batch_size, model.allow_partials
    restating = model.auto_restatement_cron, model.auto_restatement_intervals, model.disable_restatement
    return [audit.key for audit in model.audits], model.signals, statements, schedule, restating, model.uses_window
