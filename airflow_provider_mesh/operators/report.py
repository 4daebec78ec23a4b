"""The last task of a run."""

from collections.abc import Mapping

from airflow.sdk import Context
from msgspec.structs import replace

from airflow_provider_mesh.compat import AirflowSkipException
from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators.base import OUTCOME, MeshOperator
from airflow_provider_mesh.operators.plan import PLANNED, Planned
from airflow_provider_mesh.operators.run_end import PROMOTED, Promoted, report_run
from airflow_provider_mesh.sensors.audit import MeshAuditSensor

_NO_OUTCOME = "The task ended without a word: it was killed, ran out of memory, or was marked as failed."


class MeshReportOperator(MeshOperator):
    """Gathers the other tasks' outcomes into one alert. As the only leaf, it decides the DAG run's state."""

    ui_color = "#dbeafe"

    def execute(self, context: Context) -> None:
        steps, states = self.spec.steps, self.states(context)
        if states.get(steps["plan"]) == "skipped":
            raise AirflowSkipException("The plan was skipped.")
        planned = self.pull(context, steps["plan"], PLANNED, Planned)
        promoted = self.pull(context, steps["promote"], PROMOTED, Promoted)
        subjects = self.spec.models | {steps[step]: step for step in ("plan", "promote")}
        outcomes = [
            self._outcome(context, task_id, subject, states)
            for task_id, subject in subjects.items()
            if states.get(task_id) in ("success", "failed") or task_id == steps["plan"]
        ]
        report_run(self, context, [*outcomes, *self._blocked(states)], planned, promoted)

    def _outcome(self, context: Context, task_id: str, subject: str, states: Mapping[str, str | None]) -> Outcome:
        """Returns how a task ended, from its state and its XCom."""
        task = self.dag.get_task(task_id)
        audits = task.audits if isinstance(task, MeshAuditSensor) else {}
        if states.get(task_id) == "success":
            pushed = None if all(audits.values()) else self.pull(context, task_id, OUTCOME, Outcome)
            return pushed or Outcome(model=subject, passed_audits=tuple(label for label in audits if audits[label]))
        outcome = self.pull(context, task_id, OUTCOME, Outcome)
        if not outcome or not outcome.failed:
            if states.get(task_id) != "failed":
                return self._never_ran(context, subject, states)
            outcome = Outcome(model=subject, failures=(Failure(subject=subject, cause=_NO_OUTCOME),))
        if node := next((node for node in self.spec.manifest.nodes if node.name == subject), None):
            owned = [
                replace(failure, owner=failure.owner or node.owner or None, tags=node.tags)
                for failure in outcome.failures
            ]
            outcome = replace(outcome, failures=tuple(owned))
        return outcome.with_log_url(f"{reporter_for(self.spec, context).url}/tasks/{task_id}")

    def _never_ran(self, context: Context, subject: str, states: Mapping[str, str | None]) -> Outcome:
        """Returns the outcome of a task that did not run, because the DAG around its task group failed first."""
        failed = sorted(task_id for task_id, state in states.items() if state == "failed")
        url = reporter_for(self.spec, context).url
        failure = Failure(
            subject=subject,
            cause=f"It did not run, as {', '.join(failed) or 'a task before it'} failed.",
            next_step="Fix that task and clear it, with what is downstream.",
            log_url=f"{url}/tasks/{failed[0]}" if failed else url,
        )
        return Outcome(model=subject, failures=(failure,))

    def _blocked(self, states: Mapping[str, str | None]) -> list[Outcome]:
        """Returns an outcome for each model that a failed task kept from running."""
        subjects = self.spec.models | {self.spec.steps["plan"]: "plan"}
        downstream = {task_id: self.dag.get_task(task_id).downstream_task_ids for task_id in subjects}
        return [
            Outcome(model=subjects[task_id], blocked_by=(subject,))
            for failed, subject in subjects.items()
            if states.get(failed) == "failed"
            for task_id in sorted(reach(downstream, [failed]) & subjects.keys())
            if states.get(task_id) == "upstream_failed" and subjects[task_id] != subject
        ]
