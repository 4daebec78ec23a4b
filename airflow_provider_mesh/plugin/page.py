"""Reads back, in the API server, what the tasks of one project left for the page."""

import time
from functools import cached_property, lru_cache
from typing import Any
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
from airflow_provider_mesh.core.reports.state_export import Definitions, RunState
from airflow_provider_mesh.dag.run_request import restating
from airflow_provider_mesh.dag.spec import name_of
from airflow_provider_mesh.plugin.store import PageIndex, Part, Tasks, key_of, unpack
from airflow_provider_mesh.plugin.view import Overview

_STEPS = ("plan", "promote", "run")


def covers() -> list[PageIndex]:
    """Of the DAGs that still exist."""
    found = [
        msgspec.json.decode(text, type=PageIndex) for text in stored_variables(key_of("%", "cover"), is_pattern=True)
    ]
    with create_session() as session:
        named = DagModel.dag_id.in_({one.dag_id for one in found})
        present = set(session.scalars(select(DagModel.dag_id).where(named, ~DagModel.is_stale)))
    return [one for one in found if one.dag_id in present]


def find(dag_id: str, group_id: str | None) -> "ProjectPage | None":
    text = _read(name_of(dag_id, group_id), "cover")
    cover = msgspec.json.decode(text, type=PageIndex) if text else None
    # The DAG `a.b` and the group `b` of the DAG `a` have the same name, but not the same readers.
    return _board(cover, int(time.time()) // 60 * 60) if cover and cover.dag_id == dag_id else None


class ProjectPage:
    def __init__(self, cover: PageIndex, now: int) -> None:
        self._cover, self._now, self._name = cover, now, name_of(cover.dag_id, cover.group_id)
        self.stamp = digest([cover, now])

    def models(self) -> dict[str, Any]:
        failures = [{"cause": one.cause, "log": _path(one)} for one in self._failures if one.subject in _STEPS]
        about = {"stamp": self.stamp, "environment": self._cover.environment, "failures": failures}
        if not self._cover.standing:
            return about | {"project": self._name, "models": []}
        return about | {"project": self._tasks.project, "models": list(map(self._overview.summary, self._names))}

    def model(self, name: str) -> dict[str, Any]:
        if name not in self._names:
            raise MeshError(f"{name} is not one of this DAG's models.")
        return self._overview.details(name) | {"log": self._log(name)}

    def preview(self, name: str, start: str, end: str) -> dict[str, Any]:
        clock = int(time.time())
        if not (window := read_window(start, end, clock)):
            raise MeshError("give a start or an end.")
        request = Request(
            run_id="",
            now=clock,
            environment=self._cover.environment,
            policy=Policy.AUTOMATIC,
            dag=self._name,
            select=self._tasks.select,
            exclude=self._tasks.exclude,
        )
        return self._overview.preview(restating(request, Restatement(window, (name,)), clock))

    def _log(self, name: str) -> str | None:
        if failure := next((one for one in self._failures if one.subject == name), None):
            return _path(failure)
        if not (last := self._run_state.last_builds.get(name)) or not last.run:
            return None
        task = (not last.is_late and self._tasks.of_model.get(name)) or self._tasks.for_the_rest
        return f"dags/{self._cover.dag_id}/runs/{quote(last.run.partition('/')[2])}/tasks/{task}"

    @cached_property
    def _names(self) -> list[str]:
        unloaded = [one.subject for one in self._failures if one.subject not in _STEPS]
        return list(dict.fromkeys([*self._overview.names, *unloaded]))

    @cached_property
    def _overview(self) -> Overview:
        return Overview(
            _definitions(self._name, self._cover.definitions)[1], self._run_state, self._failures, self._now
        )

    @property
    def _tasks(self) -> Tasks:
        return _definitions(self._name, self._cover.definitions)[0]

    @cached_property
    def _run_state(self) -> RunState:
        run_state: RunState = _unpack(self._name, "standing", RunState)
        return run_state

    @cached_property
    def _failures(self) -> list[Failure]:
        return _unpack(self._name, "failures", list[Failure]) if self._cover.failures else []


_board = lru_cache(maxsize=8)(ProjectPage)


@lru_cache(maxsize=8)
def _definitions(name: str, _digest: str) -> tuple[Tasks, Definitions]:
    found: tuple[Tasks, Definitions] = _unpack(name, "definitions", tuple[Tasks, Definitions])
    return found


def _path(failure: Failure) -> str | None:
    """Without the address under which the worker knows Airflow."""
    return failure.log_url and "dags/" + failure.log_url.partition("/dags/")[2]


def _unpack(name: str, part: Part, kind: Any) -> Any:
    try:
        return unpack(_read(name, part) or "", kind)
    except Exception:
        raise MeshError(
            f"the Variable {key_of(name, part)} is missing, or was written by another release. "
            f"Delete {key_of(name, 'cover')} and run the DAG."
        ) from None


def _read(name: str, part: Part) -> str | None:
    return next(iter(stored_variables(key_of(name, part))), None)
