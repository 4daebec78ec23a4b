"""The whole project in one task, for projects so large that a task for each model would cost more than the SQL."""

from airflow.sdk import Context
from msgspec.structs import replace

from airflow_provider_mesh.compat import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    AirflowTaskTimeout,
    has_retries,
)
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.report import failures_of
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag import assets
from airflow_provider_mesh.operators import xcoms
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.plan import MeshPlanOperator
from airflow_provider_mesh.operators.promotion import log_promotion, record_builds, refusals
from airflow_provider_mesh.operators.run_end import report_run
from airflow_provider_mesh.operators.run_tasks import own_state
from airflow_provider_mesh.operators.stops import Terminated

_UNSENT = "assets"


class MeshProjectOperator(MeshPlanOperator):
    """Plans, builds, audits, promotes and reports in one task. A retry resumes where the last try stopped."""

    def do_work(self, context: Context) -> None:
        from airflow_provider_mesh.core import api

        own_outcome = Outcome(model=self.subject)
        try:
            plan = self.make_plan(context)
            with self.reporting_errors(context), self.spec.hook().session() as session:
                outcomes, promotion = api.run(session, plan.run.id, lambda _: None)
                outcomes += refusals(self.spec, api.RunContext.open(session, plan.run.id), outcomes)
                promotion = replace(promotion, outcomes=tuple(outcomes))
                promoted = log_promotion(self, context, session, promotion)
                will_retry = has_retries(context) and any(outcome.failed for outcome in outcomes)
                record_builds(self, context, session, promotion, will_emit=not will_retry)
        except (AirflowException, AirflowTaskTimeout, Terminated) as error:
            if isinstance(error, Terminated) and own_state(context) != "running":
                raise
            if not (failed := xcoms.pull(context, self.task_id, xcoms.OUTCOME, Outcome)):
                raise
            if isinstance(error, AirflowTaskTimeout):
                self.log.error("%s", failure_of(self.subject, error).traceback)
            own_outcome, promoted = failed, None
        failures = failures_of([own_outcome, *(promoted.outcomes if promoted else ())])
        if any(not failure.is_mistake for failure in failures) and has_retries(context):
            raise AirflowException("Something failed. The next try resumes where this one stopped.")
        planned = xcoms.pull(context, self.task_id, xcoms.PLANNED, xcoms.Planned)
        # This task's own failures are over only when it passes, as what was stopped may be held up by another failure.
        own = [own_outcome] if own_outcome.failed or not failures else []
        if subjects := report_run(self, context, own, planned, promoted):
            xcoms.push(context, _UNSENT, self.taken_assets or {})
            raise AirflowFailException(f"Failed: {', '.join(subjects)}")
        assets.emit(context, self.spec, self.taken_assets or {})
        self.skip(context["ti"], [self.dag.get_task(self.spec.steps["assets"])])


class MeshAssetsOperator(MeshOperator):
    """Emits the assets that a failed `run` task could not."""

    ui_color = "#dbeafe"
    sends_events = False

    def do_work(self, context: Context) -> None:
        if not (extras := xcoms.pull(context, self.spec.steps["run"], _UNSENT, assets.Extras)):
            raise AirflowSkipException("No model has new rows to tell of.")
        assets.emit(context, self.spec, extras)
