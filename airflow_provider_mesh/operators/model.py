"""The task of one model."""

from airflow.sdk import Context

from airflow_provider_mesh.compat import AirflowException, AirflowFailException, attempt_of, show_as_rendered
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.operators import xcoms
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.run_end import ending_run_if_last


class MeshModelOperator(MeshOperator):
    """Builds a model's missing intervals. A failed audit or a refused change is not retried."""

    ui_color = "#dcfce7"
    sends_events = False
    template_fields_renderers = {"sql": "sql"}  # noqa: RUF012
    overwrite_rtif_after_execution = True

    def do_work(self, context: Context) -> None:
        self.skip_if_host_skipped_plan(context)
        with ending_run_if_last(self, context):
            self._build(context)

    def _build(self, context: Context) -> None:
        from airflow_provider_mesh.core import api

        with self.reporting_errors(context), self.spec.hook().session() as session:
            run = api.RunContext.open(session, self.spec.run_key(context["run_id"]))
            outcome = api.build(
                run, self.subject, attempt=attempt_of(context), trust_sensors=context["ti"].try_number == 1
            )
            self.collect_lineage(run, [outcome])
        if run.statements:
            show_as_rendered(self, "sql", secrets.mask(";\n\n".join(run.statements)))
        xcoms.push(context, xcoms.OUTCOME, outcome)
        self.log_outcome(outcome)
        for failure in outcome.failures:
            is_final = self.subject in run.graph.refused or failure.audit
            raise (AirflowFailException if is_final else AirflowException)(failure.cause)
