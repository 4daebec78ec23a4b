"""Promotes a DAG run, in whichever task that falls to, and records what the run has built."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowRuntimeError
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag import assets
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.run_tasks import RunTasks, times_cleared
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
        graph = api.RunContext.open(session, run_key).graph
        standing = tasks.failures(graph)
        untasked = [
            name
            for name in graph.snapshots.keys() - tasks.models_with_task
            if graph.includes(name) and graph.model(name).kind.has_relation
        ]
        has_other_files = not tasks.planned or tasks.planned.files != spec.manifest.content
        promotion = api.promote(
            session,
            run_key,
            failed={outcome.model for outcome in standing if outcome.failed},
            untasked=untasked,
            files_are_old=times_cleared(context) > 0 and has_other_files,
        )
        promoted = log_promotion(task, context, session, promotion, standing)
        has_failed = any(outcome.failed for outcome in (*standing, *promotion.outcomes))
        will_emit = emits == "always" or (emits == "if all passed" and not has_failed)
        extras = record_builds(task, context, session, promotion, will_emit=will_emit)
    assets.emit(context, spec, extras)
    return replace(promoted, stamp=tasks.stamp)


def log_promotion(
    task: MeshOperator,
    context: Context,
    session: "api.Session",
    promotion: "api.Promotion",
    standing: Sequence[Outcome] = (),
) -> Promoted:
    """Logs a promotion, queues the alerts of its audits, and runs the janitor if that is due."""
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
    outcomes = tuple(outcome.with_log_url(f"{reporter.url}/tasks/{red_task}") for outcome in promotion.outcomes)
    for outcome in outcomes:
        task.events += reporter.audits(outcome)
        task.log_outcome(outcome)
    run = session.state.runs.get("", task.spec.run_key(context["run_id"]))
    built = api.totals(api.batches_of(session.state, run)) if run else {}
    for table, why in api.janitor.sweep_if_due(session, int(time.time())).stuck.items():
        task.log.warning("The janitor cannot drop %s: %s", table, why)
    has_targets = not session.config.alerts.is_empty
    return Promoted(
        published=promotion.published,
        withheld=tuple(promotion.withheld),
        built=tuple(sorted(built)),
        outcomes=outcomes,
        standing=(*standing, *(promotion.passed if has_targets else ())),
        open=promotion.open if has_targets else OpenFailures(),
    )


def record_builds(
    task: MeshOperator, context: Context, session: "api.Session", promotion: "api.Promotion", *, will_emit: bool = True
) -> assets.Extras:
    """Records what the run built, for the Models page and for lineage. Returns the asset events that are due."""
    from airflow_provider_mesh.core import api

    run_key = task.spec.run_key(context["run_id"])
    run = api.RunContext.open(session, run_key, published_only=True)
    # Only a clear raises max_tries, so the tries in between emit the same events.
    emitter = f"{_emitters(run_key, task.task_id)}{context['ti'].max_tries}" if will_emit else None
    built_here = {outcome.model for outcome in promotion.outcomes if outcome.built}
    others = session.state.runs_beside(run.graph.run).open
    abandoned = [other for other in others if other != run_key and _has_ended(context, other)]
    with session.store.update():
        last_builds, updates = api.close_run(run.graph, built_here, emitter, abandoned)
    store.save_run_state(task.spec, run, last_builds, promotion.withheld)
    task.collect_lineage(run, promotion.outcomes)
    return assets.extras_of(task.spec, run, updates)


def give_back_assets(task: MeshOperator, context: Context) -> None:
    """Leaves for a later promotion the asset events that a `promote` which failed may have taken."""
    from airflow_provider_mesh.core import api

    run_key = task.spec.run_key(context["run_id"])
    try:
        with task.spec.hook().session() as session, session.store.update() as state:
            if run := state.runs.get("", run_key):
                api.give_back(state, run, _emitters(run_key, task.spec.steps["promote"]))
    except Exception as error:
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
