"""The sensor that follows a model's task and stands for its audits."""

from typing import Any

from airflow.sdk import BaseSensorOperator, Context
from msgspec.structs import replace

from airflow_provider_mesh.compat import AirflowException, AirflowFailException
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.notifications.callbacks import reporter_for, send_events
from airflow_provider_mesh.operators import xcoms
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.run_end import ending_run_if_last


class MeshAuditSensor(MeshOperator, BaseSensorOperator):
    """Succeeds when no batch of the model is held and no blocking audit fails.

    With a `timeout` it waits for late data, and builds the held batch again at each poke. `audits` says for each
    audit's label whether it blocks.
    """

    ui_color = "#fef9c3"

    def __init__(
        self,
        *,
        audits: dict[str, bool],
        model_task_id: str | None,
        timeout: Any = 0,
        mode: str = "reschedule",
        **kwargs: Any,
    ) -> None:
        super().__init__(timeout=timeout, mode=mode if timeout else "poke", **kwargs)
        self.audits, self.model_task_id = audits, model_task_id

    def do_work(self, context: Context) -> None:
        with ending_run_if_last(self, context):
            try:
                BaseSensorOperator.execute(self, context)
            finally:
                self.stops.reset()

    def poke(self, context: Context) -> bool:
        self.stops.reset()
        built = xcoms.pull(context, self.model_task_id, xcoms.OUTCOME, Outcome) if self.model_task_id else None
        if built and not (built.awaits_audit or built.failures):
            self.log_outcome(
                replace(built, accepted=tuple(each for each in built.accepted if each.audit in self.audits))
            )
            passed = ", ".join(label for label in built.passed_audits if label in self.audits)
            self.log.info("%s.", f"Passed before the rows were committed: {passed}" if passed else "No batch is held")
            return True
        outcome = self._audit(context)
        xcoms.push(context, xcoms.OUTCOME, outcome)
        reporter = reporter_for(self.spec, context)
        self.events[:] = reporter.audits(outcome.with_log_url(reporter.log_url(self.task_id)))
        self.log_outcome(outcome)
        if not outcome.failed:
            passed = ", ".join(outcome.passed_audits)
            self.log.info("%s.", f"Passed: {passed}" if passed else "No batch is held")
            return True
        cause = "; ".join(failure.cause for failure in outcome.failures if failure.blocking)
        if not any(failure.audit for failure in outcome.failures):
            raise AirflowException(cause)
        if not self.timeout:
            raise AirflowFailException(cause)
        # Airflow calls no callback for a sensor that goes on waiting.
        send_events(context)
        # The outcome is saved, so a stop need not wait for the next poke.
        self.stops.allow()
        return False

    def _audit(self, context: Context) -> Outcome:
        from airflow_provider_mesh.core import api

        self.skip_if_host_skipped_plan(context)
        with self.reporting_errors(context), self.spec.hook().session() as session:
            run = api.RunContext.open(session, self.spec.run_key(context["run_id"]))
            outcome = api.audit(run, self.subject, self.audits)
            self.collect_lineage(run, [outcome])
        return outcome
