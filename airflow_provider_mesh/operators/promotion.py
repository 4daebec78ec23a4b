"""Promotes a DAG run, in whichever task that falls to, and records what the run has built."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowRuntimeError
from msgspec.structs import replace

from airflow_provider_mesh.compat import AirflowTaskTimeout
from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag import assets
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.run_tasks import RunTasks, own_state, times_cleared
from airflow_provider_mesh.operators.task_failures import despite_mark, failed_models, marked_as_success
from airflow_provider_mesh.operators.xcoms import Promoted
from airflow_provider_mesh.plugin import store

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

Emits = Literal["always", "if all passed", "never"]
"""When a task may emit the run's asset events. Airflow records them only if that task succeeds."""


def promote_run(task: MeshOperator, context: Context, tasks: RunTasks, emits: Emits) -> Promoted:
    """Publishes what has passed, builds what no task has, and emits the assets that are due."""
    from airflow_provider_mesh.core import api

    spec, run_key = task.spec, task.spec.run_key(context["run_id"])
    with spec.hook().session() as session:
        session.store.preload()
        graph = (run := api.RunContext.open(session, run_key)).graph
        marked = marked_as_success(tasks, graph)
        failed = failed_models(tasks, graph, marked)
        refused = refusals(spec, run, failed)
        untasked = [
            name
            for name in graph.snapshots.keys() - tasks.models_with_task
            if graph.includes(name) and graph.model(name).kind.has_relation
        ]
        has_other_files = not tasks.planned or tasks.planned.files != spec.manifest.content
        promotion = api.promote(
            session,
            run_key,
            failed={outcome.model for outcome in (*failed, *refused) if outcome.failed},
            untasked=untasked,
            files_are_old=times_cleared(context) > 0 and has_other_files,
        )
        promoted = log_promotion(task, context, session, replace(promotion, outcomes=(*refused, *promotion.outcomes)))
        retried = {outcome.model for outcome in marked.values()}
        outcomes = [despite_mark(graph, each) if each.model in retried else each for each in promoted.outcomes]
        has_failed = any(outcome.failed for outcome in (*failed, *outcomes))
        will_emit = emits == "always" or (emits == "if all passed" and not has_failed)
        record_builds(task, context, session, promotion, will_emit=will_emit)
    assets.emit(context, spec, task.taken_assets or {})
    return replace(promoted, failed=tuple(failed), outcomes=tuple(outcomes), stamp=tasks.stamp)


def refusals(spec: ProjectSpec, run: "api.RunContext", known: Iterable[Outcome]) -> list[Outcome]:
    """Returns the failures of the DAG's refused models that are not yet known, as that of a new file with no task."""
    from airflow_provider_mesh.core import api

    own = {node.name for node in spec.nodes} - {outcome.model for outcome in known if outcome.failed}
    return [api.build(run, name) for name in sorted(own & run.graph.refused.keys())]


def log_promotion(
    task: MeshOperator,
    context: Context,
    session: "api.Session",
    promotion: "api.Promotion",
) -> Promoted:
    """Logs a promotion, and queues the alerts of its audits."""
    from airflow_provider_mesh.core import api

    if promotion.stale:
        task.log.warning("Nothing is published: the files or the environment have changed since this run's plan.")
    task.log.info("Published: %s.", ", ".join(promotion.published) or "no change")
    for name, why in promotion.withheld.items():
        task.log.warning("The change to %s is not published: %s.", name, why)
    for name, reason in promotion.waiting.items():
        task.log.warning("%s waits for %s.", name, reason)
    reporter = reporter_for(task.spec, context)
    # `promote` stays green whatever it finds, so the link goes to the task that turns red.
    red_task = task.spec.steps["report"] if task.subject == "promote" else task.task_id
    outcomes = tuple(outcome.with_log_url(reporter.log_url(red_task)) for outcome in promotion.outcomes)
    for outcome in outcomes:
        task.events += reporter.audits(outcome)
        task.log_outcome(outcome)
    run = session.state.runs.get("", task.spec.run_key(context["run_id"]))
    built = api.totals(api.batches_of(session.state, run)) if run else {}
    has_targets = not session.config.alerts.is_empty
    return Promoted(
        published=promotion.published,
        withheld=tuple(promotion.withheld),
        built=tuple(sorted(built)),
        outcomes=outcomes,
        passed=promotion.passed if has_targets else (),
        open=promotion.open if has_targets else OpenFailures(),
    )


def record_builds(
    task: MeshOperator, context: Context, session: "api.Session", promotion: "api.Promotion", *, will_emit: bool = True
) -> None:
    """Records what the run built, after the janitor if that is due, and leaves the events to emit in `taken_assets`."""
    from airflow_provider_mesh.core import api

    for table, why in api.janitor.sweep_if_due(session, int(time.time())).stuck.items():
        task.log.warning("The janitor cannot drop %s: %s", table, why)
    run_key = task.spec.run_key(context["run_id"])
    run = api.RunContext.open(session, run_key, published_only=True)
    # Tries under one name get the same events. Only a clear raises max_tries, and only after `promote` does another
    # task look whether they were emitted.
    attempt = "" if task.task_id == task.spec.steps["report"] else context["ti"].max_tries
    emitter = f"{_emitters(run_key, task.task_id)}{attempt}"
    built_here = {outcome.model for outcome in promotion.outcomes if outcome.built}
    others = session.state.runs_beside(run.graph.run).open
    abandoned = [other for other in others if other != run_key and _has_ended(context, other)]
    updates: dict[str, api.AssetUpdate] = {}
    try:
        with session.store.update():
            last_builds, updates = api.close_run(run.graph, built_here, emitter if will_emit else None, abandoned)
        store.save_run_state(task.spec, run, last_builds, promotion.withheld)
        task.collect_lineage(run, promotion.outcomes)
        # A task that was cleared or marked meanwhile may not have heard of it, and Airflow would drop its events.
        if updates and own_state(context) == "running":
            task.taken_assets = assets.extras_of(task.spec, run, updates)
    finally:
        if updates and task.taken_assets is None:
            with session.store.update() as state:
                api.give_back(state, run.graph.run, emitter)


def give_back_assets(task: MeshOperator, context: Context, task_id: str) -> None:
    """Leaves for a later promotion the asset events that a task may have taken before its promotion failed."""
    from airflow_provider_mesh.core import api

    run_key = task.spec.run_key(context["run_id"])
    try:
        with task.stops.allowed(), task.spec.hook().session() as session, session.store.update() as state:
            if run := state.runs.get("", run_key):
                api.give_back(state, run, _emitters(run_key, task_id))
    except (Exception, AirflowTaskTimeout) as error:
        task.log.warning("The state is out of reach: %s", failure_of(task.subject, error).cause)


def _emitters(run_key: str, task_id: str) -> str:
    """Returns how the name of each emitter that this task has been begins."""
    return digest([run_key, task_id])


def _has_ended(context: Context, run_key: str) -> bool:
    try:
        return context["ti"].get_dagrun_state(context["dag"].dag_id, run_key.partition("/")[2]) in ("success", "failed")
    except AirflowRuntimeError:
        # It was deleted.
        return True
