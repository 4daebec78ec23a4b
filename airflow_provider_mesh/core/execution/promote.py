"""The fourth verb: publishes what passed, in one transaction, and then brings what is published up to date."""

import time
from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.execution.catch_up import catch_up
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.expiry import check_rebuild, is_held_as_expired
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.scheduler import Listener, build_models
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.execution.standing import open_failures, waiting_models
from airflow_provider_mesh.core.execution.switch import Unpublishable, restore_views, switch
from airflow_provider_mesh.core.execution.trial import to_try, try_on_copies
from airflow_provider_mesh.core.execution.withholding import withheld_changes
from airflow_provider_mesh.core.warehouse import Busy

READER_PATIENCE_SECONDS = 600
ANOTHER_FAILED = "another model failed"


class Promotion(Struct, kw_only=True, omit_defaults=True):
    published: tuple[str, ...] = ()
    withheld: dict[str, str] = {}
    """The changes that were not published, each with the reason."""
    stale: bool = False
    outcomes: tuple[Outcome, ...] = ()
    """The work that no task had done."""
    waiting: dict[str, str] = {}
    """What each published model waits for, where no failure is the cause."""
    open: OpenFailures = OpenFailures()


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
    job = RunContext(session, run_id)
    undone = {*filter(job.includes, untasked), *(name for name in job.snapshots if _was_overtaken(job, name, failed))}
    outcomes = build_models(job, reach(reverse(job.parents), undone), failed=failed, listen=listen) if undone else []
    failed = {*failed, *(outcome.model for outcome in outcomes if outcome.failed)}
    with session.state.lock(f"environment {job.environment} of {session.state.project}"):
        promotion = _publish_what_passed(session, run_id, failed, files_are_old, listen)
    outcomes += promotion.outcomes
    if job.run.all_or_nothing and (promotion.withheld or promotion.stale):
        return replace(promotion, outcomes=tuple(outcomes), open=open_failures(job))
    published = RunContext(session, run_id, published_only=True)
    restore_views(published)
    outcomes += catch_up(session, job.run, failed, listen)
    session.run_hooks("after_all", job.environment, job.run.now, session.state.environment(job.environment).views)
    session.state.read_models()
    failed |= {outcome.model for outcome in outcomes if outcome.failed}
    stopped = reach(reverse(published.waits_for), failed)
    waiting = {name: reason for name, reason in waiting_models(published).items() if name not in stopped}
    return replace(promotion, outcomes=tuple(outcomes), waiting=waiting, open=open_failures(published))


def _was_overtaken(job: RunContext, name: str, failed: Collection[str]) -> bool:
    """True for a new version that still has work which it could do, as its task was skipped or came too early."""
    if job.is_live(name) or name in failed or name in job.refused or not (job.includes(name) and job.may_write(name)):
        return False
    table = job.table_state(name)
    return bool(table.loaded and not table.holds) and job.has_more_to_load(name)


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


def _publish_what_passed(
    session: Session, run_id: str, failed: set[str], files_are_old: bool, listen: Listener
) -> Promotion:
    job = RunContext(session, run_id)
    planned = session.state.snapshots(job.run.snapshots_id)
    changed = {name for name in planned.keys() | job.live.keys() if planned.get(name) != job.live.get(name)}
    if job.is_superseded or files_are_old:
        return Promotion(stale=bool(changed) and job.run.snapshots_id != job.run.base)
    outcomes: list[Outcome] = []

    def withheld() -> dict[str, str]:
        failures = failed | {outcome.model for outcome in outcomes}
        found = withheld_changes(job, changed, failures)
        is_all = job.run.all_or_nothing and (found or failures)
        return dict.fromkeys(sorted(changed), ANOTHER_FAILED) | found if is_all else found

    if changed:
        outcomes += _check_reused(job, changed - withheld().keys(), listen)
    if changed and (tried := to_try(job, withheld().keys())):
        outcomes += try_on_copies(job, tried, listen)
    while not (job.run.all_or_nothing and (failed or withheld())):
        try:
            return _patiently(lambda: _switch(job, changed, withheld(), outcomes))
        except Unpublishable as problem:
            if any(outcome.model == problem.model for outcome in outcomes):
                raise problem.error from None
            outcomes.append(Outcome(model=problem.model, failures=(model_failure(job, problem.model, problem.error),)))
            listen(outcomes[-1])
    return Promotion(withheld=withheld(), outcomes=tuple(outcomes))


def _check_reused(job: RunContext, chosen: set[str], listen: Listener) -> list[Outcome]:
    """A table that this run did not build, such as a preview's, has not met the guard for expired sources yet."""
    outcomes, built = [], job.state.steps.within(job.run.id)
    for name in filter(chosen.__contains__, job.order):
        if (name not in built or is_held_as_expired(job.table_state(name))) and (losses := check_rebuild(job, name)):
            outcomes.append(Outcome(model=name, failures=tuple(audit_failure(job, name, loss) for loss in losses)))
            listen(outcomes[-1])
    return outcomes


def _switch(job: RunContext, changed: set[str], withheld: dict[str, str], outcomes: list[Outcome]) -> Promotion:
    snapshots = {name: snapshot for name, snapshot in job.snapshots.items() if name not in withheld}
    switch(job, snapshots | {name: job.live[name] for name in withheld if name in job.live}, withheld.keys())
    published = () if job.run.cosmetic else tuple(sorted(changed - withheld.keys()))
    return Promotion(published=published, withheld=withheld, outcomes=tuple(outcomes))
