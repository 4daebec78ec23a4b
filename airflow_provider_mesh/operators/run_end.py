"""How a DAG run ends: its alerts and its result.

As a rule `promote` and `report` each do their part once. But Airflow lets a person run any task again without them, so
whichever task comes last does what they would have done. All of it follows from the state, and can be repeated.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from airflow.sdk import Context
from msgspec.structs import replace

from airflow_provider_mesh.compat import AirflowException, AirflowTaskTimeout, fails_for_good
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import EARLIEST, LATEST
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.report import failures_of, run_endings
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.planning.request import Restatement
from airflow_provider_mesh.dag.run_request import request_of
from airflow_provider_mesh.notifications.callbacks import note_group_passed, reporter_for, send_events
from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.promotion import Emits, give_back_assets, promote_run
from airflow_provider_mesh.operators.run_tasks import RunTasks, own_state, times_cleared
from airflow_provider_mesh.operators.stops import Terminated
from airflow_provider_mesh.operators.task_failures import failed_models, failed_step
from airflow_provider_mesh.operators.xcoms import PROMOTED, Planned, Promoted, pull
from airflow_provider_mesh.plugin import store


def end_run(task: MeshOperator, context: Context, tasks: RunTasks, emits: Emits) -> list[str]:
    """Reports how the run stands, after promoting it again if a task has changed since. Returns what has failed."""
    if not tasks.has_plan:
        return report_run(task, context, failed_step(tasks, "plan"), tasks.planned, None)
    promote = task.spec.steps["promote"]
    promoted = pull(context, promote, PROMOTED, Promoted)
    if tasks.state_of("promote") == "failed":
        return _end_unpromoted(task, context, tasks, failed_step(tasks, "promote"), None if promoted else promote)
    if not promoted or promoted.stamp != tasks.stamp:
        task.log.info("Tasks were cleared or marked, and `promote` has not run since. Doing its work here.")
        try:
            with task.stops.allowed():
                promoted = promote_run(task, context, tasks, emits)
        except (Exception, AirflowTaskTimeout, Terminated) as error:
            if isinstance(error, Terminated) and not _is_last_try(error, context):
                raise
            failure = failure_of("promote", error)
            failure = replace(failure, cause=f"{failure.cause}\nThe task {task.task_id} was doing its work.")
            failed = Outcome(model="promote", failures=(failure,)).with_log_url(tasks.log_url(task.task_id))
            return _end_unpromoted(task, context, tasks, [failed], task.task_id if task.taken_assets else None)
    return report_run(task, context, [Outcome(model="promote")], tasks.planned, promoted)


@contextmanager
def ending_run_if_last(task: MeshOperator, context: Context, skipping: Collection[str] = ()) -> Iterator[None]:
    """Ends the run after the block, if this task was run again and `report` was not. It is about to skip `skipping`."""
    try:
        yield
    except (AirflowException, AirflowTaskTimeout, Terminated) as error:
        if _may_come_last(task, context) and _is_last_try(error, context):
            _end_if_last(task, context, error, skipping)
        raise
    if _may_come_last(task, context):
        _end_if_last(task, context, None, skipping)


def report_run(
    task: MeshOperator,
    context: Context,
    outcomes: Sequence[Outcome],
    planned: Planned | None,
    promoted: Promoted | None,
) -> list[str]:
    """Queues the alerts that end the run, and saves its failures for the Models page. Returns what has failed."""
    built = [f"{len(promoted.built)} built"] if promoted else []
    if not planned and (backfill := _backfill_asked(task, context)):
        outcomes = [_with_lost_backfill(outcome, backfill) for outcome in outcomes]
    tried_models, promoted = planned is not None, promoted or Promoted(withheld=planned.changes if planned else ())
    outcomes = [*outcomes, *promoted.failed, *promoted.passed, *promoted.outcomes]
    reporter, failures = reporter_for(task.spec, context), failures_of(outcomes)
    failed = list(dict.fromkeys(failure.subject for failure in failures))
    summary = ", ".join([*built, *([f"{len(failed)} failed"] if failed else [])])
    if not planned or planned.has_targets:
        withheld = bool(planned and planned.changes and promoted.withheld)
        published = len(promoted.published)
        task.events += run_endings(reporter, outcomes, summary, promoted.open, published=published, withheld=withheld)
        if not failures:
            note_group_passed(task.spec, context)
    if not any(failure.is_mistake for failure in failures):
        store.save_failures(task.spec, failures, tried_models=tried_models)
    task.log.info("%s.", summary)
    for failure in failures:
        blocked = f"It blocked {', '.join(failure.blocked)}." if failure.blocked and not failure.is_mistake else ""
        lines = [f"{failure.subject}: {failure.cause}", failure.interval, blocked, failure.next_step]
        task.log.error("%s", "\n".join(filter(None, lines)))
    return failed


def _backfill_asked(task: MeshOperator, context: Context) -> Restatement | None:
    try:
        asked = request_of(context, task.spec).restatement
    except MeshError:
        return None
    return asked if isinstance(asked, Restatement) else None


def _with_lost_backfill(outcome: Outcome, asked: Restatement) -> Outcome:
    """Adds to the failure of a backfill that has made no plan that no later run will make up for it."""
    window = "" if EARLIEST in asked.span or LATEST in asked.span else f" of {asked.span}"
    words = f"This run's backfill{window} is not done, and no other run will do it: clear this one."
    failures = (
        failure if failure.is_mistake else replace(failure, cause=f"{failure.cause}\n{words}")
        for failure in outcome.failures
    )
    return replace(outcome, failures=tuple(failures))


def _end_unpromoted(
    task: MeshOperator, context: Context, tasks: RunTasks, steps: Sequence[Outcome], emitter: str | None
) -> list[str]:
    """Ends a run by what its tasks have left. `emitter` is a task that may have taken asset events before it failed."""
    failed = report_run(task, context, [*failed_models(tasks, None, {}), *steps], tasks.planned, None)
    if emitter:
        # What made the promotion fail may keep the warehouse busy for long, and no alert waits for that.
        _send(task, context, tasks)
        give_back_assets(task, context, emitter)
    return failed


def _may_come_last(task: MeshOperator, context: Context) -> bool:
    return bool(times_cleared(context)) or task.subject == "promote"


def _is_last_try(error: BaseException, context: Context) -> bool:
    """Tells whether the error ends the task's last try, in a run that nobody has ended by hand."""
    if not isinstance(error, Terminated) or (state := own_state(context)) == "running":
        return fails_for_good(error, context)
    run_state = context["ti"].get_dagrun_state(context["dag"].dag_id, context["run_id"])
    return state in ("failed", "success") and run_state != "failed"


def _end_if_last(task: MeshOperator, context: Context, error: BaseException | None, skipping: Collection[str]) -> None:
    tasks = RunTasks(task.spec, context)
    tasks.states[task.task_id] = "failed" if error else "success"
    if not tasks.comes_last(task.task_id, skipping):
        return
    task.log.info("`report` was not cleared with this task, so the run is ended here. Its colour stays as it was.")
    if isinstance(error, Terminated) and task.task_id in task.spec.models:
        # SIGKILL follows in seconds, which leaves no time to promote.
        _end_unpromoted(task, context, tasks, [], None)
    else:
        end_run(task, context, tasks, "never" if error else "always")
    _send(task, context, tasks)


def _send(task: MeshOperator, context: Context, tasks: RunTasks) -> None:
    task.events[:] = [replace(event, stays_red=tasks.state_of("report") == "failed") for event in task.events]
    send_events(context)
