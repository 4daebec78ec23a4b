"""The tasks of a DAG run, as Airflow shows them."""

import time
from collections.abc import Collection
from functools import cached_property

from airflow.sdk import Context

from airflow_provider_mesh.compat import conf
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.notifications.callbacks import reporter_for
from airflow_provider_mesh.operators import xcoms

_FINISHED = ("success", "failed", "skipped", "upstream_failed", "removed")


def task_states(context: Context, *task_ids: str) -> dict[str, str | None]:
    """Returns the states of these tasks in this DAG run, or of all its tasks if none is named."""
    run_id = context["run_id"]
    found = context["ti"].get_task_states(context["dag"].dag_id, task_ids=list(task_ids) or None, run_ids=[run_id])
    return dict(found.get(run_id, {}))


def own_state(context: Context) -> str | None:
    """Returns the state of the task that asks. It is not "running" if a person has cleared or marked it meanwhile."""
    task_id = context["ti"].task_id
    return task_states(context, task_id).get(task_id)


def times_cleared(context: Context) -> int:
    """Returns how often some task of this run has been cleared."""
    return context["dag_run"].clear_number or 0


class RunTasks:
    """One project's tasks in one DAG run, at one moment."""

    def __init__(self, spec: ProjectSpec, context: Context) -> None:
        self.spec, self.context = spec, context
        self.states = task_states(context)
        # A task that is marked while it runs hears of that at its next heartbeat.
        self._patience = 2 * conf.getfloat("workers", "min_heartbeat_interval")

    @property
    def stamp(self) -> str:
        """Changes whenever `plan` or a model's task is cleared or marked."""
        watched = (self.spec.steps["plan"], *self.spec.models)
        return digest([times_cleared(self.context), [self.states.get(task_id) for task_id in watched]])

    @cached_property
    def planned(self) -> xcoms.Planned | None:
        """What `plan` has left, if it has made a plan."""
        return xcoms.pull(self.context, self.spec.steps["plan"], xcoms.PLANNED, xcoms.Planned)

    @property
    def has_plan(self) -> bool:
        """Tells whether there is a plan, which nobody has stopped."""
        return self.state_of("plan") == "success" and self.planned is not None

    @property
    def models_with_task(self) -> set[str]:
        """The models that have a task in this run. One that was just added has none yet."""
        return {name for task_id, name in self.spec.models.items() if task_id in self.states}

    @property
    def models_not_run(self) -> set[str]:
        """The models with a task that Airflow has not run, as one above it failed."""
        return {name for task_id, name in self.spec.models.items() if self.states.get(task_id) == "upstream_failed"}

    def state_of(self, step: str) -> str | None:
        """Returns the state of `plan`, `promote` or `report`."""
        return self.states.get(self.spec.steps[step])

    def comes_last(self, task_id: str, skipping: Collection[str]) -> bool:
        """Tells whether no task that could end the run starts after this one. One that runs may have read too early."""
        waiting = {other for other, state in self.states.items() if state not in (*_FINISHED, "running")}
        waiting.difference_update(skipping)
        if waiting & {self.spec.steps["promote"], self.spec.steps["report"]}:
            return False
        return self.states[task_id] == "failed" or waiting.isdisjoint([self.spec.steps["plan"], *self.spec.models])

    def outcome(self, task_id: str, *, wait: bool = True) -> Outcome | None:
        """Returns what a task has left. With `wait`, one that has left nothing is given time to notice a mark."""
        while not (found := xcoms.pull(self.context, task_id, xcoms.OUTCOME, Outcome)) and wait and self._patience > 0:
            time.sleep(pause := min(self._patience, 0.5))
            self._patience -= pause
        return found

    def log_url(self, task_id: str) -> str:
        """Returns the address of a task's log."""
        return reporter_for(self.spec, self.context).log_url(task_id)
