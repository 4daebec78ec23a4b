"""The first task: decides what each model owes, and skips those that owe nothing."""

from typing import TYPE_CHECKING

from airflow.sdk import Context
from msgspec import Struct

from airflow_provider_mesh.compat import SkipMixin
from airflow_provider_mesh.core.alerts.events import EventKind
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.hooks.file_guard import require_same_file
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators.base import MeshOperator

if TYPE_CHECKING:
    from airflow_provider_mesh.core.execution.session import Session
    from airflow_provider_mesh.core.planning.plan import Plan
    from airflow_provider_mesh.core.planning.request import Request

PLANNED = "planned"


class Planned(Struct, kw_only=True):
    changes: tuple[str, ...]
    files: str
    """The digest of the project's files when this ran."""
    has_targets: bool


class MeshPlanOperator(MeshOperator, SkipMixin):
    ui_color = "#dbeafe"

    def execute(self, context: Context) -> None:
        plan = self.make_plan(context)
        idle = [self.dag.get_task(task_id) for task_id in self._idle_tasks(plan)]
        self.skip(context["ti"], idle)

    def make_plan(self, context: Context) -> "Plan":
        from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project
        from airflow_provider_mesh.core.planning.plan import plan, start
        from airflow_provider_mesh.core.planning.summary import summary_lines
        from airflow_provider_mesh.core.reports.asset_updates import note_warnings
        from airflow_provider_mesh.dag.run_request import request_of

        spec, hook, reporter = self.spec, self.spec.hook(), reporter_for(self.spec, context)

        def announce(kind: EventKind, summary: str) -> None:
            self.events.append(reporter.migration(kind, summary))

        for complaint in sorted(spec.complaints):
            self.log.error("In the DAG's arguments: %s", complaint)
        with self.reporting_errors(context):
            request, has_targets = request_of(context, spec), not hook.config.alerts.is_empty
            if has_targets:
                from airflow_provider_mesh.notifications.settings import save_alert_settings

                save_alert_settings(spec)
            project = load_project(hook.config) if spec.auto_apply else None
            with hook.session(announce=announce) as session:
                self.log.info("Warehouse: %s", session.warehouse.address)
                require_same_file(session, spec.name, context)
                if not project:
                    self._log_drift(session, request)
                made = plan(session, request, project)
                self.log.info("%s", "\n".join(line for _, line in summary_lines(made)))
                start(session, made)
                changes = tuple(change.model for change in made.changes)
                note_warnings(session.state, made.run, changes, made.warnings)
        self.push(context, PLANNED, Planned(changes=changes, files=spec.manifest.content, has_targets=has_targets))
        self.events.append(reporter.event("run_start"))
        if changes:
            self.events.append(reporter.event("apply_start", f"{len(changes)} model(s) changed"))
        return made

    def _log_drift(self, session: "Session", request: "Request") -> None:
        from airflow_provider_mesh.core.loaders.sqlmesh.project import load_project
        from airflow_provider_mesh.core.planning.plan import plan

        try:
            project = load_project(session.config)
            drift = [f"{change.model} ({change.how})" for change in plan(session, request, project).changes]
            drift += [str(problem) for problem in project.problems.values()]
        except MeshError as error:
            drift = [str(error)]
        session.state.forget()
        if drift:
            self.log.warning(
                "Drift: the files differ from %s, until `mesh plan` applies them: %s",
                request.environment,
                ", ".join(drift),
            )

    def _idle_tasks(self, plan: "Plan") -> list[str]:
        from airflow_provider_mesh.sensors.audit import MeshAuditSensor

        tasks = {task_id: self.dag.get_task(task_id) for task_id in self.spec.models}
        forecast = plan.forecast
        busy = [
            task_id
            for task_id, name in self.spec.models.items()
            if name in forecast.may_build
            or (
                name in forecast.audits
                if isinstance(tasks[task_id], MeshAuditSensor)
                else name in forecast.builds or name in plan.run.refused
            )
        ]
        # A skipped task between two busy ones would cut their order, and the blocking on failure.
        upstream = {task_id: task.upstream_task_ids for task_id, task in tasks.items()}
        between = reach(upstream, busy) & reach(reverse(upstream), busy)
        return sorted(tasks.keys() - between)
