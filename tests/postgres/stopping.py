"""Stops a DAG's task as Airflow does after Clear or Mark failed."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from tests.dag.driver import Scheduler


def stopped_when(is_due, folder, mode):
    """Runs the project's DAG for 5 January 2024, and sends SIGTERM to the running task once `is_due` says so."""
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace(" connection: {", " connection: {concurrent_tasks: 2, "))
    run = Scheduler(folder).start(datetime(2024, 1, 5, tzinfo=UTC).timestamp(), mode=mode)

    def stop():
        try:
            Retrying(retry=retry_if_not_result(bool), wait=wait_fixed(0.1), stop=stop_after_delay(90))(is_due)
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(stop)
        run.execute(until="promote" if mode == "tasks" else None)
    stopping.result()
    assert "The task was told to stop" in run.log
