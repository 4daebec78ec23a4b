"""Publishes what passed, whatever else failed."""

import time
from typing import TYPE_CHECKING

from airflow.sdk import Context
from msgspec import Struct

from airflow_provider_mesh.compat import AirflowSkipException
from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag import assets
from airflow_provider_mesh.dag.assets import Extras
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.plan import PLANNED, Planned
from airflow_provider_mesh.plugin import store

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

PROMOTED = "promoted"


class Promoted(Struct, kw_only=True):
    published: tuple[str, ...]
    withheld: tuple[str, ...]
    built: tuple[str, ...]
    outcomes: tuple[Outcome, ...]
    """Of the work that no task had done."""
    open: OpenFailures = OpenFailures()


class MeshPromoteOperator(MeshOperator):
    ui_color = "#dbeafe"

    def execute(self, context: Context) -> None:
        from airflow_provider_mesh.core import api

        spec, states = self.spec, self.states(context)
        if states.get(spec.steps["plan"]) != "success":
            raise AirflowSkipException("There is no plan to promote.")
        failed = {name for task_id, name in spec.models.items() if states.get(task_id) == "failed"}
        tasked = {name for task_id, name in spec.models.items() if task_id in states}
        with self.reporting_errors(context), spec.hook().session() as session:
            run = api.RunContext.open(session, run_key := spec.run_key(context["run_id"]))
            # A model that was just added has no task yet, and one whose file was deleted has none any more.
            untasked = [
                n
                for n in run.graph.snapshots.keys() - tasked
                if run.graph.includes(n) and run.graph.model(n).kind.has_relation
            ]
            promotion = api.promote(
                session, run_key, failed=failed, untasked=untasked, files_are_old=self._files_are_old(context)
            )
            promoted = wrap_up(self, context, session, promotion)
            extras = announce(self, context, session, promotion)
        self.push(context, PROMOTED, promoted)
        assets.emit(context, spec, extras)

    def _files_are_old(self, context: Context) -> bool:
        if not getattr(context["dag_run"], "clear_number", 1):
            return False
        planned = self.pull(context, self.spec.steps["plan"], PLANNED, Planned)
        return not planned or planned.files != self.spec.manifest.content


def announce(task: MeshOperator, context: Context, session: "api.Session", promotion: "api.Promotion") -> Extras:
    """Brings the Models page and the lineage up to date. Returns the asset events that are due."""
    from airflow_provider_mesh.core import api

    spec = task.spec
    run = api.RunContext.open(session, run_key := spec.run_key(context["run_id"]), published_only=True)
    # Only a clear raises max_tries, so the tries in between emit the same events.
    emitter, late = (
        digest([run_key, context["ti"].max_tries]),
        {outcome.model for outcome in promotion.outcomes if outcome.built},
    )
    with session.store.update():
        last_builds, updates = api.close_run(run.graph, late, emitter)
    store.post_run_state(spec, run, last_builds, promotion.withheld)
    task.trace(run, promotion.outcomes)
    return assets.extras_of(spec, run, updates)


def wrap_up(task: MeshOperator, context: Context, session: "api.Session", promotion: "api.Promotion") -> Promoted:
    """Tells of a promotion, and tidies up after it."""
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
