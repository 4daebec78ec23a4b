"""The fourth verb: publishes what passed, in one transaction, and then brings what is published up to date."""

from collections.abc import Collection
from contextlib import nullcontext
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.common.retrying import patiently
from airflow_provider_mesh.core.execution.catch_up import catch_up
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.expiry import check_rebuild, is_held_as_expired
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.scheduler import Listener, build_models
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.execution.standing import open_failures, waiting_models
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.execution.switch import Unpublishable, restore_views, switch, undo_unfinished_switch
from airflow_provider_mesh.core.execution.trial import to_try, try_on_copies
from airflow_provider_mesh.core.execution.withholding import withheld_changes
from airflow_provider_mesh.core.state.batches import batches_of, totals
from airflow_provider_mesh.core.warehouse.base import PATIENCE_SECONDS, Busy, is_busy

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
    context = RunContext.open(session, run_id)
    graph = context.graph
    undone = {
        *filter(graph.includes, untasked),
        *(name for name in graph.snapshots if _was_overtaken(graph, name, failed)),
    }
    outcomes = (
        build_models(context, reach(reverse(graph.parents), undone), failed=failed, listen=listen) if undone else []
    )
    failed = {*failed, *(outcome.model for outcome in outcomes if outcome.failed)}
    with session.store.lock(f"environment {graph.environment} of {session.state.project}"):
        promotion = _publish_what_passed(session, run_id, failed, files_are_old, listen)
    outcomes += promotion.outcomes
    if graph.run.policy is Policy.MANUAL and (promotion.withheld or promotion.stale):
        return replace(promotion, outcomes=tuple(outcomes), open=open_failures(graph))
    restore_views(on_published := RunContext.open(session, run_id, published_only=True))
    published = on_published.graph
    outcomes += catch_up(session, graph.run, failed, listen)
    session.run_hooks("after_all", graph.environment, graph.run.now, session.state.environment(graph.environment).views)
    session.store.preload()
    failed |= {outcome.model for outcome in outcomes if outcome.failed}
    stopped = reach(reverse(published.waits_for), failed)
    waiting = {name: reason for name, reason in waiting_models(published).items() if name not in stopped}
    return replace(promotion, outcomes=tuple(outcomes), waiting=waiting, open=open_failures(published))


def _was_overtaken(graph: StartedRun, name: str, failed: Collection[str]) -> bool:
    """True for a new version that still has work which it could do, as its task was skipped or came too early."""
    if (
        graph.is_live(name)
        or name in failed
        or name in graph.refused
        or not (graph.includes(name) and graph.may_write(name))
    ):
        return False
    table = graph.table_state(name)
    return bool(table.loaded and not table.holds) and graph.has_more_to_load(name)


def _publish_what_passed(
    session: Session, run_id: str, failed: set[str], files_are_old: bool, listen: Listener
) -> Promotion:
    context = RunContext.open(session, run_id)
    graph = context.graph
    undo_unfinished_switch(session, graph.environment)
    planned = session.state.snapshots(graph.run.snapshots_id)
    changed = {name for name in planned.keys() | graph.live.keys() if planned.get(name) != graph.live.get(name)}
    if graph.is_superseded or files_are_old:
        return Promotion(stale=bool(changed) and graph.run.snapshots_id != graph.run.base)
    outcomes: list[Outcome] = []

    def withheld() -> dict[str, str]:
        failures = failed | {outcome.model for outcome in outcomes}
        found = withheld_changes(graph, changed, failures)
        is_all = graph.run.policy is Policy.MANUAL and (found or failures)
        return dict.fromkeys(sorted(changed), ANOTHER_FAILED) | found if is_all else found

    if changed:
        outcomes += _check_reused(context, changed - withheld().keys(), listen)
    if changed and (tried := to_try(context, withheld().keys())):
        outcomes += try_on_copies(context, tried, listen)
    while not (graph.run.policy is Policy.MANUAL and (failed or withheld())):
        try:
            return _switch(context, changed, withheld(), outcomes)
        except Unpublishable as problem:
            if any(outcome.model == problem.model for outcome in outcomes):
                raise problem.error from None
            outcomes.append(
                Outcome(model=problem.model, failures=(model_failure(context, problem.model, problem.error),))
            )
            listen(outcomes[-1])
    return Promotion(withheld=withheld(), outcomes=tuple(outcomes))


def _check_reused(context: RunContext, chosen: set[str], listen: Listener) -> list[Outcome]:
    """A table that this run did not build, such as a preview's, has not met the guard for expired sources yet."""
    graph = context.graph
    outcomes, built = [], totals(batches_of(graph.state, graph.run))
    for name in filter(chosen.__contains__, graph.order):
        if (name not in built or is_held_as_expired(graph.table_state(name))) and (
            losses := check_rebuild(context, name)
        ):
            outcomes.append(Outcome(model=name, failures=tuple(audit_failure(context, name, loss) for loss in losses)))
            listen(outcomes[-1])
    return outcomes


def _switch(context: RunContext, changed: set[str], withheld: dict[str, str], outcomes: list[Outcome]) -> Promotion:
    graph = context.graph
    snapshots = {name: snapshot for name, snapshot in graph.snapshots.items() if name not in withheld}
    snapshots |= {name: graph.live[name] for name in withheld if name in graph.live}
    runs_code = any(
        name in graph.with_own_code or graph.model(name).on_publish for name in changed & graph.snapshots.keys()
    )
    with context.session.another(for_users_code=True) if runs_code else nullcontext(context.session) as session:
        publish = partial(switch, context.on(session), snapshots, withheld.keys())
        try:
            patiently(publish, is_busy, seconds=PATIENCE_SECONDS, waiting_for="a query that reads one of the views")
        except Busy as error:
            raise MeshError(
                f"nothing was published: a long query holds one of the views ({error}). Try again."
            ) from None
    published = () if graph.run.cosmetic else tuple(sorted(changed - withheld.keys()))
    return Promotion(published=published, withheld=withheld, outcomes=tuple(outcomes))
