"""Ends a run: publishes what passed, in one transaction, and then brings what is published up to date."""

from collections.abc import Collection
from contextlib import nullcontext
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Failure, OpenFailures
from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.common.retrying import patiently
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.expiry import check_rebuild
from airflow_provider_mesh.core.execution.failures import audit_failure, model_failure
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.scheduler import Listener, build_models
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.execution.standing import open_failures, passing
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.execution.switch import Unpublishable, restore_views, switch, undo_unfinished_switch
from airflow_provider_mesh.core.execution.trial import to_try, try_on_copies
from airflow_provider_mesh.core.planning import waiting
from airflow_provider_mesh.core.planning.forecast import look_back_and_forecast
from airflow_provider_mesh.core.planning.switches import analyse_where_possible
from airflow_provider_mesh.core.state.batches import batches_of, totals
from airflow_provider_mesh.core.state.records import Run
from airflow_provider_mesh.core.warehouse.base import PATIENCE_SECONDS, Busy, is_busy

_ANOTHER_FAILED = "another model failed"
_STALE = "another plan changed the environment while this one ran, so nothing was published. Plan again."
_OLD_FILES = Failure(
    subject="promote",
    cause="The run's change is not published, as the project's files have changed since its plan.",
    next_step="Trigger a new run, or clear `plan` with what is downstream.",
)


class Promotion(Struct, kw_only=True, omit_defaults=True):
    """What `promote` has published, withheld and built."""

    published: tuple[str, ...] = ()
    withheld: dict[str, str] = {}
    """The changes that were not published, each with the reason."""
    stale: bool = False
    outcomes: tuple[Outcome, ...] = ()
    """The work that no task had done."""
    waiting: dict[str, str] = {}
    """What each published model waits for, where no failure is the cause."""
    open: OpenFailures = OpenFailures()
    passed: tuple[Outcome, ...] = ()
    """The run's models that the state shows to have done all that they can, whoever built them."""


def run(session: Session, run_id: str, listen: Listener) -> tuple[list[Outcome], Promotion]:
    """Builds, audits and promotes an applied run in this process. It also resumes one that stopped short."""
    context = RunContext.open(session, run_id)
    graph = context.graph
    outcomes = build_models(context, filter(graph.includes, graph.snapshots), listen=listen)
    failed = {outcome.model for outcome in outcomes if outcome.failed}
    promotion = promote(session, run_id, failed=failed, listen=listen)
    outcomes += promotion.outcomes
    if graph.run.policy is Policy.MANUAL and not any(outcome.failed for outcome in outcomes):
        unexplained = "; ".join(f"{name}: {why}" for name, why in promotion.withheld.items() if why != _ANOTHER_FAILED)
        if cause := _STALE if promotion.stale else unexplained:
            outcomes.append(Outcome(model="promote", failures=(Failure(subject="promote", cause=cause),)))
            listen(outcomes[-1])
    return outcomes, promotion


def promote(
    session: Session,
    run_id: str,
    *,
    failed: Collection[str] = (),
    untasked: Collection[str] = (),
    files_are_old: bool = False,
    listen: Listener = lambda _: None,
) -> Promotion:
    """Publishes the run's changes that passed, and builds what its tasks left undone.

    `failed` names the models not to try again, and `untasked` those for which the DAG has no task. What is left to do
    for the others comes from the state, so this may be called again, whatever has become of their tasks.
    """
    context = RunContext.open(session, run_id)
    graph = context.graph
    unbuilt = {*_unfinished_for_change(graph, failed), *filter(graph.includes, untasked)}
    outcomes = build_models(context, graph.downstream(unbuilt), failed=failed, listen=listen) if unbuilt else []
    failed = {*failed, *(outcome.model for outcome in outcomes if outcome.failed)}
    with session.store.lock(f"environment {graph.environment} of {session.state.project}"):
        promotion = _publish_what_passed(session, run_id, failed, files_are_old, listen)
    outcomes += promotion.outcomes
    if graph.run.policy is Policy.MANUAL and (promotion.withheld or promotion.stale):
        return replace(promotion, outcomes=tuple(outcomes), open=open_failures(graph))
    restore_views(on_published := RunContext.open(session, run_id, published_only=True))
    published = on_published.graph
    outcomes += _catch_up(session, graph.run, failed, listen)
    session.run_hooks("after_all", graph.environment, graph.run.now, session.state.environment(graph.environment).views)
    session.store.preload()
    failed |= {outcome.model for outcome in outcomes if outcome.failed}
    stopped = published.held_up_by(failed & published.snapshots.keys())
    going = [name for name in published.order if published.includes(name) and name not in stopped]
    writable = filter(published.may_write, going)
    reasons = {name: reason for name in writable if (reason := waiting.reason(published, name))}
    finished = [name for name in going if not published.why_unfinished(name)]
    untried = reasons.keys() - totals(batches_of(session.state, graph.run)).keys() if reasons else ()
    return replace(
        promotion,
        outcomes=tuple(outcomes),
        waiting=reasons,
        open=replace(open_failures(published), untried=tuple(sorted(untried))),
        passed=passing(published, finished),
    )


def _unfinished_for_change(graph: StartedRun, failed: Collection[str]) -> set[str]:
    """Returns the new versions, and the models above them, that still have work: a task was skipped, or came early."""
    new = [name for name in graph.snapshots if not graph.is_live(name)]
    needed = reach(graph.waits_for, new) - graph.held_up_by(failed) - graph.refused.keys()
    return set(filter(graph.why_unfinished, needed))


def _publish_what_passed(
    session: Session, run_id: str, failed: set[str], files_are_old: bool, listen: Listener
) -> Promotion:
    context = RunContext.open(session, run_id)
    graph = context.graph
    undo_unfinished_switch(session, graph.environment)
    planned = session.state.snapshots(graph.run.snapshots_id)
    changed = {name for name in planned.keys() | graph.live.keys() if planned.get(name) != graph.live.get(name)}
    if graph.is_superseded or files_are_old:
        is_stale = bool(changed) and graph.run.snapshots_id != graph.run.base
        # A later plan has replaced this one's change. Later files alone have not, so it is still owed.
        owed = [Outcome(model="promote", failures=(_OLD_FILES,))] if is_stale and not graph.is_superseded else []
        return Promotion(stale=is_stale, outcomes=tuple(owed))
    outcomes: list[Outcome] = []

    def withheld() -> dict[str, str]:
        failures = failed | {outcome.model for outcome in outcomes}
        found = _withheld_changes(graph, changed, failures)
        is_all = graph.run.policy is Policy.MANUAL and (found or failures)
        return dict.fromkeys(sorted(changed), _ANOTHER_FAILED) | found if is_all else found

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
            failure = model_failure(context, problem.model, problem.error)
            outcomes.append(Outcome(model=problem.model, failures=(failure,)))
            listen(outcomes[-1])
    return Promotion(withheld=withheld(), outcomes=tuple(outcomes))


def _check_reused(context: RunContext, chosen: set[str], listen: Listener) -> list[Outcome]:
    """Runs the guard against expired sources on the tables that this run did not build, such as a preview's."""
    graph = context.graph
    outcomes, built = [], totals(batches_of(graph.state, graph.run))
    for name in graph.ordered(chosen):
        needs_check = name not in built or graph.table_state(name).is_held_for_expiry
        if needs_check and (losses := check_rebuild(context, name)):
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
    with context.session.for_users_code() if runs_code else nullcontext(context.session) as session:
        publish = partial(switch, context.on(session), snapshots, withheld.keys())
        try:
            patiently(publish, is_busy, seconds=PATIENCE_SECONDS, waiting_for="a query that reads one of the views")
        except Busy as error:
            raise MeshError(
                f"nothing was published: a long query holds one of the views ({error}). Try again."
            ) from None
    published = () if graph.run.cosmetic else tuple(sorted(changed - withheld.keys()))
    return Promotion(published=published, withheld=withheld, outcomes=tuple(outcomes))


def _withheld_changes(graph: StartedRun, changed: set[str], failed: set[str]) -> dict[str, str]:
    """Returns the fewest changes to keep back, with reasons, so that what is published reads only what is published."""
    withheld = {}
    blocked = graph.held_up_by(failed)
    for name in sorted(changed & graph.snapshots.keys()):
        old, new = graph.live.get(name), graph.snapshots[name]
        is_itself_new = not old or (old.version, old.definition) != (new.version, new.definition)
        if name in graph.refused and (graph.is_candidate(name) or not old):
            withheld[name] = "it was refused"
        elif (is_itself_new and name in blocked and graph.is_candidate(name)) or (
            name in failed and (is_itself_new or name in graph.deferred)
        ):
            withheld[name] = "it failed" if name in failed else "it waits for a model that failed"
        elif is_itself_new and (reason := graph.why_unpublishable(name)):
            withheld[name] = reason
    pending = list(withheld)
    while pending:
        name = pending.pop()
        readers = graph.children[name] if graph.is_candidate(name) else []
        reads = graph.live[name].reads if name in graph.live else {}
        parents = [parent for parent in reads if reads[parent] and parent in graph.snapshots]
        for other in [*readers, *filter(graph.is_candidate, parents)]:
            if other in changed and other not in withheld:
                withheld[other] = f"it goes together with {name}"
                pending.append(other)
    return withheld


def _catch_up(session: Session, run: Run, failed: set[str], listen: Listener) -> list[Outcome]:
    """Builds the published versions that the run's tasks did not try, and whatever has become stale behind them."""
    context, planned = RunContext.open(session, run.id, published_only=True), session.state.snapshots(run.snapshots_id)
    graph = context.graph
    tried = {name for name, snapshot in graph.snapshots.items() if snapshot == planned.get(name)}
    tried -= {*run.refused, *run.deferred}
    untried = graph.downstream(graph.snapshots.keys() - tried)
    stopped = graph.held_up_by(failed & tried)
    unfinished = set(filter(graph.why_unfinished, tried - untried - stopped))
    behind = set(filter(graph.includes, graph.downstream(untried | unfinished))) - stopped
    if not behind:
        return []
    with session.store.update():
        analyse_where_possible(graph, context.schemas, set(filter(graph.may_write, graph.snapshots)))
        look_back_and_forecast(graph, behind)
    return build_models(context, behind, failed=failed & tried, listen=listen)
