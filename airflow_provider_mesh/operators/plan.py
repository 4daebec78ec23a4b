"""The first task of a run."""

from dataclasses import replace
from typing import TYPE_CHECKING

from airflow.sdk import Context

from airflow_provider_mesh.compat import SkipMixin
from airflow_provider_mesh.core.alerts.events import EventKind
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.planning.request import Deploy, Request
from airflow_provider_mesh.dag.run_request import request_of
from airflow_provider_mesh.hooks.file_guard import require_same_file
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.notifications.settings import save_alert_settings
from airflow_provider_mesh.operators import xcoms
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.run_end import ending_run_if_last

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api


class MeshPlanOperator(MeshOperator, SkipMixin):
    """Decides what each model has to build, and skips the tasks with nothing to do."""

    ui_color = "#dbeafe"

    def do_work(self, context: Context) -> None:
        idle: list[str] = []
        with ending_run_if_last(self, context, skipping=idle):
            idle += self._idle_tasks(self.make_plan(context))
        self.skip(context["ti"], [self.dag.get_task(task_id) for task_id in idle])

    def make_plan(self, context: Context) -> "api.Plan":
        """Plans the run and applies the plan."""
        from airflow_provider_mesh.core import api

        spec, hook, reporter = self.spec, self.spec.hook(), reporter_for(self.spec, context)

        def announce(kind: EventKind, summary: str) -> None:
            self.events.append(reporter.migration(kind, summary))

        with self.reporting_errors(context):
            if has_targets := not hook.config.alerts.is_empty:
                save_alert_settings(spec)
            request = request_of(context, spec)
            project = api.load_project(hook.config) if spec.auto_apply else None
            spec.check_selectors()
            with hook.session(announce=announce) as session:
                self.log.info("Warehouse: %s", session.warehouse.address)
                require_same_file(session, spec.name, context)
                if not project:
                    self._log_drift(session, request)
                checked = api.plan(session, request, project)
                self.log.info("%s", "\n".join(line for _, line in api.summary_lines(checked.plan)))
                plan = api.apply(session, checked)
        changes = tuple(change.model for change in plan.model_changes)
        planned = xcoms.Planned(changes=changes, files=spec.manifest.content, has_targets=has_targets)
        xcoms.push(context, xcoms.PLANNED, planned)
        self.events.append(reporter.event("run_start", passed=("plan",)))
        if changes:
            self.events.append(reporter.event("apply_start", f"{len(changes)} model(s) changed"))
        return plan

    def _log_drift(self, session: "api.Session", request: Request) -> None:
        """Warns of the files that differ from the environment, in a DAG that does not apply them itself."""
        from airflow_provider_mesh.core import api

        try:
            project = api.load_project(session.config)
            plan = api.plan(session, replace(request, change=Deploy()), project).plan
            drift = [f"{change.model} ({change.how})" for change in plan.model_changes]
            drift += [str(problem) for problem in project.problems.values()]
        except MeshError as error:
            drift = [str(error)]
        if drift:
            self.log.warning(
                "Drift: the files differ from %s, until `mesh plan` applies them: %s",
                request.environment,
                ", ".join(drift),
            )

    def _idle_tasks(self, plan: "api.Plan") -> list[str]:
        """Returns the ids of the models' tasks and sensors that can be skipped."""

        tasks = {task_id: self.dag.get_task(task_id) for task_id in self.spec.models}
        forecast = plan.forecast
        busy = [
            task_id
            for task_id, name in self.spec.models.items()
            if name in forecast.may_build
            or (
                name in forecast.audits
                if self.spec.is_sensor(task_id)
                else name in forecast.builds or name in plan.run.refused
            )
        ]
        # A skipped task between two busy ones would cut their order, and the blocking on failure.
        upstream = {task_id: task.upstream_task_ids for task_id, task in tasks.items()}
        between = reach(upstream, busy) & reach(reverse(upstream), busy)
        return sorted(tasks.keys() - between)
