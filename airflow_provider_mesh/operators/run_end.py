"""How a DAG run ends, whether `promote` and `report` are tasks of their own or parts of the single `run` task."""

import time
from typing import TYPE_CHECKING

from airflow.sdk import Context
from msgspec import Struct

from airflow_provider_mesh.compat import AirflowFailException
from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.execution.report import failures_of, run_endings
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag.assets import Extras, extras_of
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.plan import Planned
from airflow_provider_mesh.plugin import store

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

PROMOTED = "promoted"


class Promoted(Struct, kw_only=True):
    """The XCom that `promote` leaves for `report`."""

    published: tuple[str, ...]
    withheld: tuple[str, ...]
    built: tuple[str, ...]
    outcomes: tuple[Outcome, ...]
    """Of the builds and audits that ran in this task, and not in a model's own."""
    open: OpenFailures = OpenFailures()


def report_promotion(
    task: MeshOperator, context: Context, session: "api.Session", promotion: "api.Promotion"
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
    outcomes = tuple(outcome.with_log_url(f"{reporter.url}/tasks/{task.task_id}") for outcome in promotion.outcomes)
    for outcome in outcomes:
        task.events += reporter.audits(outcome)
        for failure in outcome.failures:
            task.log_failure(failure)
    run = session.state.runs.get("", task.spec.run_key(context["run_id"]))
    built = api.totals(api.batches_of(session.state, run)) if run else {}
    for table, why in api.janitor.sweep_if_due(session, int(time.time())).stuck.items():
        task.log.warning("The janitor cannot drop %s: %s", table, why)
    return Promoted(
        published=promotion.published,
        withheld=tuple(promotion.withheld),
        built=tuple(sorted(built)),
        outcomes=outcomes,
        open=promotion.open,
    )


def record_builds(task: MeshOperator, context: Context, session: "api.Session", promotion: "api.Promotion") -> Extras:
    """Records what the run built, for the Models page and for lineage. Returns the asset events that are due."""
    from airflow_provider_mesh.core import api

    run_key = task.spec.run_key(context["run_id"])
    run = api.RunContext.open(session, run_key, published_only=True)
    # Only a clear raises max_tries, so the tries in between emit the same events.
    emitter = digest([run_key, context["ti"].max_tries])
    built_here = {outcome.model for outcome in promotion.outcomes if outcome.built}
    with session.store.update():
        last_builds, updates = api.close_run(run.graph, built_here, emitter)
    store.save_run_state(task.spec, run, last_builds, promotion.withheld)
    task.collect_lineage(run, promotion.outcomes)
    return extras_of(task.spec, run, updates)


def report_run(
    task: MeshOperator, context: Context, outcomes: list[Outcome], planned: Planned | None, promoted: Promoted | None
) -> None:
    """Queues the alerts that end the run, saves its failures for the Models page, and fails the task if it had any."""
    outcomes = [*outcomes, *(promoted.outcomes if promoted else ())]
    reporter, failures = reporter_for(task.spec, context), failures_of(outcomes)
    failed = list(dict.fromkeys(failure.subject for failure in failures))
    summary = f"{len(promoted.built) if promoted else 0} built" + (f", {len(failed)} failed" if failed else "")
    still_open = promoted.open if promoted else OpenFailures()
    if not planned or planned.has_targets:
        withheld = bool(planned and planned.changes and (not promoted or promoted.withheld))
        published = len(promoted.published) if promoted else 0
        task.events += run_endings(reporter, outcomes, summary, still_open, published=published, withheld=withheld)
    store.save_failures(task.spec, failures, tried_models=planned is not None)
    task.log.info("%s.", summary)
    for failure in failures:
        blocked = f"\nIt blocked {', '.join(failure.blocked)}." if failure.blocked else ""
        task.log.error("%s: %s%s", failure.subject, failure.cause, blocked)
    if failed:
        raise AirflowFailException(f"Failed: {', '.join(failed)}")
