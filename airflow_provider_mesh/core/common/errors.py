"""The one error that users see, so that the terminal, a task's log and an alert read alike."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct

from airflow_provider_mesh.core.common import row_values
from airflow_provider_mesh.core.common.error_words import HIDDEN, is_about_data, may_quote_rows, without_values
from airflow_provider_mesh.core.common.secrets import mask


class Location(Struct, frozen=True, order=True):
    """A place in a project: a path from its folder, and a line counted from 1."""

    path: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def below(self, lines: int) -> "Location":
        """Returns the place so many lines further down."""
        return Location(self.path, self.line + lines)


class Diagnosis(NamedTuple):
    """What is wrong with a query: the name of a rule in `checks/rules.py`, and the column, table or function."""

    rule: str
    name: str = ""


class MeshError(Exception):
    """A mistake that the user can mend. The message gives the cause and, where there is one, the fix.

    Secrets are masked in it. Values of rows are hidden, unless `row_values` shows them: those of a database's error
    that is being handled, and `values`, which is the part of the message that quotes some.
    """

    def __init__(
        self, message: str, at: Location | None = None, diagnosis: Diagnosis | None = None, *, values: str = ""
    ) -> None:
        masked = mask(message)
        if values:
            hidden = message.replace(values, "\n".join([HIDDEN] * (values.count("\n") + 1)), 1)
            masked = row_values.choose(masked, mask(hidden))
        elif (handled := sys.exception()) and self._repeats_values_of(handled):
            masked = row_values.choose(masked, without_values(masked, handled))
        super().__init__(masked, at)
        self.message = masked
        self.at, self.diagnosis = at, diagnosis

    def __str__(self) -> str:
        return f"{self.at}: {self.message}" if self.at else self.message

    def _repeats_values_of(self, handled: BaseException) -> bool:
        return is_about_data(handled)


class PythonError(MeshError):
    """An exception in a project's own Python. Its traceback is of use to the user."""

    def _repeats_values_of(self, handled: BaseException) -> bool:
        return may_quote_rows(handled)


@contextmanager
def located(at: Location) -> Iterator[None]:
    """Gives this location to any `MeshError` that is raised inside without one."""
    try:
        yield
    except MeshError as error:
        error.at = error.at if error.at and error.at.path else at
        raise


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Returns the hint for an unknown word: the closest choice, or else the list of them.

    >>> did_you_mean("lookbak", ["lookback", "batch_size"])
    "Did you mean 'lookback'?"
    >>> did_you_mean("zzz", ["b", "a"])
    'Choose from: a, b.'
    """
    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    names = sorted(by_lower.values())
    return f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else '.'}" if names else ""
