"""Runs a change on copies of the tables that prod keeps, with everything below them, and drops the copies."""

from collections.abc import Collection

from msgspec.structs import replace

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.time.spans import LATEST, Span, subtract
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.parent_switch import would_redo
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.scheduler import Listener, build_models
from airflow_provider_mesh.core.planning.forecast import look_back_and_forecast
from airflow_provider_mesh.core.planning.switches import analyse_where_possible, switched_parents
from airflow_provider_mesh.core.state.records import TableState, Version


def to_try(job: RunContext, withheld: Collection[str]) -> set[str]:
    """The models that the plan has named, and the kept tables whose next batch an audit at or below them might hold.

    That batch would otherwise fail only after the change is published. A DAG publishes in spite of a bad new interval.
    """
    children = reverse(job.parents)
    audited = reach(job.parents, [name for name in job.snapshots if any(a.blocking for a in job.model(name).audits)])
    open_to_trial = job.snapshots.keys() - reach(children, withheld)
    busy = [
        name
        for name in sorted((job.deferred & audited & open_to_trial) - set(job.run.tried))
        if job.includes(name)
        and job.model(name).kind.stores_rows
        and ((job.run.all_or_nothing and job.due(name)) or would_redo(job, name))
    ]
    named = [name for name in job.run.tried if job.snapshots[name] != job.live.get(name)]
    return {*named, *(reach(children, busy) & audited)} & open_to_trial


def try_on_copies(job: RunContext, chosen: Collection[str], listen: Listener) -> list[Outcome]:
    """Each copy loads what is due, or else its latest interval again. Returns the outcomes of those that fail."""
    log.info("Trying the change on copies of %s.", ", ".join(sorted(chosen)))
    trial, state = RunContext(job.session, job.run.id, on_copies=chosen), job.state
    with state.transaction():
        run = state.runs.get("", job.run.id) or job.run
        state.runs.put("", run.id, replace(run, copied=tuple(sorted(chosen))))
        for name in chosen:
            _declare_copy(job, trial, name)
        analyse_where_possible(trial, set(chosen))
        forecast = look_back_and_forecast(trial, set(chosen))
        for name in chosen:
            if name in run.tried and not forecast.builds.get(name) and job.model(name).kind.stores_rows:
                _repeat_latest(trial, name)
    try:
        outcomes = build_models(trial, chosen)
    finally:
        _drop_copies(trial, chosen)
    failed = [
        Outcome(model=outcome.model, failures=tuple(failure for failure in outcome.failures if failure.blocking))
        for outcome in outcomes
        if outcome.failed
    ]
    with state.transaction():
        for name in chosen:
            _close(job, trial, name, has_passed=not failed)
    for outcome in failed:
        listen(outcome)
    return failed


def _declare_copy(job: RunContext, trial: RunContext, name: str) -> None:
    model, snapshot, table, earlier = (
        job.model(name),
        trial.snapshots[name],
        job.table_state(name),
        trial.table_state(name),
    )
    has_rows = model.kind.stores_rows and table.created and (model.reads_itself or not model.kind.replaces_table)
    compared = set(switched_parents(job, name)) - set(job.run.forward.get(name, ()))
    copy = Version(
        id=snapshot.version,
        model=name,
        definition=snapshot.definition,
        unfollowed=tuple(parent for parent in job.stored_parents(name) if parent not in compared),
        preview="it is a trial",
        copy_of=job.table_key(name) if has_rows else "",
    )
    job.state.versions.put(name, copy.id, copy)
    job.state.set_upstream(copy, job.version(name).upstream)
    accepted = tuple(replace(each, spent=False) for each in earlier.accepted)
    accepted += tuple(each for each in table.accepted if not each.spent)
    # Audits of rows that are stored already are the business of the table itself.
    start = replace(table, created=False, unchecked={}, failing=(), unrecorded="") if has_rows else TableState()
    audited = tuple(audit.key for audit in model.audits)
    trial.amend(name, lambda _: replace(start, accepted=accepted, audited=audited))


def _repeat_latest(trial: RunContext, name: str) -> None:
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
    for name in filter(chosen.__contains__, reversed(trial.order)):
        kind = trial.model(name).kind
        if kind.has_relation and trial.table_state(name).created:
            table = trial.table(name)
            trial.warehouse.write(sql.drop("TABLE" if kind.stores_rows else "VIEW", table))


def _close(job: RunContext, trial: RunContext, name: str, *, has_passed: bool) -> None:
    """A failure stays on record, for a person to accept. What was accepted here is let into the table itself."""
    version, table = trial.version(name), trial.table_state(name)
    if has_passed:
        used = tuple(replace(each, spent=False, run="") for each in table.accepted if each.run == job.run.id)
        job.amend(name, lambda old: replace(old, accepted=tuple(dict.fromkeys([*old.accepted, *used]))))
        job.state.forget_version(version)
    else:
        job.state.set_upstream(version, {})
        trial.amend(name, lambda old: TableState(holds=old.holds, accepted=old.accepted, failing=old.failing))
