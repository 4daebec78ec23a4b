"""Tells which of a run's tasks count as failed.

Anyone can clear or mark a task, so its colour proves nothing about the rows. It says only what not to try again, and
its XCom says why. What is left to do is asked of the state.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.common.time.spans import hull
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.operators.run_tasks import RunTasks

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

STOPPED_BY_HAND = "Stopped by hand."
_SILENT = "The task ended without a word: it was killed, ran out of memory, or was marked by hand before it began."


def stopped(subject: str, cause: str) -> Outcome:
    """Returns the outcome of a task that did not get to the end of its work."""
    next_step = "Clear that task, with what is downstream. The next run also loads what is missing."
    return Outcome(
        model=subject, failures=(Failure(subject=subject, cause=cause, next_step=next_step),), was_stopped=True
    )


def marked_as_success(tasks: RunTasks, graph: "api.StartedRun") -> dict[str, Outcome]:
    """Returns the failures of the tasks that a person has made green and whose models are unfinished, by task id."""
    marked = {}
    for task_id, name in tasks.spec.models.items():
        if tasks.states.get(task_id) == "success" and graph.why_unfinished(name):
            # A sensor that passes may leave no outcome.
            is_sensor = tasks.spec.is_sensor(task_id)
            outcome = tasks.outcome(task_id, wait=not is_sensor) or (None if is_sensor else stopped(name, ""))
            if outcome and outcome.failed:
                marked[task_id] = outcome
    return marked


def failed_models(tasks: RunTasks, graph: "api.StartedRun | None", marked: Mapping[str, Outcome]) -> list[Outcome]:
    """Returns the outcomes of the models that are not to be tried again, and of those that they block.

    Those are the models of the red tasks, unless a later run has done their work, and of the `marked` tasks that were
    stopped. With no graph, as when the state is out of reach, every red task counts.
    """
    red = {
        task_id: _of_red_task(tasks, task_id, name)
        for task_id, name in tasks.spec.models.items()
        if tasks.states.get(task_id) == "failed" and not (graph and _is_done_since(graph, name))
    }
    if graph:
        for task_id, outcome in marked.items():
            if outcome.was_stopped and outcome.model not in graph.held_up_by(other.model for other in red.values()):
                red[task_id] = despite_mark(graph, outcome)
    outcomes = [_described(tasks, task_id, outcome, graph) for task_id, outcome in red.items()]
    return outcomes + _blocked(tasks, {outcome.model for outcome in outcomes}, graph)


def despite_mark(graph: "api.StartedRun", outcome: Outcome) -> Outcome:
    """Returns a model's outcome with the word that marking its task has not helped."""
    words = f"Its task was marked as success, but {graph.why_unfinished(outcome.model) or 'it still fails'}"
    failures = (
        replace(failure, cause=f"{words}: {failure.cause}" if failure.cause else f"{words}.")
        if failure.blocking
        else failure
        for failure in outcome.failures
    )
    return replace(outcome, failures=tuple(failures))


def failed_step(tasks: RunTasks, step: str) -> list[Outcome]:
    """Returns the outcome of `plan` or `promote`, which has not done its work, and of the models that it blocks."""
    task_id = tasks.spec.steps[step]
    if tasks.state_of(step) == "failed":
        outcome = _of_red_task(tasks, task_id, step)
    elif tasks.state_of(step) == "success":
        outcome = stopped(step, "Its task was marked as success, but there is no plan.")
    else:
        red = sorted(other for other, state in tasks.states.items() if state == "failed")
        cause = f"It did not run, as {', '.join(red) or 'a task before it'} failed."
        failure = Failure(subject=step, cause=cause, next_step="Fix that task and clear it, with what is downstream.")
        return [Outcome(model=step, failures=(failure,)).with_log_url(tasks.log_url(red[0] if red else task_id))]
    below = sorted(tasks.models_not_run) if step == "plan" else []
    blocked = [Outcome(model=name, blocked_by=(step,)) for name in below]
    return [outcome.with_log_url(tasks.log_url(task_id)), *blocked]


def _of_red_task(tasks: RunTasks, task_id: str, subject: str) -> Outcome:
    if not (outcome := tasks.outcome(task_id)):
        return stopped(subject, _SILENT)
    return outcome if outcome.failed else stopped(subject, STOPPED_BY_HAND)


def _is_done_since(graph: "api.StartedRun", name: str) -> bool:
    """Tells whether a later run has ended, and the state now has all that this one wanted of the model."""
    runs = graph.state.runs_beside(graph.run)
    if runs.latest in ("", graph.run.id, *runs.open):
        return False
    return graph.snapshots.get(name) == graph.live.get(name) and not graph.why_unfinished(name)


def _described(tasks: RunTasks, task_id: str, outcome: Outcome, graph: "api.StartedRun | None") -> Outcome:
    """Adds what a task that died could not say: whose model it is, what that lacks, and where its log is."""
    name = outcome.model
    node = next(node for node in tasks.spec.nodes if node.name == name)
    is_live = graph and graph.includes(name) and graph.snapshots[name] == graph.live.get(name)
    due = graph.ready_intervals(name) if graph and is_live and graph.model(name).windowed else ()
    failures = (
        replace(
            failure,
            owner=failure.owner or node.owner or None,
            tags=node.tags,
            span=failure.span or (hull(due) if due and not (failure.audit or failure.is_of_change) else None),
        )
        for failure in outcome.failures
    )
    return replace(outcome, failures=tuple(failures)).with_log_url(tasks.log_url(task_id))


def _blocked(tasks: RunTasks, failed: Collection[str], graph: "api.StartedRun | None") -> list[Outcome]:
    """Returns an outcome for each model below these that did not run, or that still has intervals due."""
    if not failed:
        return []
    readers = reverse({node.name: (*node.parents, *node.after) for node in tasks.spec.manifest.nodes})
    waiting = tasks.models_not_run
    if graph:
        waiting.update(name for name in reach(readers, failed) if graph.includes(name) and graph.due(name))
    return [
        Outcome(model=name, blocked_by=(cause,))
        for cause in sorted(failed)
        for name in sorted(reach(readers, [cause]) & waiting - {cause})
    ]
