"""Waits for something that is busy."""

from collections.abc import Callable
from typing import TypeVar

from airflow_provider_mesh.core.common.log import log

T = TypeVar("T")


def patiently(action: Callable[[], T], is_busy: Callable[[Exception], bool], *, seconds: float, waiting_for: str) -> T:
    """Calls `action` again while it raises an error that `is_busy`. After `seconds`, the last one is raised."""
    try:
        return action()
    except Exception as error:
        if not is_busy(error):
            raise
        log.warning("Waiting for %s. %s", waiting_for, error)
    import tenacity  # Slow to import, and seldom needed.

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, Exception) and is_busy(error)),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_random(0.05, 0.25),
        reraise=True,
    )
    return retrying(action)
