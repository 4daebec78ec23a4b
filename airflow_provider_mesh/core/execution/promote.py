"""The fourth verb: publishes what passed, in one transaction, and then brings what is published up to date."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import graph, names, sql
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import MeshError, located
from airflow_provider_mesh.core.execution.build import finish_columns
from airflow_provider_mesh.core.execution.expiry import owe_what_looks_expired
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.walk import Listener, walk
from airflow_provider_mesh.core.planning import intervals, schedule
from airflow_provider_mesh.core.planning.review import taken_names, views_of
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Binding, Lineup, Run
from airflow_provider_mesh.core.time.spans import Span
from airflow_provider_mesh.core.warehouse import Busy

READER_PATIENCE_SECONDS = 600


class Promotion(Struct, kw_only=True, omit_defaults=True):
    published: tuple[str, ...] = ()
    withheld: dict[str, str] = {}
    """The changes that were not published, each with the reason."""
    stale: bool = False
    outcomes: tuple[Outcome, ...] = ()
    """The work that no task had done."""


def promote(
    session: Session,
    run_id: str,
    *,
    failed: Collection[str] = (),
    untasked: Collection[str] = (),
    files_are_old: bool = False,
    listen: Listener = lambda _: None,
) -> Promotion:
    """`failed` names the models whose own task or sensor failed; `untasked` those for which the DAG has no task."""
    job = Job(session, run_id, is_late=True)
    undone = {*filter(job.includes, untasked), *owe_what_looks_expired(job)}
    outcomes = (
        walk(job, graph.reach(graph.reverse(job.parents), undone), failed=failed, listen=listen) if undone else []
    )
    failed = {*failed, *(outcome.model for outcome in outcomes if outcome.failed)}
    with session.state.lock(f"environment {job.environment} of {session.state.project}"):
        promotion = _patiently(lambda: _publish_what_passed(Job(session, run_id), failed, files_are_old))
    if job.run.all_or_nothing and (promotion.withheld or promotion.stale):
        return promotion
    _restore_views(Job(session, run_id, published_only=True))
    outcomes += _catch_up(session, job.run, failed, listen)
    session.run_hooks("after_all", job.environment, job.run.now, session.state.environment(job.environment).views)
    return replace(promotion, outcomes=tuple(outcomes))


def _restore_views(job: Job) -> None:
    """Puts back those that were dropped by hand."""
    environment, warehouse = job.state.environment(job.environment), job.warehouse
    keys = {name: names.published(name, job.environment) for name in environment.views}
    existing = {key for beside in _one_per_schema(keys.values()) for key in warehouse.relations(beside)}
    if (missing := [name for name, key in keys.items() if key not in existing]) and not environment.invalidated:
        for name in missing:
            with warehouse.transaction():
                _switch_views(job, job, [name], environment.views, {})


def _one_per_schema(keys: Iterable[str]) -> Iterable[str]:
    return {names.split(key)[:2]: key for key in keys}.values()


def _patiently(publish: Callable[[], Promotion]) -> Promotion:
    """A view cannot be replaced while someone reads it."""
    deadline = time.monotonic() + READER_PATIENCE_SECONDS
    while True:
        try:
            return publish()
        except Busy as error:
            if time.monotonic() > deadline:
                raise MeshError(
                    f"nothing was published: a long query holds one of the views ({error}). Try again."
                ) from None
            log.warning("Waiting for a query that reads one of the views.")
            time.sleep(1)


def _catch_up(session: Session, run: Run, failed: set[str], listen: Listener) -> list[Outcome]:
    """Builds the published versions that the run's tasks did not try, and what reads them."""
    job, planned = Job(session, run.id, published_only=True, is_late=True), session.state.lineup(run.lineup)
    tried = {name for name, binding in job.lineup.items() if binding == planned.get(name)}
    tried -= {*run.refused, *run.deferred}
    untried = graph.reach(graph.reverse(job.parents), job.lineup.keys() - tried)
    behind = set(filter(job.includes, untried)) - graph.reach(graph.reverse(job.waits_for), failed & tried)
    if not behind:
        return []
    with session.state.transaction():
        for name in behind & planned.keys():
            _take_back(job, name, planned[name])
        schedule.look_back_and_forecast(job, behind, run.wanted, run.now)
    return walk(job, behind, failed=failed & tried, listen=listen)


def _take_back(job: Job, name: str, planned: Binding) -> None:
    """A forward-only query writes into the live table. If it is not published after all, its batches are redone."""
    live, step = job.lineup[name], job.state.steps.get(job.run.id, name)
    is_other_query = planned.definition != live.definition and planned.stamp != live.stamp
    if step and planned.version == live.version and is_other_query and job.model(name).can_recompute:
        intervals.owe(job.state, job.version(name), step.built)


def _publish_what_passed(job: Job, failed: set[str], files_are_old: bool) -> Promotion:
    run, state = job.run, job.state
    planned = state.lineup(run.lineup)
    changed = {name for name in planned.keys() | job.live.keys() if planned.get(name) != job.live.get(name)}
    if job.is_superseded or files_are_old:
        return Promotion(stale=bool(changed) and run.lineup != run.base)
    withheld = _withheld(job, changed, failed)
    if run.all_or_nothing and (withheld or failed):
        return Promotion(withheld=dict.fromkeys(sorted(changed), "another model failed") | withheld)
    lineup = {name: binding for name, binding in planned.items() if name not in withheld}
    lineup |= {name: job.live[name] for name in withheld if name in job.live}
    _switch(job, lineup, withheld.keys())
    return Promotion(published=() if run.cosmetic else tuple(sorted(changed - withheld.keys())), withheld=withheld)


def _withheld(job: Job, changed: set[str], failed: set[str]) -> dict[str, str]:
    """The fewest changes to keep back so that every published model reads the published version of its parents."""
    withheld = {}
    blocked = graph.reach(graph.reverse(job.waits_for), failed)
    for name in sorted(changed & job.lineup.keys()):
        old, new = job.live.get(name), job.lineup[name]
        is_itself_new = not old or (old.version, old.definition) != (new.version, new.definition)
        if name in job.refused and (job.is_candidate(name) or not old):
            withheld[name] = "it was refused"
        elif is_itself_new and name in blocked and (job.is_candidate(name) or name in failed):
            withheld[name] = "it failed" if name in failed else "it waits for a model that failed"
        elif is_itself_new and (reason := job.shortfall(name)):
            withheld[name] = reason
    waiting = list(withheld)
    children = graph.reverse(job.parents)
    while waiting:
        name = waiting.pop()
        old = job.live.get(name)
        readers = children[name] if job.is_candidate(name) else []
        parents = (
            [p for p, stamp in old.reads.items() if stamp and p in job.lineup and job.is_candidate(p)] if old else []
        )
        for other in [*readers, *parents]:
            if other in changed and other not in withheld:
                withheld[other] = f"it goes together with {name}"
                waiting.append(other)
    return withheld


def _switch(job: Job, lineup: Lineup, withheld: Collection[str]) -> None:
    run, state = job.run, job.state
    environment, now = state.environment(run.environment), int(time.time())
    after = replace(environment, used_at=now)
    if run.files:
        earlier = environment.applied.get(run.dag, {})
        applied = {name: one for name, one in run.files.items() if name not in withheld}
        applied |= {name: earlier[name] for name in withheld if name in earlier}
        after = replace(after, applied=environment.applied | {run.dag: applied})
    if not (lineup or job.live) or environment.is_as(state.put_lineup(lineup), run.window, run.include_unmodified):
        with state.transaction():
            state.environments.put("", environment.name, after)
        return
    catalog = Catalog(job.session, lineup, run.environment)
    views = views_of(catalog, include_unmodified=run.include_unmodified)
    by_catalog: dict[str, list[str]] = defaultdict(list, {"": []})
    for name in sorted({*views, *environment.views}):
        if lineup.get(name) != job.live.get(name) or (name in views) != (name in environment.views):
            by_catalog["" if job.warehouse.commits_with_state(name) else names.split(name)[0]].append(name)
    taken = taken_names(catalog, views)
    for elsewhere in sorted(by_catalog.keys() - {""}):
        with job.warehouse.transaction():
            _switch_views(job, catalog, by_catalog[elsewhere], views, taken)
    with state.transaction():
        _switch_views(job, catalog, by_catalog[""], views, taken)
        _note_live_versions(job, catalog)
        after = replace(
            after,
            revision=environment.revision + 1,
            lineup=state.put_lineup(lineup),
            previous=environment.previous if run.cosmetic else environment.lineup,
            views=tuple(views),
            window=run.window,
            include_unmodified=run.include_unmodified,
            promoted_at=now,
            invalidated=False,
        )
        state.environments.put("", environment.name, after)
        state.runs.put("", run.id, replace(run, revision=after.revision, deferred=()))


def _switch_views(
    job: Job, catalog: Catalog, chosen: list[str], views: Collection[str], taken: Mapping[str, str]
) -> None:
    warehouse, environment, shown = job.warehouse, job.environment, set(views)
    for beside in _one_per_schema(names.published(name, environment) for name in chosen if name in shown):
        warehouse.create_schema_of(beside)
    for name in filter(set(chosen).__contains__, [*catalog.order, *sorted(job.live.keys() - catalog.lineup.keys())]):
        key = names.published(name, environment)
        if name not in shown:
            warehouse.write(sql.drop("VIEW", names.table(key)))
            continue
        model, old = catalog.model(name), job.live.get(name)
        is_kept = old and old.version == catalog.lineup[name].version and environment == names.PROD
        if is_kept and model.kind.stores_rows and not model.seed and job.is_candidate(name):
            finish_columns(job, name)
        if name in taken:
            _move_aside(job, key, taken[name])
        warehouse.publish(key, catalog.table(name))
        _run_on_publish(catalog, name, job.run.now)


def _move_aside(job: Job, key: str, kind: str) -> None:
    if not job.run.take_over:
        raise MeshError(f"{key} was created by someone else while this plan ran. Plan again.")
    aside = exp.table_(names.split(names.moved_aside(key))[2], quoted=True)
    job.warehouse.execute(sql.alter(kind, names.table(key), exp.AlterRename(this=aside)))


class _Views(Catalog):
    """Statements that run as a view is published speak of views, not of the tables behind them."""

    def table(self, name: str) -> exp.Table:
        return names.table(names.published(name, names.PROD if self.is_shared_with_prod(name) else self.environment))


def _run_on_publish(catalog: Catalog, name: str, now: int) -> None:
    if (model := catalog.model(name)).on_publish and not catalog.is_shared_with_prod(name):
        rendering = _Views(catalog.session, catalog.lineup, catalog.environment).render(
            name, Span(now - 1, now), now, "promoting"
        )
        with located(model.on_publish[0].at):
            for statement in rendering.statements(model.on_publish):
                catalog.warehouse.execute(statement)


def _note_live_versions(job: Job, catalog: Catalog) -> None:
    for name, binding in catalog.lineup.items():
        if binding != job.live.get(name) and not catalog.is_shared_with_prod(name):
            version = catalog.version(name)
            read = {parent: catalog.lineup[parent].version for parent, stamp in binding.reads.items() if stamp}
            inputs = {
                parent: tuple(dict.fromkeys([*version.inputs.get(parent, ()), one])) for parent, one in read.items()
            }
            was_live = version.was_live or job.environment == names.PROD
            job.state.update_version(name, version.id, definition=binding.definition, inputs=inputs, was_live=was_live)
