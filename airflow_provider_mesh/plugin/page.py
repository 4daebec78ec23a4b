"""Reads back, in the API server, what the tasks of one project left for the page."""

import re
import time
from functools import cached_property, lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import msgspec

from airflow_provider_mesh.compat import stored_variables
from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.moments import read_inclusive_window
from airflow_provider_mesh.core.planning.request import Request, Restatement
from airflow_provider_mesh.core.reports.state_export import ExportedDefinitions, RunState
from airflow_provider_mesh.core.state.records import LastBuild
from airflow_provider_mesh.dag.run_request import restating
from airflow_provider_mesh.dag.spec import name_of
from airflow_provider_mesh.plugin.files import ParsedFiles
from airflow_provider_mesh.plugin.preview import preview_backfill, preview_deploy
from airflow_provider_mesh.plugin.store import INDEX, RUN_STATE, PageIndex, Part, Tasks, unpack
from airflow_provider_mesh.plugin.view import Overview
from airflow_provider_mesh.variables import Variables, pattern_of

T = TypeVar("T")
_STEPS = ("plan", "promote", "report", "run")


def indexes() -> list[PageIndex]:
    """Returns the index of each project whose tasks have saved one."""
    texts = stored_variables(pattern_of(f"page.{INDEX}"), is_pattern=True)
    return [msgspec.json.decode(text, type=PageIndex) for text in texts]


def find(dag_id: str, group_id: str | None, files: ParsedFiles | None = None) -> "ProjectPage | None":
    """Returns the page of a DAG or of a task group in it, or None if its tasks have saved nothing."""
    text = _read(Variables(dag_id, name_of(dag_id, group_id)), INDEX)
    index = msgspec.json.decode(text, type=PageIndex) if text else None
    # The DAG `a.b` and the group `b` of the DAG `a` have the same name, but not the same readers.
    return _cached_page(index, files, int(time.time()) // 60 * 60) if index and index.dag_id == dag_id else None


class ProjectPage:
    """Answers the page's requests about one project, as of one minute. `stamp` changes whenever an answer may."""

    def __init__(self, index: PageIndex, files: ParsedFiles | None, now: int) -> None:
        self._index, self._files, self._now = index, files, now
        self._name = name_of(index.dag_id, index.group_id)
        self._variables = Variables(index.dag_id, self._name)
        self.stamp = digest([index, files, now])

    def models(self) -> dict[str, Any]:
        """Returns a summary of each model, the failures that belong to no model, and the files not yet applied."""
        of_steps = [failure for failure in self._failures if failure.subject in _STEPS]
        about = {
            "stamp": self.stamp,
            "environment": self._index.environment,
            "failures": [{"cause": failure.cause, "log": _log_path(failure)} for failure in of_steps],
            "failed_runs": sorted({run_id for failure in self._failures if (run_id := _run_id(failure))}),
        }
        if not self._index.run_state:
            return about | {"project": self._name, "models": []}
        overview, tasks = self._overview, self._tasks
        deploy = None
        if self._files and tasks.applied is not None:
            deploy = preview_deploy(overview.graph, tasks.applied, self._files)
        models = list(map(overview.summary, overview.names))
        return about | {"project": tasks.project, "models": models, "saved_by": tasks.fallback, "deploy": deploy}

    def model(self, name: str) -> dict[str, Any]:
        """Returns a model's details, with a link to its latest log, or to that of each model which blocks it."""
        if name not in self._overview.names:
            raise MeshError(f"{name} is not one of this DAG's models.")
        details = self._overview.details(name)
        subjects = details["blocked_by"] if details["result"] == "blocked" else [name]
        logs = {subject: log for subject in subjects if (log := self._log(subject))}
        return details | {"logs": logs, "sql": self._tasks.sql.get(name, details.get("sql"))}

    def preview(self, name: str, start: str, end: str) -> dict[str, Any]:
        """Returns what a restatement of the model from `start` to `end` would rebuild."""
        clock = int(time.time())
        if not (window := read_inclusive_window(start, end, clock)):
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
        request = restating(request, Restatement(window, (name,)), clock)
        return preview_backfill(self._overview.graph, request, self._overview.failed)

    def _log(self, name: str) -> str | None:
        if failure := next((failure for failure in self._failures if failure.subject == name), None):
            return _log_path(failure)
        if holds := self._overview.holds(name):
            return self._run_path(holds[0].run)
        last = self._run_state.last_builds.get(name, LastBuild())
        task = (not last.is_late and self._tasks.of_model.get(name)) or self._tasks.fallback
        return (run := self._run_path(last.run)) and f"{run}/tasks/{task}"

    def _run_path(self, run_key: str) -> str | None:
        """Returns the link to a run, or None if it was the command line's or another DAG's."""
        name, _, run_id = run_key.partition("/")
        return f"dags/{self._index.dag_id}/runs/{quote(run_id)}" if name == self._name else None

    @cached_property
    def _overview(self) -> Overview:
        _, definitions = _definitions(self._index.dag_id, self._name, self._index.definitions)
        of_models = [failure for failure in self._failures if failure.subject not in _STEPS]
        return Overview(definitions, self._run_state, of_models, self._now, self._files)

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


def _run_id(failure: Failure) -> str | None:
    found = re.search(r"/runs/(.+?)(/tasks/|$)", failure.log_url or "")
    return unquote(found[1]) if found else None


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
