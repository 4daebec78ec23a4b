"""Describes an exception in words that may leave the process."""

import traceback
from collections.abc import Iterator

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common import row_values, secrets
from airflow_provider_mesh.core.common.error_words import HIDDEN, may_quote_rows, without_values
from airflow_provider_mesh.core.common.errors import MeshError, PythonError


def failure_of(subject: str, error: BaseException) -> Failure:
    """Describes an exception as a failure, with secrets masked, and without values of rows unless they are shown."""
    for link in _chain(error, set()):
        if not isinstance(link, MeshError) and may_quote_rows(link):
            for text in (_summary(link), *map(str, getattr(link, "__notes__", ()))):
                row_values.choose(text, without_values(text, link))
            if isinstance(link, SyntaxError) and link.text:
                row_values.choose(link.text.strip(), HIDDEN)
    cause = secrets.mask(str(error) if isinstance(error, MeshError) else _summary(error))
    trace = secrets.mask("".join(traceback.format_exception(error)))
    if not row_values.are_shown():
        cause, trace = row_values.with_advice(row_values.hide(cause)), row_values.hide(trace)
    return Failure(subject=subject, cause=cause, traceback=trace, is_expected=_is_expected(error))


def _summary(error: BaseException) -> str:
    return secrets.mask(f"{type(error).__name__}: {error}")


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    """Yields each exception that the traceback of `error` shows."""
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for link in (error.__cause__ if error.__suppress_context__ else error.__context__, *members):
        yield from _chain(link, seen)


def _is_expected(error: BaseException) -> bool:
    if not isinstance(error, MeshError) or isinstance(error, PythonError):
        return False
    return not isinstance(error.__cause__, MeshError) or _is_expected(error.__cause__)
