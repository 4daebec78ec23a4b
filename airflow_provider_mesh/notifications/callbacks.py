"""The callbacks through which tasks and DAGs hand their events to the router."""

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowRuntimeError

from airflow_provider_mesh.compat import IS_AIRFLOW_3_1, conf
from airflow_provider_mesh.core.alerts.events import Event, Failure
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.execution.report import Reporter
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.hooks.connections import find_connection
from airflow_provider_mesh.notifications.settings import alert_settings
from airflow_provider_mesh.notifications.store import VariableStore
from airflow_provider_mesh.notifications.time_limit import sending_time
from airflow_provider_mesh.variables import Variables

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

_PASSED, _PASSED_KEPT = "passed", 20


def reporter_for(spec: ProjectSpec, context: Context) -> Reporter:
    """Returns the builder of this DAG run's events, which links them to the run's page."""
    base = conf.get("api", "base_url", fallback=None) or "http://localhost:8080"
    url = f"{base.rstrip('/')}/dags/{context['dag'].dag_id}/runs/{quote(context['run_id'])}"
    return Reporter(spec.manifest.project, spec.environment, context["run_id"], url)


def send(spec: ProjectSpec, *events: Event) -> None:
    """Sends the events to the project's notification targets, if it has any."""
    if events and (router := _router(spec)):
        router.send(*events)


def send_events(context: Context) -> None:
    """Sends the events that a task has left in its `events` list. This is the tasks' callback."""
    task: Any = context["task"]
    # In place: on Airflow 3.1 this task is not the copy that ran, though they share the list.
    events, task.events[:] = list(task.events), []
    send(task.spec, *events)
    task.spec.reported.update(event.run_id for event in events if event.kind == "run_failure")


def note_group_passed(spec: ProjectSpec, context: Context) -> None:
    """Notes that a task group has passed, where the DAG's callback may be unable to ask Airflow for that."""
    if spec.group_id and IS_AIRFLOW_3_1:
        variables = Variables(spec.dag_id, spec.name)
        runs = [*(variables.get(_PASSED) or "").splitlines()[-_PASSED_KEPT:], context["run_id"]]
        variables.set(_PASSED, "\n".join(runs), "The latest runs in which this task group has passed.")


class RunFailed:
    """The DAG's failure callback. It sends an alert only if the `report` task could not."""

    def __init__(self, spec: ProjectSpec) -> None:
        self.spec = spec

    def __call__(self, context: Context) -> None:
        spec = self.spec
        if context["run_id"] in spec.reported:
            return
        if not (router := _router(spec)) or (spec.group_id and self._report_passed(context)):
            return
        unfinished = "its last task did not finish. It was killed, or stopped by hand"
        why = "it passed its dagrun_timeout" if context.get("reason") == "timed_out" else unfinished
        reporter = reporter_for(spec, context)
        failure = Failure(
            subject="run",
            cause=f"The run failed: {why}.",
            log_url=reporter.url,
            next_step="Open the run and look for red tasks.",
        )
        router.send_unless_reported(reporter.event("run_failure", failures=(failure,)))

    def _report_passed(self, context: Context) -> bool:
        """Tells whether the task group's `report` passed, as the DAG around it may fail for reasons of its own."""
        if "ti" not in context or context.get("reason") == "timed_out":
            return False
        report, run_id = self.spec.steps["report"], context["run_id"]
        try:
            states = context["ti"].get_task_states(context["dag"].dag_id, task_ids=[report], run_ids=[run_id])
        except AirflowRuntimeError:
            # The DAG processor of Airflow 3.1.0 does not take that request.
            return run_id in (Variables(self.spec.dag_id, self.spec.name).get(_PASSED) or "").splitlines()
        return states.get(run_id, {}).get(report) in ("success", "skipped")


def _router(spec: ProjectSpec) -> "api.Router | None":
    from airflow_provider_mesh.core import api

    try:
        settings = alert_settings(spec)
    except Exception as error:
        log.error("No alert can be sent, as the notification targets cannot be read: %s", error)
        return None
    if settings.is_empty:
        return None
    store = VariableStore(spec.dag_id, spec.name)
    return api.Router(settings, store, connections=find_connection, time_limit=sending_time())
