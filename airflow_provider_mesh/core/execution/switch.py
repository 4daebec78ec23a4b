"""Points an environment, and its views, at another lineup."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.audits.results import EXPIRY
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError, located
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.execution.build import finish_columns
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning.review import taken_names, views_of
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.sql.housekeeping import is_housekeeping
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Snapshots, TableState
from airflow_provider_mesh.core.warehouse import Busy


class Unpublishable(Exception):
    """One model's statements failed as it was published, and the switch was rolled back."""

    def __init__(self, model: str, error: MeshError) -> None:
        self.model, self.error = model, error


def switch(job: RunContext, snapshots: Snapshots, withheld: Collection[str]) -> None:
    run, state = job.run, job.state
    environment, now = state.environment(run.environment), int(time.time())
    after = replace(environment, used_at=now)
    if run.files:
        earlier = environment.applied.get(run.dag, {})
        applied = {name: one for name, one in run.files.items() if name not in withheld}
        applied |= {name: earlier[name] for name in withheld if name in earlier}
        after = replace(after, applied=environment.applied | {run.dag: applied})
    if not (snapshots or job.live) or environment.is_as(
        state.put_snapshots(snapshots), run.window, run.include_unmodified
    ):
        with state.transaction():
            state.environments.put("", environment.name, after)
        return
    graph = ModelGraph(job.session, snapshots, run.environment)
    views = views_of(graph, include_unmodified=run.include_unmodified)
    by_catalog: dict[str, list[str]] = defaultdict(list, {"": []})
    for name in sorted({*views, *environment.views}):
        if snapshots.get(name) != job.live.get(name) or (name in views) != (name in environment.views):
            by_catalog["" if job.warehouse.commits_with_state(name) else names.split(name)[0]].append(name)
    taken = taken_names(graph, views)
    for elsewhere in sorted(by_catalog.keys() - {""}):
        with job.warehouse.transaction():
            _switch_views(job, graph, by_catalog[elsewhere], views, taken)
    with state.transaction():
        _switch_views(job, graph, by_catalog[""], views, taken)
        _note_live_versions(job, graph)
        after = replace(
            after,
            revision=environment.revision + 1,
            snapshots_id=state.put_snapshots(snapshots),
            previous=environment.previous if run.cosmetic else environment.snapshots_id,
            views=tuple(views),
            window=run.window,
            include_unmodified=run.include_unmodified,
            promoted_at=now,
            invalidated=False,
        )
        state.environments.put("", environment.name, after)
        state.runs.put("", run.id, replace(run, revision=after.revision))


def restore_views(job: RunContext) -> None:
    """Puts back those that were dropped by hand."""
    environment, warehouse = job.state.environment(job.environment), job.warehouse
    keys = {name: names.published(name, job.environment) for name in environment.views}
    existing = warehouse.existing(keys.values())
    if (missing := [name for name, key in keys.items() if key not in existing]) and not environment.invalidated:
        for name in missing:
            with warehouse.transaction():
                _switch_views(job, job, [name], environment.views, {})


def _switch_views(
    job: RunContext, graph: ModelGraph, chosen: list[str], views: Collection[str], taken: Mapping[str, str]
) -> None:
    warehouse, environment, shown = job.warehouse, job.environment, set(views)
    for beside in names.one_per_schema(names.published(name, environment) for name in chosen if name in shown):
        warehouse.create_schema_of(beside)
    for name in filter(set(chosen).__contains__, [*graph.order, *sorted(job.live.keys() - graph.snapshots.keys())]):
        key = names.published(name, environment)
        if name not in shown:
            warehouse.write(sql.drop("VIEW", names.table(key)))
            continue
        with _blamed_on(job, name):
            _finish_table(job, graph, name)
        if name in taken:
            _move_aside(job, key, taken[name])
        warehouse.publish(key, graph.table(name))
        with _blamed_on(job, name):
            _run_on_publish(graph, name, job.run.now)


@contextmanager
def _blamed_on(job: RunContext, name: str) -> Iterator[None]:
    try:
        yield
    except MeshError as error:
        if isinstance(error, Busy) or job.snapshots.get(name) == job.live.get(name):
            raise
        raise Unpublishable(name, error) from error


def _finish_table(job: RunContext, graph: ModelGraph, name: str) -> None:
    """Does to prod's own tables, and to the views over them, what had to wait for the change to be published."""
    model, old = graph.model(name), job.live.get(name)
    if job.environment != PROD or graph.snapshots[name] == old or model.seed:
        return
    published = job.once_published(graph.snapshots)
    if not model.kind.stores_rows:
        if job.is_candidate(name) and any(map(job.is_live, job.stored_parents(name))):
            finish_columns(published, name)
    elif old and job.is_live(name):
        if job.is_candidate(name):
            finish_columns(published, name)
        if old.definition != graph.snapshots[name].definition and job.table_state(name).created:
            _run_new_housekeeping(published, name, job.state.model(old.definition))


def _run_new_housekeeping(job: RunContext, name: str, old: Model) -> None:
    """Creates the indexes that an edit has added, as the table that they are for is not created again."""

    def statements(model: Model) -> list[exp.Expr]:
        rendering = Rendering(model, job.session.files, job, Span(job.now - 1, job.now), job.now, "creating")
        return list(filter(is_housekeeping, rendering.statements(model.after))) if model.after else []

    if new := statements(job.model(name)):
        with located(job.model(name).after[0].at):
            earlier = statements(old)
            for statement in new:
                if statement not in earlier:
                    job.warehouse.write(statement)


def _move_aside(job: RunContext, key: str, kind: str) -> None:
    if not job.run.take_over:
        raise MeshError(f"{key} was created by someone else while this plan ran. Plan again.")
    aside = exp.table_(names.split(names.moved_aside(key))[2], quoted=True)
    job.warehouse.execute(sql.alter(kind, names.table(key), exp.AlterRename(this=aside)))


class _Views(ModelGraph):
    """Statements that run as a view is published speak of views, not of the tables behind them."""

    def table(self, name: str) -> exp.Table:
        return names.table(names.published(name, PROD if self.is_shared_with_prod(name) else self.environment))


def _run_on_publish(graph: ModelGraph, name: str, now: int) -> None:
    if (model := graph.model(name)).on_publish and not graph.is_shared_with_prod(name):
        rendering = _Views(graph.session, graph.snapshots, graph.environment).render(
            name, Span(now - 1, now), now, "promoting"
        )
        with located(model.on_publish[0].at):
            for statement in rendering.statements(model.on_publish):
                graph.warehouse.execute(statement)


def _note_live_versions(job: RunContext, graph: ModelGraph) -> None:
    for name, snapshot in graph.snapshots.items():
        if snapshot != job.live.get(name) and not graph.is_shared_with_prod(name):
            version = graph.version(name)
            # After a forward-only change its rows no longer agree with its parents' earlier versions.
            earlier = {} if name in job.run.forward else version.inputs
            read = {
                parent: graph.snapshots[parent].version for parent, fingerprint in snapshot.reads.items() if fingerprint
            }
            job.state.update_version(
                name,
                version.id,
                definition=snapshot.definition,
                inputs={parent: tuple(dict.fromkeys([*earlier.get(parent, ()), new])) for parent, new in read.items()},
                was_live=version.was_live or job.environment == PROD,
                unfollowed=job.run.forward.get(name, ()),
            )
            graph.amend(name, partial(TableState.under, model=graph.model(name)))
            if name in job.run.forward and not graph.model(name).windowed:
                graph.amend(name, partial(replace, outdated=True))
            if job.environment == PROD and not job.is_live(name):
                graph.amend(name, partial(_with_loss_spent, run_id=job.run.id))


def _with_loss_spent(table: TableState, run_id: str) -> TableState:
    """Publishing a rebuilt table uses up the acceptance of what it lacks."""
    accepted = (replace(each, spent=True, run=run_id) if each.key == EXPIRY else each for each in table.accepted)
    failing = tuple(result for result in table.failing if result.key != EXPIRY)
    return replace(table, accepted=tuple(accepted), failing=failing)
