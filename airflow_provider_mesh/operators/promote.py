"""The task that follows all the models' tasks."""

from airflow.sdk import Context

from airflow_provider_mesh.compat import AirflowSkipException
from airflow_provider_mesh.operators import xcoms
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.promotion import promote_run
from airflow_provider_mesh.operators.run_end import ending_run_if_last
from airflow_provider_mesh.operators.run_tasks import RunTasks


class MeshPromoteOperator(MeshOperator):
    """Publishes the models that passed, whatever else failed, and emits their assets."""

    ui_color = "#dbeafe"

    def do_work(self, context: Context) -> None:
        tasks = RunTasks(self.spec, context)
        if not tasks.has_plan:
            raise AirflowSkipException("There is no plan to promote.")
        with ending_run_if_last(self, context):
            with self.reporting_errors(context):
                promoted = promote_run(self, context, tasks, "always")
            # `report` takes this as proof that the asset events went out, so no stop may follow it.
            xcoms.push(context, xcoms.PROMOTED, promoted)
