"""The base class of the tasks that a `MeshDag` makes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from airflow.sdk import BaseOperator, Context

from airflow_provider_mesh.compat import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    AirflowTaskTimeout,
    has_lineage_listener,
)
from airflow_provider_mesh.core.alerts.events import Event, Failure
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.planning.request import RequestError
from airflow_provider_mesh.dag.assets import Extras
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.notifications.callbacks import send_events
from airflow_provider_mesh.operators import xcoms
from airflow_provider_mesh.operators.run_tasks import own_state, task_states
from airflow_provider_mesh.operators.stops import Stops, Terminated
from airflow_provider_mesh.operators.task_failures import STOPPED_BY_HAND, stopped

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

_TOLD_TO_STOP = "The task was told to stop, as when its worker shuts down."


class MeshOperator(BaseOperator):
    """A task that leaves its outcome in an XCom, and its alerts in `events` for a callback to send.

    `subject` is the name of its model, or of its step, such as `plan`.
    """

    sends_events = True

    def __init__(self, *, spec: ProjectSpec, subject: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec, self.subject = spec, subject
        self.events: list[Event] = []
        self.taken_assets: Extras | None = None
        """The asset events that the state has handed to this task, and will hand to no other."""
        self._lineage: list[api.ColumnLineage] = []
        self.stops = Stops()
        if self.sends_events:
            self.on_success_callback = [send_events, *self.on_success_callback]
            self.on_failure_callback = [send_events, *self.on_failure_callback]

    def execute(self, context: Context) -> None:
        with self.stops.taking_timeout(self.execution_timeout):
            self.do_work(context)

    def prepare_for_execution(self) -> Self:
        """Returns the copy on which one try runs, which must not inherit the stop of the try before it."""
        task = super().prepare_for_execution()
        task.stops = Stops()
        return task

    def do_work(self, context: Context) -> None:
        """Does the task's job. A timeout or a SIGTERM ends it only where `stops` allows that."""
        raise NotImplementedError

    def skip_if_host_skipped_plan(self, context: Context) -> None:
        """Skips this task if the DAG around its task group has skipped `plan`, as a branch may."""
        plan = self.spec.steps["plan"]
        if self.spec.group_id and task_states(context, plan).get(plan) == "skipped":
            raise AirflowSkipException("The plan was skipped.")

    @contextmanager
    def reporting_errors(self, context: Context) -> Iterator[None]:
        """Turns an error into a failed outcome in an XCom, as `report` cannot read this task's log, and fails."""
        try:
            with self.stops.allowed():
                yield
        except (Terminated, AirflowTaskTimeout) as stop:
            cause = " ".join([_cause_of_stop(stop, context), *getattr(stop, "__notes__", ())])
            self.log.error("%s The batch that was under way is rolled back.", cause)
            xcoms.push(context, xcoms.OUTCOME, stopped(self.subject, cause))
            raise
        except RequestError as error:
            # Nobody is watching a run that another DAG or an asset has started.
            is_watched = context["dag_run"].run_type in ("manual", "backfill")
            again = "Correct it, and trigger a new run."
            failure = Failure(subject=self.subject, cause=str(error), next_step=again, is_mistake=is_watched)
            xcoms.push(context, xcoms.OUTCOME, Outcome(model=self.subject, failures=(failure,)))
            raise AirflowFailException(failure.cause) from None
        except BaseException as error:
            failure = failure_of(self.subject, error)
            outcome = Outcome(model=self.subject, failures=(failure,), was_stopped=not isinstance(error, Exception))
            xcoms.push(context, xcoms.OUTCOME, outcome)
            if outcome.was_stopped:
                raise
            if not isinstance(error, MeshError):
                self.log.error("%s", failure.traceback)
            raise AirflowException(failure.cause) from None

    def on_kill(self) -> None:
        """Ends the work as Ctrl-C would, which cancels its queries. Airflow calls this from its SIGTERM handler."""
        self.stops.ask(Terminated("the task was told to stop"))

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

    def log_outcome(self, outcome: Outcome) -> None:
        """Logs what was accepted, and each failure with its interval, SQL and next step."""
        for accepted in outcome.accepted:
            self.log.warning("The audit %s of %s has failed. %s.", accepted.audit, accepted.model, accepted)
        for failure in outcome.failures:
            details = [
                failure.cause,
                failure.interval and f"Interval: {failure.interval}",
                failure.sql,
                failure.next_step,
            ]
            (self.log.error if failure.blocking else self.log.warning)("%s", "\n".join(filter(None, details)))


def _cause_of_stop(stop: BaseException, context: Context) -> str:
    if isinstance(stop, AirflowTaskTimeout):
        return f"{type(stop).__name__}: {stop}"
    return _TOLD_TO_STOP if own_state(context) == "running" else STOPPED_BY_HAND
