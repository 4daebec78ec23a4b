"""Runs a change on copies of the tables that prod keeps, with everything below them, and drops the copies."""

from collections.abc import Collection

from msgspec.structs import replace

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.walk import Listener, walk
from airflow_provider_mesh.core.planning.forecast import look_back_and_forecast
from airflow_provider_mesh.core.planning.switches import analyse_where_possible
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.state.records import Ledger, Version
from airflow_provider_mesh.core.time.spans import LATEST, Span, subtract


def try_on_copies(job: Job, chosen: Collection[str], listen: Listener) -> list[Outcome]:
    """Each copy loads what is due, or else its latest interval again. Returns the outcomes of those that fail."""
    log.info("Trying the change on copies of %s.", ", ".join(sorted(chosen)))
    trial, state = Job(job.session, job.run.id, on_copies=chosen), job.state
    with state.transaction():
        for name in chosen:
            _declare_copy(job, trial, name)
        analyse_where_possible(trial, set(chosen))
        forecast = look_back_and_forecast(trial, set(chosen))
        for name in chosen:
            if not forecast.builds.get(name) and job.model(name).kind.stores_rows:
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
    copy = Version(
        id=binding.version,
        model=name,
        definition=binding.definition,
        unfollowed=tuple(job.stored_parents(name)),
        preview="it is a trial",
        copy_of=job.table_key(name) if has_rows else "",
    )
    job.state.versions.put(name, copy.id, copy)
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
