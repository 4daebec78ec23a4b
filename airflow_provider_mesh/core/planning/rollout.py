"""What has to happen between a plan's builds and the moment at which prod may rely on them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from airflow_provider_mesh.core import graph, names
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.planning.staleness import mark_stale
from airflow_provider_mesh.core.planning.versions import Effect
from airflow_provider_mesh.core.state.records import EXPIRY, REFRESH, Ledger
from airflow_provider_mesh.core.time.spans import hull, intersect, union


class Rollout(NamedTuple):
    """The fields of these names in `Run`."""

    deferred: tuple[str, ...]
    forward: dict[str, tuple[str, ...]]
    tried: tuple[str, ...]


def plan_rollout(catalog: Catalog, effects: Mapping[str, Effect]) -> Rollout:
    """Finds the tables of prod that the lineup would fill differently, and the models to try on copies first."""
    live, lineup = catalog.state.published(names.PROD), catalog.lineup
    if catalog.environment != names.PROD or lineup == live:
        return Rollout((), {}, ())
    kept, children = set(filter(catalog.is_live, lineup)), graph.reverse(catalog.parents)
    changed = {name for name in kept if lineup[name].stamp != live[name].stamp}
    edited = {
        name
        for name in kept
        if lineup[name].definition != live[name].definition
        and _loading_rules(catalog.model(name)) != _loading_rules(catalog.state.model(live[name].definition))
    }
    # A source that is declared only now brings its audits with it.
    gated = {name for name in lineup.keys() - live.keys() if catalog.model(name).audits}
    stored = sorted(name for name in changed if catalog.model(name).kind.stores_rows)
    forward = {
        name: _unfollowed(catalog, name, effects) for name in stored if effects.get(name) is Effect.NEW_FROM_NOW_ON
    }
    history = [name for name in stored if not catalog.model(name).can_replay]
    return Rollout(
        deferred=tuple(sorted(graph.reach(children, changed | edited | gated) & kept)),
        forward=forward,
        tried=tuple(sorted(graph.reach(children, [*forward, *history]))),
    )


def _unfollowed(catalog: Catalog, name: str, effects: Mapping[str, Effect]) -> tuple[str, ...]:
    """The parents that are new to the model, or whose new tables are meant to have other rows."""
    known = catalog.version(name).upstream
    return tuple(
        parent
        for parent in catalog.stored_parents(name)
        if parent not in known
        or (effects.get(parent, Effect.NONE) >= Effect.NEW_FROM_NOW_ON and not catalog.is_live(parent))
    )


def recheck_previews(catalog: Catalog) -> None:
    """What another environment was told of a version, or let through, counts for nothing in prod."""
    for name in catalog.lineup if catalog.environment == names.PROD else ():
        ledger = catalog.ledger(name)
        if (ledger.failing or ledger.accepted) and not catalog.is_live(name):
            catalog.amend(name, _unjudged)


def retry_losses(catalog: Catalog) -> None:
    """The new tables above one that is held for an expired source were built without the source's rows too."""
    for held in catalog.lineup if catalog.environment == names.PROD else ():
        ledger = catalog.ledger(held)
        if catalog.is_live(held) or not any(verdict.key == EXPIRY for verdict in ledger.failing):
            continue
        for name in graph.reach(catalog.parents, [held]):
            model = catalog.model(name)
            if catalog.is_live(name) or not model.kind.stores_rows or model.seed or model.keeps_history:
                continue
            if model.can_replay:
                mark_stale(catalog.state, catalog.version(name), ledger.stale if model.windowed else REFRESH)
            else:
                catalog.amend(name, lambda old: replace(old, provisional=old.loaded))


def _unjudged(ledger: Ledger) -> Ledger:
    foreign = [acceptance for acceptance in ledger.accepted if acceptance.environment != names.PROD]
    everything = (hull(ledger.loaded),) if ledger.loaded else ()
    reported = {verdict.key: verdict.parts or everything for verdict in ledger.failing if not verdict.blocking}
    excused = {each.key: intersect([each.span], everything) for each in foreign if each.spent}
    return replace(
        ledger,
        accepted=tuple(acceptance for acceptance in ledger.accepted if acceptance not in foreign),
        provisional=union(ledger.provisional, intersect([each.span for each in foreign if each.spent], ledger.loaded)),
        unchecked=excused | reported | ledger.unchecked,
    )


def _loading_rules(model: Model) -> tuple[object, ...]:
    """What decides when and whether a batch is stored, besides the query."""
    statements = [statement.text for statement in (*model.before, *model.after)]
    schedule = model.start, model.end, model.cron, model.cron_tz, model.batch_size, model.allow_partials
    restating = model.auto_restatement_cron, model.auto_restatement_intervals, model.disable_restatement
    return [audit.key for audit in model.audits], model.signals, statements, schedule, restating, model.uses_window
