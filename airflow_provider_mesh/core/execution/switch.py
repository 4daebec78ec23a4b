"""Points an environment, and its views, at other snapshots."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core.audits.results import EXPIRY
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError, located
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.execution.build import finish_columns
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning.views import taken_names, views_of
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.sql.housekeeping import is_housekeeping
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Environment, Run, Snapshots, TableState, snapshots_id
from airflow_provider_mesh.core.state.resolver import GraphResolver
from airflow_provider_mesh.core.warehouse.base import Busy


class Unpublishable(Exception):
    """One model's statements failed as it was published, and the switch was rolled back."""

    def __init__(self, model: str, error: MeshError) -> None:
        self.model, self.error = model, error


def switch(context: RunContext, snapshots: Snapshots, withheld: Collection[str]) -> None:
    """Publishes these snapshots: their views and the environment's record, in one transaction where there is one."""
    session, run, live = context.session, context.graph.run, context.graph.live
    environment = session.state.environment(run.environment)
    after = replace(environment, used_at=int(time.time()), applied=_applied_files(environment, run, withheld))
    if not (snapshots or live) or environment.is_same_as(snapshots_id(snapshots), run.window, run.include_unmodified):
        with session.store.update() as state:
            state.environments.put("", environment.name, after)
        return

    graph = ModelGraph(session.state, snapshots, run.environment)
    views = views_of(graph, include_unmodified=run.include_unmodified)
    shown, earlier = set(views), set(environment.views)
    changed = {name for name in shown | earlier if snapshots.get(name) != live.get(name)} | (shown ^ earlier)
    taken = taken_names(graph, context.schemas, views)
    atomic = set(filter(session.commits_with_state, changed)) if context.warehouse.transactions == "ddl" else set()
    if apart := changed - atomic:
        _move_aside(context, {name: taken[name] for name in apart & taken.keys()})
        with session.store.update() as state:
            state.environments.put("", environment.name, replace(environment, switching=tuple(sorted(apart))))
    try:
        for catalog in sorted({names.split(name)[0] for name in apart}):
            with context.warehouse.transaction(with_ddl=True):
                _switch_views(context, graph, {name for name in apart if names.split(name)[0] == catalog}, shown)
        with context.warehouse.transaction(with_ddl=True):
            _move_aside(context, {name: taken[name] for name in atomic & taken.keys()})
            _switch_views(context, graph, atomic, shown)
            with session.store.update() as state:
                _note_live_versions(context.graph, graph)
                after = replace(
                    after,
                    revision=environment.revision + 1,
                    snapshots_id=state.put_snapshots(snapshots),
                    previous=environment.previous if run.cosmetic else environment.snapshots_id,
                    views=tuple(views),
                    window=run.window,
                    include_unmodified=run.include_unmodified,
                    promoted_at=after.used_at,
                    invalidated=False,
                )
                state.environments.put("", environment.name, after)
                state.runs.put("", run.id, replace(run, revision=after.revision))
    except (MeshError, Unpublishable):
        with suppress(MeshError):
            undo_unfinished_switch(session, run.environment)
        raise


def undo_unfinished_switch(session: Session, name: str) -> None:
    """Puts back the views that a promotion without a transaction has changed, if it failed or was killed."""
    environment, warehouse = session.state.environment(name), session.warehouse
    if not environment.switching:
        return
    graph = ModelGraph(session.state, session.state.published(name), name)
    existing = warehouse.existing(names.published(model, name) for model in environment.switching)
    for model in environment.switching:
        view = names.table(key := names.published(model, name))
        if model in environment.views:
            warehouse.replace_view(view, exp.select("*").from_(graph.table(model)))
            continue
        if existing.get(key) == "VIEW":
            warehouse.drop("VIEW", view)
        if kind := existing.get(names.moved_aside(key)):
            warehouse.rename(kind, names.table(names.moved_aside(key)), view.name)
    with session.store.update() as state:
        state.environments.put("", name, replace(state.environment(name), switching=()))


def _applied_files(environment: Environment, run: Run, withheld: Collection[str]) -> dict[str, dict[str, str]]:
    if not run.files:
        return environment.applied
    earlier = environment.applied.get(run.dag, {})
    applied = {name: definition for name, definition in run.files.items() if name not in withheld}
    return environment.applied | {run.dag: applied | {name: earlier[name] for name in withheld if name in earlier}}


def restore_views(context: RunContext) -> None:
    """Puts back the views that were dropped by hand."""
    environment = context.session.state.environment(context.environment)
    keys = {name: names.published(name, environment.name) for name in environment.views}
    existing = context.warehouse.existing(keys.values())
    for name, key in keys.items():
        if key not in existing and not environment.invalidated:
            with context.warehouse.transaction(with_ddl=True):
                _switch_views(context, context.graph, {name}, {name})


def _switch_views(context: RunContext, graph: ModelGraph, chosen: set[str], shown: set[str]) -> None:
    warehouse, environment = context.warehouse, context.environment
    for beside in names.one_per_schema(names.published(name, environment) for name in sorted(chosen & shown)):
        warehouse.create_schema_of(beside)
    for name in filter(chosen.__contains__, [*graph.order, *sorted(chosen - graph.snapshots.keys())]):
        view = names.table(names.published(name, environment))
        if name not in shown:
            warehouse.drop("VIEW", view)
            continue
        with _blamed_on(context.graph, name):
            _finish_table(context, graph.snapshots, name)
        warehouse.replace_view(view, exp.select("*").from_(graph.table(name)))
        with _blamed_on(context.graph, name):
            _run_on_publish(context, graph, name)


@contextmanager
def _blamed_on(graph: StartedRun, name: str) -> Iterator[None]:
    try:
        yield
    except MeshError as error:
        if isinstance(error, Busy) or graph.snapshots.get(name) == graph.live.get(name):
            raise
        raise Unpublishable(name, error) from error


def _finish_table(context: RunContext, snapshots: Snapshots, name: str) -> None:
    """Does to prod's own tables, and to the views over them, what had to wait for the change to be published."""
    graph = context.graph
    model, old = graph.state.model(snapshots[name].definition), graph.live.get(name)
    if graph.environment != PROD or snapshots[name] == old or model.seed:
        return
    published = context.once_published(snapshots)
    if not model.kind.stores_rows:
        if graph.is_candidate(name) and any(map(graph.is_live, graph.stored_parents(name))):
            finish_columns(published, name)
    elif old and graph.is_live(name):
        if graph.is_candidate(name):
            finish_columns(published, name)
        if old.definition != snapshots[name].definition and graph.table_state(name).created:
            _run_new_housekeeping(published, name, graph.state.model(old.definition))


def _run_new_housekeeping(context: RunContext, name: str, old: Model) -> None:
    """Creates the indexes that an edit has added, as the table that they are for is not created again."""
    graph = context.graph

    def statements(model: Model) -> list[exp.Expr]:
        rendering = Rendering(model, context.files, context, Span(graph.now - 1, graph.now), graph.now, "creating")
        return list(filter(is_housekeeping, rendering.statements(model.after))) if model.after else []

    if new := statements(graph.model(name)):
        with located(graph.model(name).after[0].at):
            earlier = statements(old)
            for statement in new:
                if statement not in earlier:
                    context.warehouse.run_users_statement(statement)


def _move_aside(context: RunContext, taken: Mapping[str, str]) -> None:
    for name, kind in sorted(taken.items()):
        key = names.published(name, context.environment)
        if not context.graph.run.take_over:
            raise MeshError(f"{key} was created by someone else while this plan ran. Plan again.")
        context.warehouse.rename(kind, names.table(key), names.split(names.moved_aside(key))[2])


class _Views(ModelGraph):
    """A graph whose tables are the published views, which is what `on_virtual_update` statements refer to."""

    def table(self, name: str) -> exp.Table:
        return names.table(names.published(name, PROD if self.is_shared_with_prod(name) else self.environment))


def _run_on_publish(context: RunContext, graph: ModelGraph, name: str) -> None:
    if (model := graph.model(name)).on_publish and not graph.is_shared_with_prod(name):
        views, now = _Views(graph.state, graph.snapshots, graph.environment), context.graph.now
        rendering = GraphResolver(views, context.schemas).render(name, Span(now - 1, now), now, "promoting")
        with located(model.on_publish[0].at):
            for statement in rendering.statements(model.on_publish):
                context.warehouse.execute(statement)


def _with_loss_spent(table: TableState, run_id: str) -> TableState:
    """Uses up the acceptance of the rows that a rebuilt table lacks, as that table is published."""
    accepted = (
        replace(acceptance, spent=True, run=run_id) if acceptance.key == EXPIRY else acceptance
        for acceptance in table.accepted
    )
    failing = tuple(result for result in table.failing if result.key != EXPIRY)
    return replace(table, accepted=tuple(accepted), failing=failing)


def _note_live_versions(started: StartedRun, graph: ModelGraph) -> None:
    for name, snapshot in graph.snapshots.items():
        if snapshot != started.live.get(name) and not graph.is_shared_with_prod(name):
            version = graph.version(name)
            # After a forward-only change its rows no longer agree with its parents' earlier versions.
            earlier = {} if name in started.run.forward else version.inputs
            read = {
                parent: graph.snapshots[parent].version for parent, fingerprint in snapshot.reads.items() if fingerprint
            }
            started.state.update_version(
                name,
                version.id,
                definition=snapshot.definition,
                inputs={parent: tuple(dict.fromkeys([*earlier.get(parent, ()), new])) for parent, new in read.items()},
                was_live=version.was_live or started.environment == PROD,
                unfollowed=started.run.forward.get(name, ()),
            )
            graph.amend(name, partial(TableState.under, model=graph.model(name)))
            if name in started.run.forward and not graph.model(name).windowed:
                graph.amend(name, partial(replace, outdated=True))
            if started.environment == PROD and not started.is_live(name):
                graph.amend(name, partial(_with_loss_spent, run_id=started.run.id))
