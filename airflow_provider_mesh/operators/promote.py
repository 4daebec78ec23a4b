"""The task that follows all the models' tasks."""

from airflow.sdk import Context

from airflow_provider_mesh.compat import AirflowSkipException
from airflow_provider_mesh.dag import assets
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.plan import PLANNED, Planned
from airflow_provider_mesh.operators.run_end import PROMOTED, record_builds, report_promotion


class MeshPromoteOperator(MeshOperator):
    """Publishes the models that passed, whatever else failed, and emits their assets."""

    ui_color = "#dbeafe"

    def execute(self, context: Context) -> None:
        from airflow_provider_mesh.core import api

        spec, states = self.spec, self.states(context)
        if states.get(spec.steps["plan"]) != "success":
            raise AirflowSkipException("There is no plan to promote.")
        failed = {name for task_id, name in spec.models.items() if states.get(task_id) == "failed"}
        with_task = {name for task_id, name in spec.models.items() if task_id in states}
        with self.reporting_errors(context), spec.hook().session() as session:
            run_key = spec.run_key(context["run_id"])
            graph = api.RunContext.open(session, run_key).graph
            # A model that was just added has no task yet, and one whose file was deleted has none any more.
            untasked = [
                name
                for name in graph.snapshots.keys() - with_task
                if graph.includes(name) and graph.model(name).kind.has_relation
            ]
            promotion = api.promote(
                session, run_key, failed=failed, untasked=untasked, files_are_old=self._files_are_old(context)
            )
            promoted = report_promotion(self, context, session, promotion)
            extras = record_builds(self, context, session, promotion)
        self.push(context, PROMOTED, promoted)
        assets.emit(context, spec, extras)

    def _files_are_old(self, context: Context) -> bool:
        """Tells whether this run was cleared, and the project's files have changed since its plan."""
        if not getattr(context["dag_run"], "clear_number", 1):
            return False
        planned = self.pull(context, self.spec.steps["plan"], PLANNED, Planned)
        return not planned or planned.files != self.spec.manifest.content
