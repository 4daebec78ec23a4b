"""The only leaf: tells how the run went, once, and so decides its state."""

from collections.abc import Mapping

from airflow.sdk import Context
from msgspec.structs import replace

from airflow_provider_mesh.compat import AirflowFailException, AirflowSkipException
from airflow_provider_mesh.core.alerts.events import Failure, OpenFailures
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.execution.report import failures_of, run_endings
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators.base import OUTCOME, MeshOperator
from airflow_provider_mesh.operators.plan import PLANNED, Planned
from airflow_provider_mesh.operators.promote import PROMOTED, Promoted
from airflow_provider_mesh.plugin import store
from airflow_provider_mesh.sensors.audit import MeshAuditSensor

_SILENT = "The task ended without a word: it was killed, ran out of memory, or was marked as failed."


class MeshReportOperator(MeshOperator):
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
        conclude(self, context, [*outcomes, *self._blocked(states)], planned, promoted)

    def _outcome(self, context: Context, task_id: str, subject: str, states: Mapping[str, str | None]) -> Outcome:
        task = self.dag.get_task(task_id)
        audits = task.audits if isinstance(task, MeshAuditSensor) else {}
        if states.get(task_id) == "success":
            left = None if all(audits.values()) else self.pull(context, task_id, OUTCOME, Outcome)
            return left or Outcome(model=subject, passed_audits=tuple(label for label in audits if audits[label]))
        outcome = self.pull(context, task_id, OUTCOME, Outcome)
        if not outcome or not outcome.failed:
            if states.get(task_id) != "failed":
                return self._never_ran(context, subject, states)
            outcome = Outcome(model=subject, failures=(Failure(subject=subject, cause=_SILENT),))
        if node := next((node for node in self.spec.manifest.nodes if node.name == subject), None):
            owned = [replace(one, owner=one.owner or node.owner or None, tags=node.tags) for one in outcome.failures]
            outcome = replace(outcome, failures=tuple(owned))
        return outcome.with_log_url(f"{reporter_for(self.spec, context).url}/tasks/{task_id}")

    def _never_ran(self, context: Context, subject: str, states: Mapping[str, str | None]) -> Outcome:
        """The host DAG failed before the project's turn came."""
        failed, url = (
            sorted(one for one in states if states[one] == "failed"),
            reporter_for(self.spec, context).url,
        )
        failure = Failure(
            subject=subject,
            cause=f"It did not run, as {', '.join(failed) or 'a task before it'} failed.",
            next_step="Fix that task and clear it, with what is downstream.",
            log_url=f"{url}/tasks/{failed[0]}" if failed else url,
        )
        return Outcome(model=subject, failures=(failure,))

    def _blocked(self, states: Mapping[str, str | None]) -> list[Outcome]:
        subjects = self.spec.models | {self.spec.steps["plan"]: "plan"}
        downstream = {task_id: self.dag.get_task(task_id).downstream_task_ids for task_id in subjects}
        return [
            Outcome(model=subjects[task_id], blocked_by=(subject,))
            for failed, subject in subjects.items()
            if states.get(failed) == "failed"
            for task_id in sorted(reach(downstream, [failed]) & subjects.keys())
            if states.get(task_id) == "upstream_failed" and subjects[task_id] != subject
        ]


def conclude(
    task: MeshOperator, context: Context, outcomes: list[Outcome], planned: Planned | None, promoted: Promoted | None
) -> None:
    """Leaves the events that end the run, and fails the task if anything failed."""

    outcomes = [*outcomes, *(promoted.outcomes if promoted else ())]
    reporter, failures = reporter_for(task.spec, context), failures_of(outcomes)
    failed = list(dict.fromkeys(failure.subject for failure in failures))
    summary = f"{len(promoted.built) if promoted else 0} built" + (f", {len(failed)} failed" if failed else "")
    still_open = promoted.open if promoted else OpenFailures()
    if not planned or planned.has_targets:
        withheld = bool(planned and planned.changes and (not promoted or promoted.withheld))
        published = len(promoted.published) if promoted else 0
        task.events += run_endings(reporter, outcomes, summary, still_open, published=published, withheld=withheld)
    store.post_failures(task.spec, failures, tried_models=planned is not None)
    task.log.info("%s.", summary)
    for failure in failures:
        blocked = f"\nIt blocked {', '.join(failure.blocked)}." if failure.blocked else ""
        task.log.error("%s: %s%s", failure.subject, failure.cause, blocked)
    if failed:
        raise AirflowFailException(f"Failed: {', '.join(failed)}")
