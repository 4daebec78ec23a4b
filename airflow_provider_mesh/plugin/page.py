"""Reads back, in the API server, what the tasks of one project left for the page."""

import time
from functools import cached_property, lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from airflow.models import DagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_provider_mesh.compat import stored_variables
from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.moments import read_window
from airflow_provider_mesh.core.planning.request import Request, Restatement
from airflow_provider_mesh.core.reports.state_export import ExportedDefinitions, RunState
from airflow_provider_mesh.dag.run_request import restating
from airflow_provider_mesh.dag.spec import name_of
from airflow_provider_mesh.plugin.store import INDEX, RUN_STATE, PageIndex, Part, Tasks, unpack
from airflow_provider_mesh.plugin.view import Overview
from airflow_provider_mesh.variables import Variables, pattern_of

T = TypeVar("T")
_STEPS = ("plan", "promote", "run")


def indexes() -> list[PageIndex]:
    """Returns the index of each project whose DAG still exists."""
    found = [
        msgspec.json.decode(text, type=PageIndex)
        for text in stored_variables(pattern_of(f"page.{INDEX}"), is_pattern=True)
    ]
    with create_session() as session:
        named = DagModel.dag_id.in_({index.dag_id for index in found})
        present = set(session.scalars(select(DagModel.dag_id).where(named, ~DagModel.is_stale)))
    return [index for index in found if index.dag_id in present]


def find(dag_id: str, group_id: str | None) -> "ProjectPage | None":
    """Returns the page of a DAG or of a task group in it, or None if its tasks have saved nothing."""
    text = _read(Variables(dag_id, name_of(dag_id, group_id)), INDEX)
    index = msgspec.json.decode(text, type=PageIndex) if text else None
    # The DAG `a.b` and the group `b` of the DAG `a` have the same name, but not the same readers.
    return _cached_page(index, int(time.time()) // 60 * 60) if index and index.dag_id == dag_id else None


class ProjectPage:
    """Answers the page's requests about one project, as of one minute. `stamp` changes whenever an answer may."""

    def __init__(self, index: PageIndex, now: int) -> None:
        self._index, self._now, self._name = index, now, name_of(index.dag_id, index.group_id)
        self._variables = Variables(index.dag_id, self._name)
        self.stamp = digest([index, now])

    def models(self) -> dict[str, Any]:
        """Returns a summary of each model, and the failures of the tasks that belong to no model."""
        of_steps = [failure for failure in self._failures if failure.subject in _STEPS]
        failures = [{"cause": failure.cause, "log": _log_path(failure)} for failure in of_steps]
        about = {"stamp": self.stamp, "environment": self._index.environment, "failures": failures}
        if not self._index.run_state:
            return about | {"project": self._name, "models": []}
        return about | {"project": self._tasks.project, "models": list(map(self._overview.summary, self._names))}

    def model(self, name: str) -> dict[str, Any]:
        """Returns a model's details, with a link to its latest log."""
        if name not in self._names:
            raise MeshError(f"{name} is not one of this DAG's models.")
        return self._overview.details(name) | {"log": self._log(name)}

    def preview(self, name: str, start: str, end: str) -> dict[str, Any]:
        """Returns what a restatement of the model from `start` to `end` would rebuild."""
        clock = int(time.time())
        if not (window := read_window(start, end, clock)):
            raise MeshError("give a start or an end.")
        request = Request(
            run_id="",
            now=clock,
            environment=self._index.environment,
            policy=Policy.AUTOMATIC,
            dag=self._name,
            select=self._tasks.select,
            exclude=self._tasks.exclude,
        )
        return self._overview.preview(restating(request, Restatement(window, (name,)), clock))

    def _log(self, name: str) -> str | None:
        if failure := next((failure for failure in self._failures if failure.subject == name), None):
            return _log_path(failure)
        if not (last := self._run_state.last_builds.get(name)) or not last.run:
            return None
        task = (not last.is_late and self._tasks.of_model.get(name)) or self._tasks.fallback
        return f"dags/{self._index.dag_id}/runs/{quote(last.run.partition('/')[2])}/tasks/{task}"

    @cached_property
    def _names(self) -> list[str]:
        unloaded = [failure.subject for failure in self._failures if failure.subject not in _STEPS]
        return list(dict.fromkeys([*self._overview.names, *unloaded]))

    @cached_property
    def _overview(self) -> Overview:
        _, definitions = _definitions(self._index.dag_id, self._name, self._index.definitions)
        return Overview(definitions, self._run_state, self._failures, self._now)

    @property
    def _tasks(self) -> Tasks:
        return _definitions(self._index.dag_id, self._name, self._index.definitions)[0]

    @cached_property
    def _run_state(self) -> RunState:
        return _unpack(self._variables, RUN_STATE, RunState)

    @cached_property
    def _failures(self) -> list[Failure]:
        return _unpack(self._variables, "failures", list[Failure]) if self._index.failures else []


_cached_page = lru_cache(maxsize=8)(ProjectPage)


@lru_cache(maxsize=8)
def _definitions(dag_id: str, name: str, _digest: str) -> tuple[Tasks, ExportedDefinitions]:
    return _unpack(Variables(dag_id, name), "definitions", tuple[Tasks, ExportedDefinitions])


def _log_path(failure: Failure) -> str | None:
    """Returns the link to a failure's log, without the address under which the worker knows Airflow."""
    return failure.log_url and "dags/" + failure.log_url.partition("/dags/")[2]


def _unpack(variables: Variables, part: Part, kind: type[T]) -> T:
    try:
        return unpack(_read(variables, part) or "", kind)
    except Exception:
        raise MeshError(
            f"the Variable {variables.key(f'page.{part}')} is missing, or was written by another release. "
            f"Delete {variables.key(f'page.{INDEX}')} and run the DAG."
        ) from None


def _read(variables: Variables, part: Part) -> str | None:
    found = stored_variables(variables.key(f"page.{part}")) or stored_variables(variables.old_key(f"page.{part}"))
    return next(iter(found), None)
