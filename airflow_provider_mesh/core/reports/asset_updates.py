"""Works out from a run's batches which asset events its DAG has yet to emit."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.reports.completeness import is_audited
from airflow_provider_mesh.core.state.batches import batches_of, totals
from airflow_provider_mesh.core.state.records import AssetUpdate, BatchTotals, LastBuild, Run
from airflow_provider_mesh.core.state.state import State


def note_warnings(state: State, run: Run, changed: Iterable[str], warnings: Mapping[str, Sequence[str]]) -> None:
    """Stores the checks' warnings. A model is checked only when it changes, so they have to outlast the run."""
    if checked := {*changed, *warnings}:
        known = state.last_builds.within(_scope(run))
        for name in sorted(checked):
            last = known.get(name, LastBuild())
            if (noted := replace(last, warnings=tuple(warnings.get(name, ())))) != last:
                state.last_builds.put(_scope(run), name, noted)


def close_run(
    graph: StartedRun, late: Collection[str], emitter: str
) -> tuple[dict[str, LastBuild], dict[str, AssetUpdate]]:
    """Records what a promoted run built. Returns each model's last build, and the updates that are now audited.

    `graph` has the published versions, and `late` the models that no task of their own built. The same `emitter` gets
    the same updates again, as its first try may have died.
    """
    state, scope = graph.state, _scope(graph.run)
    before, planned = state.last_builds.within(scope), state.snapshots(graph.run.snapshots_id)
    builds = {name: last for name, last in before.items() if name in planned or name in graph.snapshots}
    _record_batches(graph, builds, late, emitter)
    due: dict[str, AssetUpdate] = {}
    for name in graph.order if any(_pending_update(last, emitter) for last in builds.values()) else ():
        last = builds.get(name, LastBuild())
        update = _pending_update(last, emitter)
        from_parents = [AssetUpdate(spans=due[parent].spans) for parent in graph.parents[name] if parent in due]
        if from_parents and not graph.model(name).kind.stores_rows:
            update = sum(from_parents, update or AssetUpdate())
        if update:
            if is_audited(graph, name):
                due[name], update = update, replace(update, emitted_by=emitter)
            builds[name] = replace(last, update=update)
    for name in before.keys() | builds.keys():
        if builds.get(name) != before.get(name):
            state.last_builds.put(scope, name, builds.get(name))
    return builds, {name: update for name, update in due.items() if graph.model(name).kind.has_relation}


def _record_batches(graph: StartedRun, builds: dict[str, LastBuild], late: Collection[str], emitter: str) -> None:
    """Updates `builds` with the run's batches, adding their intervals and rows to each pending asset update."""
    run, state = graph.run, graph.state
    versions = {name: snapshot.version for name, snapshot in graph.snapshots.items()}
    built = totals(batch for batch in batches_of(state, run) if batch.version == versions.get(batch.model))
    planned, base = state.snapshots(run.snapshots_id), state.snapshots(run.base)
    for name, version in versions.items():
        is_planned = name in planned and planned[name].version == version
        is_new_table = is_planned and (name not in base or base[name].version != version)
        done, last = built.get(name) or (BatchTotals() if is_new_table else None), builds.get(name, LastBuild())
        if not done or (last.run, last.totals) == (run.id, done):
            continue
        spans = graph.table_state(name).loaded if is_new_table else done.built
        update = AssetUpdate(spans=spans if graph.model(name).windowed else (), rows=done.rows)
        if earlier := _pending_update(last, emitter):
            # The totals of a run include what was recorded of it before.
            update += earlier if last.run != run.id else replace(earlier, rows=max(earlier.rows - last.totals.rows, 0))
        builds[name] = replace(last, run=run.id, at=int(time.time()), totals=done, is_late=name in late, update=update)


def _pending_update(last: LastBuild, emitter: str) -> AssetUpdate | None:
    """Returns the model's asset update, unless another emitter has emitted it."""
    return last.update if last.update and last.update.emitted_by in ("", emitter) else None


def _scope(run: Run) -> str:
    return f"{run.environment}/{run.dag}"
