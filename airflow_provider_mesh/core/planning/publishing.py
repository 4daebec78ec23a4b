"""What has to happen between a plan's builds and the moment at which prod may rely on them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from airflow_provider_mesh.core import graph, names
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.model import Model
from airflow_provider_mesh.core.planning.versions import Effect
from airflow_provider_mesh.core.state.records import Ledger
from airflow_provider_mesh.core.time.spans import hull, intersect, union


class Staging(NamedTuple):
    """The fields of these names in `Run`."""

    deferred: tuple[str, ...] = ()
    forward: tuple[str, ...] = ()
    tried: tuple[str, ...] = ()


def stage(catalog: Catalog, effects: Mapping[str, Effect]) -> Staging:
    """Finds the tables of prod that the lineup would fill differently, and the models to try on copies first."""
    live, lineup = catalog.state.published(names.PROD), catalog.lineup
    if catalog.environment != names.PROD or lineup == live:
        return Staging()
    kept = {name for name, binding in lineup.items() if name in live and live[name].version == binding.version}
    changed = {name for name in kept if lineup[name].stamp != live[name].stamp}
    edited = {
        name
        for name in kept
        if lineup[name].definition != live[name].definition
        and _loading_rules(catalog.model(name)) != _loading_rules(catalog.state.model(live[name].definition))
    }
    # A source that is declared only now brings its audits with it.
    gated = {name for name in lineup.keys() - live.keys() if catalog.model(name).audits}
    children, stored = (
        graph.reverse(catalog.parents),
        {name for name in changed if catalog.model(name).kind.stores_rows},
    )
    forward = {name for name in stored if effects.get(name) is Effect.NEW_FROM_NOW_ON}
    history = {name for name in stored if not catalog.model(name).can_replay}
    return Staging(
        deferred=tuple(sorted(graph.reach(children, changed | edited | gated) & kept)),
        forward=tuple(sorted(forward)),
        tried=tuple(sorted(graph.reach(children, forward | history))),
    )


def recheck_previews(catalog: Catalog) -> None:
    """What another environment was told of a version, or let through, counts for nothing in prod."""
    live = catalog.state.published(names.PROD)
    for name, binding in catalog.lineup.items() if catalog.environment == names.PROD else ():
        ledger = catalog.ledger(name)
        if (ledger.failing or ledger.accepted) and (name not in live or live[name].version != binding.version):
            catalog.amend(name, _unjudged)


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
    return [audit.key for audit in model.audits], model.signals, statements, schedule, model.uses_window
