"""Works out from a run's batches which asset events its DAG has yet to emit."""

import time
from collections import defaultdict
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
    graph: StartedRun, late: Collection[str], emitter: str | None, abandoned: Collection[str] = ()
) -> tuple[dict[str, LastBuild], dict[str, AssetUpdate]]:
    """Records what a promoted run built. Returns each model's last build, and the updates that are now audited.

    `graph` has the published versions, and `late` the models that no task of their own built. The same `emitter` gets
    the same updates again, as its first try may have died; with none, they are left for a later run. `abandoned` names
    other runs that ended without being promoted, whose batches are recorded too.
    """
    state, scope = graph.state, _scope(graph.run)
    before, planned = state.last_builds.within(scope), state.snapshots(graph.run.snapshots_id)
    builds = {name: last for name, last in before.items() if name in planned or name in graph.snapshots}
    closed = (*abandoned, graph.run.id)
    for run in filter(None, (state.runs.get("", run_id) for run_id in closed)):
        _record_batches(graph, run, builds, late, emitter)
    if (noted := state.runs_beside(graph.run)).open:
        state.note_runs(graph.run, replace(noted, open=tuple(run_id for run_id in noted.open if run_id not in closed)))
    due = _take_audited(graph, builds, emitter) if emitter else {}
    for name in before.keys() | builds.keys():
        if builds.get(name) != before.get(name):
            state.last_builds.put(scope, name, builds.get(name))
    return builds, {name: update for name, update in due.items() if graph.model(name).kind.has_relation}


def give_back(state: State, run: Run, emitters: str) -> None:
    """Makes the updates due again that were handed to an emitter that then failed, given by its name's start."""
    for name, last in state.last_builds.within(_scope(run)).items():
        if last.update and last.update.emitted_by.startswith(emitters):
            state.last_builds.put(_scope(run), name, replace(last, update=replace(last.update, emitted_by="")))


def _take_audited(graph: StartedRun, builds: dict[str, LastBuild], emitter: str) -> dict[str, AssetUpdate]:
    """Returns the pending updates that are audited, with those of the views over them, and notes who emits them."""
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
    return due


def _record_batches(
    graph: StartedRun, run: Run, builds: dict[str, LastBuild], late: Collection[str], emitter: str | None
) -> None:
    """Updates `builds` with the run's batches, adding those that it has not counted yet to the pending updates."""
    state, announced = graph.state, dict(run.announced)
    committed = defaultdict(list)
    for batch in batches_of(state, run):
        if batch.result == "committed":
            committed[batch.model, batch.version].append(batch)
    planned, base = state.snapshots(run.snapshots_id), state.snapshots(run.base)
    for name, snapshot in graph.snapshots.items():
        table, batches = graph.table_key(name), committed[name, snapshot.version]
        was_planned, was_live = (name in found and found[name].version == snapshot.version for found in (planned, base))
        is_new_table = was_planned and not was_live and table not in announced
        if not (new := totals(batches[announced.get(table, 0) :]).get(name)) and not is_new_table:
            continue
        announced[table], new = len(batches), new or BatchTotals()
        done, last = totals(batches).get(name, new), builds.get(name, LastBuild())
        if (last.run, last.totals) != (run.id, done):
            spans = graph.table_state(name).loaded if is_new_table else new.built
            update = AssetUpdate(spans=spans if graph.model(name).windowed else (), rows=new.rows)
            update += _pending_update(last, emitter) or AssetUpdate()
            if batches and graph.model(name).kind.replaces_table:
                update = replace(update, rows=batches[-1].row_count)
            builds[name] = replace(
                last, run=run.id, at=int(time.time()), totals=done, is_late=name in late, update=update
            )
    if announced != run.announced:
        state.runs.put("", run.id, replace(run, announced=announced))


def _pending_update(last: LastBuild, emitter: str | None) -> AssetUpdate | None:
    """Returns the model's asset update, unless another emitter has emitted it."""
    return last.update if last.update and last.update.emitted_by in ("", emitter) else None


def _scope(run: Run) -> str:
    return f"{run.environment}/{run.dag}"
