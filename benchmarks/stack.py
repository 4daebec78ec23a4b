"""An Airflow with default settings and Postgres, which measures the runs that it is asked for."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import quote

import psutil

from benchmarks.environments import Environment
from benchmarks.project import day
from benchmarks.results import BenchmarkError, Cost
from demo.airflow import LOOPBACK, SETTINGS, LocalAirflow
from demo.client import Run
from tests.postgres.server import PASSWORD, PostgresServer

_KEPT_SETTINGS = ("AIRFLOW__API__HOST", "AIRFLOW__CORE__HOSTNAME_CALLABLE", "AIRFLOW__CORE__LOAD_EXAMPLES")


class Stack(LocalAirflow):
    def __init__(self, environment: Environment, folder: Path, postgres: PostgresServer, timeout: float) -> None:
        super().__init__(folder / "airflow", folder / "dags")
        self._python, self._timeout = environment.program("python"), timeout
        database = postgres.new_database()
        with postgres.connect(database) as connection:
            self._postgres = psutil.Process(psutil.Process(connection.info.backend_pid).ppid())
        untuned = {
            name: value
            for name, value in self.env.items()
            if name.startswith("AIRFLOW") and (name not in SETTINGS or name in _KEPT_SETTINGS)
        }
        address = f"mesh:{quote(PASSWORD, safe='')}@{LOOPBACK}:{postgres.port}/{database}"
        self.env = {
            **environment.variables(),
            **untuned,
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg://{address}",
            "AIRFLOW__COSMOS__CACHE_DIR": str(self.home / "cosmos"),
            "NO_PROXY": LOOPBACK,
            "no_proxy": LOOPBACK,
        }
        self._memory_without = psutil.virtual_memory().used

    def start(self) -> None:
        # LocalAirflow starts its services with the running interpreter.
        with patch("sys.executable", self._python):
            super().start()

    def open(self, dag_id: str) -> None:
        self.wait_for_dag(dag_id)
        self.unpause(dag_id)

    def time_run(self, dag_id: str, first: int, days: int = 1) -> Cost:
        """One run, whose data interval is `days` days from day number `first`."""
        body = {
            # The minutes keep it apart from a backfill's run of the same day.
            "logical_date": f"{day(first)}T00:{days:02}:00Z",
            "data_interval_start": _midnight(first),
            "data_interval_end": _midnight(first + days),
        }
        return self._time(lambda: [Run(dag_id, self.api("POST", f"dags/{dag_id}/dagRuns", body)["dag_run_id"])])

    def time_backfill(self, dag_id: str, first: int, days: int) -> Cost:
        def begin() -> list[Run]:
            window = {"from_date": _midnight(first), "to_date": _midnight(first + days - 1)}
            # One at a time, as the DuckDB file has one writer.
            self.api("POST", "backfills", {"dag_id": dag_id, "max_active_runs": 1, **window})
            return self.runs(dag_id, run_type="backfill")

        return self._time(begin)

    def _time(self, begin: Callable[[], list[Run]]) -> Cost:
        with _memory_samples() as samples:
            cpu_before, began = self._cpu_seconds(), time.time()
            runs = begin()
            ends = [self._wait(run, began + self._timeout) for run in runs]
            cpu_seconds = self._cpu_seconds() - cpu_before
        if not runs:
            raise BenchmarkError("Airflow made no run")
        for run in runs:
            # A run can be green over failed tasks.
            if (outcome := self.outcome(run)).state != "success" or outcome.tasks("failed"):
                raise BenchmarkError(f"failed tasks: {', '.join(outcome.tasks('failed'))}\nSee {self.home / 'logs'}")
        return Cost(max(ends) - began, cpu_seconds, max(samples) - self._memory_without)

    def _wait(self, run: Run, deadline: float) -> float:
        def ended() -> Any:
            found = self.api("GET", run.path)
            return found["state"] in ("success", "failed") and found["end_date"]

        return datetime.fromisoformat(self.wait_until(ended, run.run_id, round(deadline - time.time()))).timestamp()

    def _cpu_seconds(self) -> float:
        """A process that has ended is counted among its parent's children."""
        total = 0.0
        for process in (*self.processes(), self._postgres, *self._postgres.children()):
            with contextlib.suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total


def _midnight(number: int) -> str:
    return f"{day(number)}T00:00:00Z"


@contextlib.contextmanager
def _memory_samples() -> Iterator[list[int]]:
    """The whole machine's: forked workers share most of their pages, and apportioning those would slow the run."""
    samples, done = [psutil.virtual_memory().used], threading.Event()

    def sample() -> None:
        while not done.wait(0.1):
            samples.append(psutil.virtual_memory().used)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()
