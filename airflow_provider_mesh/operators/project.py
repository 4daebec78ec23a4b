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
from airflow_provider_mesh.operators.promote import announce, wrap_up
from airflow_provider_mesh.operators.report import conclude

_UNSENT = "assets"


class MeshProjectOperator(MeshPlanOperator):
    def execute(self, context: Context) -> None:
        from airflow_provider_mesh.core import api

        extras: assets.Extras = {}
        try:
            plan = self.make_plan(context)
            with self.reporting_errors(context), self.spec.hook().session() as session:
                outcomes, promotion = api.run(session, plan.run.id, lambda _: None)
                promotion = replace(promotion, outcomes=tuple(outcomes))
                promoted = wrap_up(self, context, session, promotion)
                extras = announce(self, context, session, promotion)
        except (AirflowException, AirflowTaskTimeout):
            own, promoted = self.pull(context, self.task_id, OUTCOME, Outcome), None
            if not own:
                raise
        else:
            own = None
        outcomes = [own or Outcome(model=self.subject)]
        ti = context["ti"]
        if any(one.failed for one in (*outcomes, *(promoted.outcomes if promoted else ()))) and ti.try_number <= (
            ti.max_tries or 0
        ):
            raise AirflowException("Something failed. The next try resumes where this one stopped.")
        try:
            conclude(self, context, outcomes, self.pull(context, self.task_id, PLANNED, Planned), promoted)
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
