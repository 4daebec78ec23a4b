"""The tasks of a DAG run, as Airflow shows them.

Anyone can clear or mark a task, so its colour proves nothing about the rows. It says only what not to try again, and
its XCom says why. Whether a failure still stands is asked of the state.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from airflow.sdk import Context
from msgspec.structs import replace

from airflow_provider_mesh.compat import conf
from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.common.time.spans import hull
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators import xcoms

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

_FINISHED = ("success", "failed", "skipped", "upstream_failed", "removed")
STOPPED_BY_HAND = "Stopped by hand."
_SILENT = "The task ended without a word: it was killed, ran out of memory, or was marked as failed before it began."
_CLEAR_IT = "Clear the task, with what is downstream. The next run also loads what is missing."


def task_states(context: Context, *task_ids: str) -> dict[str, str | None]:
    """Returns the states of these tasks in this DAG run, or of all its tasks if none is named."""
    run_id = context["run_id"]
    found = context["ti"].get_task_states(context["dag"].dag_id, task_ids=list(task_ids) or None, run_ids=[run_id])
    return dict(found.get(run_id, {}))


def times_cleared(context: Context) -> int:
    """Returns how often some task of this run has been cleared."""
    return context["dag_run"].clear_number or 0


class RunTasks:
    """One project's tasks in one DAG run, at one moment."""

    def __init__(self, spec: ProjectSpec, context: Context) -> None:
        self._spec, self._context = spec, context
        self.states = task_states(context)
        # A task that is marked while it runs hears of that at its next heartbeat.
        self._patience = 2 * conf.getfloat("workers", "min_heartbeat_interval")

    @property
    def stamp(self) -> str:
        """Changes whenever `plan` or a model's task is cleared or marked."""
        watched = (self._spec.steps["plan"], *self._spec.models)
        return digest([times_cleared(self._context), [self.states.get(task_id) for task_id in watched]])

    @cached_property
    def planned(self) -> xcoms.Planned | None:
        """What `plan` has left, if it has made a plan."""
        return xcoms.pull(self._context, self._spec.steps["plan"], xcoms.PLANNED, xcoms.Planned)

    @property
    def has_plan(self) -> bool:
        """Tells whether there is a plan, which nobody has stopped."""
        return self.state_of("plan") == "success" and self.planned is not None

    @property
    def models_with_task(self) -> set[str]:
        """The models that have a task in this run. One that was just added has none yet."""
        return {name for task_id, name in self._spec.models.items() if task_id in self.states}

    def state_of(self, step: str) -> str | None:
        """Returns the state of `plan`, `promote` or `report`."""
        return self.states.get(self._spec.steps[step])

    def comes_last(self, task_id: str, skipping: Collection[str]) -> bool:
        """Tells whether no task that could end the run starts after this one. One that runs may have read too early."""
        waiting = {other for other, state in self.states.items() if state not in (*_FINISHED, "running")}
        waiting.difference_update(skipping)
        if waiting & {self._spec.steps["promote"], self._spec.steps["report"]}:
            return False
        return self.states[task_id] == "failed" or waiting.isdisjoint([self._spec.steps["plan"], *self._spec.models])

    def failures(self, graph: "api.StartedRun | None") -> list[Outcome]:
        """Returns the outcomes of the models that have failed, and of those that they block.

        With no graph, as when the state is out of reach, every red task counts.
        """
        failed: dict[str, Outcome] = {}
        for task_id, name in self._spec.models.items():
            state, unfinished = self.states.get(task_id), ""
            if state == "failed":
                outcome = self._failed(task_id, name)
                if not graph or _still_stands(graph, outcome):
                    failed[task_id] = outcome
            elif state == "success" and graph and (unfinished := graph.why_unfinished(name)):
                is_blocked = name in graph.held_up_by(outcome.model for outcome in failed.values())
                if not is_blocked and (marked := self._marked(task_id, name, unfinished)):
                    failed[task_id] = marked
        outcomes = [self._described(outcome, task_id, graph) for task_id, outcome in failed.items()]
        return outcomes + self._blocked({task_id: outcome.model for task_id, outcome in failed.items()}, graph)

    def failure_of_step(self, step: str) -> list[Outcome]:
        """Returns the outcome of `plan` or `promote`, which has not done its work, and of the models that it blocks."""
        task_id, url = self._spec.steps[step], reporter_for(self._spec, self._context).url
        if self.states.get(task_id) == "failed":
            outcome = self._described(self._failed(task_id, step), task_id, None)
        elif self.states.get(task_id) == "success":
            outcome = self._described(self._marked(task_id, step, "there is no plan") or _silent(step), task_id, None)
        else:
            red = sorted(other for other, state in self.states.items() if state == "failed")
            failure = Failure(
                subject=step,
                cause=f"It did not run, as {', '.join(red) or 'a task before it'} failed.",
                next_step="Fix that task and clear it, with what is downstream.",
                log_url=f"{url}/tasks/{red[0]}" if red else url,
            )
            return [Outcome(model=step, failures=(failure,))]
        return [outcome, *self._blocked({task_id: step}, None)]

    def _failed(self, task_id: str, subject: str) -> Outcome:
        outcome = self._last_word(task_id)
        if outcome and not outcome.failed:
            return failed_outcome(subject, STOPPED_BY_HAND)
        return outcome or _silent(subject)

    def _marked(self, task_id: str, subject: str, unfinished: str) -> Outcome | None:
        """Returns a green task's failure, if a person made it green. A sensor that passes may leave no outcome."""
        words = f"Its task was marked as success, but {unfinished}."
        if task_id in self._spec.models and self._spec.is_sensor(task_id):
            outcome = xcoms.pull(self._context, task_id, xcoms.OUTCOME, Outcome) or Outcome(model=subject)
        elif not (outcome := self._last_word(task_id) or failed_outcome(subject, "")).failed:
            return None
        failures = tuple(
            replace(failure, cause=f"{words} {failure.cause}".strip())
            for failure in outcome.failures
            if failure.blocking
        )
        return replace(outcome, failures=failures) if failures else None

    def _last_word(self, task_id: str) -> Outcome | None:
        while not (outcome := xcoms.pull(self._context, task_id, xcoms.OUTCOME, Outcome)) and self._patience > 0:
            time.sleep(pause := min(self._patience, 0.5))
            self._patience -= pause
        return outcome

    def _described(self, outcome: Outcome, task_id: str, graph: "api.StartedRun | None") -> Outcome:
        """Adds what a task that died could not say: whose model it is, what that lacks, and where its log is."""
        name = outcome.model
        if node := next((node for node in self._spec.manifest.nodes if node.name == name), None):
            is_live = graph and name in graph.wanted and graph.snapshots.get(name) == graph.live.get(name)
            due = graph.due(name) if graph and is_live and graph.model(name).windowed else ()
            failures = (
                replace(
                    failure,
                    owner=failure.owner or node.owner or None,
                    tags=node.tags,
                    span=failure.span or (hull(due) if due and not failure.audit else None),
                )
                for failure in outcome.failures
            )
            outcome = replace(outcome, failures=tuple(failures))
        return outcome.with_log_url(f"{reporter_for(self._spec, self._context).url}/tasks/{task_id}")

    def _blocked(self, failed: Mapping[str, str], graph: "api.StartedRun | None") -> list[Outcome]:
        """Returns an outcome for each model below these tasks that did not run, or that still has intervals due."""
        if not failed:
            return []
        models, dag = self._spec.models, self._context["dag"]
        downstream = {task_id: dag.get_task(task_id).downstream_task_ids for task_id in (*models, *failed)}

        def is_stopped(task_id: str) -> bool:
            name = models[task_id]
            is_due = graph and graph.includes(name) and graph.model(name).kind.stores_rows and graph.due(name)
            return bool(is_due) or self.states.get(task_id) == "upstream_failed"

        return [
            Outcome(model=models[task_id], blocked_by=(subject,))
            for cause, subject in failed.items()
            for task_id in sorted(reach(downstream, [cause]) & models.keys())
            if models[task_id] != subject and is_stopped(task_id)
        ]


def _still_stands(graph: "api.StartedRun", outcome: Outcome) -> bool:
    """Tells whether the run still lacks what a red task was to do. One that was stopped also stops what is below."""
    name = outcome.model
    if name not in graph.snapshots:
        return name in graph.refused
    was_stopped = outcome.failures[0].cause in (STOPPED_BY_HAND, _SILENT)
    waiting: Iterable[str] = graph.held_up_by([name]) if was_stopped else [name]
    return graph.snapshots[name] != graph.live.get(name) or any(map(graph.why_unfinished, waiting))


def _silent(subject: str) -> Outcome:
    return failed_outcome(subject, _SILENT)


def failed_outcome(subject: str, cause: str) -> Outcome:
    """Returns the outcome of a task that did not get to the end of its work."""
    return Outcome(model=subject, failures=(Failure(subject=subject, cause=cause, next_step=_CLEAR_IT),))
