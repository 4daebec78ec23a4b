"""The fourth verb: publishes what passed, in one transaction, and then brings what is published up to date."""

import time
from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core import graph
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.execution.catch_up import catch_up
from airflow_provider_mesh.core.execution.expiry import owe_what_looks_expired
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.outcome import Outcome
from airflow_provider_mesh.core.execution.switch import restore_views, switch
from airflow_provider_mesh.core.execution.walk import Listener, walk
from airflow_provider_mesh.core.execution.withholding import withheld_changes
from airflow_provider_mesh.core.secrets import log
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.time.spans import Span, Spans, subtract
from airflow_provider_mesh.core.warehouse import Busy

READER_PATIENCE_SECONDS = 600


class Promotion(Struct, kw_only=True, omit_defaults=True):
    published: tuple[str, ...] = ()
    withheld: dict[str, str] = {}
    """The changes that were not published, each with the reason."""
    stale: bool = False
    outcomes: tuple[Outcome, ...] = ()
    """The work that no task had done."""
    undone: dict[str, Spans] = {}
    """The intervals that have ended and are not loaded, whether or not this run was asked for them."""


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
        return replace(promotion, undone=_undone(job))
    restore_views(Job(session, run_id, published_only=True))
    outcomes += catch_up(session, job.run, failed, listen)
    session.run_hooks("after_all", job.environment, job.run.now, session.state.environment(job.environment).views)
    return replace(promotion, outcomes=tuple(outcomes), undone=_undone(job))


def _undone(job: Job) -> dict[str, Spans]:
    job.state.read_models()
    found = {}
    for name in job.lineup.keys() & job.run.wanted.keys():
        model, ledger = job.model(name), job.ledger(name)
        ended = Span(job.run.wanted[name].start, model.unit.floor(max(int(time.time()), job.run.now)))
        if model.windowed and (spans := subtract([ended], ledger.done)):
            found[name] = spans
    return found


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


def _publish_what_passed(job: Job, failed: set[str], files_are_old: bool) -> Promotion:
    run, state = job.run, job.state
    planned = state.lineup(run.lineup)
    changed = {name for name in planned.keys() | job.live.keys() if planned.get(name) != job.live.get(name)}
    if job.is_superseded or files_are_old:
        return Promotion(stale=bool(changed) and run.lineup != run.base)
    withheld = withheld_changes(job, changed, failed)
    if run.all_or_nothing and (withheld or failed):
        return Promotion(withheld=dict.fromkeys(sorted(changed), "another model failed") | withheld)
    lineup = {name: binding for name, binding in planned.items() if name not in withheld}
    lineup |= {name: job.live[name] for name in withheld if name in job.live}
    switch(job, lineup, withheld.keys())
    return Promotion(published=() if run.cosmetic else tuple(sorted(changed - withheld.keys())), withheld=withheld)
