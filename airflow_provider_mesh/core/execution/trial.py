"""Runs a change on copies of the tables that prod keeps, with everything below them, and drops the copies."""

from collections.abc import Collection

from msgspec.structs import replace

from airflow_provider_mesh.core import graph, sql
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.settle import would_redo
from airflow_provider_mesh.core.execution.walk import Listener, walk
from airflow_provider_mesh.core.planning.forecast import look_back_and_forecast
from airflow_provider_mesh.core.planning.switches import analyse_where_possible, switched_parents
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.state.records import Ledger, Version
from airflow_provider_mesh.core.time.spans import LATEST, Span, subtract


def to_try(job: Job, withheld: Collection[str]) -> set[str]:
    """The models that the plan has named, and the kept tables whose next batch an audit at or below them might hold.

    That batch would otherwise fail only after the change is published. A DAG publishes in spite of a bad new interval.
    """
    children = graph.reverse(job.parents)
    audited = graph.reach(job.parents, [name for name in job.lineup if any(a.blocking for a in job.model(name).audits)])
    open_to_trial = job.lineup.keys() - graph.reach(children, withheld)
    busy = [
        name
        for name in sorted((job.deferred & audited & open_to_trial) - set(job.run.tried))
        if job.includes(name)
        and job.model(name).kind.stores_rows
        and ((job.run.all_or_nothing and job.due(name)) or would_redo(job, name))
    ]
    named = [name for name in job.run.tried if job.lineup[name] != job.live.get(name)]
    return {*named, *(graph.reach(children, busy) & audited)} & open_to_trial


def try_on_copies(job: Job, chosen: Collection[str], listen: Listener) -> list[Outcome]:
    """Each copy loads what is due, or else its latest interval again. Returns the outcomes of those that fail."""
    log.info("Trying the change on copies of %s.", ", ".join(sorted(chosen)))
    trial, state = Job(job.session, job.run.id, on_copies=chosen), job.state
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
        outcomes = walk(trial, chosen)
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


def _declare_copy(job: Job, trial: Job, name: str) -> None:
    model, binding, ledger, earlier = job.model(name), trial.lineup[name], job.ledger(name), trial.ledger(name)
    has_rows = model.kind.stores_rows and ledger.created and (model.reads_itself or not model.kind.replaces_table)
    compared = set(switched_parents(job, name)) - set(job.run.forward.get(name, ()))
    copy = Version(
        id=binding.version,
        model=name,
        definition=binding.definition,
        unfollowed=tuple(parent for parent in job.stored_parents(name) if parent not in compared),
        preview="it is a trial",
        copy_of=job.table_key(name) if has_rows else "",
    )
    job.state.versions.put(name, copy.id, copy)
    job.state.set_upstream(copy, job.version(name).upstream)
    accepted = tuple(replace(each, spent=False) for each in earlier.accepted)
    accepted += tuple(each for each in ledger.accepted if not each.spent)
    # Audits of rows that are stored already are the business of the table itself.
    start = replace(ledger, created=False, unchecked={}, failing=(), unrecorded="") if has_rows else Ledger()
    audited = tuple(audit.key for audit in model.audits)
    trial.amend(name, lambda _: replace(start, accepted=accepted, audited=audited))


def _repeat_latest(trial: Job, name: str) -> None:
    model, ledger = trial.model(name), trial.ledger(name)
    if not ledger.loaded:
        return
    latest = Span(model.unit.shift(ledger.end - 1, 0), LATEST)
    if model.kind.appends or (model.accumulates and model.windowed):
        # On top of the stored rows, that interval would count twice.
        trial.state.update_version(name, trial.lineup[name].version, copy_of="")
    again = replace(ledger, loaded=subtract(ledger.loaded, [latest]), stale=subtract(ledger.stale, [latest]))
    trial.amend(name, lambda _: again)


def _drop_copies(trial: Job, chosen: Collection[str]) -> None:
    for name in filter(chosen.__contains__, reversed(trial.order)):
        kind = trial.model(name).kind
        if kind.has_relation and trial.ledger(name).created:
            table = trial.table(name)
            trial.warehouse.write(sql.drop("TABLE" if kind.stores_rows else "VIEW", table))


def _close(job: Job, trial: Job, name: str, *, has_passed: bool) -> None:
    """A failure stays on record, for a person to accept. What was accepted here is let into the table itself."""
    version, ledger = trial.version(name), trial.ledger(name)
    if has_passed:
        used = tuple(replace(each, spent=False, run="") for each in ledger.accepted if each.run == job.run.id)
        job.amend(name, lambda old: replace(old, accepted=tuple(dict.fromkeys([*old.accepted, *used]))))
        job.state.forget_version(version)
    else:
        job.state.set_upstream(version, {})
        trial.amend(name, lambda old: Ledger(holds=old.holds, accepted=old.accepted, failing=old.failing))
