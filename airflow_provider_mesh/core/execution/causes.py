"""Describes an exception in words that may leave the process."""

import traceback

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import MeshError, PythonError


def failure_of(subject: str, error: BaseException) -> Failure:
    """Describes an exception as a failure, with secrets masked."""
    cause = str(error) if isinstance(error, MeshError) else f"{type(error).__name__}: {error}"
    trace = "".join(traceback.format_exception(error))
    return Failure(
        subject=subject, cause=secrets.mask(cause), traceback=secrets.mask(trace), is_expected=_is_expected(error)
    )


def _is_expected(error: BaseException) -> bool:
    if not isinstance(error, MeshError) or isinstance(error, PythonError):
        return False
    return not isinstance(error.__cause__, MeshError) or _is_expected(error.__cause__)
