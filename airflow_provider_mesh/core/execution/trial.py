"""Runs a change on copies of the tables that prod keeps, with everything below them, and drops the copies."""

from collections.abc import Collection

from msgspec.structs import replace

from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.time.spans import LATEST, Span, subtract
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.parent_switch import would_redo
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.scheduler import Listener, build_models
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.planning.forecast import look_back_and_forecast
from airflow_provider_mesh.core.planning.switches import analyse_where_possible, switched_parents
from airflow_provider_mesh.core.state.records import TableState, Version


def to_try(context: RunContext, withheld: Collection[str]) -> set[str]:
    """Returns the models to try on copies: those that the plan names, and kept tables whose next batch may be held.

    That batch would otherwise fail only after the change is published. A DAG publishes in spite of a bad new interval.
    """
    graph = context.graph
    gated = [name for name in graph.snapshots if any(audit.blocking for audit in graph.model(name).audits)]
    audited = reach(graph.parents, gated)
    open_to_trial = graph.snapshots.keys() - graph.downstream(withheld)
    busy = [
        name
        for name in sorted((graph.deferred & audited & open_to_trial) - set(graph.run.tried))
        if graph.includes(name)
        and graph.model(name).kind.stores_rows
        and ((graph.run.policy is Policy.MANUAL and graph.due(name)) or would_redo(context, name))
    ]
    named = [name for name in graph.run.tried if graph.snapshots[name] != graph.live.get(name)]
    return {*named, *(graph.downstream(busy) & audited)} & open_to_trial


def try_on_copies(context: RunContext, chosen: Collection[str], listen: Listener) -> list[Outcome]:
    """Loads what is due, or else the latest interval, into a copy of each model. Returns the outcomes that failed."""
    graph = context.graph
    log.info("Trying the change on copies of %s.", ", ".join(sorted(chosen)))
    trial, state = RunContext.open(context.session, graph.run.id, on_copies=chosen), graph.state
    with context.session.store.update():
        run = state.runs.get("", graph.run.id) or graph.run
        state.runs.put("", run.id, replace(run, copied=tuple(sorted(chosen))))
        for name in chosen:
            _declare_copy(graph, trial.graph, name)
        analyse_where_possible(trial.graph, trial.schemas, set(chosen))
        forecast = look_back_and_forecast(trial.graph, set(chosen))
        for name in chosen:
            if name in run.tried and not forecast.builds.get(name) and graph.model(name).kind.stores_rows:
                _repeat_latest(trial.graph, name)
    try:
        outcomes = build_models(trial, chosen)
    finally:
        _drop_copies(trial, chosen)
    failed = [
        Outcome(model=outcome.model, failures=tuple(failure for failure in outcome.failures if failure.blocking))
        for outcome in outcomes
        if outcome.failed
    ]
    with context.session.store.update():
        for name in chosen:
            _close(graph, trial.graph, name, has_passed=not failed)
    for outcome in failed:
        listen(outcome)
    return failed


def _declare_copy(graph: StartedRun, trial: StartedRun, name: str) -> None:
    model, snapshot = graph.model(name), trial.snapshots[name]
    table, earlier = graph.table_state(name), trial.table_state(name)
    has_rows = model.kind.stores_rows and table.created and (model.reads_itself or not model.kind.replaces_table)
    compared = set(switched_parents(graph, name)) - set(graph.run.forward.get(name, ()))
    copy = Version(
        id=snapshot.version,
        model=name,
        definition=snapshot.definition,
        unfollowed=tuple(parent for parent in graph.stored_parents(name) if parent not in compared),
        preview="it is a trial",
        copy_of=graph.table_key(name) if has_rows else "",
    )
    graph.state.versions.put(name, copy.id, copy)
    graph.state.set_upstream(copy, graph.version(name).upstream)
    accepted = tuple(replace(acceptance, spent=False) for acceptance in earlier.accepted)
    accepted += tuple(acceptance for acceptance in table.accepted if not acceptance.spent)
    # Audits of rows that are stored already are the business of the table itself.
    start = replace(table, created=False, unchecked={}, failing=(), unrecorded="") if has_rows else TableState()
    audited = tuple(audit.key for audit in model.audits)
    trial.amend(name, lambda _: replace(start, accepted=accepted, audited=audited))


def _repeat_latest(trial: StartedRun, name: str) -> None:
    model, table = trial.model(name), trial.table_state(name)
    if not table.loaded:
        return
    latest = Span(model.unit.shift(table.end - 1, 0), LATEST)
    if model.kind.appends or (model.accumulates and model.windowed):
        # On top of the stored rows, that interval would count twice.
        trial.state.update_version(name, trial.snapshots[name].version, copy_of="")
    again = replace(table, loaded=subtract(table.loaded, [latest]), stale=subtract(table.stale, [latest]))
    trial.amend(name, lambda _: again)


def _drop_copies(trial: RunContext, chosen: Collection[str]) -> None:
    graph = trial.graph
    for name in reversed(graph.ordered(chosen)):
        if (kind := graph.model(name).kind).has_relation:
            trial.warehouse.drop("TABLE" if kind.stores_rows else "VIEW", graph.table(name))


def _close(graph: StartedRun, trial: StartedRun, name: str, *, has_passed: bool) -> None:
    """Ends a model's trial. A failure stays on record to be accepted; a pass gives its acceptances to prod's table."""
    version, table = trial.version(name), trial.table_state(name)
    if has_passed:
        used = tuple(
            replace(acceptance, spent=False, run="") for acceptance in table.accepted if acceptance.run == graph.run.id
        )
        graph.amend(name, lambda old: replace(old, accepted=tuple(dict.fromkeys([*old.accepted, *used]))))
        graph.state.forget_version(version)
    else:
        graph.state.set_upstream(version, {})
        trial.amend(name, lambda old: TableState(holds=old.holds, accepted=old.accepted, failing=old.failing))
