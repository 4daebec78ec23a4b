"""The base class of the tasks that a `MeshDag` makes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from airflow.sdk import BaseOperator, Context

from airflow_provider_mesh.compat import AirflowException, AirflowSkipException, has_lineage_listener
from airflow_provider_mesh.core.alerts.events import Event, Failure
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.notifications.callbacks import send_events

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

T = TypeVar("T")

OUTCOME = "outcome"


class Terminated(BaseException):
    """The task got SIGTERM. That is no model's failure. Unlike Airflow's own exception, it leaves the retries."""


class MeshOperator(BaseOperator):
    """A task that leaves its outcome in an XCom, and its alerts in `events` for a callback to send.

    `subject` is the name of its model, or of its step, such as `plan`.
    """

    sends_events = True

    def __init__(self, *, spec: ProjectSpec, subject: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec, self.subject = spec, subject
        self.events: list[Event] = []
        self._lineage: list[api.ColumnLineage] = []
        self._is_working = False
        if self.sends_events:
            self.on_success_callback = [send_events, *self.on_success_callback]
            self.on_failure_callback = [send_events, *self.on_failure_callback]

    def push(self, context: Context, key: str, value: object) -> None:
        """Stores a value in an XCom, as JSON."""
        context["ti"].xcom_push(key, msgspec.json.decode(msgspec.json.encode(value)))

    def pull(self, context: Context, task_id: str, key: str, kind: type[T]) -> T | None:
        """Returns a task's XCom as the given type, or None if it left none."""
        value = context["ti"].xcom_pull(task_ids=task_id, key=key)
        return None if value is None else msgspec.convert(value, kind)

    def states(self, context: Context, *task_ids: str) -> dict[str, str | None]:
        """Returns the states of these tasks in this DAG run, or of all its tasks if none is named."""
        run_id = context["run_id"]
        found = context["ti"].get_task_states(self.dag_id, task_ids=list(task_ids) or None, run_ids=[run_id])
        return dict(found.get(run_id, {}))

    def skip_if_host_skipped_plan(self, context: Context) -> None:
        """Skips this task if the DAG around its task group has skipped `plan`, as a branch may."""
        plan = self.spec.steps["plan"]
        if self.spec.group_id and self.states(context, plan).get(plan) == "skipped":
            raise AirflowSkipException("The plan was skipped.")

    @contextmanager
    def reporting_errors(self, context: Context) -> Iterator[None]:
        """Turns an error into a failed outcome in an XCom, as `report` cannot read this task's log, and fails."""
        self._is_working = True
        try:
            yield
        except BaseException as error:
            self._is_working = False
            failure = failure_of(self.subject, error)
            self.push(context, OUTCOME, Outcome(model=self.subject, failures=(failure,)))
            if not isinstance(error, Exception):
                raise
            if not isinstance(error, MeshError):
                self.log.error("%s", failure.traceback)
            raise AirflowException(failure.cause) from None
        finally:
            self._is_working = False

    def on_kill(self) -> None:
        """Ends the work as Ctrl-C would, which cancels its queries. Airflow calls this from its SIGTERM handler."""
        if self._is_working:
            raise Terminated("the task was told to stop")

    def collect_lineage(self, run: "api.RunContext", outcomes: Iterable[Outcome]) -> None:
        """Gathers lineage while the warehouse is open, if anyone listens. It never fails the task."""
        if not has_lineage_listener():
            return
        from airflow_provider_mesh.core import api

        for outcome in outcomes:
            try:
                if outcome.model in run.graph.snapshots:
                    self._lineage.append(api.column_lineage(run, outcome))
            except Exception as error:
                self.log.warning("No lineage for %s: %s", outcome.model, failure_of(outcome.model, error).cause)

    def get_openlineage_facets_on_complete(self, _task_instance: object) -> Any:
        """Returns the collected lineage. OpenLineage's listener calls this."""
        from airflow_provider_mesh.dag.openlineage import operator_lineage

        return operator_lineage(self._lineage)

    def log_failure(self, failure: Failure) -> None:
        """Logs a failure with its interval, SQL and next step: as an error if it blocks, otherwise as a warning."""
        details = [failure.cause, failure.interval and f"Interval: {failure.interval}", failure.sql, failure.next_step]
        (self.log.error if failure.blocking else self.log.warning)("%s", "\n".join(filter(None, details)))
