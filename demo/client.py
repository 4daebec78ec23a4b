"""The few calls of Airflow's REST API that drive a DAG."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

T = TypeVar("T")


class AirflowError(Exception):
    """Airflow refused a request, or did not do in time what was awaited."""


@dataclass(frozen=True)
class Run:
    dag_id: str
    run_id: str

    @property
    def path(self) -> str:
        return f"dags/{self.dag_id}/dagRuns/{quote(self.run_id, safe='')}"


@dataclass(frozen=True)
class Outcome:
    """A run's state, and each task's state and try number by task id."""

    state: str
    states: dict[str, str | None]
    tries: dict[str, int]

    def tasks(self, state: str) -> list[str]:
        return sorted(task for task, found in self.states.items() if found == state)


class AirflowClient:
    def __init__(self, url: str, password: str, user: str = "admin") -> None:
        self.url = url
        self.user = user
        self.password = password
        # No idle connections, as the server may close one just when it is reused.
        limits = httpx.Limits(max_keepalive_connections=0)
        self._http = httpx.Client(base_url=url, timeout=60, trust_env=False, limits=limits)

    def log_in(self) -> bool:
        """False while nothing listens at the address."""
        try:
            response = self._http.post("/auth/token", json={"username": self.user, "password": self.password})
        except httpx.TransportError:
            return False
        self._http.headers["Authorization"] = f"Bearer {response.raise_for_status().json()['access_token']}"
        return True

    def get(self, path: str, **query: str) -> httpx.Response:
        return self._http.get(path, params=query)

    def api(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        response = self._http.request(method, f"/api/v2/{path}", json=body, params=query)
        if response.is_error:
            raise AirflowError(f"{method} {path} answered {response.status_code}: {response.text}")
        return response.json() if response.content else None

    def wait_until(self, probe: Callable[[], T | None], what: str, timeout: float = 180) -> T:
        """Poll for the first true value of `probe`."""
        deadline = time.monotonic() + timeout
        while not (found := probe()):
            self._check_alive()
            if time.monotonic() > deadline:
                raise AirflowError(f"gave up after {timeout:g} s of waiting for {what}")
            time.sleep(0.4)
        return found

    def wait_for_dag(self, dag_id: str) -> None:
        """Wait until the DAG is parsed. An import error in the file `<dag_id>.py` ends the wait at once."""

        def parsed() -> bool:
            for error in self.api("GET", "importErrors")["import_errors"]:
                if error["filename"].rpartition("/")[2] == f"{dag_id}.py":
                    raise AirflowError(f"{error['filename']} does not import:\n{error['stack_trace']}")
            return any(dag["dag_id"] == dag_id for dag in self.api("GET", "dags", dag_id_pattern=dag_id)["dags"])

        self.wait_until(parsed, f"DAG {dag_id} to be parsed", timeout=90)

    def unpause(self, dag_id: str) -> None:
        self.api("PATCH", f"dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id: str, conf: Mapping[str, object] | None = None, logical_date: str | None = None) -> Run:
        created = self.api("POST", f"dags/{dag_id}/dagRuns", {"conf": conf or {}, "logical_date": logical_date})
        return Run(dag_id, created["dag_run_id"])

    def runs(self, dag_id: str, **filters: str) -> list[Run]:
        """The latest runs, in the order of their creation. Filters are the API's, such as `run_type` and `state`."""
        found = self.api("GET", f"dags/{dag_id}/dagRuns", order_by="-id", limit=100, **filters)["dag_runs"]
        return [Run(dag_id, run["dag_run_id"]) for run in reversed(found)]

    def wait_for_scheduled_run(self, dag_id: str) -> Run:
        """The latest run that the scheduler created, which may not have ended."""
        return self.wait_until(lambda: self.runs(dag_id, run_type="scheduled"), f"a scheduled run of {dag_id}")[-1]

    def clear(self, run: Run, *task_ids: str, downstream: bool = True) -> None:
        selection = {"dag_run_id": run.run_id, "task_ids": task_ids, "include_downstream": downstream}
        self.api("POST", f"dags/{run.dag_id}/clearTaskInstances", selection | {"dry_run": False, "only_failed": False})

    def outcome(self, run: Run) -> Outcome:
        """The run as it stands now."""
        state = self.api("GET", run.path)["state"]
        tasks: list[dict[str, Any]] = []
        while page := self.api("GET", f"{run.path}/taskInstances", order_by="id", offset=len(tasks))["task_instances"]:
            tasks += page
        return Outcome(
            state,
            states={task["task_id"]: task["state"] for task in tasks},
            tries={task["task_id"]: task["try_number"] for task in tasks},
        )

    def wait_for_run(self, run: Run, timeout: float = 300) -> Outcome:
        try:
            self.wait_until(lambda: self.api("GET", run.path)["state"] in {"success", "failed"}, str(run), timeout)
        except AirflowError as error:
            error.add_note(str(self.outcome(run)))
            raise
        return self.outcome(run)

    def _check_alive(self) -> None:
        """Raise if waiting has become pointless. Only the owner of the processes can tell."""
