"""The last task of a run."""

from airflow.sdk import Context

from airflow_provider_mesh.compat import AirflowFailException, AirflowSkipException
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.run_end import end_run
from airflow_provider_mesh.operators.run_tasks import RunTasks


class MeshReportOperator(MeshOperator):
    """Sends one alert for the run, by what the state shows. As the only leaf, it decides the DAG run's colour."""

    ui_color = "#dbeafe"

    def do_work(self, context: Context) -> None:
        tasks = RunTasks(self.spec, context)
        if tasks.state_of("plan") == "skipped":
            raise AirflowSkipException("The plan was skipped.")
        if failed := end_run(self, context, tasks, "if all passed"):
            raise AirflowFailException(f"Failed: {', '.join(failed)}")
