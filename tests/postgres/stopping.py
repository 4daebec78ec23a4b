"""Stops a DAG's task as Airflow does after Clear or Mark failed."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from unittest import mock

import pytest
from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from tests.dag.driver import Scheduler  # isort: skip - it gives Airflow a home before importing it

from airflow_provider_mesh.operators.base import MeshOperator
from airflow_provider_mesh.operators.stops import Terminated


def stopped_when(is_due, folder, mode):
    """Runs the project's DAG for 5 January 2024, and sends SIGTERM to the running task once `is_due` says so."""
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace(" connection: {", " connection: {concurrent_tasks: 2, "))
    run, tasks = Scheduler(folder).start(datetime(2024, 1, 5, tzinfo=UTC).timestamp(), mode=mode), []
    prepare = MeshOperator.prepare_for_execution

    def remember(task):
        tasks.append(prepare(task))
        return tasks[-1]

    def stop():
        try:
            Retrying(retry=retry_if_not_result(bool), wait=wait_fixed(0.1), stop=stop_after_delay(90))(is_due)
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    # The handler that Airflow's task runner installs.
    earlier = signal.signal(signal.SIGTERM, lambda *_: tasks[-1].on_kill())
    try:
        with ThreadPoolExecutor() as pool, mock.patch.object(MeshOperator, "prepare_for_execution", remember):
            stopping = pool.submit(stop)
            with pytest.raises(Terminated):
                run.execute()
        stopping.result()
    finally:
        signal.signal(signal.SIGTERM, earlier)
