"""The whole project in one task, for projects so large that a task for each model would cost more than the SQL."""

from airflow.sdk import Context
from msgspec.structs import replace

from airflow_provider_mesh.compat import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    AirflowTaskTimeout,
)
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag import assets
from airflow_provider_mesh.operators.base import OUTCOME, MeshOperator
from airflow_provider_mesh.operators.plan import PLANNED, MeshPlanOperator, Planned
from airflow_provider_mesh.operators.run_end import record_builds, report_promotion, report_run

_UNSENT = "assets"


class MeshProjectOperator(MeshPlanOperator):
    """Plans, builds, audits, promotes and reports in one task. A retry resumes where the last try stopped."""

    def execute(self, context: Context) -> None:
        from airflow_provider_mesh.core import api

        extras: assets.Extras = {}
        own_outcome = Outcome(model=self.subject)
        try:
            plan = self.make_plan(context)
            with self.reporting_errors(context), self.spec.hook().session() as session:
                outcomes, promotion = api.run(session, plan.run.id, lambda _: None)
                promotion = replace(promotion, outcomes=tuple(outcomes))
                promoted = report_promotion(self, context, session, promotion)
                extras = record_builds(self, context, session, promotion)
        except (AirflowException, AirflowTaskTimeout):
            if not (failed := self.pull(context, self.task_id, OUTCOME, Outcome)):
                raise
            own_outcome, promoted = failed, None
        ti = context["ti"]
        has_failed = any(outcome.failed for outcome in (own_outcome, *(promoted.outcomes if promoted else ())))
        if has_failed and ti.try_number <= (ti.max_tries or 0):
            raise AirflowException("Something failed. The next try resumes where this one stopped.")
        try:
            report_run(self, context, [own_outcome], self.pull(context, self.task_id, PLANNED, Planned), promoted)
        except AirflowFailException:
            self.push(context, _UNSENT, extras)
            raise
        assets.emit(context, self.spec, extras)
        self.skip(ti, [self.dag.get_task(self.spec.steps["assets"])])


class MeshAssetsOperator(MeshOperator):
    """Emits the assets that a failed `run` task could not."""

    ui_color = "#dbeafe"
    sends_events = False

    def execute(self, context: Context) -> None:
        if not (extras := self.pull(context, self.spec.steps["run"], _UNSENT, assets.Extras)):
            raise AirflowSkipException("No model has new rows to tell of.")
        assets.emit(context, self.spec, extras)
