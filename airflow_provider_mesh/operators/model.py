"""One model's task: builds the batches that it owes."""

from airflow.sdk import Context

from airflow_provider_mesh.compat import AirflowException, AirflowFailException
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.operators.base import OUTCOME, MeshOperator


class MeshModelOperator(MeshOperator):
    ui_color = "#dcfce7"
    sends_events = False
    template_fields_renderers = {"sql": "sql"}  # noqa: RUF012
    overwrite_rtif_after_execution = True

    def execute(self, context: Context) -> None:
        from airflow_provider_mesh.core.execution.build import build
        from airflow_provider_mesh.core.execution.context import RunContext
        from airflow_provider_mesh.dag.run_request import attempt_of

        self.skip_if_host_skipped_plan(context)
        with self.reporting_errors(context), self.spec.hook().session() as session:
            job = RunContext(session, self.spec.run_key(context["run_id"]))
            outcome = build(job, self.subject, attempt=attempt_of(context), trust_sensors=context["ti"].try_number == 1)
            self.trace(job, [outcome])
        self._show(job.statements)
        self.push(context, OUTCOME, outcome)
        for failure in outcome.failures:
            self.log_failure(failure)
            is_final = self.subject in job.refused or failure.audit
            raise (AirflowFailException if is_final else AirflowException)(failure.cause)

    def _show(self, statements: list[str]) -> None:
        """A field that is declared only now is never read as a template, and is sent once, when the task has ended."""
        if statements:
            self.sql, self.template_fields = secrets.mask(";\n\n".join(statements)), ("sql",)
